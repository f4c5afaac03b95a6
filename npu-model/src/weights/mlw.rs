//! The standard weight format (MLW): slices of Golomb-Rice codes, with optional runs of zeros.
//!
//! A slice is a series of chunks. A chunk holds the unary quotients of up to twelve weights and of
//! up to twelve zero runs, then the remainders that belong to the chunk before it. Quotients and
//! remainders are collected in separate arrays, several at a time and with no branch on the data,
//! and joined when the slice ends. The stream is not trusted.

use std::ops::Range;

use super::from_sign_magnitude;

// The widths of a slice header's fields, in the order of the stream. Those from DIROFS on come only with NEWPAL.
const ZDIV_WIDTH: u32 = 3;
const SLICELEN_WIDTH: u32 = 15;
const WDIV_WIDTH: u32 = 3;
const WTRUNC_WIDTH: u32 = 1;
const NEWPAL_WIDTH: u32 = 1;
const DIROFS_WIDTH: u32 = 5;
const PALSIZE_WIDTH: u32 = 5;
const PALBITS_WIDTH: u32 = 3;

// ZDIV and WDIV give the bits of a remainder, or have one of these values.
const ZDIV_MAX_BITS: u32 = 3;
const ZDIV_NO_ZERO_RUNS: u32 = 6;
const ZDIV_END_OF_STREAM: u32 = 7;
const WDIV_MAX_BITS: u32 = 5;
const WDIV_UNCOMPRESSED: u32 = 7;

/// The slots that a chunk has for weights, and for zero runs. With the widest remainders it has fewer.
const CHUNK_SLOTS: usize = 12;
const SHORT_CHUNK_SLOTS: usize = 8;
/// The slots that one [`Step`] decodes.
const STEP_SLOTS: usize = 4;
/// A chunk has no weights if they are this far ahead of the zero runs.
const MAX_WEIGHT_LEAD: usize = 8;
/// Eight fields of this width fit in what [`Bits::peek`] gives.
const MAX_SPREAD_WIDTH: u32 = 6;
/// Quotients of weights are kept in bytes. No encoder comes near this carry.
const CARRY_LIMIT: u32 = 128;
/// Space for the symbols that a slice's last chunk has beyond its count.
const SLACK: usize = 32;
/// Indices reach the 32 palette entries and the 512 values; the table is the next power of two.
const INDICES: usize = 1024;
const INVALID: i16 = i16::MIN;

/// Reads bits from the least significant up. Past the end it reads zeros.
struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    /// At least the next 57 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        word >> (self.position % 8)
    }

    #[inline(always)]
    fn take(&mut self, count: u32) -> u32 {
        let value = self.peek() & ((1 << count) - 1);
        self.position += count as usize;
        value as u32
    }

    fn remaining(&self) -> Option<usize> {
        (self.bytes.len() * 8).checked_sub(self.position)
    }

    /// Reads `count` fields of at most [`MAX_SPREAD_WIDTH`] bits into the start of `out`, and may fill the rest.
    #[inline(always)]
    fn take_fields(&mut self, count: usize, spread: Spread, out: &mut [u8]) {
        let end = self.position + count * spread.width;
        out[..8].copy_from_slice(&spread.apply(self.peek()).to_le_bytes());
        self.position += 8 * spread.width;
        out[8..16].copy_from_slice(&spread.apply(self.peek()).to_le_bytes());
        self.position = end;
    }
}

/// Moves eight fields of `width` bits into the eight bytes of a word.
#[derive(Clone, Copy)]
struct Spread {
    width: usize,
    masks: [u64; 3],
}

impl Spread {
    fn new(width: u32) -> Spread {
        let ones = |fields: u32| (1u64 << (fields * width)) - 1;
        let masks = [ones(4), ones(2) * 0x1_0000_0001, ones(1) * 0x0001_0001_0001_0001];
        Spread { width: width as usize, masks }
    }

    #[inline(always)]
    fn apply(self, bits: u64) -> u64 {
        let [halves, quarters, eighths] = self.masks;
        let bits = bits & halves | (bits >> (4 * self.width) & halves) << 32;
        let bits = bits & quarters | (bits >> (2 * self.width) & quarters) << 16;
        bits & eighths | (bits >> self.width & eighths) << 8
    }
}

/// What four slots of unary code yield.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Step {
    /// The quotients that end here, without what earlier slots carried in.
    quotients: [u8; STEP_SLOTS],
    count: u8,
    /// What is carried into the next slot.
    carry: u8,
    /// All ones if no quotient ends here, so that the earlier carry still counts.
    keep: i8,
    /// How many second bits the slots use.
    second_bits: u8,
}

