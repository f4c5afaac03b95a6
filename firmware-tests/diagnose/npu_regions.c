/* One DMA of a U85, from region 0 to region 1. The test loads the name of a mistake at CHOICE. */
#include <string.h>

#include "board.h"

#define CHOICE ((const char *)0x90000000)
#define IN_SRAM __attribute__((section(".npu_arena"), aligned(16), used))

enum { STATUS = 0x04, CMD = 0x08, QBASE = 0x10, QSIZE = 0x20, BASEP0 = 0x80, BASEP1 = 0x88 };
enum { START = 1, END_REACHED = 1 << 5 };
enum { STOP = 0x000, DMA_START = 0x010, SRC_REGION = 0x130, DST_REGION = 0x131, IDX_REGION = 0x134 };
enum { SRC = 0x4030, DST = 0x4031, LEN = 0x4032, SRC_STRIDE0 = 0x4033, IDX = 0x4037, IDX_MAX = 0x4038 };
enum { PAYLOAD = 0x4000, INDEXED = 1 << 11 };

/* The test keeps these in this order. Nothing but a label marks the start of `unnamed`. */
IN_SRAM static uint32_t stream[32];
IN_SRAM static uint8_t constants[512];
IN_SRAM static uint8_t work_area[256];
IN_SRAM static uint8_t calibration[64];
__asm(".pushsection .npu_arena\nunnamed: .space 128\n.popsection");
IN_SRAM static uint8_t after_unnamed[1024];
extern uint8_t unnamed[];

static unsigned words;

static int chosen(const char *name) { return strcmp(name, CHOICE) == 0; }

static void emit(uint32_t opcode, uint32_t value)
{
    stream[words++] = opcode & PAYLOAD ? opcode : opcode | value << 16;
    if (opcode & PAYLOAD)
        stream[words++] = value;
}

int main(void)
{
    memset(constants, 0, sizeof constants);
    emit(SRC_REGION, chosen("gather") ? INDEXED : 0);
    emit(DST_REGION, 1);
    emit(SRC, chosen("reads_past") ? 272 : 0);
    emit(DST, 0);
    emit(LEN, chosen("writes_past") ? 272 : 256);
    emit(SRC_STRIDE0, 256);
    emit(IDX_REGION, 0);
    emit(IDX, 0);
    emit(IDX_MAX, 1);
    emit(DMA_START, 0);
    emit(STOP, 0xFFFF);

    REG(NPU + QBASE) = (uint32_t)stream;
    REG(NPU + QSIZE) = 4 * words;
    REG(NPU + BASEP0) = (uint32_t)constants;
    REG(NPU + BASEP1) = (uint32_t)(chosen("unnamed") ? unnamed : chosen("inside") ? work_area + 32 : work_area);
    __asm volatile("dsb" ::: "memory");
    REG(NPU + CMD) = START;
    while (!(REG(NPU + STATUS) & END_REACHED)) {}
    return 0;
}
