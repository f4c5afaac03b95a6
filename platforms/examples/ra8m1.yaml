# The core and the memories of Renesas's RA8M1 and RA8D1, for --cpu-timing. None of their peripherals is here.
description: Renesas RA8M1 at 480 MHz, memories only

cpu: { core: cortex-m85, clock: 480_000_000, vector_table: 0x0200_0000, icache_size: 16K, dcache_size: 16K }

memories:
  itcm: { base: 0x0000_0000, size: 64K }
  # Assumed.
  flash: { base: 0x0200_0000, size: 2016K, read_only: true, latency: 20, beat_cycles: 4 }
  dtcm: { base: 0x2000_0000, size: 64K }
  # Fitted to measurements with the D-cache off.
  sram: { base: 0x2200_0000, size: 896K, latency: 12, write_latency: 4, beat_cycles: 7 }
