/* Mistakes whose reason the core knows, and ways to end. */
#include <assert.h>
#include <stdlib.h>

#include "pairs.h"

#define NVIC_ISER1 REG(0xE000E104u)
#define NVIC_ICER1 REG(0xE000E184u)
#define NSCCFG REG(0x50080014u)
#define SECURE_BIT 0x10000000u
#define UART_TX_IRQ 34
#define UART_TX_INTERRUPT 7

static volatile uint32_t done, count;
static volatile _Alignas(32) uint32_t buffer[16];

static void finish(void) { done = 1; }
static void nothing(void) {}
static void write_buffer(void) { MPU_CTRL = 5; SYNC(); buffer[9] = 1; MPU_CTRL = 0; }

static void regions_overlap(void)
{
    mpu_region(2, buffer, wrong ? 64 : 32, 0);
    mpu_region(5, buffer + 8, 32, 0);
    write_buffer();
}

static void read_only_region(void) { mpu_region(3, buffer, 64, wrong ? MPU_READ_ONLY : 0); write_buffer(); }

static void masked_call(void)
{
    set_handler(SVCALL, nothing);
    if (wrong)
        ASM("cpsid i");
    ASM("svc 0");
}

static void call_supervisor(void) { ASM("svc 0"); done = 1; }

static void call_from_handler(void)
{
    set_handler(SVCALL, nothing);
    SCB_SHPR(SVCALL) = wrong ? 0xC0 : 0;
    NVIC_IPR(SPARE_IRQ) = 0x40;
    irq_attach(SPARE_IRQ, call_supervisor);
    NVIC_ISPR0 = 1 << SPARE_IRQ;
    while (!done) {}
}

ASM_FUNCTION(return_as_non_secure, "bic lr, #0x41\n bx lr")
static void other_states_return(void) { set_handler(SVCALL, wrong ? return_as_non_secure : nothing); ASM("svc 0"); }

NOINLINE static void use_stack(void) { volatile uint32_t local[8] = {1}; count = local[0]; }
NOINLINE static void set_limit(uint32_t limit) { MSR(msplim, limit); }
static void stale_limit(void) { set_limit(wrong ? 0x3007E000 : 0); use_stack(); count++; }

static void past_memory(void) { count = REG(wrong ? 0x30080010 : 0x3007FFF0); }
static void other_board(void) { count = REG(wrong ? 0x50004000 : NPU); }

/* VREV64.32 Q0, Q0 */
static void equal_registers(void)
{
    if (wrong)
        ASM(".inst.w 0xFFB80040");
    else
        ASM(".inst.w 0xFFB80042");
}

extern char __StackTop[];
void Reset_Handler(void), Default_Handler(void);
static void (*const own_table[16])(void) __attribute__((aligned(1024))) = {
    (void (*)(void))__StackTop, Reset_Handler, [HARD_FAULT] = Default_Handler, [SYSTICK] = finish,
};

static void old_table(void)
{
    if (!wrong)
        SCB_VTOR = (uint32_t)own_table;
    start_systick(1000, SYST_INTERRUPT);
    while (!done) {}
}

static void unreadable_table(void)
{
    SCB_VTOR = wrong ? 0x30080000 : (uint32_t)own_table;
    start_systick(1000, SYST_INTERRUPT);
    while (!done) {}
}

static void send(void) { REG(UART0 + UART_CTRL) = UART_TX_INTERRUPT; uart_put('.'); }
static void acknowledge(void) { REG(UART0 + UART_INTSTATUS) = 1; done = 1; }
static void never_cleared(void) { irq_attach(UART_TX_IRQ, wrong ? finish : acknowledge); send(); while (!done) {} }

/* A handler may well leave its line high for a while, as it feeds a device. */
static void acknowledge_late(void) { if (++count == (wrong ? 1500000 : 1000)) acknowledge(); }
static void storm(void) { irq_attach(UART_TX_IRQ, acknowledge_late); send(); while (!done) {} }

NOINLINE static void silence(void) { NVIC_ICER1 = 1 << UART_TX_IRQ % 32; }

static void disabled_again(void)
{
    irq_attach(UART_TX_IRQ, acknowledge);
    if (wrong)
        silence();
    send();
    while (!done) ASM("wfi");
}

static void late_sleep(void)
{
    irq_attach(UART_TX_IRQ, acknowledge);
    send();
    for (count = 0; count < 1000; count++) {}
    if (wrong || !done)
        ASM("wfi");
}

static void tick(void) { count++; }

/* Its time-out is so long that only a limit ends the run. */
static void wrong_number(void)
{
    irq_attach(wrong ? UART_TX_IRQ + 1 : UART_TX_IRQ, acknowledge);
    set_handler(SYSTICK, tick);
    start_systick(1000, SYST_INTERRUPT);
    send();
    while (!done && count < 1000000) {}
}

static void slow_tick(void) { for (unsigned i = 0; i < 100; i++) count++; }

