/* Runs program.c, which Csmith wrote, over and over under a fast SysTick, so that its code grows hot. It ends after a
 * fixed time and prints two lines. The first is the program's result, which is the same on any emulator. The second
 * depends on where each interrupt was taken, so it is the same only on those that count cycles alike. */
#include <stdio.h>
#include <stdlib.h>

#define main program
#define printf(...) ((void)0)
#include "program.c"
#undef printf
#undef main

#include "core.h"

enum { CYCLES = 10000000, LANES = 8, BASIC_FRAME = 8 };

/* Outside .data and .bss, which each round sets up afresh. */
static volatile struct {
    uint32_t rounds, checksum, ticks, interrupted;
    float level;
    uint32_t lanes[LANES];
} run __attribute__((section(".npu_arena")));

static void end(const char *why)
{
    SYST_CSR = 0;
    printf("%s %08lx\n", why, (unsigned long)run.checksum);
    printf("%lu rounds, interrupted at %08lx\n", (unsigned long)run.rounds, (unsigned long)run.interrupted);
    exit(0);
}

/* It uses integer, floating-point and vector registers, all of which the program must get back. */
__attribute__((used)) void tick(const uint32_t *frame)
{
    for (int word = 0; word < BASIC_FRAME; word++)
        run.interrupted = (run.interrupted ^ frame[word]) * 0x01000193u;
    run.level = run.level * 0.5f + (float)(run.interrupted >> 16);
    __asm__ volatile("vldrw.32 q0, [%0]\n vldrw.32 q1, [%0, #16]\n vadd.i32 q2, q0, %1\n vcmp.s32 lt, q2, q1\n"
                     "vpsel q3, q1, q2\n vstrw.32 q2, [%0]\n vstrw.32 q3, [%0, #16]"
                     : : "r"(run.lanes), "r"((uint32_t)run.level) : "q0", "q1", "q2", "q3", "memory");
    run.interrupted += run.lanes[LANES - 1];
    if (++run.ticks == CYCLES / TICK_PERIOD) end(run.rounds > 0 ? "checksum" : "unfinished");
}

ASM_FUNCTION(SysTick_Handler, "mov r0, sp\n b tick")

/* A program may take the address of a packed field, and then fault. */
void HardFault_Handler(void)
{
    run.checksum = SCB_CFSR;
    end("fault");
}

static void reset_variables(void)
{
    extern const struct { const void *from; void *to; uint32_t words; } __copy_table_start__[];
    extern const struct { void *to; uint32_t words; } __zero_table_end__[];
    memcpy(__copy_table_start__->to, __copy_table_start__->from, 4 * __copy_table_start__->words);
    memset(__zero_table_end__[-1].to, 0, 4 * __zero_table_end__[-1].words);
}

int main(void)
{
    /* Through a pointer, so that the compiler carries nothing from one round to the next. */
    int (*volatile round)(void) = program;
    memset((void *)&run, 0, sizeof run);
    start_systick(TICK_PERIOD, SYST_INTERRUPT);
    for (;; run.rounds++) {
        reset_variables();
        round();
        if (run.rounds > 0 && run.checksum != crc32_context) {
            puts("two rounds differ");
            return 1;
        }
        run.checksum = crc32_context;
    }
}
