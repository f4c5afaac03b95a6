/* The MPS2's console, timers and their interrupts. It is built for a Cortex-M3, which QEMU has on the same board. */
#include "core.h"

#define CONSOLE 0x40004000u
#define TIMER(n) (0x40000000u + 0x1000 * (n))
#define DUAL_TIMER 0x40002000u
#define TOP_OF_RAM 0x20400000u
/* There is no start-up code to clear a variable. */
#define LAST_IRQ REG(0x20000000u)

static void put(const char *text)
{
    for (; *text; text++) {
        while (REG(CONSOLE + UART_STATE) & 1) {}
        REG(CONSOLE + UART_DATA) = *text;
    }
}

static void on_interrupt(void)
{
    LAST_IRQ = MRS(ipsr) - 16;
    NVIC_ICER0 = 1u << LAST_IRQ;
}

static void show_interrupt_of(const char *name)
{
    while (LAST_IRQ == ~0u) {}
    const char number[] = {' ', '0' + LAST_IRQ / 10, '0' + LAST_IRQ % 10, '\n', 0};
    LAST_IRQ = ~0u;
    put(name);
    put(number);
}

static void reset(void)
{
    LAST_IRQ = ~0u;
    NVIC_ISER0 = ~0u;
    REG(CONSOLE + UART_BAUDDIV) = 16;
    REG(CONSOLE + UART_CTRL) = 5;
    put("interrupts\n");
    show_interrupt_of("uart0 tx");
    for (int n = 0; n < 2; n++) {
        REG(TIMER(n) + 8) = REG(TIMER(n) + 4) = 1000;
        REG(TIMER(n)) = 9;
        show_interrupt_of("timer");
    }
    REG(DUAL_TIMER) = 1000;
    REG(DUAL_TIMER + 8) = 0xE2;
    show_interrupt_of("dual timer");
    semihost(0x18, (void *)0x20026);
}

__attribute__((section(".vectors"), used)) void (*const __Vectors[48])(void) = {
    (void (*)(void))TOP_OF_RAM, reset, [16 ... 47] = on_interrupt,
};
