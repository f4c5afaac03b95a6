/* Waits for deadlines in the ways that drivers do. Each wait prints its length to the cycle, and what it counted. */
#include "core.h"

#define DWT_CTRL REG(0xE0001000u)
#define DWT_CYCCNT REG(0xE0001004u)
#define COUNT_LOW REG(0x58000000u)
#define COUNT_HIGH REG(0x58000004u)
#define SLOW_TIMER_CTRL REG(0x5802F000u)
#define SLOW_TIMER_VALUE REG(0x5802F004u)
#define SLOW_TIMER_RELOAD REG(0x5802F008u)
#define FPGAIO_COUNTER REG(0x59302018u)
#define FPGAIO_PRESCALE REG(0x5930201Cu)

enum { CYCLES = 6000000, TICK = 700001 };

static volatile uint32_t ticks, cycles_in_a_microsecond = 25;

void SysTick_Handler(void) { ticks++; }

static uint32_t masked_difference(void)
{
    SYST_RVR = 0xFFFFFF;
    SYST_CSR = SYST_RUN;
    uint32_t start = SYST_CVR, turns = 0;
    while (((start - SYST_CVR) & 0xFFFFFF) < CYCLES) turns++;
    return turns;
}

static uint32_t sum_across_reloads(void)
{
    SYST_RVR = TICK - 1;
    SYST_CVR = 0;
    SYST_CSR = SYST_INTERRUPT;
    uint32_t before = SYST_CVR, sum = 0;
    while (sum < CYCLES) {
        uint32_t now = SYST_CVR;
        sum += now <= before ? before - now : before + TICK - now;
        before = now;
    }
    return sum;
}

__attribute__((noinline)) static uint32_t uptime(void)
{
    uint32_t key = MRS(primask);
    ASM("cpsid i");
    uint32_t first = SYST_CVR, second = SYST_CVR;
    uint32_t time = (ticks + (first < second)) * TICK + (TICK - second);
    MSR(primask, key);
    return time;
}

static uint32_t in_critical_sections(void)
{
    volatile uint32_t turns = 0;
    uint32_t end = uptime() + CYCLES;
    while ((int32_t)(uptime() - end) < 0) turns++;
    return turns;
}

static uint32_t in_microseconds(void)
{
    uint32_t start = DWT_CYCCNT, turns = 0;
    while ((DWT_CYCCNT - start) / cycles_in_a_microsecond <= CYCLES / 25) turns++;
    return turns;
}

static uint32_t cycle_counter_that_wraps(void)
{
    DWT_CYCCNT = -CYCLES / 3;
    uint32_t start = DWT_CYCCNT, now;
    do now = DWT_CYCCNT;
    while (now - start < CYCLES);
    return now;
}

static uint64_t system_count(void)
{
    uint32_t high, low;
    do high = COUNT_HIGH, low = COUNT_LOW;
    while (high != COUNT_HIGH);
    return (uint64_t)high << 32 | low;
}

static uint32_t two_halves(void)
{
    uint64_t end = system_count() + 4 * CYCLES, now;
    while ((now = system_count()) < end) {}
    return (uint32_t)now;
}

static uint32_t prescaled_with_time_out(void)
{
    FPGAIO_PRESCALE = 6;
    uint32_t end = FPGAIO_COUNTER + CYCLES;
    int left = CYCLES / 5;
    while (FPGAIO_COUNTER < end && --left > 0) {}
    return FPGAIO_COUNTER;
}

static uint32_t slow_timer(void)
{
    SLOW_TIMER_RELOAD = 100000;
    SLOW_TIMER_CTRL = 1;
    uint32_t turns = 0;
    while (SLOW_TIMER_VALUE > 100000 - 7000) turns++;
    return turns;
}

/* What it sums is no straight line, so it cannot be skipped. */
static uint32_t sum_of_readings(void)
{
    uint32_t start = DWT_CYCCNT, now, sum = 0;
    while ((now = DWT_CYCCNT) - start < CYCLES / 10) sum += now;
    return sum;
}

int main(void)
{
    static uint32_t (*const waits[])(void) = {
        masked_difference, sum_across_reloads,      in_critical_sections, cycle_counter_that_wraps,
        two_halves,        prescaled_with_time_out, slow_timer,           sum_of_readings,
        in_microseconds,
    };
    DEMCR |= 1u << 24;
    DWT_CTRL = 1;
    for (unsigned index = 0; index < sizeof waits / sizeof *waits; index++) {
        uint32_t result = waits[index]();
        printf("%u: %u at cycle %u after %u ticks\n", index, (unsigned)result, (unsigned)DWT_CYCCNT, (unsigned)ticks);
    }
    return 0;
}
