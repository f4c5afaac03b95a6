/* Start-up code that unpacks its data, in which a zero byte is followed by a count of zeros. -DPLAIN copies it instead.
 * The mistakes are -DSKIPPED, -DCOUNTS_BYTES and, with -DPLAIN, -fPIC. */
#include "board.h"

extern const uint8_t data_stored[];
extern uint8_t data_start[], data_end[], stack_top[];
extern const struct { uint32_t *start, size; } zero_table_in_words, zero_table_in_bytes;
#ifdef COUNTS_BYTES
#define zero_table zero_table_in_bytes
#else
#define zero_table zero_table_in_words
#endif

volatile uint32_t filter_taps[64] = {3, [63] = 4};
volatile uint32_t history[40000];

__attribute__((noipa)) int main(void)
{
    return filter_taps[0] + filter_taps[63] + history[9] - 7;
}

__attribute__((noipa)) static void set_up_data(void)
{
    const volatile uint8_t *from = data_stored;
    for (volatile uint8_t *to = data_start; to < data_end;) {
        uint8_t byte = *from++;
#ifndef PLAIN
        for (unsigned more = byte ? 0 : *from++ - 1; more; more--)
            *to++ = 0;
#endif
        *to++ = byte;
    }
}

void Reset_Handler(void)
{
    for (uint32_t i = 0; i < zero_table.size; i++)
        zero_table.start[i] = 0;
#ifdef SKIPPED
    (void)set_up_data;
#else
    set_up_data();
#endif
    const uint32_t application_exit[] = {0x20026, (uint32_t)main()};
    semihost(0x20, application_exit);
}

void halt(void)
{
    for (;;) {}
}

__asm__(".section .vectors, \"a\"\n .word stack_top, Reset_Handler, halt, halt\n .text");
