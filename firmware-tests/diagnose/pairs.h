/* An image of small programs, each with one mistake. The test loads a name at CHOICE; with a `+` after the name, the
 * program runs without its mistake. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "core.h"

#define CHOICE ((const char *)0x90000000)
#define NOINLINE __attribute__((noinline))
#define PAIR(name) {#name, name}
enum { HARD_FAULT = 3, SVCALL = 11, SYSTICK = 15, SPARE_IRQ = 6 };

struct pair { const char *name; void (*run)(void); };
static volatile bool wrong;

static void set_handler(unsigned exception, void (*handler)(void))
{
    irq_attach(SPARE_IRQ, handler);
    NVIC_ICER0 = 1 << SPARE_IRQ;
    ((void (*volatile *)(void))SCB_VTOR)[exception] = handler;
}

static int run_chosen(const struct pair *pairs)
{
    for (; pairs->name; pairs++) {
        size_t length = strlen(pairs->name);
        if (memcmp(pairs->name, CHOICE, length) == 0 && (CHOICE[length] == 0 || CHOICE[length] == '+')) {
            wrong = CHOICE[length] == 0;
            pairs->run();
            return 0;
        }
    }
    return 99;
}
