//! The system registers as Linux sets them for a program, and those that it reads on the program's behalf.

use unicorn_engine::{RegisterARM64, RegisterARM64CP, Unicorn, uc_error};

/// `op0`, `op1`, `CRn`, `CRm` and `op2`.
type Encoding = [u32; 5];

const SCTLR_EL1: Encoding = [3, 0, 1, 0, 0];
const CPACR_EL1: Encoding = [3, 0, 1, 0, 2];
const HCR_EL2: Encoding = [3, 4, 1, 1, 0];
const SCR_EL3: Encoding = [3, 6, 1, 1, 0];
const MIDR_EL1: Encoding = [3, 0, 0, 0, 0];
const MPIDR_EL1: Encoding = [3, 0, 0, 0, 5];
const ID_AA64PFR0_EL1: Encoding = [3, 0, 0, 4, 0];
const ID_AA64ISAR0_EL1: Encoding = [3, 0, 0, 6, 0];
const ID_AA64ISAR1_EL1: Encoding = [3, 0, 0, 6, 1];
const CNTFRQ_EL0: Encoding = [3, 3, 14, 0, 0];
const CNTVCT_EL0: Encoding = [3, 3, 14, 0, 2];

/// What a Cortex-A55 has: FP, ASIMD, AES, PMULL, SHA1, SHA2, CRC32, ATOMICS, FPHP, ASIMDHP, CPUID, ASIMDRDM, LRCPC,
/// DCPOP and ASIMDDP.
pub const HWCAP: u64 = 0x0011_9FFB;

/// Lets EL0 use floating point, `DC ZVA`, `CTR_EL0` and cache maintenance, but not SVE or the counters.
pub(super) fn enter_el0<D>(core: &mut Unicorn<D>) -> Result<(), uc_error> {
    const NON_SECURE_AND_AARCH64: u64 = 1 | 1 << 10;
    const EL1_IS_AARCH64: u64 = 1 << 31;
    const FPEN: u64 = 3 << 20;
    const DZE_UCT_NTWE_AND_UCI: u64 = 1 << 14 | 1 << 15 | 1 << 18 | 1 << 26;
    core.reg_write(RegisterARM64::PSTATE, 0)?;
    // Each of these also makes Unicorn notice the new level.
    for ([op0, op1, crn, crm, op2], val) in [
        (SCR_EL3, NON_SECURE_AND_AARCH64),
        (HCR_EL2, EL1_IS_AARCH64),
        (CPACR_EL1, FPEN),
        (SCTLR_EL1, DZE_UCT_NTWE_AND_UCI),
    ] {
        core.reg_write_arm64_coproc(&RegisterARM64CP { op0, op1, crn, crm, op2, val })?;
    }
    Ok(())
}

/// If a trapped instruction is an `MRS` that Linux allows, its destination and the value. `now` is in nanoseconds.
pub fn read_by_kernel(instruction: u32, now: u64) -> Option<(usize, u64)> {
    const MRS: u32 = 0xD53;
    if instruction >> 20 != MRS {
        return None;
    }
    let field = |first: u32, width: u32| instruction >> first & ((1 << width) - 1);
    let value = match [field(19, 2), field(16, 3), field(12, 4), field(8, 4), field(5, 3)] {
        CNTFRQ_EL0 => 1_000_000_000,
        CNTVCT_EL0 => now,
        // Those of a Cortex-A55 r2p0, with the fields that Linux shows.
        MIDR_EL1 => 0x412F_D050,
        MPIDR_EL1 => 1 << 31,
        ID_AA64PFR0_EL1 => 0x0011_0011,
        ID_AA64ISAR0_EL1 => 0x1000_1021_1120,
        ID_AA64ISAR1_EL1 => 0x0010_0001,
        [3, 0, 0, 0, 6] | [3, 0, 0, 2..=7, _] => 0,
        _ => return None,
    };
    Some((field(0, 5) as usize, value))
}
