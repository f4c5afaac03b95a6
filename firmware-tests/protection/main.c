/* Drives the MPCs, PPCs and TCM gates of Corstone-300. QEMU prints the same for "mpc-errors" and "ppc". */
#include "catch.h"
#include "scenario.h"

#define SRAM 0x31000000u
#define NON_SECURE_SRAM 0x21000000u
#define SRAM0_MPC 0x50083000u
#define SRAM1_MPC 0x50084000u
#define MPC_CTRL 0x00
#define MPC_BLK_MAX 0x10
#define MPC_BLK_IDX 0x18
#define MPC_BLK_LUT 0x1C
#define MPC_INT_STAT 0x20
#define MPC_INT_CLEAR 0x24
#define MPC_INT_INFO1 0x2C
#define MPC_INT_INFO2 0x30
#define MPC_BUS_ERROR (1u << 4)
#define MPC_LOCK (1u << 31)
#define MPC_IRQ 9

#define SECRESPCFG REG(0x50080010u)
#define SECMPCINTSTAT REG(0x5008001Cu)
#define SECPPCINTSTAT REG(0x50080020u)
#define SECPPCINTCLR REG(0x50080024u)
#define SECPPCINTEN REG(0x50080028u)
#define PERIPHNSPPC0 REG(0x50080070u)
#define PERIPHSPPPC0 REG(0x500800B0u)
#define PERIPHNSPPPC0 REG(0x400800B0u)
#define PPC_IRQ 10
/* The reload value of system timer 1, which is on port 1 of the first peripheral PPC. */
#define TIMER 0x58001048u
#define NON_SECURE_TIMER 0x48001048u
#define TIMER_PORT 2u

#define DTGU_CTRL REG(0xE001E600u)
#define DTGU_CFG REG(0xE001E604u)
#define DTGU_LUT 0xE001E610u
#define DTCM 0x30000000u

static volatile uint32_t target;

static void non_secure_region(unsigned number, uint32_t base, uint32_t bytes)
{
    SAU_RNR = number;
    SAU_RBAR = base;
    SAU_RLAR = (base + bytes - 32) | 1;
    SAU_CTRL = 1;
    SYNC();
}

static void set_table(uint32_t mpc, uint32_t index, uint32_t word)
{
    REG(mpc + MPC_BLK_IDX) = index;
    REG(mpc + MPC_BLK_LUT) = word;
    SYNC();
}

static uint32_t read_unprivileged(uint32_t address)
{
    uint32_t value;
    __asm__ volatile("ldrt %0, [%1]" : "=r"(value) : "r"(address) : "memory");
    return value;
}

/* Long enough to be compiled, so that the engine has its own way to the word. */
__attribute__((noinline)) static uint32_t sum_of(uint32_t address, unsigned turns)
{
    uint32_t sum = 0;
    while (turns--)
        sum += REG(address);
    return sum;
}

static void read_target(void) { printf(" %08x", (unsigned)REG(target)); }
static void write_target(void) { REG(target) = 1; }
static void call_target(void) { ((void (*)(void))(target | 1))(); }

static void try(const char *name, void (*action)(void), uint32_t address)
{
    target = address;
    quiet_about_pc = 1;
    attempt(name, action);
}

static void on_mpc(void)
{
    uint32_t mpc = SECMPCINTSTAT & 1 ? SRAM0_MPC : SRAM1_MPC;
    printf("MPC interrupt: status %x, offset %x, attributes %x\n", (unsigned)SECMPCINTSTAT,
           (unsigned)REG(mpc + MPC_INT_INFO1), (unsigned)REG(mpc + MPC_INT_INFO2) & 0x30000);
    REG(mpc + MPC_INT_CLEAR) = 1;
}

