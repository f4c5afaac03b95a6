description: Corstone-310 on the MPS3 board
extends: corstone300

cpu: { core: cortex-m85, vector_table: 0x1100_0000, mpu_regions: 8 }

memories:
  itcm: { size: 32K, dma_aliases: [0x0A00_0000, 0x1A00_0000] }
  dtcm: { size: 32K, dma_aliases: [0x2400_0000, 0x3400_0000] }

devices:
  npu: { base: 0x4000_4000, secure_alias: 0x5000_4000, irq: 16 }
  npu_ppu: { model: power-policy-unit, base: 0x5802_A000 }
  sram_timing_adapter: { yields: true }
  ext_timing_adapter: { yields: true }
  sram1_mpc: { small_bank: 2M }
  qspi_mpc: { block_size: 256K }
  fmc_apb: { enabled: false }
  dma350:
    model: dma-350
    base: 0x4000_2000
    secure_alias: 0x5000_2000
    size: 8K
    optional_irqs: { channel0: 57, channel1: 58 }
