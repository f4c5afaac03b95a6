/* Every kind of fault, with its status and address registers; the MPU; and escalation. */
#include "catch.h"

/* Nothing answers at 0x2F000000. The cases use the RAM at 0x30060000, which the image leaves free. */
#define SCRATCH ((volatile uint32_t *)0x30060000)
#define USE_PROCESS_STACK(top) LOAD(r0, top) "msr psp, r0\n mrs r0, control\n orr r0, #2\n msr control, r0\n isb\n"
#define DROP_PRIVILEGE "mrs r0, control\n orr r0, #1\n msr control, r0\n isb\n"

/* The supervisor call runs the code that r3 points at, in Handler mode. */
ASM_FUNCTION(SVC_Handler, "tst lr, #4\n ite eq\n mrseq r0, msp\n mrsne r0, psp\n ldr r0, [r0, #12]\n bx r0")
#define IN_HANDLER(text) "adr.w r3, 1f + 1\n svc 0\n bx lr\n 1: " text

ASM_FUNCTION(undefined, "nop\n udf 0")
ASM_FUNCTION(undefined_in_it_block, "cmp r0, r0\n itt ne\n movne r0, r1\n .inst.n 0xde00\n it eq\n .inst.n 0xde00")
ASM_FUNCTION(even_target, "adr.w r0, 1f\n bx r0\n .balign 4\n 1: nop")
ASM_FUNCTION(divide_by_zero, "movs r0, #0\n udiv r0, r0, r0\n bx lr")
ASM_FUNCTION(unaligned_word, LOAD(r0, 0x30060001) "ldr r1, [r0]\n bx lr")
ASM_FUNCTION(unaligned_pair, LOAD(r0, 0x30060002) "b 1f\n 1: ldrd r1, r2, [r0]\n bx lr")
ASM_FUNCTION(unaligned_multiple, LOAD(r0, 0x30060002) "b 1f\n 1: stm r0!, {r1, r2}\n bx lr")
ASM_FUNCTION(unaligned_exclusive, LOAD(r0, 0x30060002) "ldrex r1, [r0]\n bx lr")
ASM_FUNCTION(absent_coprocessor, ".inst.w 0xee100110\n bx lr")
ASM_FUNCTION(disabled_fpu, LOAD(r0, 0xE000ED88) "movs r1, #0\n str r1, [r0]\n isb\n vmov s0, r0\n bx lr")
ASM_FUNCTION(privileged_fpu, LOAD(r0, 0xE000ED88) "mov r1, #0x500000\n str r1, [r0]\n" DROP_PRIVILEGE "vadd.i32 q0, q0, q0\n bx lr")
ASM_FUNCTION(loop_end_while_predicated, "movs r0, #40\n dlstp.8 lr, r0\n 1: nop\n le lr, 1b\n udf 0")
ASM_FUNCTION(stack_limit, LOAD(r0, 0x30060000) "msr psplim, r0\n" USE_PROCESS_STACK(0x30060100) "push {r0}\n sub sp, #0x100\n udf 0")
ASM_FUNCTION(stack_limit_in_loop, LOAD(r0, 0x30060000) "msr psplim, r0\n" USE_PROCESS_STACK(0x30061000) "1: push {r0-r3}\n b 1b")
ASM_FUNCTION(stack_limit_on_entry, LOAD(r0, 0x30060000) "msr psplim, r0\n" USE_PROCESS_STACK(0x30060010) "svc 0")
ASM_FUNCTION(reserved_exc_return, IN_HANDLER("mvn lr, #4\n bx lr"))
ASM_FUNCTION(return_to_handler_frame, IN_HANDLER("bic lr, #8\n bx lr"))
ASM_FUNCTION(return_without_thumb, "nop\n" IN_HANDLER("movs r0, #0\n str r0, [sp, #28]\n bx lr"))
ASM_FUNCTION(exc_return_in_thread, "mvn r0, #6\n bx r0")

