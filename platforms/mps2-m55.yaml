description: A Cortex-M55 on the MPS2 board, with the CMSDK's memory map

# Addresses with bit 28 set are secure.
cpu:
  core: cortex-m55
  clock: 25_000_000
  vector_table: 0x1000_0000
  sau_regions: 4
  secure_address_mask: 0x1000_0000

fill: [0xDFDF_DFCF, 0xCFDF_DFDF]

memories:
  code_sram: { base: 0x0000_0000, secure_alias: 0x1000_0000, size: 4M }
  data_sram: { base: 0x2000_0000, secure_alias: 0x3000_0000, size: 4M }
  psram: { base: 0x6000_0000, secure_alias: 0x7000_0000, size: 16M }

devices:
  uart0: { model: cmsdk-uart, base: 0x4000_4000, irqs: { rx: 0, tx: 1 } }
  uart1: { model: cmsdk-uart, base: 0x4000_5000, irqs: { rx: 2, tx: 3 } }
  uart2: { model: cmsdk-uart, base: 0x4000_6000, irqs: { rx: 4, tx: 5 } }
  timer0: { model: cmsdk-timer, base: 0x4000_0000, irq: 8 }
  timer1: { model: cmsdk-timer, base: 0x4000_1000, irq: 9 }
  secure_timer0: { model: cmsdk-timer, base: 0x5000_0000, irq: 50 }
  secure_timer1: { model: cmsdk-timer, base: 0x5000_1000, irq: 51 }
  dual_timer: { model: sp804, base: 0x4000_2000, irq: 10 }
  watchdog: { model: cmsdk-watchdog, base: 0x4000_8000 }
  gpio0: { model: cmsdk-gpio, base: 0x4001_0000, irq: 6 }
  gpio1: { model: cmsdk-gpio, base: 0x4001_1000, irq: 7 }
  gpio2: { model: cmsdk-gpio, base: 0x4001_2000, irq: 16 }
  gpio3: { model: cmsdk-gpio, base: 0x4001_3000, irq: 17 }
  fpgaio: { model: fpgaio, base: 0x4002_8000 }
  scc: { model: registers, base: 0x4002_F000 }
  ethernet: { model: smsc-91c111, base: 0x4020_0000, size: 1M, optional_irqs: { irq: 13 } }
  vsocket: { model: vsocket, base: 0x4FEE_0000, secure_alias: 0x5FEE_0000, size: 64K }
  vio: { model: vio, base: 0x4FEF_0000, secure_alias: 0x5FEF_0000, size: 64K }
  vsi:
    model: vsi
    base: 0x4FF0_0000
    secure_alias: 0x5FF0_0000
    size: 512K
    optional_irqs: { vsi0: 224, vsi1: 225, vsi2: 226, vsi3: 227, vsi4: 228, vsi5: 229, vsi6: 230, vsi7: 231 }

  system_controller: { model: absent, base: 0x4001_F000 }
  spi_i2c_and_i2s: { model: absent, base: 0x4002_0000, size: 32K }
  shield_i2c: { model: absent, base: 0x4002_9000, size: 8K }
  vga: { model: absent, base: 0x4100_0000, size: 2M }
