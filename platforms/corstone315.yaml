description: Corstone-315 on the MPS4 board
extends: corstone320

npu: { default: ethos-u65-256, families: [ethos-u65] }

devices:
  npu: { size: 4K }
  sram_timing_adapter: { enabled: false }
  ext_timing_adapter: { enabled: false }
  timing_adapters: { model: absent, base: 0x4000_6000, secure_alias: 0x5000_6000, size: 4K, yields: true }
