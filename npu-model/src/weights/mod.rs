//! Compressed weights and per-channel scales, decoded into the form that the kernels read.

mod cache;
mod fast_format;
mod filter;
mod look_ahead;
mod mlw;
mod order;
mod scales;
mod unary;

pub(crate) use cache::WeightCache;
pub(crate) use filter::{BytePairs, Filter, FilterGroup, WeightPairs, lane};
pub(crate) use look_ahead::upcoming_weights;
use order::Group;
pub(crate) use order::{Encoding, SUB_KERNEL, Traversal, WeightLayout};
pub(crate) use scales::{ChannelScale, LaneScales, SCALE_RECORD, Scales, decode_scales};

/// Decodes weight streams, and keeps its buffers for the next.
#[derive(Default)]
struct Decoder {
    codes: mlw::Codes,
    values: Vec<i16>,
}

impl Decoder {
    /// Decodes the streams of an operation. The error says which stream is wrong, and how.
    fn decode(&mut self, layout: &WeightLayout, streams: &[Vec<u8>; 4]) -> Result<Filter, (usize, String)> {
        let tap_terms = if layout.is_depthwise() { 1 } else { layout.ifm_depth.next_multiple_of(2) };
        let mut filter = Filter::of_bytes(layout.ofm_depth, layout.window.taps(), tap_terms);
        let Decoder { codes, values } = self;
        for decoder in 0..layout.decoders {
            values.clear();
            match layout.encoding {
                Encoding::Standard => {
                    let mut reader = mlw::Reader::new(&streams[decoder], layout.length(decoder), codes);
                    place(&mut filter, layout, decoder, values, &mut |values| reader.append_slice(values))
                        .map_err(|problem| (decoder, problem))?;
                }
                Encoding::Fast => fast_format::decode(&streams[0], layout, decoder, values)
                    .and_then(|()| place(&mut filter, layout, decoder, values, &mut |_| Ok(false)))
                    .map_err(|problem| (0, problem))?,
            }
        }
        filter.measure_gain();
        Ok(filter)
    }
}

/// Appends some more of a stream's weights, or gives false at its end.
type Refill<'a> = dyn FnMut(&mut Vec<i16>) -> Result<bool, String> + 'a;

/// Moves one decoder's weights from the order of the stream to their places. They are `values`, and then what `refill` gives.
fn place(
    filter: &mut Filter,
    layout: &WeightLayout,
    decoder: usize,
    values: &mut Vec<i16>,
    refill: &mut Refill,
) -> Result<(), String> {
    filter.make_room_for(values);
    let mut used = 0;
    let mut padding = 0;
    layout.walk(decoder, |group| {
        let count = group.channels * group.inputs;
        while values.len() < used + count {
            values.drain(..used);
            used = 0;
            if !refill(values)? {
                return Err("they hold fewer values than the operation needs".to_owned());
            }
            filter.make_room_for(values);
        }
        padding |= place_group(filter, layout, group, &values[used..used + count]);
        used += count;
        Ok(())
    })?;
    // What is left may only be the stream's end.
    while refill(values)? {}
    if padding != 0 {
        return Err("they have values where this configuration has padding".into());
    }
    Ok(())
}

/// Gives the OR of the values that fall on padding.
#[inline(always)]
fn place_group(filter: &mut Filter, layout: &WeightLayout, group: Group, values: &[i16]) -> i16 {
    let or = |values: &[i16]| values.iter().fold(0, |all, value| all | value);
    let tap = match group.tap {
        Some(tap) if group.input < layout.ifm_depth => tap,
        _ => return or(values),
    };
    let term = tap * filter.tap_terms + group.input;
    let real = group.inputs.min(layout.ifm_depth - group.input);

    let is_whole = real == group.inputs && group.channel + group.channels <= layout.ofm_depth;
    let is_in_fours = group.channel_step == 1 && (group.channel | group.channels).is_multiple_of(4);
    if is_whole && is_in_fours && group.inputs == 8 {
        for (i, block) in values.as_chunks().0.as_chunks().0.iter().enumerate() {
            filter.set_block(group.channel + 4 * i, term, block);
        }
        return 0;
    }
    let mut padding = 0;
    for i in 0..group.channels {
        let values = &values[i * group.inputs..][..group.inputs];
        let channel = group.channel + i * group.channel_step;
        if channel < layout.ofm_depth {
            filter.set(channel, term, &values[..real]);
            padding |= or(&values[real..]);
        } else {
            padding |= or(values);
        }
    }
    padding
}

/// A value of either format's palette: the sign in bit 0, the magnitude above.
fn from_sign_magnitude(value: u32) -> i16 {
    let magnitude = (value >> 1) as i16;
    if value & 1 == 0 { magnitude } else { -magnitude }
}