ASM_FUNCTION(load_from_nowhere, LOAD(r0, 0x2F000004) "ldr r0, [r0]\n bx lr")
ASM_FUNCTION(store_to_nowhere, LOAD(r0, 0x2F000001) "strb r0, [r0]\n bx lr")
ASM_FUNCTION(vector_load_from_nowhere, LOAD(r0, 0x2F000010) "vldrw.u32 q0, [r0]\n bx lr")
ASM_FUNCTION(fetch_from_nowhere, LOAD(r0, 0x2F000001) "bx r0")
ASM_FUNCTION(stack_nowhere, USE_PROCESS_STACK(0x2F000100) "svc 0")
ASM_FUNCTION(unstack_from_nowhere, IN_HANDLER(LOAD(r0, 0x2F000100) "msr psp, r0\n orr lr, #4\n bx lr"))
ASM_FUNCTION(lazy_stack_nowhere,
    "vmov s0, r0\n" IN_HANDLER(LOAD(r0, 0xE000EF38) LOAD(r1, 0x2F000100) "str r1, [r0]\n vmov s0, r0\n bx lr"))
ASM_FUNCTION(unprivileged_system_register, DROP_PRIVILEGE LOAD(r0, 0xE000ED08) "ldr r0, [r0]\n udf 0")
ASM_FUNCTION(fetch_from_peripheral, LOAD(r0, 0x59303001) "bx r0")

ASM_FUNCTION(masked_svc, "cpsid i\n svc 0\n bx lr")
ASM_FUNCTION(masked_fault, "movs r0, #0x20\n msr basepri, r0\n udf 0")
ASM_FUNCTION(svc_in_svc, IN_HANDLER("svc 0"))

/* The MPU's regions are 32 bytes each: read-write for all, read-only, privileged, a gap, and two that overlap. */
ASM_FUNCTION(write_up_to_read_only, LOAD(r0, 0x30061000) "1: str r1, [r0], #4\n b 1b")
ASM_FUNCTION(read_read_only, LOAD(r0, 0x30061020) "ldr r0, [r0]\n bx lr")
ASM_FUNCTION(pair_into_read_only, LOAD(r0, 0x3006101C) "strd r0, r1, [r0]\n bx lr")
ASM_FUNCTION(vector_into_read_only, LOAD(r0, 0x30061018) "vstrw.32 q0, [r0]\n bx lr")
ASM_FUNCTION(privileged_read, LOAD(r0, 0x30061040) "ldr r1, [r0]\n ldrt r1, [r0]\n bx lr")
ASM_FUNCTION(unprivileged_read, LOAD(r1, 0x30061040) "ldr r2, [r1]\n" DROP_PRIVILEGE "ldr r2, [r1]\n udf 0")
ASM_FUNCTION(background_read, LOAD(r1, 0x30061060) "ldr r2, [r1]\n" DROP_PRIVILEGE "ldr r2, [r1]\n udf 0")
ASM_FUNCTION(overlapping_regions, LOAD(r0, 0x30061080) "ldr r0, [r0]\n bx lr")
ASM_FUNCTION(execute_never, LOAD(r0, 0x30061001) "bx r0")
ASM_FUNCTION(stack_read_only, USE_PROCESS_STACK(0x30061040) "svc 0")
ASM_FUNCTION(unstack_forbidden, IN_HANDLER(LOAD(r0, 0x30061080) "msr psp, r0\n orr lr, #4\n bx lr"))
ASM_FUNCTION(lazy_stack_read_only,
    "vmov s0, r0\n" IN_HANDLER(LOAD(r0, 0xE000EF38) LOAD(r1, 0x30061000) "str r1, [r0]\n vmov s0, r0\n bx lr"))
ASM_FUNCTION(faultmask_lifts_mpu, LOAD(r0, 0x30061020) "cpsid f\n str r0, [r0]\n cpsie f\n str r0, [r0]\n bx lr")

static void protect(void)
{
    const volatile uint32_t *regions = SCRATCH + 0x400;
    MPU_MAIR0 = MAIR_NORMAL;
    mpu_region(0, (void *)0x10000000, 0x80000, MPU_ANY_PRIVILEGE | MPU_READ_ONLY);
    mpu_region(1, (void *)0x30000000, 0x60000, MPU_ANY_PRIVILEGE | MPU_EXECUTE_NEVER);
    mpu_region(2, regions, 32, MPU_ANY_PRIVILEGE | MPU_EXECUTE_NEVER);
    mpu_region(3, regions + 8, 32, MPU_ANY_PRIVILEGE | MPU_READ_ONLY);
    mpu_region(4, regions + 16, 32, 0);
    mpu_region(5, regions + 32, 32, MPU_ANY_PRIVILEGE);
    mpu_region(6, regions + 32, 32, MPU_ANY_PRIVILEGE);
    MPU_CTRL = 5;
    SYNC();
}
#define PROTECTED(attempt) (protect(), attempt)

