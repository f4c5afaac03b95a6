/* Mistakes that show only later, and somewhere else. */
#include <stdlib.h>

#include "pairs.h"

#define NOWHERE 0x0C000000
enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_READC = 7, APPEND = 9 };

static volatile uint32_t count;
static void greet(void) { count++; }

/* Two variables that are sure to be neighbours. */
__asm__(".data\n .balign 4\n .type samples, %object\n samples: .space 32\n .size samples, 32\n"
        ".type on_done, %object\n on_done: .word 0\n .size on_done, 4\n .text");
extern volatile uint32_t samples[];
extern void (*volatile on_done)(void);

NOINLINE static void fill(volatile uint32_t *to, unsigned words)
{
#pragma GCC unroll 1
    for (unsigned i = 0; i < words; i++)
        to[i] = NOWHERE + 1;
}

NOINLINE static void record(void) { on_done = greet; fill(samples, 8 + wrong); count++; }
NOINLINE static void notify(void) { on_done(); count++; }
NOINLINE static void work(uint32_t turns) { __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(turns) : : "cc"); }

static void overrun(void) { record(); notify(); }
static void old_overrun(void) { work(5500000); record(); work(5500000); notify(); }

NOINLINE static void put_sample(unsigned index) { samples[index] = NOWHERE + 1; }
static void bad_index(void) { on_done = greet; put_sample(7 + wrong); notify(); }

ASM_FUNCTION(with_two_words, "push {r4, lr}\n sub sp, #8\n mov r2, r0\n mov r0, sp\n blx r2\n add sp, #8\n pop {r4, pc}")

static void smashed_return(void)
{
    void (*volatile call)(void) = with_two_words;
    ((void (*)(void (*)(volatile uint32_t *, unsigned), unsigned))call)(fill, wrong ? 4 : 2);
}

struct driver { uint32_t state; volatile uint32_t *registers; };
static struct driver *volatile driver;

NOINLINE static void open_driver(void) { static struct driver own = {0, &count}; driver = &own; }
/* With no driver it takes the reset vector for the registers' address. */
NOINLINE static void use_driver(void) { __asm__ volatile("ldrd r0, r1, [%0]" : : "r"(driver->registers) : "r0", "r1"); }
static void never_opened(void) { if (!wrong) open_driver(); use_driver(); }

/* Address 0 is an alias of the vector table. */
void SysTick_Handler(void) { count++; }

static void through_null(void)
{
    static uint32_t frame[16];
    fill(wrong ? 0 : frame, 16);
    start_systick(1000, SYST_INTERRUPT);
    while (!count) {}
}

static uint32_t is_ready;
static void set_ready(void) { *(volatile uint32_t *)&is_ready = 1; }

static void read_once(void)
{
    set_handler(SYSTICK, set_ready);
    start_systick(10000, SYST_INTERRUPT);
    if (wrong)
        __asm__ volatile("ldr r0, [%0]\n 1: cmp r0, #0\n beq 1b" : : "r"(&is_ready) : "r0", "cc");
    while (!*(volatile uint32_t *)&is_ready) {}
}

/* As a kernel checks the priority of an interrupt that calls it. */
static volatile uint8_t most_urgent_allowed;
NOINLINE static void start_kernel(void) { most_urgent_allowed = 0x60; }

static void call_kernel(void)
{
    if (NVIC_IPR(SPARE_IRQ) < most_urgent_allowed)
        for (;;) {}
}

static void urgent_interrupt(void)
{
    start_kernel();
    NVIC_IPR(SPARE_IRQ) = wrong ? 0x20 : 0x80;
    irq_attach(SPARE_IRQ, call_kernel);
    NVIC_ISPR0 = 1 << SPARE_IRQ;
    SYNC();
}

static void stopped_counter(void)
{
    DEMCR |= 1 << 24;
    REG(0xE0001000) = !wrong;
    while (REG(0xE0001004) < 100) {}
}

NOINLINE static void enter_critical(void) { ASM("cpsid i"); }

static void left_masked(void)
{
    set_handler(SYSTICK, greet);
    enter_critical();
    if (!wrong)
        ASM("cpsie i");
    start_systick(1000, SYST_INTERRUPT);
    while (!count) {}
}

NOINLINE static void report(void) { if (!wrong) semihost(0x18, (void *)0x20026); }
void panic(void) __attribute__((noreturn, alias("report")));
NOINLINE static void give_up(void) { count++; panic(); }
static void returning_panic(void) { give_up(); }

NOINLINE static void *make_queue(void) { void *volatile queue = malloc(wrong ? 100000 : 100); return queue; }
static void small_heap(void) { if (!make_queue()) for (;;) {} }

ASM_FUNCTION(with_settings, "push {r4, lr}\n sub sp, #8\n cbz r1, 1f\n str r1, [sp, #4]\n 1: mov r2, r0\n mov r0, sp\n"
             "blx r2\n add sp, #8\n pop {r4, pc}")
NOINLINE static void apply(const struct driver *settings) { *settings->registers = 1; }
NOINLINE static void leave_litter(void) { volatile uint32_t litter[16]; fill(litter, 16); }

