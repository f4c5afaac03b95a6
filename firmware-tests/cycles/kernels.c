/* Straight runs of one or two instructions, whose cycles on a Cortex-M85 are published. Prints what DWT_CYCCNT sees. */
#include "measure.h"

#define KERNEL(name, times, text) \
    ASM_FUNCTION(name, "push {r4-r11, lr}\n" LOAD(r12, buffer) ".balign 8\n .rept " #times "\n" text "\n .endr\n pop {r4-r11, pc}")
#define UMAAL "umaal r0, r1, r2, r3\n"

uint32_t buffer[16] __attribute__((aligned(16)));

KERNEL(empty, 0, "")
KERNEL(umaal, 128, UMAAL)
KERNEL(adds, 32, "adds r4, #1\n adds r5, #1\n adds r6, #1\n adds r7, #1")
KERNEL(umaal_adds, 64, UMAAL "adds r4, #1")
KERNEL(ldr, 64, "ldr r4, [r12]\n ldr r5, [r12, #4]")
KERNEL(str, 64, "str r4, [r12]\n str r5, [r12, #4]")
KERNEL(umaal_ldr, 64, UMAAL "ldr r4, [r12]")
KERNEL(umaal_str, 64, UMAAL "str r4, [r12]")
KERNEL(vmul, 128, "vmul.i16 q0, q1, q2")
KERNEL(vadd, 128, "vadd.i16 q0, q1, q2")
KERNEL(umaal_vmul, 64, UMAAL "vmul.i16 q0, q1, q2")
KERNEL(veor, 600, "veor q0, q1, q2")
KERNEL(vldrw, 600, "vldrw.u32 q0, [r12]")
KERNEL(vstrw, 600, "vstrw.32 q0, [r12]")
KERNEL(umaal_veor, 600, UMAAL "veor q0, q1, q2")
KERNEL(umaal_vldrw, 600, UMAAL "vldrw.u32 q0, [r12]")
KERNEL(umaal_vstrw, 600, UMAAL "vstrw.32 q0, [r12]")
KERNEL(vldrw_vstrw, 300, "vldrw.u32 q0, [r12]\n vstrw.32 q1, [r12, #16]")

#define NET(name) printf(#name " %u\n", (unsigned)(warm_cycles(name) - warm_cycles(empty)))

int main(void)
{
    start_counting();
    SCB_CCR |= CCR_BP;
    NET(umaal); NET(adds); NET(umaal_adds); NET(ldr); NET(str); NET(umaal_ldr); NET(umaal_str);
    NET(vmul); NET(vadd); NET(umaal_vmul);
    NET(veor); NET(vldrw); NET(vstrw); NET(umaal_veor); NET(umaal_vldrw); NET(umaal_vstrw); NET(vldrw_vstrw);
    return 0;
}
