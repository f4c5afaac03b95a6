/* What the boot loader starts. The name of the case is at CHOICE. */
#include <string.h>

#include "core.h"

#define CHOICE ((const char *)0x90000000)

volatile uint32_t application_table[256] __attribute__((aligned(32))) = {7};

/* Its frames reach down to where the loader had no stack. */
__attribute__((noipa)) static uint32_t sum_table(unsigned depth)
{
    volatile uint32_t copy[256];
    for (unsigned i = 0; i < 256; i++)
        copy[i] = application_table[i];
    return (depth ? sum_table(depth - 1) : 0) + copy[0];
}

__attribute__((noipa)) static void write_table(void)
{
    mpu_region(0, application_table, sizeof application_table, MPU_READ_ONLY);
    MPU_CTRL = 5;
    SYNC();
    application_table[1] = 0;
}

int main(void)
{
    ASM("cpsie i");
    if (strcmp(CHOICE, "faulty") == 0)
        write_table();
    printf("sum %u\n", (unsigned)sum_table(23));
    return 0;
}
