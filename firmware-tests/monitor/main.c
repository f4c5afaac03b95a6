/* Watchpoints, steps and the PMU's freeze, which QEMU does not model. Each line states a rule and prints whether it holds. */
#include "core.h"

#define SCB_DFSR REG(0xE000ED30u)
#define DWT_CTRL REG(0xE0001000u)
#define DWT_CYCCNT REG(0xE0001004u)
#define DWT_COMP(n) REG(0xE0001020u + 16 * (n))
#define DWT_FUNCTION(n) REG(0xE0001028u + 16 * (n))
#define PMU_EVCNTR(n) REG(0xE0003000u + 4 * (n))
#define PMU_EVTYPER(n) REG(0xE0003400u + 4 * (n))
#define PMU_CNTENSET REG(0xE0003C00u)
#define PMU_OVSCLR REG(0xE0003C80u)
#define PMU_CTRL REG(0xE0003E04u)

enum { MON_EN = 1 << 16, MON_STEP = 1 << 18, SDME = 1 << 20, TRCENA = 1 << 24 };
enum { HALTED = 1, DWTTRAP = 4 };
enum { CYCLES = 1, INSTRUCTION, INSTRUCTION_LIMIT, ACCESS, WRITE, READ, DATA_LIMIT, WRITTEN_VALUE = 9, LINKED_VALUE = 11 };
enum { DEBUG_EVENT = 1 << 4, WORD = 2 << 10, MATCHED = 1 << 24 };
enum { PMU_ENABLE = 1, PMU_FREEZE = 1 << 9, INST_RETIRED = 8 };
enum { WORDS = 1000, KEPT_EVENTS = 16 };

static volatile unsigned events, reasons, cycles_at_event, broken;
static volatile uint32_t resumed_at[KEPT_EVENTS];
static volatile uint32_t words[WORDS];
extern const char after_store[], loop_branch[];

static void check(const char *rule, int holds)
{
    printf("%s: %s\n", rule, holds ? "yes" : "NO");
    broken += !holds;
}

__attribute__((used)) void note_event(const uint32_t *frame)
{
    cycles_at_event = DWT_CYCCNT;
    reasons |= SCB_DFSR;
    SCB_DFSR = reasons;
    if (events < KEPT_EVENTS)
        resumed_at[events] = frame[6];
    if (++events == KEPT_EVENTS)
        DEMCR &= ~MON_STEP;
}

ASM_FUNCTION(DebugMon_Handler, "mov r0, sp\n b note_event")

/* Stores count, count - 1, ... 1. It first writes `demcr` if that is not zero. */
__attribute__((naked, noinline)) static void count_down(
    __attribute__((unused)) volatile uint32_t *to, __attribute__((unused)) uint32_t count, __attribute__((unused)) uint32_t demcr)
{
    __asm__(LOAD(r3, 0xE000EDFC) "cbz r2, 1f\n str r2, [r3]\n isb\n"
            "1: str r1, [r0], #4\n after_store: subs r1, #1\n loop_branch: bne 1b\n bx lr");
}

static void fill(void)
{
    count_down(words, WORDS, 0);
}

/* Sets the first two comparators, after the loop has run long enough to be compiled. */
static void watch(const volatile void *first, uint32_t function, uint32_t second, uint32_t second_function)
{
    DWT_FUNCTION(0) = DWT_FUNCTION(1) = 0;
    for (int i = 0; i < 20; i++)
        fill();
    (void)DWT_FUNCTION(0), (void)DWT_FUNCTION(1);
    events = reasons = 0;
    DWT_COMP(0) = (uint32_t)first, DWT_COMP(1) = second;
    DWT_FUNCTION(0) = function, DWT_FUNCTION(1) = second_function;
    SYNC();
}

static void watch_one(const volatile void *address, uint32_t function)
{
    watch(address, function, 0, 0);
}

