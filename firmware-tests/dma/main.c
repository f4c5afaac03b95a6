/* Drives the DMA-350 of Corstone-320. Its elements are letters, so that each transfer can be read. */
#include "core.h"
#include "scenario.h"

#define DMA 0x50002000u
#define SCFG_CHSEC0 REG(DMA)
#define SCFG_INTRSTATUS REG(DMA + 0x44)
#define CH(offset) REG(DMA + 0x1000 + (offset))
#define CHANNEL_0_IRQ 57

enum { CMD = 0x00, STATUS = 0x04, INTREN = 0x08, CTRL = 0x0C, SRCADDR = 0x10, DESADDR = 0x18, XSIZE = 0x20,
       XSIZEHI = 0x24, SRCTRANSCFG = 0x28, DESTRANSCFG = 0x2C, XADDRINC = 0x30, YADDRSTRIDE = 0x34, FILLVAL = 0x38,
       YSIZE = 0x3C, SRCTRIGINCFG = 0x4C, DESTRIGINCFG = 0x50, AUTOCFG = 0x74, LINKADDR = 0x78, ERRINFO = 0x90 };
enum { ENABLE = 1, CLEAR = 2, DISABLE = 4, STOP = 8, PAUSE = 16, RESUME = 32 };
enum { OFF, CONTINUE, WRAP, FILL };

#define MODES(x, y) ((x) << 9 | (y) << 12 | 1u << 21)
#define PAIR(source, destination) ((uint16_t)(source) | (uint32_t)(destination) << 16)
#define HEADER(offset) (1u << (offset) / 4)
#define RELOAD_SOURCE (3u << 18)
#define RELOAD_ALL (7u << 18)

static const char letters[] __attribute__((aligned(16))) = "abcdefghijklmnop";
static volatile char out[17] __attribute__((aligned(16)));

/* A Secure copy of bytes from `letters` to `out`. */
static void prepare(uint32_t control, uint32_t x_sizes)
{
    for (int i = 0; i < 16; i++)
        out[i] = '.';
    CH(CMD) = CLEAR;
    CH(CTRL) = control;
    CH(SRCADDR) = (uint32_t)letters;
    CH(DESADDR) = (uint32_t)out;
    CH(XSIZE) = x_sizes;
    CH(XADDRINC) = PAIR(1, 1);
    CH(SRCTRANSCFG) = CH(DESTRANSCFG) = 0;
    CH(FILLVAL) = '#' * 0x01010101u;
}

static void prepare_2d(uint32_t control, uint32_t x_sizes, uint32_t y_sizes, uint32_t strides)
{
    prepare(control, x_sizes);
    CH(YSIZE) = y_sizes;
    CH(YADDRSTRIDE) = strides;
}

static void show(const char *name)
{
    printf("%s: %s %x\n", name, (const char *)out, (unsigned)CH(STATUS));
}

static void finish(const char *name)
{
    while (CH(CMD) & ENABLE) {}
    show(name);
}

static void run(const char *name)
{
    CH(CMD) = ENABLE;
    finish(name);
}

static void wait_a_while(void)
{
    for (volatile int turn = 0; turn < 200; turn++) {}
}

static int shapes(void)
{
    prepare(MODES(CONTINUE, OFF), PAIR(5, 5));
    run("copy");
    printf("moved %u and %u, left %x\n", (unsigned)(CH(SRCADDR) - (uint32_t)letters),
           (unsigned)(CH(DESADDR) - (uint32_t)out), (unsigned)CH(XSIZE));
    prepare(MODES(CONTINUE, OFF) | 3, PAIR(2, 2));
    CH(SRCADDR) += 8;
    CH(XADDRINC) = PAIR(-1, 1);
    run("doublewords backwards");
    prepare(MODES(WRAP, OFF), PAIR(3, 8));
    run("wrap");
    prepare(MODES(FILL, OFF) | 1, PAIR(1, 3));
    run("fill halfwords");
    prepare(MODES(FILL, OFF), PAIR(0, 4));
    run("only fill");
    prepare_2d(MODES(CONTINUE, CONTINUE), PAIR(2, 3), PAIR(3, 2), PAIR(4, 8));
    run("reshape");
    prepare_2d(MODES(WRAP, WRAP), PAIR(2, 3), PAIR(2, 3), PAIR(4, 4));
    run("tile");
    prepare_2d(MODES(FILL, FILL), PAIR(2, 3), PAIR(2, 3), PAIR(4, 4));
    run("border");
    prepare_2d(MODES(CONTINUE, CONTINUE), PAIR(4, 4), PAIR(4, 4), PAIR(4, 1));
    CH(XADDRINC) = PAIR(1, 4);
    run("transpose");
    return 0;
}

static volatile unsigned interrupts;

static void on_channel(void)
{
    CH(STATUS) = CH(STATUS);
    interrupts++;
}

static int chains(void)
{
    static uint32_t last[] = {HEADER(CTRL) | HEADER(XSIZE) | HEADER(LINKADDR), MODES(FILL, OFF), PAIR(0, 2), 0};
    static uint32_t second[4] = {HEADER(SRCADDR) | HEADER(XSIZE) | HEADER(LINKADDR), (uint32_t)letters + 10, PAIR(3, 3)};
    second[3] = (uint32_t)last | 1;
    irq_attach(CHANNEL_0_IRQ, on_channel);
    prepare(MODES(CONTINUE, OFF) & ~(1u << 21), PAIR(2, 2));
    CH(LINKADDR) = (uint32_t)second | 1;
    CH(INTREN) = 1;
    CH(CMD) = ENABLE;
    while (!interrupts)
        ASM("wfe");
    show("linked");
    printf("interrupts: %u\n", interrupts);

    prepare(MODES(CONTINUE, OFF) | RELOAD_SOURCE, PAIR(2, 2));
    CH(AUTOCFG) = 2;
    run("restarted twice");
    prepare(MODES(CONTINUE, OFF) | RELOAD_ALL, PAIR(2, 2));
    CH(AUTOCFG) = 1u << 16;
    CH(CMD) = ENABLE;
    wait_a_while();
    CH(CMD) = DISABLE;
    finish("endless, then disabled");
    return 0;
}

