# The core and the memories of Ambiq's Apollo510, for --cpu-timing. None of its peripherals is here.
description: Ambiq Apollo510 at 96 MHz, memories only

cpu: { core: cortex-m55, clock: 96_000_000, vector_table: 0x0041_0000, icache_size: 64K, dcache_size: 64K }

memories:
  itcm: { base: 0x0000_0000, size: 256K }
  # Assumed.
  mram: { base: 0x0040_0000, size: 4M, read_only: true, latency: 12, beat_cycles: 2 }
  dtcm: { base: 0x2000_0000, size: 512K }
  # Fitted to kernels that stream more than the D-cache holds. The benchmark does not say where its data were.
  sram: { base: 0x2008_0000, size: 3M, latency: 10 }
