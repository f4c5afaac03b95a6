/* A boot loader, whose variables and stack lie where the application will have its own. */
#include "core.h"

#define APPLICATION 0x10040000u

volatile uint32_t loader_workspace[4096] = {1};

int main(void)
{
    loader_workspace[1] = loader_workspace[0];
    SCB_VTOR = APPLICATION;
    MSR(msplim, 0);
    __asm__ volatile("msr msp, %0\n bx %1" : : "r"(REG(APPLICATION)), "r"(REG(APPLICATION + 4)));
    return 1;
}
