/* Changes the rules under code that has run often enough to be compiled, and to be linked to its callers. */
#include "core.h"

enum { TURNS = 300, PENDSV = 14, PRIORITY = 0x80 };
/* QEMU does not look at the MPU again for a direct branch within one of its pages. */
#define PAGE 1024

static volatile uint32_t faults, switches;

/* Returns from the function that faulted. */
__attribute__((used)) void leave_function(uint32_t *frame)
{
    SCB_CFSR = SCB_CFSR;
    frame[6] = frame[5] & ~1u;
    faults++;
}

ASM_FUNCTION(MemManage_Handler, "mov r0, sp\n b leave_function")
ASM_FUNCTION(UsageFault_Handler, "mov r0, sp\n b leave_function")
void PendSV_Handler(void) { switches++; }

__attribute__((noinline, aligned(PAGE))) static uint32_t fetched(uint32_t value) { return 3 * value + 1; }
__attribute__((noinline, aligned(32))) static uint32_t load(const volatile void *word) { return *(const volatile uint32_t *)word; }
__attribute__((noinline)) static void store(volatile uint32_t *word, uint32_t value) { *word = value; }
uint32_t (*volatile indirect)(uint32_t) = fetched;

static uint32_t data[8] __attribute__((aligned(32)));
static const uint32_t constant = 7;

__attribute__((noinline, aligned(PAGE))) static void work(const char *title, int misalignment)
{
    faults = 0;
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        uint32_t on_stack = turn;
        store(&data[0], fetched(turn));
        store(&data[1], indirect(turn));
        store(&data[2], load(&on_stack) + load(&constant));
        load((char *)data + misalignment);
    }
    printf("%s: %u faults, %u %u %u\n", title, (unsigned)faults, (unsigned)data[0], (unsigned)data[1], (unsigned)data[2]);
}

static void protect(const void *start, uint32_t rights)
{
    MPU_CTRL = 0;
    MPU_MAIR0 = MAIR_NORMAL;
    mpu_region(0, start, 32, rights);
    MPU_CTRL = 5;
    SYNC();
}

/* Each turn notes how many switches it has seen at three points, of which only the last is unmasked. */
static void unmask_what_is_pending(void)
{
    uint32_t late = 0, early = 0;
    SCB_SHPR(PENDSV) = PRIORITY;
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        uint32_t before = switches, is_pended = turn % 3 == 0;
        MSR(basepri_max, PRIORITY);
        MSR(basepri_max, PRIORITY + 0x40);
        if (is_pended) SCB_ICSR = ICSR_PENDSVSET;
        SYNC();
        early += switches != before || MRS(basepri) != PRIORITY;
        ASM("cpsid i");
        MSR(basepri, 0);
        SYNC();
        early += switches != before || MRS(primask) != 1;
        if (turn % 2) ASM("cpsie i");
        else MSR(primask, 0);
        SYNC();
        late += switches != before + is_pended;
    }
    printf("masks: %u switches, %u early, %u late\n", (unsigned)switches, (unsigned)early, (unsigned)late);
}

int main(void)
{
    SCB_SHCSR = SHCSR_ALL_FAULTS;
    for (int round = 0; round < 2; round++) {
        protect(data, MPU_ANY_PRIVILEGE);
        work("all allowed", 1);
        protect((void *)((uint32_t)fetched & ~1u), MPU_READ_ONLY | MPU_EXECUTE_NEVER);
        work("not executable", 0);
        protect(data, MPU_READ_ONLY);
        work("read-only", 0);
        protect(data, MPU_ANY_PRIVILEGE);
        SCB_CCR |= 1u << 3;
        SYNC();
        work("aligned", 0);
        work("misaligned", 2);
        SCB_CCR &= ~(1u << 3);
    }
    unmask_what_is_pending();
    return 0;
}
