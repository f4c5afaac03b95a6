ENTRY(Reset_Handler)
MEMORY
{
    CODE (rx) : ORIGIN = 0x10000000, LENGTH = 512K
    DATA (rw) : ORIGIN = 0x30000000, LENGTH = 512K
}
SECTIONS
{
    .text : {
        KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.*)
        . = ALIGN(4);
        zero_table_in_words = .; LONG(ADDR(.bss)) LONG(SIZEOF(.bss) / 4)
        zero_table_in_bytes = .; LONG(ADDR(.bss)) LONG(SIZEOF(.bss))
    } > CODE
    .stack (NOLOAD) : { . += 1K; stack_top = .; } > DATA
    .data : { data_start = .; *(.data .data.*) data_end = .; } > DATA AT > CODE
    data_stored = LOADADDR(.data);
    .got : { *(.got .got.*) } > DATA AT > CODE
    .bss (NOLOAD) : { *(.bss .bss.*) } > DATA AT > DATA
}
