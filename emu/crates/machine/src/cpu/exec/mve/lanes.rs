//! A 128-bit vector, seen as an array of lanes of any type.

use bytemuck::Pod;
use emu_isa::mve::QReg;

use crate::cpu::FpRegisters;

const _: () = assert!(cfg!(target_endian = "little"), "lanes are views of the register file's words");

/// The type of a lane. Arithmetic is done on `i64`, where it is exact, and the compiler narrows it again.
pub trait Int: Pod {
    const BITS: u32;
    const MIN: i64;
    const MAX: i64;
    const BYTES: usize = Self::BITS as usize / 8;
    const COUNT: usize = 16 / Self::BYTES;
    type Unsigned: Int;
    /// Twice as wide. Its values wrap for `u32`.
    type Wide: Int;
    /// Half as wide. No instruction narrows bytes.
    type Narrow: Int;

    fn value(self) -> i64;
    fn wrap(value: i64) -> Self;
}

macro_rules! lane_types {
    ($($lane:ty: $unsigned:ty, $wide:ty, $narrow:ty;)*) => {$(
        impl Int for $lane {
            const BITS: u32 = <$lane>::BITS;
            const MIN: i64 = <$lane>::MIN as i64;
            const MAX: i64 = <$lane>::MAX as i64;
            type Unsigned = $unsigned;
            type Wide = $wide;
            type Narrow = $narrow;

            #[inline(always)]
            fn value(self) -> i64 {
                self.into()
            }

            #[inline(always)]
            fn wrap(value: i64) -> Self {
                value as Self
            }
        }
    )*};
}

lane_types! {
    i8: u8, i16, i8;
    u8: u8, u16, u8;
    i16: u16, i32, i8;
    u16: u16, u32, u8;
    i32: u32, i64, i16;
    u32: u32, i64, u16;
    i64: i64, i64, i32;
}

/// Calls `$function` with the [`Int`] of `$lane` as its type argument.
macro_rules! for_lane {
    ($lane:expr, $($function:ident)::+($($argument:expr),*)) => {
        match $lane {
            Lane::S8 => $($function)::+::<i8>($($argument),*),
            Lane::S16 => $($function)::+::<i16>($($argument),*),
            Lane::S32 => $($function)::+::<i32>($($argument),*),
            Lane::U8 => $($function)::+::<u8>($($argument),*),
            Lane::U16 => $($function)::+::<u16>($($argument),*),
            Lane::U32 => $($function)::+::<u32>($($argument),*),
        }
    };
}

/// The same for an unsigned lane of `$size`, which is at most a word.
macro_rules! for_size {
    ($size:expr, $($function:ident)::+($($argument:expr),*)) => {
        match $size {
            Size::Byte => $($function)::+::<u8>($($argument),*),
            Size::Half => $($function)::+::<u16>($($argument),*),
            Size::Word | Size::Double => $($function)::+::<u32>($($argument),*),
        }
    };
}

/// The same for the bits of a half or a single.
macro_rules! for_precision {
    ($precision:expr, $($function:ident)::+($($argument:expr),*)) => {
        match $precision {
            Precision::Half => $($function)::+::<u16>($($argument),*),
            Precision::Single | Precision::Double => $($function)::+::<u32>($($argument),*),
        }
    };
}
pub(super) use for_lane;
pub(super) use for_precision;
pub(super) use for_size;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vector(pub [u64; 2]);

impl Vector {
    #[inline(always)]
    pub fn lane<T: Pod>(&self, index: usize) -> T {
        bytemuck::cast_slice(&self.0)[index]
    }

    #[inline(always)]
    pub fn set_lane<T: Pod>(&mut self, index: usize, value: T) {
        bytemuck::cast_slice_mut(&mut self.0)[index] = value;
    }

    /// The value of a lane.
    #[inline(always)]
    pub fn get<T: Int>(&self, index: usize) -> i64 {
        self.lane::<T>(index).value()
    }

    /// Makes each lane from the low bits of `value(index)`, in order.
    #[inline(always)]
    pub fn build<T: Int>(mut value: impl FnMut(usize) -> i64) -> Self {
        let mut vector = Self::default();
        for index in 0..T::COUNT {
            vector.set_lane(index, T::wrap(value(index)));
        }
        vector
    }

    #[inline(always)]
    pub fn splat<T: Int>(value: u32) -> Self {
        Self::build::<T>(|_| value.into())
    }

    #[inline(always)]
    pub fn zip(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self([operation(self.0[0], other.0[0]), operation(self.0[1], other.0[1])])
    }
}

impl FpRegisters {
    #[inline(always)]
    pub(super) fn q(&self, reg: QReg) -> Vector {
        Vector(bytemuck::cast(self.s.as_chunks::<4>().0[reg.index()]))
    }

    #[inline(always)]
    pub(super) fn set_q(&mut self, reg: QReg, value: Vector) {
        self.s.as_chunks_mut::<4>().0[reg.index()] = bytemuck::cast(value.0);
    }
}
