//! The host fast path must equal soft float. Both are checked against QEMU by the instruction tests.

use proptest::prelude::*;

use super::soft::Operation;
use super::{Float, FpEnv, fpscr};

/// Numbers with few digits and extreme or middling exponents, which make ties, exact results and underflows.
fn number<F: Float>() -> impl Strategy<Value = F> {
    let top = 2 * F::BIAS as u64 + 1;
    let exponent = prop_oneof![0..3u64, top / 2 - 12..top / 2 + 12, top - 2..=top, 0..=top];
    (any::<bool>(), exponent, any::<u64>(), 0..=F::FRACTION_BITS).prop_map(|(negative, exponent, digits, zeros)| {
        let fraction = (digits << zeros) & (F::MIN_NORMAL - 1);
        F::with_sign(negative, exponent << F::FRACTION_BITS | fraction)
    })
}

fn assert_paths_agree<F: Float>([a, b, c]: [F; 3], modes: u32) {
    use Operation::*;
    let start = FpEnv::new(modes & (fpscr::INEXACT | fpscr::FLUSH | fpscr::FLUSH_HALF));
    for operation in [Add(a, b), Sub(a, b), Mul(a, b), Div(a, b), Sqrt(a), MulAdd(c, a, b)] {
        let mut fast = start;
        let mut soft = start;
        let result = match operation {
            Add(a, b) => fast.add(a, b),
            Sub(a, b) => fast.sub(a, b),
            Mul(a, b) => fast.mul(a, b),
            Div(a, b) => fast.div(a, b),
            Sqrt(a) => fast.sqrt(a),
            MulAdd(c, a, b) => fast.mul_add(c, a, b),
        };
        let expected = soft.soft(operation);
        assert_eq!((result, fast), (expected, soft), "{operation:x?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20_000))]

    #[test]
    fn host_floats_agree_with_soft_float(
        halves in [number::<u16>(), number(), number()],
        singles in [number::<u32>(), number(), number()],
        doubles in [number::<u64>(), number(), number()],
        modes: u32,
    ) {
        assert_paths_agree(halves, modes);
        assert_paths_agree(singles, modes);
        assert_paths_agree(doubles, modes);
    }

    #[test]
    fn whole_vectors_agree_with_soft_float([a, b, c] in [number::<u32>(), number(), number()]) {
        let start = FpEnv::standard(fpscr::INEXACT);
        let [x, y, z] = [a, b, c].map(|lane| [lane; 4]);
        for (quick, operation) in [
            (start.try_singles([x, y], |[x, y]| x + y), Operation::Add(a, b)),
            (start.try_singles([x, y], |[x, y]| x * y), Operation::Mul(a, b)),
            (start.try_singles([z, x, y], |[z, x, y]| z + x * y), Operation::MulAdd(c, a, b)),
        ] {
            let mut soft = start;
            let expected = [soft.soft(operation); 4];
            assert!(quick.is_none_or(|lanes| lanes == expected && soft == start), "{operation:x?}");
        }
    }
}

#[test]
fn a_fused_sum_just_past_a_tie_is_rounded_once() {
    // (1 + 2^-12)^2 = 1 + 2^-11 + 2^-24 is a tie, which only the tiny addend breaks.
    let factor = 0x3f80_0800_u32;
    assert_eq!(FpEnv::new(0).mul_add(0x0080_0000, factor, factor), 0x3f80_1001);
    assert_eq!(FpEnv::new(0).mul_add(0, factor, factor), 0x3f80_1000);
    let vectors = [[0x0080_0000; 4], [factor; 4], [factor; 4]];
    assert_eq!(FpEnv::standard(fpscr::INEXACT).try_singles(vectors, |[z, x, y]| z + x * y), None);
}
