/* Corstone-300, for programs too large for its TCMs: code in SRAM, variables and stack in the DTCM, the heap in DDR. */
MEMORY
{
    BOOT (rx) : ORIGIN = 0x10000000, LENGTH = 512K
    CODE (rx) : ORIGIN = 0x31000000, LENGTH = 2M
    DATA (rw) : ORIGIN = 0x30000000, LENGTH = 512K
    DDR (rw)  : ORIGIN = 0x70000000, LENGTH = 32M
}
REGION_ALIAS("SRAM", DDR);
INCLUDE sections.ld

__StackTop = ORIGIN(DATA) + LENGTH(DATA);
__heap_start = ORIGIN(DDR);
__heap_end = ORIGIN(DDR) + LENGTH(DDR);
