/* Wild jumps, after which LR holds the address of a call that may have returned. The name of the case is at CHOICE. */
#include <string.h>

#include "core.h"

#define CHOICE ((const char *)0x90000000)

ASM_FUNCTION(innocent, "bx lr")
ASM_FUNCTION(returns_wildly, LOAD(r0, 0x0C000001) "push {r0}\n bl innocent\n pop {pc}")
ASM_FUNCTION(calls_wildly, LOAD(r0, 0x0C000001) "push {r4, lr}\n .cfi_def_cfa_offset 8\n .cfi_offset lr, -4\n blx r0\n pop {r4, pc}")
ASM_FUNCTION(passes_call_on, LOAD(r0, 0x0C000001) "bx r0")

int main(void)
{
    if (strcmp(CHOICE, "return") == 0)
        returns_wildly();
    else if (strcmp(CHOICE, "call") == 0)
        calls_wildly();
    else
        passes_call_on();
    return 0;
}
