//! The commands of both command sets, under the names of Arm's interface headers.
//!
//! An opcode here is bits 0 to 9 of a command word plus bit 14, which says that a payload follows.

use crate::config::Family;

const U55: u8 = 1;
const U65: u8 = 2;
const U85: u8 = 4;
const OLD: u8 = U55 | U65;
const NEW: u8 = U65 | U85;
const ALL: u8 = OLD | U85;

macro_rules! opcodes {
    ($($name:ident $code:literal $families:ident,)*) => {
        $(pub const $name: u16 = $code;)*

        const COMMANDS: &[(u16, u8, &str)] = &[$(($name, $families, stringify!($name)),)*];
    };
}

opcodes! {
    STOP 0x000 ALL, IRQ 0x001 ALL, CONV 0x002 ALL, DEPTHWISE 0x003 ALL, POOL 0x005 ALL,
    ELEMENTWISE 0x006 ALL, RESIZE 0x007 U85, DMA_START 0x010 ALL, DMA_WAIT 0x011 ALL,
    KERNEL_WAIT 0x012 ALL, PMU_MASK 0x013 ALL, BRANCH 0x4100 U85,

    IFM_PAD_TOP 0x100 ALL, IFM_PAD_LEFT 0x101 ALL, IFM_PAD_RIGHT 0x102 ALL,
    IFM_PAD_BOTTOM 0x103 ALL, IFM_DEPTH_M1 0x104 ALL, IFM_PRECISION 0x105 ALL,
    IFM_UPSCALE 0x107 ALL, IFM_BROADCAST 0x108 U85, IFM_ZERO_POINT 0x109 ALL,
    IFM_WIDTH0_M1 0x10A ALL, IFM_HEIGHT0_M1 0x10B ALL, IFM_HEIGHT1_M1 0x10C ALL,
    IFM_IB_END 0x10D OLD, IFM_REGION 0x10F ALL,
    IFM_BASE0 0x4000 ALL, IFM_BASE1 0x4001 ALL, IFM_BASE2 0x4002 ALL, IFM_BASE3 0x4003 ALL,
    IFM_STRIDE_X 0x4004 ALL, IFM_STRIDE_Y 0x4005 ALL, IFM_STRIDE_C 0x4006 ALL,

    IFM2_BROADCAST 0x180 ALL, IFM2_SCALAR 0x181 OLD, IFM2_PRECISION 0x185 ALL,
    IFM2_ZERO_POINT 0x189 ALL, IFM2_WIDTH0_M1 0x18A ALL, IFM2_HEIGHT0_M1 0x18B ALL,
    IFM2_HEIGHT1_M1 0x18C ALL, IFM2_IB_START 0x18D OLD, IFM2_REGION 0x18F ALL,
    IFM2_BASE0 0x4080 ALL, IFM2_BASE1 0x4081 ALL, IFM2_BASE2 0x4082 ALL, IFM2_BASE3 0x4083 ALL,
    IFM2_STRIDE_X 0x4084 ALL, IFM2_STRIDE_Y 0x4085 ALL, IFM2_STRIDE_C 0x4086 ALL,

    OFM_WIDTH_M1 0x111 ALL, OFM_HEIGHT_M1 0x112 ALL, OFM_DEPTH_M1 0x113 ALL,
    OFM_PRECISION 0x114 ALL, OFM_BLK_WIDTH_M1 0x115 ALL, OFM_BLK_HEIGHT_M1 0x116 ALL,
    OFM_BLK_DEPTH_M1 0x117 ALL, OFM_ZERO_POINT 0x118 ALL, OFM_WIDTH0_M1 0x11A ALL,
    OFM_HEIGHT0_M1 0x11B ALL, OFM_HEIGHT1_M1 0x11C ALL, OFM_REGION 0x11F ALL,
    OFM_BASE0 0x4010 ALL, OFM_BASE1 0x4011 ALL, OFM_BASE2 0x4012 ALL, OFM_BASE3 0x4013 ALL,
    OFM_STRIDE_X 0x4014 ALL, OFM_STRIDE_Y 0x4015 ALL, OFM_STRIDE_C 0x4016 ALL,

    KERNEL_WIDTH_M1 0x120 ALL, KERNEL_HEIGHT_M1 0x121 ALL, KERNEL_STRIDE 0x122 ALL,
    PARALLEL_MODE 0x123 OLD, ACC_FORMAT 0x124 ALL, ACTIVATION 0x125 ALL,
    ACTIVATION_MIN 0x126 ALL, ACTIVATION_MAX 0x127 ALL, AB_START 0x12D OLD, BLOCKDEP 0x12F ALL,

    OFM_SCALE 0x4024 ALL, OPA_SCALE 0x4025 OLD, OPB_SCALE 0x4026 OLD,
    IFM_SCALE 0x4025 U85, IFM2_SCALE 0x4026 U85, OP_SCALAR 0x4027 U85,

    WEIGHT_REGION 0x128 ALL, WEIGHT_FORMAT 0x12E U85,
    WEIGHT_BASE 0x4020 ALL, WEIGHT_LENGTH 0x4021 ALL,
    WEIGHT1_BASE 0x4090 NEW, WEIGHT1_LENGTH 0x4091 NEW,
    WEIGHT2_BASE 0x4092 U85, WEIGHT2_LENGTH 0x4093 U85,
    WEIGHT3_BASE 0x4094 U85, WEIGHT3_LENGTH 0x4095 U85,
    SCALE_REGION 0x129 ALL, SCALE_BASE 0x4022 ALL, SCALE_LENGTH 0x4023 ALL,
    SCALE1_BASE 0x4092 U65, SCALE1_LENGTH 0x4093 U65,

    RESIZE_X_SCALE_N_M1 0x12A U85, RESIZE_Y_SCALE_N_M1 0x12B U85,
    RESIZE_X_OFFSET 0x12C U85, RESIZE_Y_OFFSET 0x12D U85,
    RESIZE_X_STEP 0x4096 U85, RESIZE_Y_STEP 0x4097 U85,

    DMA0_SRC_REGION 0x130 ALL, DMA0_DST_REGION 0x131 ALL, DMA0_SIZE0 0x132 ALL,
    DMA0_SIZE1 0x133 ALL, DMA0_IDX_REGION 0x134 U85,
    DMA0_SRC 0x4030 ALL, DMA0_DST 0x4031 ALL, DMA0_LEN 0x4032 ALL,
    DMA0_SKIP0 0x4033 OLD, DMA0_SKIP1 0x4034 OLD,
    DMA0_SRC_STRIDE0 0x4033 U85, DMA0_SRC_STRIDE1 0x4034 U85,
    DMA0_DST_STRIDE0 0x4035 U85, DMA0_DST_STRIDE1 0x4036 U85,
    DMA0_IDX 0x4037 U85, DMA0_IDX_MAX 0x4038 U85, DMA0_IDX_SKIP1 0x4039 U85,
}

