/* Makes a file on the include path a string called `name`. */
#pragma once

#define EMBED(name, file)                                                                                              \
    __asm__(".pushsection .rodata." #name ", \"a\"\n" #name ": .incbin \"" file "\"\n .byte 0\n .popsection");         \
    extern const char name[]
