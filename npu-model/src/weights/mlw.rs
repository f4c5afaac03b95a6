//! The standard weight format (MLW): slices of Golomb-Rice codes, with optional runs of zeros.
//!
//! A slice is a series of chunks. A chunk holds the unary quotients of up to twelve weights and of
//! up to twelve zero runs, then the remainders that belong to the chunk before it. Quotients and
//! remainders are collected in separate arrays, several at a time and with no branch on the data,
//! and joined when the slice ends. The stream is not trusted.

use std::ops::Range;

use super::from_sign_magnitude;
use super::unary::{RUN_STEP_SLOTS, RunStep, TRUNCATED_STEPS, WEIGHT_STEP_SLOTS, WEIGHT_STEPS, WeightSteps};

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
/// A chunk has no weights if they are this far ahead of the zero runs.
const MAX_WEIGHT_LEAD: usize = 8;
/// Eight fields of this width fit in what [`Bits::peek`] gives.
const MAX_SPREAD_WIDTH: u32 = 6;
/// Quotients of weights are kept in bytes. No encoder comes near this carry.
const CARRY_LIMIT: u8 = 128;
/// Space for the symbols that a slice's last chunk has beyond its count.
const SLACK: usize = 32;
/// Indices reach the 32 palette entries and the 512 values; the table is the next power of two.
const INDICES: usize = 1024;
const INVALID: i16 = i16::MIN;

/// Reads bits from the least significant up. Past the end it reads zeros.
#[derive(Clone, Copy)]
struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    /// At least the next 57 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let start = self.position / 8;
        let word = match self.bytes.get(start..start + 8) {
            Some(bytes) => u64::from_le_bytes(bytes.try_into().unwrap()),
            None => last_word(self.bytes, start),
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

    /// Reads `count` fields of at most [`MAX_SPREAD_WIDTH`] bits into the start of `out`, and fills the rest.
    #[inline(always)]
    fn take_fields(&mut self, count: usize, spread: Spread, out: &mut [u8; CHUNK_SLOTS]) {
        let end = self.position + count * spread.width;
        out[..8].copy_from_slice(&spread.eight(self.peek()).to_le_bytes());
        self.position += 8 * spread.width;
        out[8..].copy_from_slice(&spread.four(self.peek()).to_le_bytes());
        self.position = end;
    }
}

#[cold]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default();
    rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// Moves fields of `width` bits into the bytes of a word.
#[derive(Clone, Copy)]
struct Spread {
    width: usize,
    masks: [u64; 3],
}

impl Spread {
    #[inline(always)]
    fn new(width: u32) -> Spread {
        let ones = |fields: u32| (1u64 << (fields * width)) - 1;
        let masks = [ones(4), ones(2) * 0x1_0000_0001, ones(1) * 0x0001_0001_0001_0001];
        Spread { width: width as usize, masks }
    }

    #[inline(always)]
    fn eight(self, bits: u64) -> u64 {
        let [halves, quarters, eighths] = self.masks;
        let bits = bits & halves | (bits >> (4 * self.width) & halves) << 32;
        let bits = bits & quarters | (bits >> (2 * self.width) & quarters) << 16;
        bits & eighths | (bits >> self.width & eighths) << 8
    }

    #[inline(always)]
    fn four(self, bits: u64) -> u32 {
        let [_, quarters, eighths] = self.masks.map(|mask| mask as u32);
        let bits = bits as u32;
        let bits = bits & quarters | (bits >> (2 * self.width) & quarters) << 16;
        bits & eighths | (bits >> self.width & eighths) << 8
    }
}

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
#[derive(Clone, Copy)]
struct Slice {
    weights: usize,
    /// One after each weight, and one before the first if the palette is new. May be none at all.
    runs: usize,
    weight_bits: u32,
    run_bits: u32,
    /// `None` if weights have no quotients.
    steps: Option<&'static WeightSteps>,
}

/// The unary fields at the start of a chunk. They take at most 36 bits, so one load serves for all.
#[derive(Clone, Copy)]
struct Unary {
    word: u64,
    used: usize,
}

impl Unary {
    #[inline(always)]
    fn skip(&mut self, count: usize) {
        self.word >>= count;
        self.used += count;
    }
}