impl Step {
    /// The carry after these slots, given the one before them. The mask saves a branch on the data.
    #[inline(always)]
    fn carry_after(self, carry: u32) -> u32 {
        let kept = carry & i32::from(self.keep).cast_unsigned();
        kept + u32::from(self.carry)
    }
}

/// The step for four slots, each worth its `first` bit plus, if that is set, the next `second` bit.
/// A slot worth `goes_on` does not end its quotient.
const fn step(first: usize, second: usize, goes_on: u8) -> Step {
    let mut step = Step { quotients: [0; _], count: 0, carry: 0, keep: -1, second_bits: 0 };
    let mut slot = 0;
    while slot < STEP_SLOTS {
        let mut worth = (first >> slot & 1) as u8;
        if worth == 1 {
            worth += (second >> step.second_bits & 1) as u8;
            step.second_bits += 1;
        }
        step.carry += worth;
        if worth != goes_on {
            step.quotients[step.count as usize] = step.carry;
            step.count += 1;
            step.carry = 0;
            step.keep = 0;
        }
        slot += 1;
    }
    step
}

/// Steps by their four first bits, with their four second bits above.
const fn steps<const N: usize>(goes_on: u8) -> [Step; N] {
    let mut table = [step(0, 0, goes_on); N];
    let mut i = 0;
    while i < N {
        table[i] = step(i & 15, i >> 4, goes_on);
        i += 1;
    }
    table
}

static WEIGHT_STEPS: [Step; 256] = steps(2);
static TRUNCATED_STEPS: [Step; 256] = steps(3);
static RUN_STEPS: [Step; 16] = steps(1);

struct Palette {
    size: u32,
    bits: u32,
    /// The weight that each index stands for.
    values: [i16; INDICES],
}

impl Palette {
    fn read(&mut self, bits: &mut Bits) {
        let direct_offset = bits.take(DIROFS_WIDTH);
        self.size = bits.take(PALSIZE_WIDTH);
        self.size += u32::from(self.size > 0);
        self.bits = bits.take(PALBITS_WIDTH) + 2;
        let (entries, direct) = self.values.split_at_mut(self.size as usize);
        entries.fill_with(|| from_sign_magnitude(bits.take(self.bits)));
        for (code, value) in (direct_offset..).zip(direct) {
            *value = if code < 512 { from_sign_magnitude(code) } else { INVALID };
        }
    }
}

/// The header of a slice.
struct Slice {
    weights: usize,
    /// One after each weight, and one before the first if the palette is new. May be none at all.
    runs: usize,
    weight_bits: u32,
    run_bits: u32,
    /// `None` if weights have no quotients.
    steps: Option<&'static [Step; 256]>,
}

/// The unary fields at the start of a chunk. They take at most 36 bits, so one load serves for all.
#[derive(Clone, Copy)]
struct Unary {
    word: u64,
    used: usize,
}

impl Unary {
    /// The bits for one [`Step`].
    #[inline(always)]
    fn peek_step(&self) -> usize {
        self.word as usize & ((1 << STEP_SLOTS) - 1)
    }

    #[inline(always)]
    fn skip(&mut self, count: usize) {
        self.word >>= count;
        self.used += count;
    }
}

/// How far the weights of a slice, or its zero runs, have been read.
struct Progress {
    quotients: usize,
    /// This lags one chunk behind `quotients`.
    remainders: usize,
    /// What has been read of a quotient that has not ended yet.
    carry: u32,
    /// The OR of all the carries of weights so far, so that one test at the end finds any that was too large.
    all_carries: u32,
    spread: Spread,
}

impl Progress {
    fn new(remainder_bits: u32) -> Progress {
        let spread = Spread::new(remainder_bits.min(MAX_SPREAD_WIDTH));
        Progress { quotients: 0, remainders: 0, carry: 0, all_carries: 0, spread }
    }
}

/// The codes of one slice.
#[derive(Default)]
pub(super) struct Codes {
    quotients: Vec<u8>,
    remainders: Vec<u8>,
    run_quotients: Vec<u32>,
    run_remainders: Vec<u8>,
}

