description: Corstone-320 on the MPS4 board
extends: sse-common

cpu: { core: cortex-m85, vector_table: 0x1100_0000 }
npu: { default: ethos-u85-256, families: [ethos-u85] }

memories:
  # The further aliases are the windows through which DMA reaches the TCMs.
  itcm: { aliases: [0x0A00_0000, 0x1A00_0000] }
  dtcm: { aliases: [0x2400_0000, 0x3400_0000] }
  boot_rom: { base: 0x1100_0000, size: 128K }
  code_sram: { secure_alias: 0x1200_0000 }
  qspi: { size: 128M }

devices:
  npu: { model: ethos-u, base: 0x4000_4000, secure_alias: 0x5000_4000, size: 8K, irq: 16 }
  npu_ppu: { model: power-policy-unit, base: 0x5802_A000 }
  sram_timing_adapter: { model: timing-adapter, base: 0x4000_6000, secure_alias: 0x5000_6000, size: 2K }
  ext_timing_adapter: { model: timing-adapter, base: 0x4000_6800, secure_alias: 0x5000_6800, size: 2K }

  uart0: { base: 0x4820_3000, secure_alias: 0x5820_3000 }
  uart1: { base: 0x4820_4000, secure_alias: 0x5820_4000 }
  uart2: { base: 0x4820_5000, secure_alias: 0x5820_5000 }
  uart3: { base: 0x4820_6000, secure_alias: 0x5820_6000 }
  uart4: { base: 0x4820_7000, secure_alias: 0x5820_7000 }
  uart5: { base: 0x4820_8000, secure_alias: 0x5820_8000 }
  scc: { model: registers, base: 0x4820_0000, secure_alias: 0x5820_0000 }
  fpgaio: { model: fpgaio, base: 0x4820_2000, secure_alias: 0x5820_2000 }
  gpio0: { model: cmsdk-gpio, base: 0x4010_0000, secure_alias: 0x5010_0000, irq: 69 }
  gpio1: { model: cmsdk-gpio, base: 0x4010_1000, secure_alias: 0x5010_1000, irq: 70 }
  gpio2: { model: cmsdk-gpio, base: 0x4010_2000, secure_alias: 0x5010_2000, irq: 71 }
  gpio3: { model: cmsdk-gpio, base: 0x4010_3000, secure_alias: 0x5010_3000, irq: 72 }
  display: { model: hdlcd, base: 0x4031_0000, secure_alias: 0x5031_0000, irq: 133 }

  ethernet: { model: smsc-91c111, base: 0x4040_0000, secure_alias: 0x5040_0000, size: 1M, optional_irqs: { irq: 49 } }
  usb: { model: absent, base: 0x4050_0000, secure_alias: 0x5050_0000, size: 1M }
  # The system counter takes the addresses that board headers give to the first two I2C blocks.
  i2c_and_spi: { model: absent, base: 0x4810_2000, secure_alias: 0x5810_2000, size: 28K }
  i2s: { model: absent, base: 0x4820_1000, secure_alias: 0x5820_1000 }
  rtc: { model: absent, base: 0x4820_B000, secure_alias: 0x5820_B000 }
  dma350: { model: absent, base: 0x4000_2000, secure_alias: 0x5000_2000, size: 8K }
  isp: { model: absent, base: 0x4830_0000, secure_alias: 0x5830_0000, size: 1M }
  camera: { model: absent, base: 0x4840_0000, secure_alias: 0x5840_0000, size: 1M }
  key_management_unit: { model: absent, base: 0x5009_E000 }
  life_cycle_manager: { model: absent, base: 0x500A_0000, size: 64K }
  security_alarm_manager: { model: absent, base: 0x5804_2000 }