/// How far the weights of a slice, or its zero runs, have been read.
struct Progress<Carry> {
    quotients: usize,
    /// This lags one chunk behind `quotients`.
    remainders: usize,
    /// What has been read of a quotient that has not ended yet.
    carry: Carry,
    /// The OR of all the carries of weights so far, so that one test at the end finds any that was too large.
    all_carries: u8,
    spread: Spread,
}

impl<Carry: Default> Progress<Carry> {
    #[inline(always)]
    fn new(remainder_bits: u32) -> Self {
        let spread = Spread::new(remainder_bits.min(MAX_SPREAD_WIDTH));
        Progress { quotients: 0, remainders: 0, carry: Carry::default(), all_carries: 0, spread }
    }
}

/// The codes of one slice.
#[derive(Default)]
pub(super) struct Codes {
    quotients: Vec<u8>,
    remainders: Vec<u8>,
    run_quotients: Vec<u32>,
    run_remainders: Vec<u8>,
    /// Into the palette.
    indices: Vec<u16>,
}

/// Decodes a stream slice by slice, so that its weights can be placed while they are cached.
pub(super) struct Reader<'a> {
    bits: Bits<'a>,
    palette: Palette,
    codes: &'a mut Codes,
    expected: usize,
    decoded: usize,
}

impl<'a> Reader<'a> {
    /// `stream` must hold `expected` weights.
    pub fn new(stream: &'a [u8], expected: usize, codes: &'a mut Codes) -> Self {
        let palette = Palette { size: 0, bits: 0, values: [INVALID; INDICES] };
        Reader { bits: Bits { bytes: stream, position: 0 }, palette, codes, expected, decoded: 0 }
    }

