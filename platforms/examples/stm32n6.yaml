# The core and the memories of ST's STM32N657, for --cpu-timing. None of its peripherals is here.
description: ST STM32N657 at 600 MHz, memories only

cpu:
  core: cortex-m55
  clock: 600_000_000
  vector_table: 0x3400_0000
  secure_address_mask: 0x1000_0000
  icache_size: 32K
  dcache_size: 32K

memories:
  itcm: { base: 0x0000_0000, secure_alias: 0x1000_0000, size: 64K }
  dtcm: { base: 0x2000_0000, secure_alias: 0x3000_0000, size: 128K }
  # Assumed. Only code in the TCMs was checked against this chip.
  axi_sram: { base: 0x2400_0000, secure_alias: 0x3400_0000, size: 3840K, latency: 14 }
