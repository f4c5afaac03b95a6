//! The stream of biases and scales: one ten-byte record for each output channel.

use super::lane;
use crate::field::Field;
use crate::layout::BRICK;
use crate::op::ChannelScales;
use crate::scale::Scale;
use crate::stream::sign_extend;

pub(crate) const SCALE_RECORD: usize = 10;
/// The shift, counted from its position in a record.
const SHIFT: Field = Field::new(0, 6);

#[derive(Clone, Copy, Debug)]
pub(crate) struct ChannelScale {
    pub bias: i64,
    pub scale: Scale,
}

/// The scales of 16 channels in the weights' order of lanes, recast so that a vector needs only the high half of each
/// product: `high((sum << pre_shift) * multiplier + addend) >> shift`.
#[derive(Clone, Copy, Default)]
pub(crate) struct LaneScales {
    pub pre_shift: [i32; BRICK],
    pub multiplier: [i32; BRICK],
    /// The scaled bias, and the rounding term of a positive value.
    pub addend: [i64; BRICK],
    /// Double rounding adds 2^31 less to a negative value. That shows only where a high half of at most 0 has a low
    /// half below 2^31, so a high half below this bound is then lowered by one.
    pub lower_below: [i32; BRICK],
    pub shift: [i32; BRICK],
}

/// The scales of an operation's channels.
pub(crate) struct Scales {
    pub channels: Vec<ChannelScale>,
    lanes: Vec<LaneScales>,
    /// The largest magnitude of a sum for which `lanes` is exact, if it is for any.
    pub max_sum: Option<i32>,
    /// Whether any lane uses `pre_shift`, and whether any uses `lower_below`.
    pub pre_shifts: bool,
    pub rounds_by_sign: bool,
}

impl Scales {
    pub fn new(channels: Vec<ChannelScale>) -> Scales {
        let mut lanes = vec![LaneScales::default(); channels.len().div_ceil(BRICK)];
        let mut is_exact = true;
        let mut largest_pre_shift = 0;
        let mut rounds_by_sign = false;
        for (channel, &ChannelScale { bias, scale }) in
            channels.iter().enumerate().filter(|(_, c)| c.scale.multiplier != 0)
        {
            let (positive, negative) = scale.rounding_terms();
            let by_sign = positive != negative;
            // Small multipliers come with small shifts, and can themselves be shifted left.
            let missing = 32u32.saturating_sub(scale.shift.into());
            let multiplier_shift = missing.min(scale.multiplier.leading_zeros().saturating_sub(1));
            let pre_shift = missing - multiplier_shift;
            let addend = (i128::from(bias) * i128::from(scale.multiplier) + i128::from(positive)) << missing;
            is_exact &= scale.multiplier < 1 << 31 && addend.abs() < 3 << 61 && pre_shift < 30;
            is_exact &= !by_sign || (positive - negative == 1 << 31 && scale.shift >= 32 && scale.offset == 0);
            largest_pre_shift = largest_pre_shift.max(pre_shift);
            rounds_by_sign |= by_sign;
            let lanes = &mut lanes[channel / BRICK];
            let i = lane(channel);
            lanes.pre_shift[i] = pre_shift as i32;
            lanes.multiplier[i] = (scale.multiplier << multiplier_shift) as i32;
            lanes.addend[i] = addend as i64;
            lanes.lower_below[i] = if by_sign { 1 } else { i32::MIN };
            lanes.shift[i] = scale.shift.saturating_sub(32).into();
        }
        let max_sum = is_exact.then(|| (1 << 30) >> largest_pre_shift);
        Scales { channels, lanes, max_sum, pre_shifts: largest_pre_shift > 0, rounds_by_sign }
    }

    /// The lanes of channels `16 * index` and up. One group alone stands for all.
    pub fn of_group(&self, index: usize) -> &LaneScales {
        &self.lanes[index.min(self.lanes.len() - 1)]
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.channels[..]) + size_of_val(&self.lanes[..])
    }
}

/// Decodes `channels` records, which `streams` must hold. `global` gives the rounding.
pub(crate) fn decode_scales(format: &ChannelScales, streams: &[&[u8]], channels: usize, global: Scale) -> Scales {
    let decode = |channel: usize| {
        let mut record = [0; 16];
        let bytes = &streams[channel % format.cores][channel / format.cores * SCALE_RECORD..];
        record[..SCALE_RECORD].copy_from_slice(&bytes[..SCALE_RECORD]);
        let record = u128::from_le_bytes(record);
        let multiplier = ((record >> format.bias_bits) & ((1 << format.multiplier_bits) - 1)) as u32;
        let shift = SHIFT.of((record >> format.shift_position) as u64) as u8;
        let bias = sign_extend(record as i64, format.bias_bits);
        ChannelScale { bias, scale: Scale { multiplier, shift, ..global } }
    };
    Scales::new((0..channels).map(decode).collect())
}
