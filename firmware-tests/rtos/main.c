/* Four threads on a small scheduler, which keeps its records as the kernel named by -DKERNEL does.
 * The name of the case is at CHOICE. */
#include <stdlib.h>
#include <string.h>

#include "core.h"

#define CHOICE ((const char *)0x90000000)
#define NOINLINE __attribute__((noipa))
#define STACK_WORDS 256
#define NONE (-1)
/* PSPLIM, EXC_RETURN and R4 to R11, then the exception's frame. */
#define SAVED_WORDS 18

enum { SENSOR, LOGGER, MONITOR, IDLE, THREADS };
/* Two mutexes and a semaphore. */
enum { BUS, LOG, SAMPLES, LOCKS };

__attribute__((unused)) static const char *const names[THREADS] = {"sensor", "logger", "monitor", "idle"};
static uint32_t stacks[THREADS][STACK_WORDS] __attribute__((aligned(8)));
static uint32_t *saved[THREADS];
static volatile int awaited[THREADS] = {NONE, NONE, NONE, NONE};
/* The semaphore is held, by no thread, until it is given. */
static volatile int holder[LOCKS] = {NONE, NONE, THREADS};
static volatile int current = NONE;
static volatile uint32_t work;

/* Defines publish(), which writes all of the above into the kernel's records. */
#include KERNEL

static int chosen(const char *name)
{
    return strcmp(CHOICE, name) == 0;
}

NOINLINE static void yield(void)
{
    SCB_ICSR = ICSR_PENDSVSET;
    SYNC();
}

NOINLINE static void take(int lock)
{
    while (holder[lock] != NONE) {
        awaited[current] = lock;
        yield();
    }
    holder[lock] = current;
}

NOINLINE static void give(int lock)
{
    holder[lock] = NONE;
    for (int thread = 0; thread < THREADS; thread++)
        if (awaited[thread] == lock)
            awaited[thread] = NONE;
}

NOINLINE static void hold_both(int first, int second, uint32_t turns)
{
    take(first);
    yield();
    take(second);
    while (turns--)
        work++;
    give(second);
    give(first);
}

NOINLINE static void read_sensor(void)
{
    hold_both(BUS, chosen("twice") ? BUS : LOG, 10000);
    work++;
}

NOINLINE static void write_log(void)
{
    int crossed = memcmp(CHOICE, "crossed", 7) == 0;
    hold_both(crossed ? LOG : BUS, crossed ? BUS : LOG, 1000);
    work++;
}

static void sensor_main(void)
{
    read_sensor();
    for (;;)
        take(SAMPLES);
}

NOINLINE static void format_line(uint32_t words)
{
    volatile uint32_t line[words];
    line[0] = work;
    work = line[0];
}

static void logger_main(void)
{
    if (chosen("long_line") || chosen("longest_line"))
        format_line(chosen("long_line") ? STACK_WORDS - 16 : STACK_WORDS);
    write_log();
    if (!chosen("starved"))
        give(SAMPLES);
    yield();
    for (;;)
        take(SAMPLES);
}

static void monitor_main(void)
{
    take(SAMPLES);
    exit(0);
}

static void idle_main(void)
{
    if (chosen("crossed_and_busy"))
        while (++work) {}
    if (chosen("crossed_and_ticking"))
        start_systick(1 << 22, SYST_INTERRUPT);
    for (;;)
        ASM("wfi");
}

void SysTick_Handler(void)
{
    if (++work == 1000)
        exit(1);
}

__attribute__((used)) uint32_t *switch_thread(uint32_t *context)
{
    if (current != NONE)
        saved[current] = context;
    int next = IDLE;
    for (int step = IDLE; step > 0; step--)
        if (awaited[(current + step) % IDLE] == NONE)
            next = (current + step) % IDLE;
    current = next;
    publish();
    return saved[current];
}

ASM_FUNCTION(PendSV_Handler,
    "mrs r0, psp\n mrs r2, psplim\n mov r3, lr\n stmdb r0!, {r2-r11}\n bl switch_thread\n"
    "ldmia r0!, {r2-r11}\n msr psplim, r2\n msr psp, r0\n bx r3")

int main(void)
{
    static void (*const entries[THREADS])(void) = {sensor_main, logger_main, monitor_main, idle_main};
    static uint32_t discarded[32];
    for (int thread = 0; thread < THREADS; thread++) {
        uint32_t *context = saved[thread] = stacks[thread] + STACK_WORDS - SAVED_WORDS;
        context[1] = 0xFFFFFFFD;
        context[16] = (uint32_t)entries[thread] & ~1u;
        context[17] = 1u << 24;
    }
    MSR(psp, discarded + 32);
    yield();
    return 1;
}