static int mpc(void)
{
    irq_attach(MPC_IRQ, on_mpc);
    REG(SRAM + 8) = 3;
    REG(SRAM + 0x100000) = 5;
    REG(SRAM + 0x200004) = 7;
    SHOW("before", sum_of(SRAM + 8, 100000));
    non_secure_region(0, NON_SECURE_SRAM, 4 << 20);
    set_table(SRAM0_MPC, 0, 1);
    uint32_t value = sum_of(SRAM + 8, 1);
    SYNC();
    SHOW("a Secure read of a Non-secure block", value);
    REG(SRAM + 8) = 4;
    SYNC();
    SHOW("a Non-secure read of it", REG(NON_SECURE_SRAM + 8));
    SHOW("a Secure read of a Secure block", REG(SRAM + 0x100000));
    value = REG(NON_SECURE_SRAM + 0x200004);
    SYNC();
    SHOW("a Non-secure read of the other bank", value);
    return 0;
}

static int mpc_errors(void)
{
    /* QEMU has an older MPC, which lacks the upper bits. */
    SHOW("CTRL", REG(SRAM0_MPC + MPC_CTRL) & 0xFFFF);
    REG(SRAM + 12) = 3;
    non_secure_region(0, NON_SECURE_SRAM, 4 << 20);
    REG(SRAM0_MPC + MPC_CTRL) = MPC_BUS_ERROR;
    try("Non-secure, while it is Secure", read_target, NON_SECURE_SRAM + 12);
    set_table(SRAM0_MPC, 0, 1);
    REG(SRAM0_MPC + MPC_CTRL) = MPC_BUS_ERROR | MPC_LOCK;
    set_table(SRAM0_MPC, 0, 0);
    try("Secure, once it is locked", read_target, SRAM + 12);
    try("a write", write_target, SRAM + 12);
    try("Non-secure", read_target, NON_SECURE_SRAM + 12);
    return 0;
}

static void on_ppc(void)
{
    printf("PPC interrupt: status %x\n", (unsigned)SECPPCINTSTAT);
    SECPPCINTCLR = SECPPCINTSTAT;
    SECPPCINTCLR = 0;
    /* QEMU never lowers the line. */
    NVIC_ICER0 = 1u << PPC_IRQ;
}

static void show_read(const char *label, uint32_t value)
{
    SYNC();
    SHOW(label, value);
}

static int ppc(void)
{
    irq_attach(PPC_IRQ, on_ppc);
    SECPPCINTEN = 1;
    REG(TIMER) = 0x1234;
    non_secure_region(0, 0x40000000, 0x09000000);
    show_read("Non-secure, while it is Secure", REG(NON_SECURE_TIMER));
    show_read("unprivileged", read_unprivileged(TIMER));
    PERIPHSPPPC0 = TIMER_PORT;
    show_read("unprivileged, once allowed", read_unprivileged(TIMER));
    PERIPHNSPPC0 = TIMER_PORT;
    REG(TIMER) = 0x5678;
    SYNC();
    show_read("Non-secure, once it is so", REG(NON_SECURE_TIMER));
    show_read("Non-secure and unprivileged", read_unprivileged(NON_SECURE_TIMER));
    PERIPHNSPPPC0 = TIMER_PORT;
    show_read("the same, once allowed", read_unprivileged(NON_SECURE_TIMER));
    SECPPCINTCLR = 1;
    SECPPCINTCLR = SECPPCINTEN = 0;
    SECRESPCFG = 1;
    try("Secure, with bus errors", read_target, TIMER);
    SHOW("SECPPCINTSTAT", SECPPCINTSTAT);
    return 0;
}

/* Code that has run must stop running when its block changes sides. */
static int fetch(void)
{
    REG(SRAM) = 0x47704770; /* bx lr */
    SYNC();
    target = SRAM;
    for (int turn = 0; turn < 100000; turn++)
        call_target();
    set_table(SRAM0_MPC, 0, 1);
    try("a call", call_target, SRAM);
    SHOW("INT_STAT", REG(SRAM0_MPC + MPC_INT_STAT));
    return 0;
}