/* Code that has run often stops running when its region changes. */
static void forbid_hot_code(void)
{
    void (*volatile code)(void) = (void (*)(void))((uint32_t)(SCRATCH + 0x410) | 1);
    SCRATCH[0x410] = 0x4770; /* bx lr */
    SYNC();
    for (int turn = 0; turn < 100000; turn++) {
        if (turn == 99990) {
            mpu_region(4, SCRATCH + 0x410, 32, MPU_EXECUTE_NEVER);
            SYNC();
        }
        SCRATCH[0] = turn;
        code();
    }
}

static void test_targets(void)
{
    for (unsigned region = 0; region < 5; region++) {
        uint32_t privileged, unprivileged;
        __asm__ volatile("tt %0, %2\n ttt %1, %2" : "=&r"(privileged), "=r"(unprivileged) : "r"(SCRATCH + 0x400 + 8 * region));
        printf(" %08x/%08x", (unsigned)privileged, (unsigned)unprivileged);
    }
}

static void usage_faults(void)
{
    ATTEMPT(undefined), ATTEMPT(undefined_in_it_block), ATTEMPT(even_target), ATTEMPT(unaligned_pair);
    ATTEMPT(unaligned_multiple), ATTEMPT(unaligned_exclusive), ATTEMPT(absent_coprocessor), ATTEMPT(disabled_fpu);
    ATTEMPT(privileged_fpu), ATTEMPT(loop_end_while_predicated), ATTEMPT(stack_limit);
    ATTEMPT_FRAMELESS(stack_limit_in_loop), ATTEMPT_FRAMELESS(stack_limit_on_entry);
    ATTEMPT(reserved_exc_return), ATTEMPT_FRAMELESS(return_to_handler_frame), ATTEMPT(return_without_thumb);
    ATTEMPT(divide_by_zero), ATTEMPT(unaligned_word);
    SCB_CCR |= 0x10;
    ATTEMPT(divide_by_zero);
    SCB_CCR |= 0x8;
    ATTEMPT(unaligned_word);
    SCB_CCR &= ~0x18u;
}

int main(void)
{
    ATTEMPT(undefined), ATTEMPT(load_from_nowhere), PROTECTED(ATTEMPT(write_up_to_read_only));
    SCB_SHCSR = SHCSR_ALL_FAULTS;
    SCB_SHPR(4) = SCB_SHPR(5) = SCB_SHPR(6) = 0x40;
    SCB_SHPR(11) = 0x80;
    usage_faults();

    ATTEMPT(load_from_nowhere), ATTEMPT(store_to_nowhere), ATTEMPT(vector_load_from_nowhere), ATTEMPT(fetch_from_nowhere);
    ATTEMPT_FRAMELESS(stack_nowhere), ATTEMPT_FRAMELESS(unstack_from_nowhere), ATTEMPT(lazy_stack_nowhere);
    ATTEMPT(unprivileged_system_register), ATTEMPT(fetch_from_peripheral), ATTEMPT(exc_return_in_thread);
    ATTEMPT(masked_svc), ATTEMPT(masked_fault), ATTEMPT(svc_in_svc);

    PROTECTED(ATTEMPT(write_up_to_read_only)), PROTECTED(ATTEMPT(read_read_only)), PROTECTED(ATTEMPT(pair_into_read_only));
    PROTECTED(ATTEMPT(vector_into_read_only)), PROTECTED(ATTEMPT(privileged_read)), PROTECTED(ATTEMPT(unprivileged_read));
    PROTECTED(ATTEMPT(background_read)), PROTECTED(ATTEMPT(overlapping_regions)), PROTECTED(ATTEMPT(execute_never));
    PROTECTED(ATTEMPT_FRAMELESS(stack_read_only)), PROTECTED(ATTEMPT_FRAMELESS(unstack_forbidden));
    PROTECTED(ATTEMPT(lazy_stack_read_only)), PROTECTED(ATTEMPT(faultmask_lifts_mpu)), PROTECTED(ATTEMPT(test_targets));
    PROTECTED(ATTEMPT(forbid_hot_code));
    SHOW("last turn", SCRATCH[0]);
    return 0;
}
