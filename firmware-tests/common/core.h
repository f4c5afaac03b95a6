/* The core's own registers and special instructions. */
#pragma once
#include "board.h"

#define SYST_CSR REG(0xE000E010u)
#define SYST_RVR REG(0xE000E014u)
#define SYST_CVR REG(0xE000E018u)
#define NVIC_ISER0 REG(0xE000E100u)
#define NVIC_ICER0 REG(0xE000E180u)
#define NVIC_ISPR0 REG(0xE000E200u)
#define NVIC_ICPR0 REG(0xE000E280u)
#define NVIC_IABR0 REG(0xE000E300u)
#define NVIC_ITNS0 REG(0xE000E380u)
#define NVIC_IPR(irq) (*(volatile uint8_t *)(0xE000E400u + (irq)))
#define SCB_ICSR REG(0xE000ED04u)
#define SCB_VTOR REG(0xE000ED08u)
#define SCB_AIRCR REG(0xE000ED0Cu)
#define SCB_SCR REG(0xE000ED10u)
#define SCB_CCR REG(0xE000ED14u)
#define SCB_SHPR(exception) (*(volatile uint8_t *)(0xE000ED14u + (exception)))
#define SCB_SHCSR REG(0xE000ED24u)
#define SCB_CFSR REG(0xE000ED28u)
#define SCB_HFSR REG(0xE000ED2Cu)
#define SCB_MMFAR REG(0xE000ED34u)
#define SCB_BFAR REG(0xE000ED38u)
#define SCB_CPACR REG(0xE000ED88u)
#define SCB_NSACR REG(0xE000ED8Cu)
#define MPU_CTRL REG(0xE000ED94u)
#define MPU_RNR REG(0xE000ED98u)
#define MPU_RBAR REG(0xE000ED9Cu)
#define MPU_RLAR REG(0xE000EDA0u)
#define MPU_MAIR0 REG(0xE000EDC0u)
#define SAU_CTRL REG(0xE000EDD0u)
#define SAU_RNR REG(0xE000EDD8u)
#define SAU_RBAR REG(0xE000EDDCu)
#define SAU_RLAR REG(0xE000EDE0u)
#define SAU_SFSR REG(0xE000EDE4u)
#define SAU_SFAR REG(0xE000EDE8u)
#define DEMCR REG(0xE000EDFCu)
#define NVIC_STIR REG(0xE000EF00u)
#define FPCCR REG(0xE000EF34u)
#define FPCAR REG(0xE000EF38u)
/* The Non-secure view of a register, for Secure code. */
#define NON_SECURE(register) ((&(register))[0x20000 / sizeof(register)])

#define AIRCR_KEY 0x05FA0000u
#define ICSR_PENDSTSET (1u << 26)
#define ICSR_PENDSVSET (1u << 28)
#define ICSR_NMISET (1u << 31)
#define SHCSR_ALL_FAULTS (0xFu << 16)
#define SYST_RUN 5u
#define SYST_INTERRUPT 7u
#define SYST_COUNTFLAG (1u << 16)

#define MPU_EXECUTE_NEVER 1u
#define MPU_ANY_PRIVILEGE 2u
#define MPU_READ_ONLY 4u
/* At reset MAIR0 makes every region Device memory. */
#define MAIR_NORMAL 0x44u

#define ASM(text) __asm__ volatile(text ::: "memory")
#define SYNC() ASM("dsb\n isb")
#define MRS(name) ({ uint32_t value_; __asm__ volatile("mrs %0, " #name : "=r"(value_)); value_; })
#define MSR(name, value) __asm__ volatile("msr " #name ", %0\n isb" : : "r"((uint32_t)(value)) : "memory")
/* A function that is all assembly. */
#define ASM_FUNCTION(name, text) __attribute__((naked, noinline, used, aligned(4))) void name(void) { __asm__(text); }
/* Assembly that loads a constant or an address. */
#define LOAD(register, value) "movw " #register ", #:lower16:" #value "\n movt " #register ", #:upper16:" #value "\n"

int printf(const char *format, ...);
#define SHOW(label, value) printf("%s: %08x\n", label, (unsigned)(value))

static inline void mpu_region(unsigned number, const volatile void *base, uint32_t bytes, uint32_t flags)
{
    MPU_RNR = number;
    MPU_RBAR = (uint32_t)base | flags;
    MPU_RLAR = ((uint32_t)base + bytes - 32) | 1;
}

static inline void start_systick(uint32_t period, uint32_t mode)
{
    SYST_RVR = period - 1;
    SYST_CVR = 0;
    SYST_CSR = mode;
}
