/* The upper half of the ITCM, unless CODE_AT says otherwise, and all the RAM. */
MEMORY
{
    CODE (rx) : ORIGIN = DEFINED(CODE_AT) ? CODE_AT : 0x10040000, LENGTH = 256K
    DATA (rw) : ORIGIN = 0x30000000, LENGTH = 512K
    SRAM (rw) : ORIGIN = 0x31000000, LENGTH = 2M
    DDR (rw)  : ORIGIN = 0x70000000, LENGTH = 256M
}
REGION_ALIAS("BOOT", CODE);
INCLUDE sections.ld