/// Where an opcode's nine low bits and its payload bit put it in a table.
const fn slot(opcode: u16) -> usize {
    (opcode & 0x1FF | (opcode & PAYLOAD) >> 5) as usize
}

/// For each family and slot, the index into [`COMMANDS`].
static INDICES: [[u8; 1024]; 3] = {
    let mut indices = [[u8::MAX; 1024]; 3];
    let mut i = 0;
    while i < 3 * COMMANDS.len() {
        let family = i % 3;
        let (opcode, families, _) = COMMANDS[i / 3];
        if families >> family & 1 != 0 {
            indices[family][slot(opcode)] = (i / 3) as u8;
        }
        i += 1;
    }
    indices
};

/// The name of a command, if `family` has it.
#[inline]
pub fn name(family: Family, opcode: u16) -> Option<&'static str> {
    let &(code, _, name) = COMMANDS.get(usize::from(INDICES[family as usize][slot(opcode)]))?;
    (code == opcode).then_some(name)
}

/// Set in the opcode of a command that has a payload word.
pub const PAYLOAD: u16 = 0x4000;

/// Set in the opcode of a command without a payload that sets a register. With a payload, it means the opposite.
pub const CMD0_REGISTERS: u16 = 0x100;

/// Whether a command sets a register rather than starts something.
pub fn sets_register(opcode: u16) -> bool {
    (opcode & PAYLOAD != 0) == (opcode & CMD0_REGISTERS == 0)
}
