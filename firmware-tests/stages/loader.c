/* A boot loader, whose variables and stack lie where the application will have its own. */
#include <string.h>

#include "core.h"

#define APPLICATION 0x10040000u
#define CHOICE ((const char *)0x90000000)
#define SPARE_IRQ 6

volatile uint32_t loader_workspace[4096] = {1};

__attribute__((noipa)) static void use_systick(int is_tidy)
{
    start_systick(1000, SYST_INTERRUPT);
    if (is_tidy)
        SYST_CSR = 0;
}

/* The interrupt waits until the application unmasks it. */
__attribute__((noipa)) static void use_irq(int is_tidy)
{
    ASM("cpsid i");
    NVIC_ISER0 = NVIC_ISPR0 = 1 << SPARE_IRQ;
    if (is_tidy)
        NVIC_ICER0 = NVIC_ICPR0 = 1 << SPARE_IRQ;
}

int main(void)
{
    use_irq(strcmp(CHOICE, "leftover_irq") != 0);
    use_systick(strcmp(CHOICE, "leftover_systick") != 0);
    loader_workspace[1] = loader_workspace[0];
    SCB_VTOR = APPLICATION;
    MSR(msplim, 0);
    __asm__ volatile("msr msp, %0\n bx %1" : : "r"(REG(APPLICATION)), "r"(REG(APPLICATION + 4)));
    return 1;
}
