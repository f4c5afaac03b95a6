description: Corstone-320 on the MPS4 board
extends: sse-common

cpu: { core: cortex-m85, vector_table: 0x1100_0000 }
npu: { default: ethos-u85-256, families: [ethos-u85] }

memories:
  itcm: { dma_aliases: [0x0A00_0000, 0x1A00_0000] }
  dtcm: { dma_aliases: [0x2400_0000, 0x3400_0000] }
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
  scc: { model: registers, base: 0x4820_0000, secure_alias: 0x5820_0000, ppc: periph-exp2.0 }
  fpgaio: { model: fpgaio, base: 0x4820_2000, secure_alias: 0x5820_2000, ppc: periph-exp2.2 }
  gpio0: { model: cmsdk-gpio, base: 0x4010_0000, secure_alias: 0x5010_0000, irq: 69, ppc: main-exp0.0 }
  gpio1: { model: cmsdk-gpio, base: 0x4010_1000, secure_alias: 0x5010_1000, irq: 70, ppc: main-exp0.1 }
  gpio2: { model: cmsdk-gpio, base: 0x4010_2000, secure_alias: 0x5010_2000, irq: 71, ppc: main-exp0.2 }
  gpio3: { model: cmsdk-gpio, base: 0x4010_3000, secure_alias: 0x5010_3000, irq: 72, ppc: main-exp0.3 }
  display: { model: hdlcd, base: 0x4031_0000, secure_alias: 0x5031_0000, irq: 133, ppc: main-exp0.7 }

  i2s: { model: mps-i2s, base: 0x4820_1000, secure_alias: 0x5820_1000, ppc: periph-exp2.1, optional_irqs: { irq: 50 } }
  rtc: { model: pl031, base: 0x4820_B000, secure_alias: 0x5820_B000, ppc: periph-exp2.11, optional_irqs: { irq: 128 } }
  i2c_touch: { model: sbcon-i2c, base: 0x4810_0000, ppc: periph-exp1.0, yields: true }
  spi_adc:
    model: pl022
    base: 0x4810_2000
    secure_alias: 0x5810_2000
    within: i2c_and_spi
    ppc: periph-exp1.2
    optional_irqs: { irq: 53 }
  spi_shield0:
    model: pl022
    base: 0x4810_3000
    secure_alias: 0x5810_3000
    within: i2c_and_spi
    ppc: periph-exp1.3
    optional_irqs: { irq: 54 }
  spi_shield1:
    model: pl022
    base: 0x4810_4000
    secure_alias: 0x5810_4000
    within: i2c_and_spi
    ppc: periph-exp1.4
    optional_irqs: { irq: 55 }
  i2c_shield0:
    model: sbcon-i2c
    base: 0x4810_5000
    secure_alias: 0x5810_5000
    within: i2c_and_spi
    ppc: periph-exp1.5
  i2c_shield1:
    model: sbcon-i2c
    base: 0x4810_6000
    secure_alias: 0x5810_6000
    within: i2c_and_spi
    ppc: periph-exp1.6
  i2c_eeprom:
    model: sbcon-i2c
    base: 0x4810_8000
    secure_alias: 0x5810_8000
    within: i2c_and_spi
    ppc: periph-exp1.8

  dma350:
    model: dma-350
    base: 0x4000_2000
    secure_alias: 0x5000_2000
    size: 8K
    optional_irqs: { channel0: 57, channel1: 58, secure: 24, non_secure: 25, violation: 26 }
  key_management_unit: { model: kmu, base: 0x5009_E000, optional_irqs: { irq: 20 } }
  life_cycle_manager: { model: lcm, base: 0x500A_0000, size: 64K }
  security_alarm_manager: { model: sam, base: 0x5804_2000 }
  qspi_mpc: { guards: 128M, block_size: 256K }

  ethernet:
    model: smsc-91c111
    base: 0x4040_0000
    secure_alias: 0x5040_0000
    size: 1M
    ppc: main-exp0.8
    optional_irqs: { irq: 49 }
  usb: { model: absent, base: 0x4050_0000, secure_alias: 0x5050_0000, size: 1M, ppc: main-exp0.8 }
  # The system counter takes the addresses that board headers give to the second I2C block, and the first one's
  # Secure alias.
  i2c_and_spi: { model: absent, base: 0x4810_2000, secure_alias: 0x5810_2000, size: 28K }
  isp: { model: absent, base: 0x4830_0000, secure_alias: 0x5830_0000, size: 1M }
  camera: { model: absent, base: 0x4840_0000, secure_alias: 0x5840_0000, size: 1M }
  cryptocell: { model: absent, base: 0x5009_4000, size: 16K, yields: true }
  user_ahb: { model: absent, base: 0x4010_4000, secure_alias: 0x5010_4000, size: 16K, yields: true }
  user_apb: { model: absent, base: 0x4070_0000, secure_alias: 0x5070_0000, size: 16K, yields: true }
  qspi_controller: { model: absent, base: 0x4080_0000, secure_alias: 0x5080_0000, size: 8K, yields: true }