/// Replaces `out` with the weights of `stream`, of which there must be `expected`.
pub(super) fn decode(stream: &[u8], expected: usize, codes: &mut Codes, out: &mut Vec<i16>) -> Result<(), String> {
    let mut bits = Bits { bytes: stream, position: 0 };
    let mut palette = Palette { size: 0, bits: 0, values: [INVALID; INDICES] };
    out.clear();
    out.reserve(expected.min(stream.len() * 8));
    while bits.remaining().is_some_and(|remaining| remaining >= ZDIV_WIDTH as usize) {
        let run_bits = bits.take(ZDIV_WIDTH);
        if run_bits == ZDIV_END_OF_STREAM {
            bits.position = bits.position.next_multiple_of(8);
            continue;
        }
        let slice = read_header(&mut bits, run_bits, &mut palette)?;
        codes.read(&mut bits, &slice)?;
        codes.expand(&slice, &palette, expected, out)?;
    }
    if out.len() != expected {
        return Err(format!("they hold {} values where the operation needs {expected}", out.len()));
    }
    Ok(())
}

fn read_header(bits: &mut Bits, run_bits: u32, palette: &mut Palette) -> Result<Slice, String> {
    let weights = bits.take(SLICELEN_WIDTH) as usize + 1;
    let divisor = bits.take(WDIV_WIDTH);
    let truncated = bits.take(WTRUNC_WIDTH) == 1;
    let new_palette = bits.take(NEWPAL_WIDTH) == 1;
    if new_palette {
        palette.read(bits);
    }
    let is_wdiv_valid = matches!(divisor, 0..=WDIV_MAX_BITS | WDIV_UNCOMPRESSED);
    let is_zdiv_valid = matches!(run_bits, 0..=ZDIV_MAX_BITS | ZDIV_NO_ZERO_RUNS);
    let has_palette = palette.bits != 0;
    if !(is_wdiv_valid && is_zdiv_valid && has_palette) {
        return Err(format!("a slice header near byte {} is invalid", bits.position / 8));
    }
    let (weight_bits, steps) = match divisor {
        WDIV_UNCOMPRESSED if palette.size == 0 => (palette.bits, None),
        WDIV_UNCOMPRESSED => (palette.size.next_power_of_two().ilog2(), None),
        _ => (divisor, Some(if truncated { &TRUNCATED_STEPS } else { &WEIGHT_STEPS })),
    };
    let runs = if run_bits == ZDIV_NO_ZERO_RUNS { 0 } else { weights + usize::from(new_palette) };
    Ok(Slice { weights, runs, weight_bits, run_bits, steps })
}

impl Codes {
    /// Reads the chunks of a slice.
    fn read(&mut self, bits: &mut Bits, slice: &Slice) -> Result<(), String> {
        self.prepare(slice);
        let mut weights = Progress::new(slice.weight_bits);
        let mut runs = Progress::new(slice.run_bits);
        while weights.remainders < slice.weights || runs.remainders < slice.runs {
            // A chunk ends with the remainders of the quotients that came before it.
            let weights_due = weights.remainders..weights.quotients;
            let runs_due = runs.remainders..runs.quotients;
            self.read_quotients(bits, slice, &mut weights, &mut runs);
            weights.remainders = weights_due.end;
            runs.remainders = runs_due.end;
            self.read_weight_remainders(bits, slice, weights_due, weights.spread);
            if !runs_due.is_empty() {
                let out = &mut self.run_remainders[runs_due.start..];
                bits.take_fields(runs_due.end - runs_due.start, runs.spread, out);
            }
            if bits.remaining().is_none() {
                return Err("they end inside a slice".into());
            }
        }
        if weights.all_carries >= CARRY_LIMIT {
            return Err(format!("a code before byte {} is too long", bits.position / 8));
        }
        Ok(())
    }

    fn prepare(&mut self, slice: &Slice) {
        // Uncompressed weights need quotients of 0. All else is overwritten.
        self.quotients.clear();
        self.quotients.resize(slice.weights + SLACK, 0);
        self.remainders.resize(slice.weights + SLACK, 0);
        self.run_quotients.resize(slice.runs + SLACK, 0);
        self.run_remainders.resize(slice.runs + SLACK, 0);
    }

    /// Reads those of WUNARY0, ZUNARY and WUNARY1 that a chunk has.
    #[inline(always)]
    fn read_quotients(&mut self, bits: &mut Bits, slice: &Slice, weights: &mut Progress, runs: &mut Progress) {
        // Neither kind may get far ahead of the other.
        let has_weights = weights.quotients < slice.weights
            && (slice.runs == 0 || weights.quotients < runs.quotients + MAX_WEIGHT_LEAD);
        let has_runs = runs.quotients < slice.runs && runs.quotients <= weights.quotients;

        let mut unary = Unary { word: bits.peek(), used: 0 };
        let wunary0 = unary;
        if has_weights && slice.steps.is_some() {
            unary.skip(CHUNK_SLOTS);
        }
        if has_runs {
            self.read_run_quotients(&mut unary, slice, runs);
        }
        if has_weights {
            match slice.steps {
                Some(steps) => self.read_weight_quotients(wunary0, &mut unary, steps, weights),
                None if slice.weight_bits > WDIV_MAX_BITS => weights.quotients += SHORT_CHUNK_SLOTS,
                None => weights.quotients += CHUNK_SLOTS,
            }
            weights.quotients = weights.quotients.min(slice.weights);
        }
        bits.position += unary.used;
    }