static int triggers(void)
{
    prepare(MODES(CONTINUE, OFF) | 1u << 25 | 1u << 27, PAIR(4, 4));
    CH(CMD) = ENABLE;
    wait_a_while();
    show("before the trigger");
    CH(CMD) = 1u << 16;
    wait_a_while();
    show("before the acknowledgement");
    CH(CMD) = 1u << 24;
    finish("after it");

    prepare(MODES(CONTINUE, OFF) | 1u << 26, PAIR(16, 16));
    CH(DESTRIGINCFG) = 3u << 10 | 2u << 16;
    CH(CMD) = ENABLE;
    CH(CMD) = 1u << 20;
    wait_a_while();
    show("one element");
    CH(CMD) = 7u << 20;
    finish("the last block");
    return 0;
}

/* A transfer of more than 65,535 elements, which takes time, and can be paused and stopped. */
static int long_fill(void)
{
    prepare(MODES(FILL, OFF), PAIR(0, 0));
    CH(XSIZEHI) = PAIR(0, 2);
    CH(DESADDR) = 0x70000000;
    CH(CMD) = ENABLE;
    wait_a_while();
    CH(CMD) = PAUSE;
    uint32_t reached = CH(DESADDR);
    wait_a_while();
    printf("paused %x, stands %u, part done %u\n", (unsigned)CH(STATUS), reached == CH(DESADDR),
           REG(reached - 4) == 0x23232323 && REG(reached) != 0x23232323);
    CH(CMD) = RESUME;
    while (CH(CMD) & ENABLE) {}
    printf("ends at %x with %x\n", (unsigned)CH(DESADDR), (unsigned)REG(0x7001FFFC));
    CH(XSIZEHI) = PAIR(0, 2);
    CH(CMD) = ENABLE;
    CH(CMD) = STOP;
    finish("stopped");
    return 0;
}

static void fail(const char *name)
{
    run(name);
    SHOW("ERRINFO", CH(ERRINFO));
}

static int errors(void)
{
    static const uint32_t no_header;
    prepare(MODES(CONTINUE, OFF), PAIR(1, 1));
    CH(SRCADDR) = 0x4F000000;
    fail("no source");
    prepare(MODES(CONTINUE, OFF), PAIR(1, 1));
    CH(DESADDR) = 0x0F000000;
    fail("no destination");
    prepare(MODES(7, OFF), PAIR(1, 1));
    fail("reserved mode");
    prepare(MODES(OFF, OFF), 0);
    CH(LINKADDR) = (uint32_t)&no_header | 1;
    fail("no header");
    return 0;
}

static int security(void)
{
    SHOW("IIDR", REG(DMA + 0xFC8));
    REG(0x57000000) = 1u << 4; /* the MPC of the code SRAM gives bus errors */
    SCFG_CHSEC0 = 1;
    prepare(MODES(CONTINUE, OFF), PAIR(1, 1));
    fail("a Non-secure channel reads Secure memory");
    REG(DMA + 0x214) = 0;
    REG(DMA + 0x218) |= 1u << 17;
    SHOW("NSEC_CHCFG", REG(DMA + 0x218));

    SAU_RBAR = 0x40000000;
    SAU_RLAR = 0x40003FE1;
    SAU_CTRL = 1;
    SYNC();
    SHOW("its own channel", REG(0x40003000 + CTRL));
    SHOW("a Secure channel", REG(0x40003100 + CTRL));
    SHOW("SCFG_INTRSTATUS", SCFG_INTRSTATUS);
    return 0;
}

static int copy_to_tcm(uint32_t address)
{
    prepare(MODES(CONTINUE, OFF), PAIR(4, 4));
    CH(DESADDR) = address;
    CH(CMD) = ENABLE;
    while (CH(CMD) & ENABLE) {}
    return REG(0x30000100) != 0x64636261;
}

static int tcm_window(void) { return copy_to_tcm(0x34000100); }
static int tcm_directly(void) { return copy_to_tcm(0x30000100); }

/* Start-up code does not clear it. */
static volatile uint32_t arena[4] __attribute__((section(".npu_arena")));

static int fills_arena(void)
{
    prepare(MODES(FILL, OFF) | 2, PAIR(0, 4));
    CH(DESADDR) = (uint32_t)arena;
    CH(CMD) = ENABLE;
    while (CH(CMD) & ENABLE) {}
    return arena[3] != 0x23232323;
}

static int leaves_arena(void) { return arena[3] == 0x23232323; }

int main(void)
{
    static const struct scenario scenarios[] = {
        {"shapes", shapes}, {"chains", chains}, {"triggers", triggers}, {"long-fill", long_fill}, {"errors", errors},
        {"security", security}, {"tcm-window", tcm_window}, {"tcm-directly", tcm_directly},
        {"fills-arena", fills_arena}, {"leaves-arena", leaves_arena}, {0},
    };
    return run_scenario(scenarios);
}