static void unset_local(void)
{
    void (*volatile call)(void) = with_settings;
    leave_litter();
    ((void (*)(void (*)(const struct driver *), volatile uint32_t *))call)(apply, wrong ? 0 : &count);
    count++;
}

static void no_process_stack(void)
{
    static uint64_t stack[8];
    if (!wrong)
        MSR(psp, stack + 8);
    __asm__ volatile("mrs r1, control\n orr r0, r1, #2\n msr control, r0\n isb\n ldr r0, [sp, #-4]\n msr control, r1\n isb"
                     : : : "r0", "r1");
}

ASM_FUNCTION(clobber_integer, "movs r5, #1\n bx lr")
ASM_FUNCTION(clobber_float, "movs r0, #1\n vmov s20, r0\n bx lr")

/* It fails if the interrupt changes r5 or s20. */
static void interrupt_with(void (*handler)(void))
{
    uint32_t changes;
    irq_attach(SPARE_IRQ, wrong ? handler : greet);
    __asm__ volatile("movs r5, #0\n vmov s20, r5\n str %1, [%2]\n dsb\n isb\n vmov %0, s20\n orrs %0, r5"
                     : "=&r"(changes) : "r"(1 << SPARE_IRQ), "r"(&NVIC_ISPR0) : "r5", "s20", "cc", "memory");
    if (changes)
        exit(1);
}

static void lost_integer(void) { interrupt_with(clobber_integer); }
static void lost_float(void) { interrupt_with(clobber_float); }

ASM_FUNCTION(return_as_basic, "orr lr, #0x10\n bx lr")

static void other_frame_type(void)
{
    set_handler(SVCALL, wrong ? return_as_basic : greet);
    __asm__ volatile("mov r4, sp\n vmov s0, r4\n svc 0\n mov r0, sp\n subs r0, r4\n mov sp, r4\n str r0, [%0]"
                     : : "r"(&count) : "r0", "r4", "s0", "cc", "memory");
    if (count)
        exit(1);
}

enum { FRAME_WORDS = 8, STACK_WORDS = 256 };
static _Alignas(8) uint32_t first_stack[STACK_WORDS], second_stack[2 * STACK_WORDS];
__attribute__((used)) static uint32_t *volatile next_frame;

/* A new thread has no floating-point state, whatever the thread before it had. */
ASM_FUNCTION(switch_keeping_type, LOAD(r0, next_frame) "ldr r0, [r0]\n msr psp, r0\n vmov r0, s0\n bx lr")
ASM_FUNCTION(switch_to_basic, "orr lr, #0x10\n b switch_keeping_type")
/* It gets the top of its stack in r0, and fails unless it starts there. */
ASM_FUNCTION(second_thread, "mov r1, sp\n subs r0, r1\n it ne\n movne r0, #1\n bl exit")

static void made_up_frame(void)
{
    uint32_t *top = second_stack + STACK_WORDS, *frame = top - FRAME_WORDS;
    frame[0] = (uint32_t)top;
    frame[6] = (uint32_t)second_thread & ~1;
    frame[7] = 1 << 24;
    next_frame = frame;
    set_handler(SVCALL, wrong ? switch_keeping_type : switch_to_basic);
    MSR(psp, first_stack + STACK_WORDS);
    __asm__ volatile("msr control, %0\n isb\n vmov s0, %0\n svc 0" : : "r"(MRS(control) | 2) : "s0", "memory");
}

static void device_by_default(void) { __asm__ volatile("ldr r0, [%0, #1]" : : "r"(wrong ? 0xA0000000 : 0x80000000) : "r0"); }

static void device_region(void)
{
    static _Alignas(32) uint32_t buffer[8];
    MPU_MAIR0 = wrong ? 0 : MAIR_NORMAL;
    mpu_region(4, buffer, 32, 0);
    MPU_CTRL = 5;
    SYNC();
    __asm__ volatile("ldr r0, [%0, #1]" : : "r"(buffer) : "r0");
}

/* What it writes must be written once, and what it reads decides whether it fails. */
static void with_host(void)
{
    const uint32_t open[] = {(uint32_t)"log.txt", APPEND, 7};
    const uint32_t write[] = {semihost(SYS_OPEN, open), (uint32_t)"once", 4};
    semihost(SYS_WRITE, write);
    uart_put('!');
    wrong = semihost(SYS_READC, 0) == 'w';
    overrun();
}

void typed(void) { wrong = uart_get() == 'w'; overrun(); }

int main(void)
{
    static const struct pair pairs[] = {
        PAIR(overrun), PAIR(old_overrun), PAIR(bad_index), PAIR(smashed_return), PAIR(never_opened), PAIR(read_once),
        PAIR(urgent_interrupt), PAIR(stopped_counter), PAIR(left_masked), PAIR(returning_panic), PAIR(with_host),
        PAIR(typed), PAIR(through_null), PAIR(small_heap), PAIR(unset_local), PAIR(no_process_stack),
        PAIR(lost_integer), PAIR(lost_float), PAIR(device_region), PAIR(device_by_default), PAIR(other_frame_type),
        PAIR(made_up_frame), {0},
    };
    return run_chosen(pairs);
}
