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
  scc: { model: registers, base: 0x4930_0000, secure_alias: 0x5930_0000, ppc: periph-exp2.0 }
  fpgaio: { model: fpgaio, base: 0x4930_2000, secure_alias: 0x5930_2000, ppc: periph-exp2.2 }
  gpio0: { model: cmsdk-gpio, base: 0x4110_0000, secure_alias: 0x5110_0000, irq: 69, ppc: main-exp0.0 }
  gpio1: { model: cmsdk-gpio, base: 0x4110_1000, secure_alias: 0x5110_1000, irq: 70, ppc: main-exp0.1 }
  gpio2: { model: cmsdk-gpio, base: 0x4110_2000, secure_alias: 0x5110_2000, irq: 71, ppc: main-exp0.2 }
  gpio3: { model: cmsdk-gpio, base: 0x4110_3000, secure_alias: 0x5110_3000, irq: 72, ppc: main-exp0.3 }
  display: { model: mps-clcd, base: 0x4930_A000, secure_alias: 0x5930_A000, ppc: periph-exp2.10 }

  i2s: { model: mps-i2s, base: 0x4930_1000, secure_alias: 0x5930_1000, ppc: periph-exp2.1, optional_irqs: { irq: 50 } }
  rtc: { model: pl031, base: 0x4930_B000, secure_alias: 0x5930_B000, ppc: periph-exp2.11 }
  i2c_touch: { model: sbcon-i2c, base: 0x4920_0000, secure_alias: 0x5920_0000, within: i2c_and_spi, ppc: periph-exp1.0 }
  i2c_audio: { model: sbcon-i2c, base: 0x4920_1000, secure_alias: 0x5920_1000, within: i2c_and_spi, ppc: periph-exp1.1 }
  spi_adc:
    model: pl022
    base: 0x4920_2000
    secure_alias: 0x5920_2000
    within: i2c_and_spi
    ppc: periph-exp1.2
    optional_irqs: { irq: 53 }
  spi_shield0:
    model: pl022
    base: 0x4920_3000
    secure_alias: 0x5920_3000
    within: i2c_and_spi
    ppc: periph-exp1.3
    optional_irqs: { irq: 54 }
  spi_shield1:
    model: pl022
    base: 0x4920_4000
    secure_alias: 0x5920_4000
    within: i2c_and_spi
    ppc: periph-exp1.4
    optional_irqs: { irq: 55 }
  i2c_shield0:
    model: sbcon-i2c
    base: 0x4920_5000
    secure_alias: 0x5920_5000
    within: i2c_and_spi
    ppc: periph-exp1.5
  i2c_shield1:
    model: sbcon-i2c
    base: 0x4920_6000
    secure_alias: 0x5920_6000
    within: i2c_and_spi
    ppc: periph-exp1.6
  i2c_eeprom:
    model: sbcon-i2c
    base: 0x4920_8000
    secure_alias: 0x5920_8000
    within: i2c_and_spi
    ppc: periph-exp1.8

  # Firmware for the FVP takes the two banks of SRAM to have 1 MiB each, and firmware for the AN547 2 MiB.
  sram1_mpc: { small_bank: 1M }

  ethernet:
    model: smsc-91c111
    base: 0x4140_0000
    secure_alias: 0x5140_0000
    size: 1M
    ppc: main-exp0.8
    optional_irqs: { irq: 49 }
  usb: { model: absent, base: 0x4150_0000, secure_alias: 0x5150_0000, size: 1M, ppc: main-exp0.8 }
  i2c_and_spi: { model: absent, base: 0x4920_0000, secure_alias: 0x5920_0000, size: 36K }
  user_ahb: { model: absent, base: 0x4110_4000, secure_alias: 0x5110_4000, size: 16K, yields: true }
  fpga_dma: { model: absent, base: 0x4120_0000, secure_alias: 0x5120_0000, size: 16K, yields: true }
  user_apb: { model: absent, base: 0x4170_0000, secure_alias: 0x5170_0000, size: 16K, yields: true }
  qspi_controller: { model: absent, base: 0x4180_0000, secure_alias: 0x5180_0000, size: 8K, yields: true }
  fmc_apb: { model: absent, base: 0x4920_C000, secure_alias: 0x5920_C000, size: 16K, yields: true }