static void starved(void)
{
    set_handler(SYSTICK, slow_tick);
    start_systick(wrong ? 50 : 5000, SYST_INTERRUPT);
    for (volatile unsigned i = 0; i < 1000; i++) {}
}

static void keyless_reset(void)
{
    static volatile uint32_t *const boots = (uint32_t *)0x31000000;
    if (*boots == 1)
        return;
    *boots = 1;
    SCB_AIRCR = wrong ? 4 : AIRCR_KEY | 4;
    for (;;) {}
}

/* Non-secure code runs from the other alias of this image. */
ASM_FUNCTION(call_non_secure, "push {r4, lr}\n bic r2, r2, #0x10000000\n bic r2, r2, #1\n blxns r2\n pop {r4, pc}")
ASM_FUNCTION(non_secure_write, "str r1, [r0]\n bx lr")
ASM_FUNCTION(non_secure_call, "push {r4, lr}\n blx r0\n pop {r4, pc}")
__attribute__((naked, aligned(32))) static void gateway(void) { __asm__(".inst.w 0xE97FE97F\n bxns lr"); }

static void sau_region(unsigned number, uint32_t base, uint32_t bytes, uint32_t callable)
{
    SAU_RNR = number;
    SAU_RBAR = base;
    SAU_RLAR = (base + bytes - 32) | callable << 1 | 1;
}

static void in_non_secure_state(void (*function)(void), uint32_t first, uint32_t second)
{
    sau_region(0, 0, 0x80000, 0);
    sau_region(1, 0x20070000, 0x1000, 0);
    sau_region(2, (uint32_t)gateway & ~31, 32, 1);
    SAU_CTRL = 1;
    MSR(msp_ns, 0x20071000);
    void (*volatile call)(void) = call_non_secure;
    ((void (*)(uint32_t, uint32_t, void (*)(void)))call)(first, second, function);
}

static void not_callable(void) { NSCCFG = !wrong; in_non_secure_state(non_secure_call, (uint32_t)gateway, 0); }
static void no_sau_region(void) { in_non_secure_state(non_secure_write, wrong ? 0x20071000 : 0x20070000, 0); }

static void still_secure(void)
{
    NVIC_ITNS0 = wrong ? 0 : 1 << SPARE_IRQ;
    in_non_secure_state(non_secure_write, (uint32_t)&NVIC_ISER0, 1 << SPARE_IRQ);
    if (!(NVIC_ISER0 & 1 << SPARE_IRQ))
        ASM("wfi");
}

#ifdef __PICOLIBC__
int getpid(void) { return 1; }
int kill(int process, int signal) { return process - signal; }
#endif

NOINLINE static void prepare(void) { if (wrong) abort(); count++; }
static void aborts(void) { prepare(); count++; }
static void asserts(void) { assert(!wrong); }

/* Arm's C library ends so. */
NOINLINE void _sys_exit(int status) { for (;;) __asm__ volatile("" : : "r"(status)); }
static void spinning_exit(void) { _sys_exit(wrong ? 93 : 0); }

static void count_to_1000(void) { if (++count == 1000) count = 0; }

static void ticking_exit(void)
{
    set_handler(SYSTICK, count_to_1000);
    start_systick(1000, SYST_INTERRUPT);
    spinning_exit();
}

NOINLINE void __exit(int status) { count = status; uart_put(4); for (;;) {} }
static void dropped_status(void) { __exit(wrong ? 3 : 0); }

static void leave_well(void) { exit(0); }
static void exit_from_fault(void) { set_handler(HARD_FAULT, leave_well); if (wrong) ASM("udf #0"); }

static void leave_badly(void) { exit(7); }

static void exiting_default_handler(void)
{
    for (unsigned irq = 0; irq < 8; irq++)
        irq_attach(irq, leave_badly);
    NVIC_ISPR0 = wrong << SPARE_IRQ;
    SYNC();
}

ASM_FUNCTION(skip_instruction, "ldr r0, [sp, #24]\n adds r0, #2\n str r0, [sp, #24]\n bx lr")

static void fault_then_sleep(void)
{
    set_handler(HARD_FAULT, skip_instruction);
    ASM("udf #0");
    if (wrong)
        ASM("wfi");
}

int main(void)
{
    static const struct pair pairs[] = {
        PAIR(regions_overlap), PAIR(read_only_region), PAIR(masked_call), PAIR(call_from_handler),
        PAIR(other_states_return), PAIR(stale_limit), PAIR(past_memory), PAIR(other_board), PAIR(equal_registers),
        PAIR(old_table), PAIR(never_cleared), PAIR(disabled_again), PAIR(late_sleep), PAIR(wrong_number), PAIR(starved),
        PAIR(keyless_reset), PAIR(not_callable), PAIR(no_sau_region), PAIR(still_secure), PAIR(aborts), PAIR(asserts),
        PAIR(spinning_exit), PAIR(ticking_exit), PAIR(dropped_status), PAIR(exit_from_fault),
        PAIR(exiting_default_handler), PAIR(fault_then_sleep), PAIR(unreadable_table), PAIR(storm), {0},
    };
    return run_chosen(pairs);
}
