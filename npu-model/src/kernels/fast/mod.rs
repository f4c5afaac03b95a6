//! The tuned kernels. They equal the reference kernels bit for bit, and decline what they cannot do exactly.
//!
//! Each is written once, over the few vector operations of [`isa::Isa`].

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod band;
mod blocks;
mod convolution;
mod dot_products;
mod elementwise;
mod isa;
mod matrix_vector;
#[cfg(all(target_arch = "aarch64", target_endian = "little", target_feature = "neon"))]
mod neon;
mod pooling;
mod products;
mod requantization;
mod rows;
mod winograd;
mod workers;

use isa::{Isa, Portable};
pub(super) use workers::Workers;

use super::{Operands, Target};
use crate::Kernels;
use crate::op::{Compute, Kernel};

/// What a fast kernel has produced.
pub(super) enum Computed {
    /// The finished output, which is in the target.
    Stored,
    /// The finished output, which the [`Workers`] hold.
    Pieces,
    /// Sums in NHWC order, which have yet to pass the accumulators and the output stage.
    Sums(Vec<i64>),
}

/// One operation, with all that its tasks need.
struct Work<'a, I> {
    isa: I,
    workers: &'a mut Workers,
    kernel: &'a Kernel,
    operands: &'a Operands<'a>,
    target: Option<Target<'a>>,
}

/// `None` if the reference kernels must do it.
pub(super) fn run(
    kernels: Kernels,
    workers: &mut Workers,
    kernel: &Kernel,
    operands: &Operands,
    target: Option<Target>,
) -> Option<Computed> {
    #[cfg(target_arch = "x86_64")]
    if let (Kernels::Fastest, Some(isa), false) = (kernels, avx512::Avx512::detect(), workers.avoids_avx512) {
        return dispatch(Work { isa, workers, kernel, operands, target });
    }
    #[cfg(target_arch = "x86_64")]
    if let (Kernels::Fastest, Some(isa)) = (kernels, avx2::Avx2::detect()) {
        return dispatch(Work { isa, workers, kernel, operands, target });
    }
    #[cfg(all(target_arch = "aarch64", target_endian = "little", target_feature = "neon"))]
    if kernels == Kernels::Fastest && matches!(kernel.compute, Compute::Convolution(_) | Compute::MatMul) {
        // The other kernels are plain loops, which compilers turn into Neon as they are.
        return match neon::Neon::detect() {
            Some(isa) => convolution::run(Work { isa, workers, kernel, operands, target }),
            None => convolution::run(Work { isa: neon::Neon::PLAIN, workers, kernel, operands, target }),
        };
    }
    if kernels == Kernels::Reference {
        None
    } else {
        dispatch(Work { isa: Portable, workers, kernel, operands, target })
    }
}

fn dispatch(work: Work<impl Isa>) -> Option<Computed> {
    match work.kernel.compute {
        Compute::Convolution(_) | Compute::MatMul => convolution::run(work),
        Compute::Elementwise(mode, scales) => elementwise::run(work, mode, scales),
        Compute::Pool(mode) => pooling::run(work, mode),
        Compute::Resize(resize) => pooling::resize(work, resize),
    }
}