static int tcm_gate(void)
{
    uint32_t block_size = 32u << (DTGU_CFG & 15), blocks = 1u << (DTGU_CFG >> 8 & 15);
    uint32_t last_block = DTCM + (blocks - 1) * block_size;
    printf("present %u, covers %u KiB in %u words\n", (unsigned)(DTGU_CFG >> 31), (unsigned)(blocks * block_size >> 10),
           (unsigned)blocks / 32);
    REG(last_block) = 9;
    non_secure_region(0, 0x20000000, 512 << 10);
    try("Non-secure, before the gate is written", read_target, last_block - 0x10000000);
    REG(DTGU_LUT + 4 * (blocks / 32 - 1)) = 1u << 31;
    SYNC();
    try("Non-secure", read_target, last_block - 0x10000000);
    try("Secure", read_target, last_block);
    try("Non-secure, one block down", read_target, last_block - 0x10000004);
    DTGU_CTRL = 0;
    try("Secure, with no faults", read_target, last_block);
    return 0;
}

static int tcm_gate_before_sau(void)
{
    target = DTCM + 0x7FFFC;
    REG(target) = 9;
    REG(DTGU_LUT + 4 * 7) = 1u << 31;
    SHOW("before", sum_of(target, 100000));
    non_secure_region(0, NON_SECURE_SRAM, 4 << 20);
    try("after", read_target, target);
    return 0;
}

static int not_set_up(void)
{
    REG(SRAM) = 6;
    non_secure_region(0, NON_SECURE_SRAM, 4 << 20);
    return REG(NON_SECURE_SRAM) != 6;
}

/* As TF-M does for the FVP: two banks of 1 MiB, all but the first 128 KiB Non-secure. */
static int small_banks(void)
{
    uint32_t words = (REG(SRAM0_MPC + MPC_BLK_MAX) + 1) / 2;
    REG(SRAM + 0x1FFFFC) = 8;
    for (uint32_t index = 0; index < words; index++) {
        set_table(SRAM0_MPC, index, index < words / 8 ? 0 : ~0u);
        set_table(SRAM1_MPC, index, ~0u);
    }
    non_secure_region(0, NON_SECURE_SRAM, 2 << 20);
    return REG(NON_SECURE_SRAM + 0x1FFFFC) != 8;
}

/* A Non-secure NPU is pointed at a command stream in Secure memory. */
static int npu(void)
{
    REG(SRAM) = 0xFFFF0000; /* stop */
    REG(SRAM0_MPC + MPC_CTRL) = 0;
    REG(NPU + 0x0C) = 2;
    REG(NPU + 0x10) = NON_SECURE_SRAM;
    REG(NPU + 0x20) = 4;
    REG(NPU + 0x08) = 1;
    while (REG(NPU + 0x04) & 1) {}
    printf("bus error %u, INT_STAT %u\n", (unsigned)REG(NPU + 0x04) >> 2 & 1, (unsigned)REG(SRAM0_MPC + MPC_INT_STAT));
    return 0;
}

__attribute__((noinline)) void after_set_up(void) { ASM(""); }

static int snapshot(void)
{
    REG(SRAM) = REG(DTCM + 0x7FFFC) = REG(TIMER) = 1;
    set_table(SRAM0_MPC, 0, 1);
    PERIPHNSPPC0 = TIMER_PORT;
    DTGU_CTRL = 0;
    REG(DTGU_LUT + 4 * 7) = 1u << 31;
    SAU_CTRL = 1;
    after_set_up();
    printf("%u %u %u\n", (unsigned)REG(SRAM), (unsigned)REG(TIMER), (unsigned)REG(DTCM + 0x7FFFC));
    return 0;
}

int main(void)
{
    static const struct scenario scenarios[] = {
        {"mpc", mpc}, {"mpc-errors", mpc_errors}, {"ppc", ppc}, {"fetch", fetch}, {"tcm-gate", tcm_gate},
        {"tcm-gate-before-sau", tcm_gate_before_sau}, {"not-set-up", not_set_up}, {"small-banks", small_banks},
        {"npu", npu}, {"snapshot", snapshot}, {0},
    };
    return run_scenario(scenarios);
}