static void data_watchpoints(void)
{
    watch_one(&words[700], WRITE | WORD | DEBUG_EVENT);
    fill();
    check("nothing is watched without TRCENA", events == 0 && !(DWT_FUNCTION(0) & MATCHED));
    DEMCR = TRCENA | MON_EN;
    check("the monitor is Secure", (DEMCR & SDME) != 0);
    fill();
    check("a write raises DebugMonitor once it is done", events == 1 && resumed_at[0] == (uint32_t)after_store);
    check("DFSR names the DWT", reasons == DWTTRAP);
    check("a read of DWT_FUNCTION clears MATCHED", DWT_FUNCTION(0) & MATCHED && !(DWT_FUNCTION(0) & MATCHED));
    check("a read is no write", words[700] == 300 && events == 1);
    ((volatile uint8_t *)&words[700])[3] = 0;
    ((volatile uint8_t *)&words[700])[4] = 0;
    SYNC();
    check("a byte of the word matches, and its neighbour does not", events == 2);
    (void)DWT_FUNCTION(0);
    ASM("cpsid i");
    fill();
    ASM("cpsie i\n isb");
    check("a match at too high a priority only sets MATCHED", events == 2 && DWT_FUNCTION(0) & MATCHED);

    watch_one(&words[2], READ | WORD | DEBUG_EVENT);
    __asm__ volatile("ldm %0, {r1-r3}\n vldrw.u32 q0, [%0]\n vldr d0, [%0, #8]\n ldrd r1, r2, [%0]\n isb"
                     : : "r"(words) : "r1", "r2", "r3", "d0", "d1", "memory");
    check("multiple, vector and floating-point loads match", events == 3);

    watch(&words[10], ACCESS | DEBUG_EVENT, (uint32_t)&words[14] + 3, DATA_LIMIT | DEBUG_EVENT);
    fill();
    check("a pair watches a range, with its limit", events == 5);

    watch(&words[10], WRITE | WORD, WORDS - 10, LINKED_VALUE | WORD | DEBUG_EVENT);
    fill();
    count_down(words, 20, 0);
    check("a linked value matches only itself", events == 1);

    watch(0, 0, 777, WRITTEN_VALUE | WORD | DEBUG_EVENT);
    fill();
    check("a value is watched at any address", events == 1);

    watch_one(&words[5], WRITE | WORD);
    fill();
    check("a trigger is no debug event", events == 0 && DWT_FUNCTION(0) & MATCHED);
}

static void other_events(void)
{
    watch_one(after_store, INSTRUCTION | DEBUG_EVENT);
    count_down(words, 7, 0);
    check("an instruction matches each time it runs", events == 7 && resumed_at[6] == (uint32_t)loop_branch);
    watch(after_store, INSTRUCTION | DEBUG_EVENT, (uint32_t)loop_branch, INSTRUCTION_LIMIT | DEBUG_EVENT);
    count_down(words, 7, 0);
    check("so does each in a range", events == 14);

    watch_one((void *)2000, CYCLES | DEBUG_EVENT);
    DWT_CYCCNT = 0, DWT_CTRL = 1;
    fill();
    check("a cycle count matches on time", events == 1 && cycles_at_event - 2000 < 12);

    watch_one(0, 0);
    count_down(words, WORDS, TRCENA | MON_EN | MON_STEP);
    int follows_loop = 1;
    for (int i = 1; i + 2 < KEPT_EVENTS; i += 3)
        follows_loop &= resumed_at[i] == (uint32_t)after_store && resumed_at[i + 1] == (uint32_t)loop_branch;
    check("MON_STEP runs one instruction at a time, and not the monitor's", events == KEPT_EVENTS && follows_loop);
    check("DFSR names the step", reasons == HALTED);
}

static void freeze(void)
{
    PMU_EVTYPER(0) = PMU_EVTYPER(2) = INST_RETIRED;
    PMU_EVCNTR(0) = 0x10000 - 1234, PMU_EVCNTR(2) = 0;
    PMU_CNTENSET = 5;
    PMU_CTRL = PMU_ENABLE | PMU_FREEZE;
    fill();
    check("an overflow freezes every event counter", PMU_OVSCLR == 1 && PMU_EVCNTR(0) == 0 && PMU_EVCNTR(2) == 1234);
    PMU_OVSCLR = 1;
    fill();
    check("until its flag is cleared", PMU_EVCNTR(0) - 3 * WORDS < 30);
}

int main(void)
{
    data_watchpoints();
    other_events();
    freeze();
    return broken;
}
