/* What a secure boot chain does on Corstone-320: provisioning, keys, and resets of every kind. */
#include "core.h"
#include "scenario.h"

#define RESET_SYNDROME REG(0x58021100u)
#define RESET_MASK REG(0x58021104u)
#define SWRESET REG(0x58021108u)
#define GRETREG REG(0x5802110Cu)
#define CORE_MAY_RESET (1u << 8)
#define WATCHDOG_MAY_RESET (1u << 1)
#define NON_SECURE_WATCHDOG 0x48040000u
#define SECURE_WATCHDOG 0x58040000u
#define SLOW_WATCHDOG 0x5802E000u

#define LCS REG(0x500A0000u)
#define TP_MODE REG(0x500A0008u)
#define SP_ENABLE REG(0x500A0014u)
#define OTP(offset) REG(0x500A1000u + (offset))

#define KMU 0x5009E000u
#define KMUIS REG(KMU + 4)
#define KMUIC REG(KMU + 0xC)
#define KMUKSC(slot) REG(KMU + 0x30 + 4 * (slot))
#define KMUDKPA(slot) REG(KMU + 0xB0 + 4 * (slot))
#define KMUKSK(slot, word) REG(KMU + 0x130 + 32 * (slot) + 4 * (word))

/* In RAM that the image does not initialise. */
#define MAGIC REG(0x71000000u)
#define BOOTS REG(0x71000004u)

void NMI_Handler(void) {}

__attribute__((noreturn)) static void wait_for_reset(void)
{
    for (;;)
        ASM("wfi");
}

__attribute__((noinline, noreturn)) static void system_reset(void)
{
    SCB_AIRCR = AIRCR_KEY | 4;
    wait_for_reset();
}

static void start_watchdog(uint32_t base)
{
    REG(base + 8) = 100000;
    REG(base) = 1;
}

/* The steps of TF-M's BL1_1, from a blank chip to the secure enabled state. */
static int provision(void)
{
    printf("state %08x, mode %08x, provisioning %u\n", (unsigned)LCS, (unsigned)TP_MODE, (unsigned)SP_ENABLE & 1);
    if (LCS == 0xEEEEA5A5) {
        OTP(0x100) = 0x0F;
        OTP(0x100) = 0x30;
        printf("own word %x, hidden words %x\n", (unsigned)OTP(0x100), (unsigned)(OTP(0xE4) | OTP(0xEC)));
        return 0;
    }
    if (TP_MODE == 0x000033CC) {
        OTP(0xE0) = 0xFFFF;
    } else if (!SP_ENABLE) {
        SP_ENABLE = 0x5EC10E1E;
        wait_for_reset();
    } else if (LCS == 0xCCCC3C3C) {
        OTP(0xE4) = ~0u;
        OTP(0xE8) = 0x800;
    } else {
        OTP(0xEC) = ~0u;
    }
    system_reset();
}

static int keys(void)
{
    static volatile uint32_t exported[4];
    const uint32_t word_writes = 4 << 8 | 2 << 16, unmasked = 1 << 21, locks = 3 << 22, verify = 1 << 24;
    const uint32_t invalidate = 1 << 26, export = 1 << 28;
    SHOW("slots", 1u << (REG(KMU) >> 16 & 7));
    KMUKSC(1) |= invalidate;
    SHOW("a hardware slot", KMUKSC(1));
    for (int word = 0; word < 4; word++)
        KMUKSK(7, word) = 0xA0 + word;
    KMUKSK(7, 0) = 1;
    printf("key %x, status %x\n", (unsigned)KMUKSK(7, 0), (unsigned)KMUIS);
    KMUIC = ~0u;
    KMUDKPA(7) = (uint32_t)exported;
    KMUKSC(7) = word_writes | unmasked | locks;
    KMUKSC(7) |= verify;
    KMUKSC(7) |= export;
    printf("key %x, status %x, exported %x to %x\n", (unsigned)KMUKSK(7, 0), (unsigned)KMUIS, (unsigned)exported[0],
           (unsigned)exported[3]);
    REG(0x58042014) = REG(0x50012000) = 0x11;
    printf("SAM %x, power %x, security %x\n", (unsigned)REG(0x58042014), (unsigned)REG(0x50012000), (unsigned)REG(0x50011000));
    return 0;
}

static int syndromes(void)
{
    printf("%x ", (unsigned)RESET_SYNDROME);
    RESET_SYNDROME = 0;
    switch (++GRETREG) {
    case 1: RESET_MASK = CORE_MAY_RESET; system_reset();
    case 2: SWRESET = 1 << 9; break;
    case 3: SWRESET = 1 << 5; break;
    case 4: start_watchdog(SECURE_WATCHDOG); break;
    case 5: RESET_MASK = WATCHDOG_MAY_RESET; start_watchdog(NON_SECURE_WATCHDOG); break;
    case 6: REG(SLOW_WATCHDOG) = 100; REG(SLOW_WATCHDOG + 8) = 3; break;
    default: return 0;
    }
    wait_for_reset();
}

static int masked(void)
{
    RESET_MASK = 0;
    SCB_AIRCR = AIRCR_KEY | 4;
    SYNC();
    return 0;
}

static int resets_for_ever(void) { system_reset(); }

static int starves_for_ever(void)
{
    start_watchdog(SECURE_WATCHDOG);
    wait_for_reset();
}

static int alternates_for_ever(void)
{
    GRETREG ^= 1;
    system_reset();
}

static int counts_in_memory(void)
{
    BOOTS = MAGIC == 0xB007 ? BOOTS + 1 : 1;
    MAGIC = 0xB007;
    if (BOOTS < 100)
        system_reset();
    return 0;
}

static int counts_in_a_register(void)
{
    if (++GRETREG < 100)
        system_reset();
    return 0;
}

int main(void)
{
    static const struct scenario scenarios[] = {
        {"provision", provision}, {"keys", keys}, {"syndromes", syndromes}, {"masked", masked},
        {"resets-for-ever", resets_for_ever}, {"starves-for-ever", starves_for_ever},
        {"alternates-for-ever", alternates_for_ever}, {"counts-in-memory", counts_in_memory},
        {"counts-in-a-register", counts_in_a_register}, {0},
    };
    return run_scenario(scenarios);
}
