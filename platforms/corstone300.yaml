description: Corstone-300 on the MPS3 board
extends: sse-common

cpu: { core: cortex-m55, vector_table: 0x1000_0000, mpu_regions: 16 }
npu: { default: ethos-u55-128, families: [ethos-u55, ethos-u65] }

memories:
  itcm: { size: 512K }
  dtcm: { size: 512K }

devices:
  npu: { model: ethos-u, base: 0x4810_2000, secure_alias: 0x5810_2000, irq: 56 }
  sram_timing_adapter: { model: timing-adapter, base: 0x4810_3000, secure_alias: 0x5810_3000, size: 512 }
  ext_timing_adapter: { model: timing-adapter, base: 0x4810_3200, secure_alias: 0x5810_3200, size: 512 }

  uart0: { base: 0x4930_3000, secure_alias: 0x5930_3000 }
  uart1: { base: 0x4930_4000, secure_alias: 0x5930_4000 }
  uart2: { base: 0x4930_5000, secure_alias: 0x5930_5000 }
  uart3: { base: 0x4930_6000, secure_alias: 0x5930_6000 }
  uart4: { base: 0x4930_7000, secure_alias: 0x5930_7000 }
  uart5: { base: 0x4930_8000, secure_alias: 0x5930_8000 }
  scc: { model: registers, base: 0x4930_0000, secure_alias: 0x5930_0000 }
  fpgaio: { model: fpgaio, base: 0x4930_2000, secure_alias: 0x5930_2000 }
  gpio0: { model: cmsdk-gpio, base: 0x4110_0000, secure_alias: 0x5110_0000, irq: 69 }
  gpio1: { model: cmsdk-gpio, base: 0x4110_1000, secure_alias: 0x5110_1000, irq: 70 }
  gpio2: { model: cmsdk-gpio, base: 0x4110_2000, secure_alias: 0x5110_2000, irq: 71 }
  gpio3: { model: cmsdk-gpio, base: 0x4110_3000, secure_alias: 0x5110_3000, irq: 72 }
  display: { model: mps-clcd, base: 0x4930_A000, secure_alias: 0x5930_A000 }

  ethernet: { model: smsc-91c111, base: 0x4140_0000, secure_alias: 0x5140_0000, size: 1M, optional_irqs: { irq: 49 } }
  usb: { model: absent, base: 0x4150_0000, secure_alias: 0x5150_0000, size: 1M }
  i2c_and_spi: { model: absent, base: 0x4920_0000, secure_alias: 0x5920_0000, size: 36K }
  i2s: { model: absent, base: 0x4930_1000, secure_alias: 0x5930_1000 }
  rtc: { model: absent, base: 0x4930_B000, secure_alias: 0x5930_B000 }
