//! The Advanced SIMD instructions of FEAT_I8MM and FEAT_BF16, which Unicorn lacks.

mod bfloat;
mod int8;

use emu_isa::float::FpEnv;

pub type Vector = [u8; 16];

pub trait FpControl: Copy {
    fn fpcr(self) -> u32;
    /// Sets cumulative flags of the FPSR.
    fn raise(self, flags: u32);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mnemonic {
    Smmla,
    Ummla,
    Usmmla,
    Usdot,
    Sudot,
    Bfdot,
    Bfmmla,
    Bfmlal,
    Bfcvt,
    Bfcvtn,
}

/// The mask and value of each encoding, and whether its last operand is one element.
const ENCODINGS: &[(u32, u32, Mnemonic, bool)] = &[
    (0xFFE0_FC00, 0x4E80_A400, Mnemonic::Smmla, false),
    (0xFFE0_FC00, 0x6E80_A400, Mnemonic::Ummla, false),
    (0xFFE0_FC00, 0x4E80_AC00, Mnemonic::Usmmla, false),
    (0xBFE0_FC00, 0x0E80_9C00, Mnemonic::Usdot, false),
    (0xBFC0_F400, 0x0F80_F000, Mnemonic::Usdot, true),
    (0xBFC0_F400, 0x0F00_F000, Mnemonic::Sudot, true),
    (0xBFE0_FC00, 0x2E40_FC00, Mnemonic::Bfdot, false),
    (0xBFC0_F400, 0x0F40_F000, Mnemonic::Bfdot, true),
    (0xFFE0_FC00, 0x6E40_EC00, Mnemonic::Bfmmla, false),
    (0xBFE0_FC00, 0x2EC0_FC00, Mnemonic::Bfmlal, false),
    (0xBFC0_F400, 0x0FC0_F000, Mnemonic::Bfmlal, true),
    (0xFFFF_FC00, 0x1E63_4000, Mnemonic::Bfcvt, false),
    (0xBFFF_FC00, 0x0EA1_6800, Mnemonic::Bfcvtn, false),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixOp {
    kind: Mnemonic,
    d: u8,
    n: u8,
    m: u8,
    element: Option<u8>,
    /// The Q bit: all 128 bits, the odd elements, or the upper half, as the instruction has it.
    q: bool,
}

impl MatrixOp {
    pub fn decode(word: u32) -> Option<Self> {
        let &(_, _, kind, by_element) = ENCODINGS.iter().find(|(mask, value, ..)| word & mask == *value)?;
        let field = |low: u32, bits: u32| (word >> low & ((1 << bits) - 1)) as u8;
        let index = field(11, 1) << 1 | field(21, 1);
        let (m, element) = match (by_element, kind) {
            (false, _) => (field(16, 5), None),
            (true, Mnemonic::Bfmlal) => (field(16, 4), Some(index << 1 | field(20, 1))),
            (true, _) => (field(16, 5), Some(index)),
        };
        Some(Self { kind, d: field(0, 5), n: field(5, 5), m, element, q: field(30, 1) == 1 })
    }

    /// A bit for each register.
    pub fn reads(self) -> u32 {
        1 << self.d | 1 << self.n | 1 << self.m
    }

    pub fn writes(self) -> u32 {
        1 << self.d
    }

    #[inline(always)]
    pub fn execute(&self, file: &mut [Vector; 32], control: impl FpControl) {
        let (d, n, m) = (self.d as usize % 32, self.n as usize % 32, self.m as usize % 32);
        // The inner loop of every int8 and int4 kernel.
        if matches!(self.kind, Mnemonic::Smmla) {
            file[d] = int8::multiply::<true, true>(file[d], file[n], file[m]);
        } else {
            file[d] = self.result([&file[d], &file[n], &file[m]], control);
        }
    }

    #[inline(never)]
    fn result(&self, [&d, &n, &m]: [&Vector; 3], control: impl FpControl) -> Vector {
        match self.kind {
            Mnemonic::Smmla => int8::multiply::<true, true>(d, n, m),
            Mnemonic::Ummla => int8::multiply::<false, false>(d, n, m),
            Mnemonic::Usmmla => int8::multiply::<false, true>(d, n, m),
            Mnemonic::Usdot => self.sized(int8::dot(d, n, self.spread::<4>(m))),
            Mnemonic::Sudot => self.sized(int8::dot(d, self.spread::<4>(m), n)),
            Mnemonic::Bfdot => self.sized(bfloat::dot(d, n, self.spread::<4>(m))),
            Mnemonic::Bfmmla => bfloat::multiply(d, n, m),
            Mnemonic::Bfmlal => with_fpcr(control, |env| bfloat::widening_add(env, d, n, self.spread::<2>(m), self.q)),
            Mnemonic::Bfcvt => with_fpcr(control, |env| u128::from(bfloat::narrow(env, words(n)[0])).to_le_bytes()),
            Mnemonic::Bfcvtn => with_fpcr(control, |env| {
                let narrow = words(n).map(|word| bfloat::narrow(env, word).to_le_bytes());
                let (mut result, start) = if self.q { (d, 8) } else { ([0; 16], 0) };
                result[start..start + 8].copy_from_slice(narrow.as_flattened());
                result
            }),
        }
    }

    /// The last operand: itself, or its chosen element of `BYTES` bytes in every lane.
    fn spread<const BYTES: usize>(self, m: Vector) -> Vector {
        self.element.map_or(m, |element| std::array::from_fn(|at| m[usize::from(element) * BYTES + at % BYTES]))
    }

    fn sized(self, mut result: Vector) -> Vector {
        if !self.q {
            result[8..].fill(0);
        }
        result
    }
}

fn with_fpcr(control: impl FpControl, operation: impl FnOnce(&mut FpEnv) -> Vector) -> Vector {
    let mut env = FpEnv::new(control.fpcr());
    let result = operation(&mut env);
    if env.flags() != 0 {
        control.raise(env.flags());
    }
    result
}

#[inline(always)]
fn words(vector: Vector) -> [u32; 4] {
    bytemuck::cast(vector)
}
