description: A Cortex-M85 on the MPS2 board, with the CMSDK's memory map
extends: mps2-m55

cpu: { core: cortex-m85 }