    #[inline(always)]
    fn read_run_quotients(&mut self, zunary: &mut Unary, slice: &Slice, runs: &mut Progress) {
        let slots = if slice.run_bits == ZDIV_MAX_BITS { SHORT_CHUNK_SLOTS } else { CHUNK_SLOTS };
        for _ in 0..slots / STEP_SLOTS {
            let step = RUN_STEPS[zunary.peek_step()];
            let mut quotients = step.quotients.map(u32::from);
            quotients[0] += runs.carry;
            // All four are stored, and the next step overwrites those that do not count.
            self.run_quotients[runs.quotients..][..STEP_SLOTS].copy_from_slice(&quotients);
            runs.quotients += usize::from(step.count);
            runs.carry = step.carry_after(runs.carry);
            zunary.skip(STEP_SLOTS);
        }
        runs.quotients = runs.quotients.min(slice.runs);
    }

    /// `wunary0` has the first bit of each slot, and `wunary1` a second for each first that is set.
    #[inline(always)]
    fn read_weight_quotients(
        &mut self,
        mut wunary0: Unary,
        wunary1: &mut Unary,
        steps: &[Step; 256],
        weights: &mut Progress,
    ) {
        for _ in 0..CHUNK_SLOTS / STEP_SLOTS {
            let step = steps[wunary0.peek_step() | wunary1.peek_step() << STEP_SLOTS];
            // The carry belongs to the first quotient, which is the low byte.
            let quotients = u32::from_le_bytes(step.quotients).wrapping_add(weights.carry);
            self.quotients[weights.quotients..][..STEP_SLOTS].copy_from_slice(&quotients.to_le_bytes());
            weights.quotients += usize::from(step.count);
            weights.carry = step.carry_after(weights.carry);
            weights.all_carries |= weights.carry;
            wunary0.skip(STEP_SLOTS);
            wunary1.skip(step.second_bits.into());
        }
    }

    #[inline(always)]
    fn read_weight_remainders(&mut self, bits: &mut Bits, slice: &Slice, due: Range<usize>, spread: Spread) {
        if slice.weight_bits <= MAX_SPREAD_WIDTH {
            bits.take_fields(due.end - due.start, spread, &mut self.remainders[due.start..]);
            return;
        }
        for i in due {
            // Only uncompressed weights are this wide, so what does not fit a byte can go where the quotient would be.
            let [low, high, ..] = bits.take(slice.weight_bits).to_le_bytes();
            self.remainders[i] = low;
            self.quotients[i] = high;
        }
    }

    /// Appends the slice's weights to `out`, which may not grow past `limit`.
    fn expand(&self, slice: &Slice, palette: &Palette, limit: usize, out: &mut Vec<i16>) -> Result<(), String> {
        let shift = slice.weight_bits.min(8);
        let codes = self.quotients.iter().zip(&self.remainders).take(slice.weights);
        let weights = codes.map(|(&quotient, &remainder)| {
            let index = usize::from(quotient) << shift | usize::from(remainder);
            palette.values[index.min(INDICES - 1)]
        });
        let codes = self.run_quotients.iter().zip(&self.run_remainders).take(slice.runs);
        let mut runs =
            codes.map(|(&quotient, &remainder)| (quotient as usize) << slice.run_bits | usize::from(remainder));

        let start = out.len();
        let end = runs.clone().fold(start + slice.weights, usize::saturating_add);
        if end > limit {
            return Err(format!("they hold more than the {limit} values that the operation needs"));
        }
        if slice.runs == 0 {
            out.extend(weights);
        } else {
            out.resize(end, 0);
            let leading = if slice.runs > slice.weights { runs.next() } else { None };
            let mut position = start + leading.unwrap_or(0);
            for (weight, run) in weights.zip(runs) {
                out[position] = weight;
                position += 1 + run;
            }
        }
        if out[start..].iter().fold(0, |lowest, &weight| weight.min(lowest)) == INVALID {
            return Err("one of them lies outside -255..255".into());
        }
        Ok(())
    }
}
