# What the four Corstone subsystems share. It is only there to be extended.
# Addresses with bit 28 set are secure. Register values are those recorded from Arm's Corstone-320 FVP.
# What is added to a released platform `yields`, and has `optional_irqs`, so that files which extend it still work.
cpu:
  clock: 25_000_000
  interrupts: 232
  priority_bits: 3
  mpu_regions: 8
  sau_regions: 8
  secure_address_mask: 0x1000_0000

fill: [0xDFDF_DFCF, 0xCFDF_DFDF]

# The latencies are assumed: none is published for these boards.
memories:
  itcm: { base: 0x0000_0000, secure_alias: 0x1000_0000, size: 32K, npu: false }
  code_sram: { base: 0x0100_0000, secure_alias: 0x1100_0000, size: 2M }
  dtcm: { base: 0x2000_0000, secure_alias: 0x3000_0000, size: 32K, npu: false }
  sram: { base: 0x2100_0000, secure_alias: 0x3100_0000, size: 4M }
  qspi: { base: 0x2800_0000, secure_alias: 0x3800_0000, size: 8M, latency: 60, beat_cycles: 16 }
  ddr: { base: 0x6000_0000, size: 2G, latency: 30, beat_cycles: 2 }

devices:
  uart0: { model: cmsdk-uart, irqs: { rx: 33, tx: 34, combined: 43 }, ppc: periph-exp2.3 }
  uart1: { model: cmsdk-uart, irqs: { rx: 35, tx: 36, combined: 44 }, ppc: periph-exp2.4 }
  uart2: { model: cmsdk-uart, irqs: { rx: 37, tx: 38, combined: 45 }, ppc: periph-exp2.5 }
  uart3: { model: cmsdk-uart, irqs: { rx: 39, tx: 40, combined: 46 }, ppc: periph-exp2.6 }
  uart4: { model: cmsdk-uart, irqs: { rx: 41, tx: 42, combined: 47 }, ppc: periph-exp2.7 }
  uart5: { model: cmsdk-uart, irqs: { rx: 125, tx: 126, combined: 127 }, ppc: periph-exp2.8 }

  counter_control: { model: system-counter, base: 0x5810_0000, clock: 100_000_000 }
  counter_read: { model: system-counter-view, base: 0x4810_1000, secure_alias: 0x5810_1000 }
  timer0: { model: system-timer, base: 0x4800_0000, secure_alias: 0x5800_0000, irq: 3, ppc: periph0.0 }
  timer1: { model: system-timer, base: 0x4800_1000, secure_alias: 0x5800_1000, irq: 4, ppc: periph0.1 }
  timer2: { model: system-timer, base: 0x4800_2000, secure_alias: 0x5800_2000, irq: 5, ppc: periph0.2 }
  timer3: { model: system-timer, base: 0x4800_3000, secure_alias: 0x5800_3000, irq: 27, ppc: periph0.5 }
  watchdog: { model: system-watchdog, base: 0x4804_0000, size: 8K, irqs: { warning: 1, reset: 0 } }
  secure_watchdog: { model: system-watchdog, base: 0x5804_0000, size: 8K }
  slow_timer:
    model: cmsdk-timer
    base: 0x4802_F000
    secure_alias: 0x5802_F000
    irq: 2
    clock: 32_000
    ppc: periph1.0
  slow_watchdog: { model: cmsdk-watchdog, base: 0x5802_E000, clock: 32_000 }

  cpu_identity: { model: constants, base: 0x4001_F000, secure_alias: 0x5001_F000 }
  cpu_security_control: { model: core-security-control, base: 0x5001_1000, yields: true }
  cpu_power_control: { model: registers, base: 0x4001_2000, secure_alias: 0x5001_2000, yields: true }
  system_info:
    model: constants
    base: 0x4802_0000
    secure_alias: 0x5802_0000
    values: { 0x000: 0x7E00_043B, 0x004: 0x0004_0014, 0xFC8: 0x74A0_043B }
  system_control: { model: system-control, base: 0x5802_1000, values: { 0x120: 0xE, 0x1FC: 3 } }
  system_ppu: { model: power-policy-unit, base: 0x5802_2000 }
  cpu_ppu: { model: power-policy-unit, base: 0x5802_3000 }
  management_ppu: { model: power-policy-unit, base: 0x5802_8000 }
  debug_ppu: { model: power-policy-unit, base: 0x5802_9000 }

  secure_access_control: { model: access-control, base: 0x5008_0000, optional_irqs: { mpc: 9, ppc: 10 } }
  access_control: { model: non-secure-access-control, base: 0x4008_0000 }
  sram0_mpc: { model: mpc, base: 0x5008_3000, memory: sram, guards: 2M, block_size: 2K, status_bit: 0 }
  sram1_mpc: { model: mpc, base: 0x5008_4000, memory: sram, bank: 1, guards: 2M, block_size: 2K, status_bit: 1 }
  code_sram_mpc: { model: mpc, base: 0x5700_0000, memory: code_sram, guards: 2M, block_size: 16K, status_bit: 16 }
  qspi_mpc: { model: mpc, base: 0x5700_1000, memory: qspi, guards: 8M, block_size: 64K, status_bit: 17 }
  ddr_mpc: { model: mpc, base: 0x5700_2000, memory: ddr, guards: 2G, block_size: 1M, status_bit: 18 }

  vsocket: { model: vsocket, base: 0x4FEE_0000, secure_alias: 0x5FEE_0000, size: 64K, ppc: periph-exp2.14 }
  vio: { model: vio, base: 0x4FEF_0000, secure_alias: 0x5FEF_0000, size: 64K, ppc: periph-exp2.13 }
  vsi:
    model: vsi
    base: 0x4FF0_0000
    secure_alias: 0x5FF0_0000
    size: 512K
    ppc: periph-exp2.12
    optional_irqs: { vsi0: 224, vsi1: 225, vsi2: 226, vsi3: 227, vsi4: 228, vsi5: 229, vsi6: 230, vsi7: 231 }
