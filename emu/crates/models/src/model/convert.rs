//! Quantizing and dequantizing, with the arithmetic of each runtime's kernel on a Cortex-M with Helium.

use std::ops::RangeInclusive;

use super::{DataType, FLOAT32, Kind};

/// Whose kernel it is. They agree except on values that are half a step from two integers, or very nearly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// Divides by the scale, and rounds halves away from zero.
    TfliteMicro,
    /// ExecuTorch's `quantized_decomposed` multiplies by the scale's inverse, and rounds halves to even.
    Portable,
    /// Its `cortex_m` does too, but in whole vectors the product is not rounded to a float first.
    CortexM,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Quantize,
    Dequantize,
}

/// Between float32 and `integer`.
#[derive(Clone, Debug)]
pub struct Conversion {
    pub direction: Direction,
    pub kernel: Kernel,
    pub integer: DataType,
    pub scale: f32,
    pub zero_point: i32,
    /// What quantizing clamps to.
    pub limits: RangeInclusive<i64>,
}

const VECTOR_BYTES: usize = 16;

impl Direction {
    /// The integer type, if this converts between the two types.
    pub fn integer_type(self, from: DataType, to: DataType) -> Option<DataType> {
        let (float, integer) = if self == Self::Quantize { (from, to) } else { (to, from) };
        let is_integer = matches!((integer.kind, integer.size), (Kind::Signed, 1 | 2 | 4) | (Kind::Unsigned, 1 | 2));
        (float == FLOAT32 && is_integer).then_some(integer)
    }
}

/// The values of an integer type of at most 32 bits.
pub fn limits_of(integer: DataType) -> RangeInclusive<i64> {
    let count = 1 << (8 * integer.size);
    if integer.kind == Kind::Signed { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
}

impl Conversion {
    /// Also gives the first value, if any, for which the runtime's kernel has no proper result. It saturates here.
    pub fn apply(&self, from: &[u8]) -> (Vec<u8>, Option<f32>) {
        match self.direction {
            Direction::Quantize => self.quantize(from.as_chunks().0),
            Direction::Dequantize => (self.dequantize(from), None),
        }
    }

    fn quantize(&self, floats: &[[u8; 4]]) -> (Vec<u8>, Option<f32>) {
        let size = self.integer.size;
        let inverse = 1.0 / self.scale;
        let in_whole_vectors = floats.len() - floats.len() % (VECTOR_BYTES / size);
        let mut integers = Vec::with_capacity(floats.len() * size);
        let mut improper = None;
        for (index, bytes) in floats.iter().enumerate() {
            let value = f32::from_le_bytes(*bytes);
            let zero_point = f64::from(self.zero_point);
            let quantized = match self.kernel {
                Kernel::TfliteMicro => f64::from((value / self.scale).round()) + zero_point,
                Kernel::Portable => f64::from((value * inverse).round_ties_even() + self.zero_point as f32),
                Kernel::CortexM if index < in_whole_vectors => {
                    (f64::from(value) * f64::from(inverse)).round_ties_even() + zero_point
                }
                Kernel::CortexM => f64::from((value * inverse).round_ties_even()) + zero_point,
            };
            if improper.is_none() && (quantized.is_nan() || quantized.abs() >= self.overflow()) {
                improper = Some(value);
            }
            let unclamped = if quantized.is_nan() { self.zero_point.into() } else { quantized as i64 };
            let clamped = unclamped.max(*self.limits.start()).min(*self.limits.end());
            integers.extend_from_slice(&clamped.to_le_bytes()[..size]);
        }
        (integers, improper)
    }

    /// From this size on, the kernel's integers overflow before it clamps them.
    fn overflow(&self) -> f64 {
        let bits = match (self.kernel, self.integer.size) {
            (Kernel::CortexM, 1) => 15,
            (Kernel::CortexM, _) => 22,
            (Kernel::TfliteMicro, _) => 31,
            (Kernel::Portable, _) => 63,
        };
        (1u64 << bits) as f64
    }

    fn dequantize(&self, integers: &[u8]) -> Vec<u8> {
        let mut floats = Vec::with_capacity(integers.len() / self.integer.size * FLOAT32.size);
        for bytes in integers.chunks_exact(self.integer.size) {
            let steps = (self.integer.integer(bytes) as i32).wrapping_sub(self.zero_point);
            let value = match self.kernel {
                Kernel::TfliteMicro => (f64::from(steps) * f64::from(self.scale)) as f32,
                Kernel::Portable | Kernel::CortexM => steps as f32 * self.scale,
            };
            floats.extend_from_slice(&value.to_le_bytes());
        }
        floats
    }
}