    /// Appends the next slice's weights to `out`. Gives false at the end of the stream.
    pub fn append_slice(&mut self, out: &mut Vec<i16>) -> Result<bool, String> {
        let Reader { bits, palette, codes, expected, decoded } = self;
        while bits.remaining().is_some_and(|remaining| remaining >= ZDIV_WIDTH as usize) {
            let run_bits = bits.take(ZDIV_WIDTH);
            if run_bits == ZDIV_END_OF_STREAM {
                bits.position = bits.position.next_multiple_of(8);
                continue;
            }
            let slice = read_header(bits, run_bits, palette)?;
            codes.read(bits, &slice)?;
            let length = codes.runs(&slice).fold(slice.weights, usize::saturating_add);
            if length > *expected - *decoded {
                return Err(format!("they hold more than the {expected} values that the operation needs"));
            }
            *decoded += length;
            let start = out.len();
            out.resize(start + length, 0);
            codes.expand(&slice, palette, &mut out[start..])?;
            return Ok(true);
        }
        if decoded != expected {
            return Err(format!("they hold {decoded} values where the operation needs {expected}"));
        }
        Ok(false)
    }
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
        match (slice.steps, slice.weight_bits) {
            (Some(steps), 3) => self.read_usual::<3>(bits, slice, steps),
            (Some(steps), 4) => self.read_usual::<4>(bits, slice, steps),
            (Some(steps), 5) => self.read_usual::<5>(bits, slice, steps),
            _ => self.read_chunks(bits, *slice),
        }
    }

    /// The kinds of slice that hold most 8-bit weights each get a loop of their own, with their fields as constants.
    #[inline(never)]
    fn read_usual<const WEIGHT_BITS: u32>(
        &mut self,
        bits: &mut Bits,
        slice: &Slice,
        steps: &'static WeightSteps,
    ) -> Result<(), String> {
        let slice = Slice { weight_bits: WEIGHT_BITS, steps: Some(steps), ..*slice };
        if slice.runs == 0 { self.read_chunks(bits, Slice { runs: 0, ..slice }) } else { self.read_chunks(bits, slice) }
    }

    #[inline(always)]
    fn read_chunks(&mut self, stream: &mut Bits, slice: Slice) -> Result<(), String> {
        // Copies, which the compiler can keep in registers.
        let (bits, slice) = (&mut { *stream }, &slice);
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
                let out = room(&mut self.run_remainders, runs_due.start);
                bits.take_fields(runs_due.end - runs_due.start, runs.spread, out);
            }
            if bits.remaining().is_none() {
                return Err("they end inside a slice".into());
            }
        }
        *stream = *bits;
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
    fn read_quotients(&mut self, bits: &mut Bits, slice: &Slice, weights: &mut Progress<u8>, runs: &mut Progress<u32>) {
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
    fn read_run_quotients(&mut self, zunary: &mut Unary, slice: &Slice, runs: &mut Progress<u32>) {
        let slots = if slice.run_bits == ZDIV_MAX_BITS { SHORT_CHUNK_SLOTS } else { CHUNK_SLOTS };
        for _ in 0..slots / RUN_STEP_SLOTS {
            let step = RunStep::find(zunary.word);
            // All are stored, and the next step overwrites those that do not count.
            let mut quotients = step.quotients;
            quotients[0] += runs.carry;
            *room(&mut self.run_quotients, runs.quotients) = quotients;
            runs.quotients += step.count;
            runs.carry = step.carry_after(runs.carry);
            zunary.skip(RUN_STEP_SLOTS);
        }
        runs.quotients = runs.quotients.min(slice.runs);
    }

    /// `wunary0` has the first bit of each slot, and `wunary1` a second for each first that is set.
    #[inline(always)]
    fn read_weight_quotients(
        &mut self,
        mut wunary0: Unary,
        wunary1: &mut Unary,
        steps: &WeightSteps,
        weights: &mut Progress<u8>,
    ) {
        for _ in 0..CHUNK_SLOTS / WEIGHT_STEP_SLOTS {
            let (step, second_bits) = steps.find(wunary0.word, wunary1.word);
            let (quotients, count, carry) = step.after(weights.carry);
            *room(&mut self.quotients, weights.quotients) = quotients;
            weights.quotients += count;
            weights.carry = carry;
            weights.all_carries |= carry;
            wunary0.skip(WEIGHT_STEP_SLOTS);
            wunary1.skip(second_bits);
        }
    }

    #[inline(always)]
    fn read_weight_remainders(&mut self, bits: &mut Bits, slice: &Slice, due: Range<usize>, spread: Spread) {
        if slice.weight_bits <= MAX_SPREAD_WIDTH {
            bits.take_fields(due.end - due.start, spread, room(&mut self.remainders, due.start));
            return;
        }
        for i in due {
            // Only uncompressed weights are this wide, so what does not fit a byte can go where the quotient would be.
            let [low, high, ..] = bits.take(slice.weight_bits).to_le_bytes();
            self.remainders[i] = low;
            self.quotients[i] = high;
        }
    }

    /// The lengths of the slice's zero runs.
    fn runs(&self, slice: &Slice) -> impl Iterator<Item = usize> {
        let codes = self.run_quotients[..slice.runs].iter().zip(&self.run_remainders);
        codes.map(|(&quotient, &remainder)| (quotient as usize) << slice.run_bits | usize::from(remainder))
    }

    /// Writes the slice's weights between the zeros that `out` holds.
    fn expand(&mut self, slice: &Slice, palette: &Palette, out: &mut [i16]) -> Result<(), String> {
        // The indices get a pass of their own, since that vectorises and looking them up does not.
        let scale = 1 << slice.weight_bits.min(8);
        let codes = self.quotients[..slice.weights].iter().zip(&self.remainders);
        self.indices.clear();
        self.indices.extend(codes.map(|(&quotient, &remainder)| {
            let index = (u16::from(quotient) * scale) | u16::from(remainder);
            index.min(INDICES as u16 - 1)
        }));
        let weights = self.indices.iter().map(|&index| palette.values[usize::from(index) % INDICES]);

        if slice.runs == 0 {
            for (out, weight) in out.iter_mut().zip(weights) {
                *out = weight;
            }
        } else {
            let mut runs = self.runs(slice);
            let leading = if slice.runs > slice.weights { runs.next() } else { None };
            let mut position = leading.unwrap_or(0);
            for (weight, run) in weights.zip(runs) {
                out[position] = weight;
                position += 1 + run;
            }
        }
        if out.iter().fold(0, |lowest, &weight| weight.min(lowest)) == INVALID {
            return Err("one of them lies outside -255..255".into());
        }
        Ok(())
    }
}

/// The `N` codes from `start` on. [`SLACK`] leaves room for them.
#[inline(always)]
fn room<T, const N: usize>(codes: &mut [T], start: usize) -> &mut [T; N] {
    (&mut codes[start..start + N]).try_into().unwrap()
}
