/* Times a function as a benchmark on a chip would. */
#pragma once
#include "core.h"

#define DWT_CTRL REG(0xE0001000u)
#define DWT_CYCCNT REG(0xE0001004u)
#define CCR_DC (1u << 16)
#define CCR_IC (1u << 17)
#define CCR_BP (1u << 18)
#define CCR_LOB (1u << 19)

static inline void start_counting(void)
{
    DEMCR |= 1u << 24;
    DWT_CTRL |= 1;
}

__attribute__((noipa)) static uint32_t cycles_of(void (*function)(void))
{
    uint32_t start = DWT_CYCCNT;
    function();
    return DWT_CYCCNT - start;
}

static inline uint32_t warm_cycles(void (*function)(void))
{
    cycles_of(function);
    return cycles_of(function);
}
