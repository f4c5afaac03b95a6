//! Instructions that use or change the system state.

use super::table::encodings;
use super::{Encoding, Op};
use crate::Reg;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemOp {
    SupervisorCall,
    WaitForInterrupt,
    WaitForEvent,
    SendEvent,
    /// An FP or MVE instruction that this core lacks: NOCP while the coprocessor is off, and otherwise UNDEFINED.
    AbsentExtension,
    /// MRS.
    ReadSpecial {
        d: Reg,
        sysm: u8,
    },
    /// MSR. For the APSR, bit 1 of `mask` selects NZCVQ and bit 0 selects GE.
    WriteSpecial {
        n: Reg,
        sysm: u8,
        mask: u8,
    },
    /// CPS.
    ChangeMasks {
        disable: bool,
        primask: bool,
        faultmask: bool,
    },
    SecureGateway,
    /// BXNS and BLXNS.
    BranchNonSecure {
        m: Reg,
        link: bool,
    },
    /// TT, TTT, TTA and TTAT.
    TestTarget {
        d: Reg,
        n: Reg,
        alternate: bool,
        unprivileged: bool,
    },
    /// VLSTM.
    LazyStore {
        n: Reg,
    },
    /// VLLDM.
    LazyLoad {
        n: Reg,
    },
    /// VSCCLRM: `count` single-precision registers from `first`, and VPR.
    ClearFp {
        first: u8,
        count: u8,
    },
    /// VMRS or VSTR of FPCXT_S (`secure`) or FPCXT_NS.
    SaveFpContext {
        secure: bool,
        to: FpContextOperand,
    },
    /// VMSR or VLDR of FPCXT_S (`secure`) or FPCXT_NS.
    RestoreFpContext {
        secure: bool,
        from: FpContextOperand,
    },
    /// PAC, PACBTI and, where `hint` is false, PACG.
    Sign {
        d: Reg,
        pointer: Reg,
        modifier: Reg,
        hint: bool,
    },
    /// AUT and, where `hint` is false, AUTG and BXAUT.
    Authenticate {
        code: Reg,
        pointer: Reg,
        modifier: Reg,
        hint: bool,
        branch: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FpContextOperand {
    Register(Reg),
    Memory { base: Reg, offset: i16, pre_index: bool, write_back: bool },
}

pub static TABLES: &[&[Encoding]] = &[SYSTEM, SECURITY, FP_CONTEXT, POINTER_AUTHENTICATION];

const R12: Reg = Reg::new(12);
const SIGN_RETURN_ADDRESS: Op = Op::System(SystemOp::Sign { d: R12, pointer: Reg::LR, modifier: Reg::SP, hint: true });

/// `op`, unless the encoding is UNPREDICTABLE.
fn unless(unpredictable: bool, op: SystemOp) -> Op {
    if unpredictable { Op::Undefined } else { Op::System(op) }
}

fn is_sp_or_pc(register: u32) -> bool {
    register == 13 || register == 15
}

fn clear_fp(first: u32, count: u32) -> Op {
    // D16 to D31 do not exist, but the list may name them.
    let kept = count.min(32u32.saturating_sub(first));
    let unpredictable = first + count > 64 || (first + count > 32 && (first + count) % 2 == 1);
    unless(unpredictable, SystemOp::ClearFp { first: first.min(32) as u8, count: kept as u8 })
}

fn in_memory(n: u32, p: u32, u: u32, w: u32, words: u32) -> FpContextOperand {
    let offset = if u == 1 { 4 * words as i16 } else { -4 * words as i16 };
    FpContextOperand::Memory { base: Reg::new(n), offset, pre_index: p == 1, write_back: w == 1 }
}

fn authenticate(a: u32, n: u32, m: u32, branch: bool) -> Op {
    let (code, pointer, modifier) = (Reg::new(a), Reg::new(n), Reg::new(m));
    let unpredictable = is_sp_or_pc(a) || n == 15 || m == 15 || (branch && n == 13);
    unless(unpredictable, SystemOp::Authenticate { code, pointer, modifier, hint: false, branch })
}

encodings! { SYSTEM, at;
    "svc"   "11011111 iiiiiiii" Main => Op::System(SystemOp::SupervisorCall);
    "wfe"   "10111111 0010 0000" Main => Op::System(SystemOp::WaitForEvent);
    "wfi"   "10111111 0011 0000" Main => Op::System(SystemOp::WaitForInterrupt);
    "sev"   "10111111 0100 0000" Main => Op::System(SystemOp::SendEvent);
    "wfe.w" "11110011 1010 1111 1000 0000 0000 0010" Main => Op::System(SystemOp::WaitForEvent);
    "wfi.w" "11110011 1010 1111 1000 0000 0000 0011" Main => Op::System(SystemOp::WaitForInterrupt);
    "sev.w" "11110011 1010 1111 1000 0000 0000 0100" Main => Op::System(SystemOp::SendEvent);
    "cps"   "10110110 011m 00if" Main |m, i, f| => unless(
        at.in_it_block || i | f == 0,
        SystemOp::ChangeMasks { disable: m == 1, primask: i == 1, faultmask: f == 1 },
    );
    "mrs"   "11110011 1110 1111 1000 dddd ssssssss" Main |d, s|
        => unless(is_sp_or_pc(d), SystemOp::ReadSpecial { d: Reg::new(d), sysm: s as u8 });
    "msr"   "11110011 1000 nnnn 1000 kk00 ssssssss" Main |n, k, s| => unless(
        is_sp_or_pc(n) || k == 0 || (k != 2 && s > 3),
        SystemOp::WriteSpecial { n: Reg::new(n), sysm: s as u8, mask: k as u8 },
    );
}

encodings! { SECURITY, at;
    "sg"    "11101001 0111 1111 1110 1001 0111 1111" Security => Op::System(SystemOp::SecureGateway);
    "bxns"  "01000111 0 mmmm 100" Security |m|
        => unless(is_sp_or_pc(m), SystemOp::BranchNonSecure { m: Reg::new(m), link: false });
    "blxns" "01000111 1 mmmm 100" Security |m|
        => unless(is_sp_or_pc(m), SystemOp::BranchNonSecure { m: Reg::new(m), link: true });
    "tt"    "11101000 0100 nnnn 1111 dddd at00 0000" Security |n, d, a, t| => unless(
        is_sp_or_pc(d) || n == 15,
        SystemOp::TestTarget { d: Reg::new(d), n: Reg::new(n), alternate: a == 1, unprivileged: t == 1 },
    );
}

encodings! { FP_CONTEXT, at;
    "vlstm"   "11101100 0010 nnnn 0000 1010 t000 0000" Security |n| => unless(n == 15, SystemOp::LazyStore { n: Reg::new(n) });
    "vlldm"   "11101100 0011 nnnn 0000 1010 t000 0000" Security |n| => unless(n == 15, SystemOp::LazyLoad { n: Reg::new(n) });
    "vscclrm" "11101100 1d01 1111 dddd 1011 iiiiiii0" V81 |d, i| => clear_fp(2 * d, 2 * i);
    "vscclrm" "11101100 1l01 1111 dddd 1010 iiiiiiii" V81 |d, l, i| => clear_fp(2 * d + l, i);
    "vmrs"    "11101110 1111 111s tttt 1010 0001 0000" V81 |s, t|
        => unless(is_sp_or_pc(t), SystemOp::SaveFpContext { secure: s == 1, to: FpContextOperand::Register(Reg::new(t)) });
    "vmsr"    "11101110 1110 111s tttt 1010 0001 0000" V81 |s, t|
        => unless(is_sp_or_pc(t), SystemOp::RestoreFpContext { secure: s == 1, from: FpContextOperand::Register(Reg::new(t)) });
    "vstr"    "1110110p u1w0 nnnn 11s0 1111 1iii iiii" V81 |p, u, w, n, s, i| if (p | w == 1)
        => unless(n == 15, SystemOp::SaveFpContext { secure: s == 1, to: in_memory(n, p, u, w, i) });
    "vldr"    "1110110p u1w1 nnnn 11s0 1111 1iii iiii" V81 |p, u, w, n, s, i| if (p | w == 1)
        => unless(n == 15, SystemOp::RestoreFpContext { secure: s == 1, from: in_memory(n, p, u, w, i) });
}

encodings! { POINTER_AUTHENTICATION, at;
    // The branch looks for its landing pad, so the pad itself has nothing to do.
    "bti"    "11110011 1010 1111 1000 0000 0000 1111" PacBti => Op::Nop;
    "pacbti" "11110011 1010 1111 1000 0000 0000 1101" PacBti => SIGN_RETURN_ADDRESS;
    "pac"    "11110011 1010 1111 1000 0000 0001 1101" PacBti => SIGN_RETURN_ADDRESS;
    "aut"    "11110011 1010 1111 1000 0000 0010 1101" PacBti
        => Op::System(SystemOp::Authenticate { code: R12, pointer: Reg::LR, modifier: Reg::SP, hint: true, branch: false });
    "pacg"   "11111011 0110 nnnn 1111 dddd 0000 mmmm" PacBti |n, d, m| => unless(
        is_sp_or_pc(d) || n == 15 || m == 15,
        SystemOp::Sign { d: Reg::new(d), pointer: Reg::new(n), modifier: Reg::new(m), hint: false },
    );
    "autg"   "11111011 0101 nnnn aaaa 1111 0000 mmmm" PacBti |n, a, m| => authenticate(a, n, m, false);
    "bxaut"  "11111011 0101 nnnn aaaa 1111 0001 mmmm" PacBti |n, a, m| => authenticate(a, n, m, true);
}
