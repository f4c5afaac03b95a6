/* What caches, the MPU, branches and timers do to estimated cycles. Prints a name and a number on each line. */
#include "measure.h"

#define PMU_EVCNTR(n) REG(0xE0003000u + 4 * (n))
#define PMU_EVTYPER(n) REG(0xE0003400u + 4 * (n))
#define PMU_CNTENSET REG(0xE0003C00u)
#define PMU_CTRL REG(0xE0003E04u)
#define DCIMVAC REG(0xE000EF5Cu)
#define NUMBER(name, value) printf(name " %u\n", (unsigned)(value))

enum { WORDS = 1024, PERIOD = 5000, TICKS = 40 };
enum { L1D_CACHE_REFILL = 0x03, L1D_CACHE = 0x04, BR_MIS_PRED_RETIRED = 0x22, STALL_BACKEND = 0x24 };

uint32_t near_table[WORDS] __attribute__((aligned(32)));
uint32_t far_table[WORDS] __attribute__((section(".npu_arena"), aligned(32)));
static volatile uint32_t ticks;

#define SUM(table) LOAD(r0, table) "mov r3, #1024\n 1: ldr r1, [r0], #4\n add r2, r1\n subs r3, #1\n bne 1b\n bx lr"
ASM_FUNCTION(sum_near, SUM(near_table))
ASM_FUNCTION(sum_far, SUM(far_table))
ASM_FUNCTION(hardware_loop, "push {lr}\n mov r0, #1000\n dls lr, r0\n 1: add.w r1, r1, #1\n add.w r2, r2, #1\n le lr, 1b\n pop {pc}")

void SysTick_Handler(void) { ticks++; }

static void set_ccr(uint32_t bits, int is_on)
{
    SCB_CCR = is_on ? SCB_CCR | bits : SCB_CCR & ~bits;
    SYNC();
}

static uint32_t events_of(uint32_t event, void (*function)(void))
{
    PMU_EVTYPER(0) = event;
    PMU_EVCNTR(0) = 0;
    function();
    return PMU_EVCNTR(0);
}

static void show_branches(void)
{
    NUMBER("unpredicted", events_of(BR_MIS_PRED_RETIRED, sum_near));
    set_ccr(CCR_BP, 1);
    NUMBER("predicted", events_of(BR_MIS_PRED_RETIRED, sum_near));
    set_ccr(CCR_LOB, 0);
    NUMBER("loop_uncached", warm_cycles(hardware_loop));
    set_ccr(CCR_LOB, 1);
    NUMBER("loop_cached", warm_cycles(hardware_loop));
}

static void show_memory(void)
{
    NUMBER("tcm", warm_cycles(sum_near));
    NUMBER("cache_off", warm_cycles(sum_far));
    NUMBER("stalls", events_of(STALL_BACKEND, sum_far) - events_of(STALL_BACKEND, sum_near));
    set_ccr(CCR_DC, 1);
    NUMBER("cold_refills", events_of(L1D_CACHE_REFILL, sum_far));
    NUMBER("warm_refills", events_of(L1D_CACHE_REFILL, sum_far));
    NUMBER("accesses", events_of(L1D_CACHE, sum_far));
    NUMBER("cached", warm_cycles(sum_far));
    for (int line = 0; line < 10; line++)
        DCIMVAC = (uint32_t)&far_table[8 * line];
    NUMBER("refills_after_invalidating", events_of(L1D_CACHE_REFILL, sum_far));

    MPU_MAIR0 = 0x44;
    mpu_region(0, far_table, sizeof far_table, 0);
    MPU_CTRL = 5;
    SYNC();
    NUMBER("not_cacheable", warm_cycles(sum_far));
}

static void show_ticks(void)
{
    uint32_t start = DWT_CYCCNT;
    start_systick(PERIOD, SYST_INTERRUPT);
    while (ticks < TICKS) {
        sum_near();
        sum_far();
    }
    uint32_t busy = ticks;
    while (ticks < busy + TICKS) {}
    while (ticks < busy + 2 * TICKS)
        ASM("wfi");
    uint32_t elapsed = DWT_CYCCNT - start;
    SYST_CSR = 0;
    NUMBER("ticks", ticks);
    NUMBER("elapsed", elapsed);
}

int main(void)
{
    start_counting();
    PMU_CNTENSET = 1;
    PMU_CTRL = 1;
    show_branches();
    show_memory();
    show_ticks();
    return 0;
}
