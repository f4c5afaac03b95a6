/* Shows what the core says it has, and tries an instruction of each optional extension. It is compiled for none of them. */
#include "catch.h"

#define ALL ".arch armv8.1-m.main\n .arch_extension mve.fp\n .arch_extension fp.dp\n"

ASM_FUNCTION(register_file, ALL "vmov s0, r0\n bx lr")
ASM_FUNCTION(scalar_float, ALL "vadd.f32 s0, s0, s0\n bx lr")
ASM_FUNCTION(integer_vector, ALL "vadd.i32 q0, q0, q0\n bx lr")
ASM_FUNCTION(float_vector, ALL "vadd.f32 q0, q0, q0\n bx lr")
ASM_FUNCTION(long_shift, ALL "lsll r0, r1, #1\n bx lr")
ASM_FUNCTION(plain_loop, ALL "mov r1, lr\n movs r0, #3\n dls lr, r0\n 1: nop\n le lr, 1b\n bx r1")
ASM_FUNCTION(undefined, "udf #0")

int main(void)
{
    /* Twice, so that an engine that compiles the code runs what it has compiled. */
    for (int round = 0; round < 2; round++) {
        ATTEMPT(register_file);
        ATTEMPT(scalar_float);
        ATTEMPT(integer_vector);
        ATTEMPT(float_vector);
        ATTEMPT(long_shift);
        ATTEMPT(plain_loop);
    }
    ATTEMPT(undefined);
    uint32_t target;
    __asm__("tt %0, %1" : "=r"(target) : "r"(main));
    printf("ID_PFR1.Security %u, TT.S %u, SAU regions %u, SDME %u\n", REG(0xE000ED44u) >> 4 & 15, target >> 22 & 1,
           REG(0xE000EDD4u), DEMCR >> 20 & 1);
    printf("MVFR0.FPSP %u, MVFR1.MVE %u\n", REG(0xE000EF40u) >> 4 & 15, REG(0xE000EF44u) >> 8 & 15);
    return 0;
}
