extends: corstone300
devices:
  checksum: { model: python, script: checksum.py, base: 0x4400_0000, irq: 100 }
