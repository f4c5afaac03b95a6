/* Corstone-300, with the image at image_start, which the test defines. */
MEMORY
{
    ITCM (rx) : ORIGIN = image_start, LENGTH = 256K
    DTCM (rw) : ORIGIN = 0x30000000, LENGTH = 512K
    SRAM (rw) : ORIGIN = 0x31000000, LENGTH = 2M
    DDR (rw)  : ORIGIN = 0x70000000, LENGTH = 256M
}
REGION_ALIAS("BOOT", ITCM);
REGION_ALIAS("CODE", ITCM);
REGION_ALIAS("DATA", DTCM);
INCLUDE sections.ld
