/* Firmware that prints through the ITM or RTT, or that leaves its ending to a script that reads the console. */
#include "core.h"
#include "scenario.h"

#define ITM_PORT(n) (0xE0000000u + 4 * (n))
#define ITM_TER REG(0xE0000E00u)
#define ITM_TCR REG(0xE0000E80u)

enum { SKIP_IF_FULL, BLOCK_IF_FULL = 2 };

/* RTT's control block, with one ring to the host and none from it. */
volatile struct {
    char signature[16];
    uint32_t up_rings, down_rings;
    const char *name;
    volatile char *buffer;
    uint32_t size, write_offset, read_offset, mode;
} _SEGGER_RTT;

static void start_rtt(uint32_t mode)
{
    static volatile char buffer[64];
    _SEGGER_RTT.up_rings = 1;
    _SEGGER_RTT.buffer = buffer;
    _SEGGER_RTT.size = sizeof buffer;
    _SEGGER_RTT.mode = mode;
    memcpy((char *)_SEGGER_RTT.signature, "SEGGER RTT", 10);
}

static void rtt_print(const char *text)
{
    for (; *text; text++) {
        uint32_t next = (_SEGGER_RTT.write_offset + 1) % _SEGGER_RTT.size;
        while (next == _SEGGER_RTT.read_offset)
            if (_SEGGER_RTT.mode == SKIP_IF_FULL)
                return;
        _SEGGER_RTT.buffer[_SEGGER_RTT.write_offset] = *text;
        _SEGGER_RTT.write_offset = next;
    }
}

static int rtt(uint32_t mode)
{
    start_rtt(mode);
    for (int i = 0; i < 500; i++)
        rtt_print("through RTT\n");
    printf("through the UART\n");
    rtt_print("the end\n");
    return 0;
}

static int rtt_skipping(void)
{
    return rtt(SKIP_IF_FULL);
}

static int rtt_blocking(void)
{
    return rtt(BLOCK_IF_FULL);
}

/* It leaves turning the ITM on to the probe, and drops its text if none does. */
static int itm(void)
{
    for (const char *text = "through the ITM"; *text; text++) {
        if (ITM_TCR & ITM_TER & 1) {
            while (!REG(ITM_PORT(0))) {}
            *(volatile char *)ITM_PORT(0) = *text;
        }
    }
    REG(ITM_PORT(0)) = '!' | '?' << 8 | '.' << 16 | '\n' << 24;
    REG(ITM_PORT(1)) = 'x';
    printf("through the UART\n");
    return 0;
}

void HardFault_Handler(void)
{
    printf("the expected fault\n");
    for (;;) {}
}

static int fault_and_halt(void)
{
    ASM("udf #0");
    return 1;
}

static int listen_in_mid_line(void)
{
    printf("a line in ");
    for (volatile int i = 0; i < 500000; i++) {}
    for (int i = 0; i < 100; i++)
        (void)REG(UART0 + UART_DATA), (void)REG(UART0 + UART_STATE);
    printf("two halves\n");
    return 0;
}

int main(void)
{
    static const struct scenario scenarios[] = {
        {"itm", itm}, {"rtt", rtt_skipping}, {"rtt-blocking", rtt_blocking}, {"fault", fault_and_halt},
        {"mid-line", listen_in_mid_line}, {0},
    };
    return run_scenario(scenarios);
}
