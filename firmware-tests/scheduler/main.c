/* A pre-emptive scheduler. Unprivileged tasks keep integer, FP and MVE state in registers while SysTick and PendSV
 * switch between them at any instruction, and each has an MPU region for its own stack. */
#include <stdlib.h>

#include "core.h"

#define TASKS 4
#define STACK_WORDS 512
/* Each task goes on until it has been pre-empted this often, and must get the same result every time. */
#define PREEMPTIONS 40

static uint32_t stacks[TASKS][STACK_WORDS] __attribute__((aligned(32), section(".npu_arena")));
static uint32_t *stack_pointers[TASKS];
static volatile uint32_t preemptions[TASKS], results[TASKS], mismatches[TASKS], finished;
static int current = -1;
static volatile float handler_work;

static uint32_t integers(void)
{
    uint64_t state = 1;
    for (uint32_t i = 0; i < 3000; i++)
        state = state & 4 ? state * 6364136223846793005u + i : (state >> 3 ^ state << 7) + 1;
    return (uint32_t)(state >> 32) ^ (uint32_t)state;
}

/* In a rounding mode of its own, with sums in caller-saved and callee-saved registers. */
static uint32_t floats(void)
{
    uint32_t result;
    __asm__ volatile("mov r0, #0x440000\n vmsr fpscr, r0\n vmov.f32 s0, #1.0\n vmov.f32 s1, #3.0\n vmov.f32 s30, #0.5\n"
                     "vmov.f64 d9, #7.0\n vmov.f64 d3, #1.0\n movw r0, #1500\n"
                     "1: vdiv.f32 s2, s0, s1\n vadd.f32 s1, s1, s0\n vadd.f32 s30, s30, s2\n vsqrt.f64 d4, d9\n"
                     "vadd.f64 d9, d9, d4\n vcmp.f32 s1, s30\n vmrs APSR_nzcv, fpscr\n it gt\n vaddgt.f64 d9, d9, d3\n"
                     "subs r0, #1\n bne 1b\n vmov r0, s30\n vmov %0, s18\n eor %0, r0"
                     : "=r"(result) : : "r0", "cc", "d0", "d1", "d3", "d4", "d9", "d15");
    return result;
}

/* A tail-predicated loop: LTPSIZE and the loop's count must survive. */
static uint32_t tail_predicated(void)
{
    uint32_t result;
    __asm__ volatile("vmov.i16 q0, #0\n vmov.i16 q6, #0\n movs r0, #0\n vidup.u16 q1, r0, #1\n movw r0, #20003\n"
                     "dlstp.16 lr, r0\n 1: vadd.i16 q0, q0, q1\n vmla.s16 q6, q0, r0\n letp lr, 1b\n vaddv.u16 r0, q6\n mov %0, r0"
                     : "=r"(result) : : "r0", "lr", "cc", "q0", "q1", "q6");
    return result;
}

/* VPT blocks: VPR must survive between their instructions. */
static uint32_t predicated(void)
{
    uint32_t result;
    __asm__ volatile("movs r0, #0\n vidup.u8 q0, r0, #8\n vmov.i8 q7, #0\n movs r1, #37\n movs r2, #100\n movw r0, #2000\n"
                     "1: vadd.i8 q0, q0, r1\n vptete.u8 hi, q0, r2\n vaddt.i8 q7, q7, q0\n veore q7, q7, q0\n"
                     "vsubt.i8 q0, q0, r2\n vadde.i8 q7, q7, r1\n subs r0, #1\n bne 1b\n vaddv.u32 r0, q7\n mov %0, r0"
                     : "=r"(result) : : "r0", "r1", "r2", "cc", "q0", "q7");
    return result;
}

static uint32_t (*const jobs[TASKS])(void) = {integers, floats, tail_predicated, predicated};

static void task(unsigned id)
{
    results[id] = jobs[id]();
    while (preemptions[id] < PREEMPTIONS)
        mismatches[id] += jobs[id]() != results[id];
    ASM("svc 0");
    for (;;) {}
}

void SVC_Handler(void)
{
    finished |= 1u << current;
    SCB_ICSR = ICSR_PENDSVSET;
    if (finished != (1u << TASKS) - 1)
        return;
    for (unsigned id = 0; id < TASKS; id++)
        printf("task %u: result %08x, %u mismatches\n", id, (unsigned)results[id], (unsigned)mismatches[id]);
    exit(0);
}

void SysTick_Handler(void)
{
    /* Every other tick uses the FPU, so that the task's context is stacked now by this handler and now by PendSV. */
    if (current >= 0 && preemptions[current]++ % 2)
        handler_work = handler_work * 0.5f + 1;
    SCB_ICSR = ICSR_PENDSVSET;
}

__attribute__((used)) uint32_t *switch_task(uint32_t *saved)
{
    if (current >= 0)
        stack_pointers[current] = saved;
    do
        current = (current + 1) % TASKS;
    while (finished >> current & 1);
    mpu_region(2, stacks[current], sizeof stacks[current], MPU_ANY_PRIVILEGE | MPU_EXECUTE_NEVER);
    MSR(psplim, stacks[current]);
    MSR(control, MRS(control) | 1);
    return stack_pointers[current];
}

ASM_FUNCTION(PendSV_Handler,
    "mrs r0, psp\n tst lr, #0x10\n it eq\n vstmdbeq r0!, {s16-s31}\n stmdb r0!, {r4-r11, lr}\n bl switch_task\n"
    "ldmia r0!, {r4-r11, lr}\n tst lr, #0x10\n it eq\n vldmiaeq r0!, {s16-s31}\n msr psp, r0\n bx lr")

int main(void)
{
    static uint32_t discarded[32];
    for (unsigned id = 0; id < TASKS; id++) {
        /* R4 to R11 and EXC_RETURN, then the exception frame. */
        uint32_t *context = stack_pointers[id] = stacks[id] + STACK_WORDS - 17;
        __builtin_memset(context, 0, 17 * 4);
        context[8] = 0xFFFFFFFD, context[9] = id, context[15] = (uint32_t)task & ~1u, context[16] = 1u << 24;
    }
    MPU_MAIR0 = MAIR_NORMAL;
    mpu_region(0, (void *)0x10000000, 0x80000, MPU_ANY_PRIVILEGE | MPU_READ_ONLY);
    mpu_region(1, (void *)0x30000000, 0x80000, MPU_ANY_PRIVILEGE | MPU_EXECUTE_NEVER);
    MPU_CTRL = 5;
    SCB_SHPR(14) = 0xE0, SCB_SHPR(15) = 0x40;
    MSR(psp, discarded + 32);
    /* The main program never goes on, so it must leave no FP context to be stacked later. */
    ASM("cpsid i");
    start_systick(4999, SYST_INTERRUPT);
    __asm__ volatile("msr control, %0\n isb\n cpsie i\n 1: wfi\n b 1b" : : "r"(0));
}
