//! The fields of commands and of the registers that they set, under the names of Arm's interface headers.
//!
//! Without a payload, positions count from the start of the 16-bit parameter. With one, the payload takes bits 0 to 31
//! and the parameter lies above it. Fields that nothing reads are left out.

use crate::field::Field;

/// A whole parameter: a size, a zero point, a bound or a scalar.
pub const PARAMETER: Field = Field::new(0, 16);
/// A whole payload: a length or a scalar.
pub const PAYLOAD: Field = Field::new(0, 32);

/// A field in the parameter of a command that has a payload.
const fn above_payload(low: u32, width: u32) -> Field {
    Field::new(PAYLOAD.width() + low, width)
}

// POOL and ELEMENTWISE
pub const POOLING_MODE: Field = Field::new(0, 3);
pub const ELEMENTWISE_MODE: Field = Field::new(0, 6);

/// `k` of `DMA_WAIT` and `n` of `KERNEL_WAIT`, at the width of the family that has most bits.
pub const OUTSTANDING: Field = Field::new(0, 2);

// IFM_PRECISION, IFM2_PRECISION and OFM_PRECISION
/// Set if elements are signed.
pub const ACTIVATION_TYPE: Field = Field::bit(0);
/// log2 of an element's bytes.
pub const IFM_ACTIVATION_PRECISION: Field = Field::new(2, 2);
pub const OFM_ACTIVATION_PRECISION: Field = Field::new(1, 2);
/// NHWC or NHCWB16.
pub const ACTIVATION_FORMAT: Field = Field::new(6, 2);
/// Set for the global scale, and clear for a scale per channel.
pub const OFM_SCALE_MODE: Field = Field::bit(8);

// IFM_PAD_TOP and IFM_PAD_LEFT; IFM_PAD_BOTTOM and IFM_PAD_RIGHT
pub const PAD_BEFORE: Field = Field::new(0, 7);
pub const PAD_AFTER: Field = Field::new(0, 8);

// IFM_UPSCALE
pub const UPSCALE_MODE: Field = Field::new(0, 2);

// IFM_BROADCAST and IFM2_BROADCAST
pub const BROADCAST_H: Field = Field::bit(0);
pub const BROADCAST_W: Field = Field::bit(1);
pub const BROADCAST_C: Field = Field::bit(2);

/// The three `OFM_BLK` registers, at the width of the widest.
pub const BLOCK_SIZE_M1: Field = Field::new(0, 10);

// KERNEL_STRIDE
pub const STRIDE_X_LSB: Field = Field::bit(0);
pub const STRIDE_Y_LSB: Field = Field::bit(1);
/// Set for part-kernel first, and clear for depth first.
pub const WEIGHT_ORDER: Field = Field::bit(2);
pub const DILATION_X: Field = Field::bit(3);
pub const DILATION_Y: Field = Field::bit(4);
/// Set for sub-kernels of 4x4, and clear for 8x8.
pub const DECOMPOSITION: Field = Field::bit(5);
pub const STRIDE_X_MSB: Field = Field::bit(6);
pub const STRIDE_Y_MSB: Field = Field::bit(9);

// ACC_FORMAT
pub const ACC_FORMAT: Field = Field::new(0, 2);

// ACTIVATION
pub const ACTIVATION_FUNCTION: Field = Field::new(0, 5);

// The scale registers
pub const SHIFT: Field = above_payload(0, 6);

// The region registers
pub const REGION: Field = Field::new(0, 3);
/// Set if a DMA's side is the NPU's own memory.
pub const REGION_MODE: Field = Field::bit(8);
/// A DMA's dimensions, less one.
pub const STRIDE_MODE: Field = Field::new(9, 2);

pub mod u55_u65 {
    use super::Field;

    // IFM_PRECISION and OFM_PRECISION
    /// Which operand of an addition takes the 32-bit scale, if any.
    pub const IFM_SCALE_MODE: Field = Field::new(8, 2);
    pub const ROUND_MODE: Field = Field::new(14, 2);

    // IFM2_BROADCAST
    /// Set if IFM2 is operand A.
    pub const OPERAND_ORDER: Field = Field::bit(6);
    /// Set if IFM2 is `IFM2_SCALAR`.
    pub const BROADCAST_CONSTANT: Field = Field::bit(7);

    // PARALLEL_MODE
    pub const PARALLEL_MODE: Field = Field::bit(0);

    // ACTIVATION
    pub const ACTIVATION_CLIP_RANGE: Field = Field::new(12, 3);

    // BLOCKDEP
    pub const BLOCKDEP: Field = Field::new(0, 2);

    // OFM_SCALE, OPA_SCALE and OPB_SCALE
    pub const SCALE: Field = Field::new(0, 32);
    /// What counts of it when both operands of an addition are scaled.
    pub const SCALE_16: Field = Field::new(0, 16);
}

pub mod u85 {
    use super::{Field, above_payload};

    // CONV, RESIZE and BRANCH
    pub const WEIGHTS_IFM2: Field = Field::bit(0);
    pub const RESIZE_MODE: Field = Field::new(0, 2);
    pub const BRANCH_COND: Field = Field::bit(0);

    // IFM_PRECISION, IFM2_PRECISION and OFM_PRECISION
    pub const ACTIVATION_REVERSE: Field = Field::new(9, 2);
    pub const ACTIVATION_TRANSPOSE: Field = Field::new(11, 3);
    pub const ACTIVATION_STORAGE: Field = Field::new(14, 2);

    /// `IFM_BROADCAST` and `IFM2_BROADCAST`. Below 8, its bits are those of the axes.
    pub const BROADCAST_MODE: Field = Field::new(0, 4);

    // ACC_FORMAT
    pub const ACC_INPUT: Field = Field::new(4, 2);
    /// Set if the result stays in the accumulators.
    pub const ACC_OUTPUT: Field = Field::bit(6);
    pub const MICROBLOCK: Field = Field::new(8, 3);

    // ACTIVATION
    pub const TABLE: Field = Field::new(5, 3);
    /// Set if results are not clamped.
    pub const ACTIVATION_CLIP_RANGE: Field = Field::bit(12);

    // WEIGHT_FORMAT
    /// Set for the fast format.
    pub const WEIGHT_FORMAT: Field = Field::bit(0);
    pub const WEIGHT_SPARSITY: Field = Field::bit(4);

    // BLOCKDEP
    pub const BLOCKDEP: Field = Field::new(0, 3);

    // OFM_SCALE, IFM_SCALE and IFM2_SCALE
    pub const SCALE: Field = Field::new(0, 31);
    pub const DBL_RND: Field = above_payload(6, 5);
    pub const OFM_ROUND_MODE: Field = above_payload(13, 3);
    pub const IFM_ROUND_MODE: Field = above_payload(13, 1);

    // The RESIZE_X and RESIZE_Y registers
    pub const RESIZE_SCALE_N_M1: Field = Field::new(0, 11);
    pub const RESIZE_OFFSET: Field = Field::new(0, 12);
    pub const ONE_STEP_MOD: Field = Field::new(0, 11);
    pub const ONE_STEP_INT: Field = above_payload(0, 4);
    pub const BLK_STEP_MOD: Field = Field::new(16, 11);
    pub const BLK_STEP_INT: Field = above_payload(4, 11);

    // DMA0_SRC_REGION and DMA0_DST_REGION
    pub const IDX_MODE: Field = Field::bit(11);

    // DMA0_IDX_MAX
    pub const IDX_MAX: Field = Field::new(0, 31);
}
