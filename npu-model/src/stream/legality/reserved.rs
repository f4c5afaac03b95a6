//! Bits of a command that belong to none of its fields. A value too large for its field also lands in them.

use super::{Found, Rule};
use crate::config::Family;
use crate::stream::{Command, opcodes as op};

const RESERVED: Rule = Rule::illegal("that sets bits which the command reserves");

pub(super) fn check(command: Command, found: &mut Found) {
    let is_u85 = found.family == Family::U85;
    if command.parameter & !parameter_bits(command.opcode, is_u85) != 0 {
        found.add_for("its parameter", format_args!("is {:#x}", command.parameter), RESERVED);
    }
    if command.payload & !payload_bits(command.opcode, is_u85) != 0 {
        found.add_for("its payload", format_args!("is {:#x}", command.payload), RESERVED);
    }
}

/// The bits of the parameter that Arm's interface headers give to a field.
fn parameter_bits(opcode: u16, is_u85: bool) -> u16 {
    const NONE: u16 = 0;
    const ALL: u16 = 0xFFFF;
    /// Bits 32 to 39 of an address. Vela also fills them on the U55, for a negative stride.
    const ADDRESS_HIGH: u16 = 0xFF;
    let by_family = |u55_u65: u16, u85: u16| if is_u85 { u85 } else { u55_u65 };
    match opcode {
        op::DEPTHWISE | op::DMA_START => NONE,
        op::CONV => by_family(NONE, 0x1),
        op::POOL => 0x7,
        op::ELEMENTWISE => 0x3F,
        op::RESIZE | op::IFM_UPSCALE => 0x3,
        op::DMA_WAIT => by_family(0xF, 0x3),
        op::KERNEL_WAIT => by_family(0x3, 0x1),
        op::PMU_MASK | op::BRANCH | op::PARALLEL_MODE => 0x1,

        op::IFM_PAD_TOP | op::IFM_PAD_LEFT => 0x7F,
        op::IFM_PAD_BOTTOM | op::IFM_PAD_RIGHT => 0xFF,
        op::IFM_PRECISION => by_family(0xC3CD, 0xC0CD),
        op::IFM2_PRECISION => by_family(0x00CD, 0xC0CD),
        op::OFM_PRECISION => by_family(0xC1C7, 0xFFC7),
        op::IFM_BROADCAST | op::IFM2_BROADCAST => by_family(0xC7, 0xF),
        op::IFM_REGION | op::IFM2_REGION | op::OFM_REGION => 0x7,
        op::WEIGHT_REGION | op::SCALE_REGION | op::DMA0_IDX_REGION => 0x7,

        op::OFM_BLK_HEIGHT_M1 => by_family(0x1F, 0x7F),
        op::OFM_BLK_WIDTH_M1 => by_family(0x3F, 0x7F),
        op::OFM_BLK_DEPTH_M1 => by_family(0x7F, 0x3FF),
        op::IFM_IB_END | op::IFM2_IB_START => 0x3F,
        op::AB_START if !is_u85 => 0x3F,
        op::BLOCKDEP => by_family(0x3, 0x7),

        op::KERNEL_STRIDE => 0x27F,
        op::ACC_FORMAT => by_family(0x3, 0x773),
        op::ACTIVATION => by_family(0x701F, 0x10FF),
        op::WEIGHT_FORMAT => 0x11,
        op::OFM_SCALE => by_family(0x3F, 0xE7FF),
        op::IFM_SCALE | op::IFM2_SCALE if is_u85 => 0x27FF,
        op::OPA_SCALE => 0x3F,
        op::OPB_SCALE | op::OP_SCALAR | op::DMA0_IDX_MAX => NONE,
        op::WEIGHT_LENGTH | op::WEIGHT1_LENGTH | op::WEIGHT2_LENGTH | op::WEIGHT3_LENGTH | op::SCALE_LENGTH => NONE,

        op::RESIZE_X_SCALE_N_M1 | op::RESIZE_Y_SCALE_N_M1 => 0x7FF,
        op::RESIZE_X_OFFSET | op::RESIZE_Y_OFFSET => 0xFFF,
        op::RESIZE_X_STEP | op::RESIZE_Y_STEP => 0x7FFF,

        op::DMA0_SRC_REGION => by_family(0x707, 0xF07),
        op::DMA0_DST_REGION => by_family(0x707, 0x907),

        // Vela 4 extends the sign of a negative stride through the whole parameter.
        op::OFM_STRIDE_X | op::OFM_STRIDE_Y => ALL,
        _ if opcode & op::PAYLOAD != 0 => ADDRESS_HIGH,
        _ => ALL,
    }
}

/// The same for the payload.
fn payload_bits(opcode: u16, is_u85: bool) -> u32 {
    match opcode {
        op::SCALE_LENGTH => 0xF_FFFF,
        op::SCALE1_LENGTH if !is_u85 => 0xF_FFFF,
        op::OPB_SCALE if !is_u85 => 0xFFFF,
        op::OFM_SCALE | op::IFM_SCALE | op::IFM2_SCALE | op::DMA0_IDX_MAX if is_u85 => 0x7FFF_FFFF,
        op::RESIZE_X_STEP | op::RESIZE_Y_STEP => 0x07FF_07FF,
        _ => u32::MAX,
    }
}
