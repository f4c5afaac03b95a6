//! Text for the system instructions.

use super::{Assembly, list, when};
use crate::fp::IndexedAddress;
use crate::{FpContextOperand, SystemOp};

/// `None` for those that Capstone prints.
pub fn text(name: &str, op: SystemOp, word: u32) -> Option<Assembly> {
    let context = |secure| if secure { "fpcxts" } else { "fpcxtns" };
    let operands = match op {
        SystemOp::SupervisorCall | SystemOp::ChangeMasks { .. } | SystemOp::AbsentExtension => return None,
        SystemOp::ReadSpecial { d, sysm } => format!("{d}, {}", special_register(sysm)),
        SystemOp::WriteSpecial { n, sysm: sysm @ 0..4, mask } => {
            format!("{}_{}{}, {n}", special_register(sysm), when(mask & 2 != 0, "nzcvq"), when(mask & 1 != 0, "g"))
        }
        SystemOp::WriteSpecial { n, sysm, .. } => format!("{}, {n}", special_register(sysm)),
        SystemOp::BranchNonSecure { m, .. } => m.to_string(),
        SystemOp::LazyStore { n } | SystemOp::LazyLoad { n } => format!("{n}, {{d0 - d{}}}", 15 + (word >> 3 & 16)),
        SystemOp::TestTarget { d, n, alternate, unprivileged } => {
            let name = format!("tt{}{}", when(alternate, "a"), when(unprivileged, "t"));
            return Some(Assembly::new(name, format!("{d}, {n}")));
        }
        SystemOp::ClearFp { first, count } => {
            let (letter, words) = if word >> 8 & 1 == 1 { ('d', 2) } else { ('s', 1) };
            let registers = (first / words..(first + count) / words).map(|number| format!("{letter}{number}"));
            list(registers.chain(["vpr".into()]))
        }
        SystemOp::SaveFpContext { secure, to: FpContextOperand::Register(t) } => format!("{t}, {}", context(secure)),
        SystemOp::SaveFpContext { secure, to: operand } | SystemOp::RestoreFpContext { secure, from: operand } => {
            format!("{}, {}", context(secure), context_operand(operand))
        }
        SystemOp::Sign { d: code, pointer, modifier, .. } | SystemOp::Authenticate { code, pointer, modifier, .. } => {
            format!("{code}, {pointer}, {modifier}")
        }
        SystemOp::WaitForInterrupt | SystemOp::WaitForEvent | SystemOp::SendEvent | SystemOp::SecureGateway => {
            String::new()
        }
    };
    Some(Assembly::new(name, operands))
}

fn context_operand(operand: FpContextOperand) -> String {
    match operand {
        FpContextOperand::Register(reg) => reg.to_string(),
        FpContextOperand::Memory { base, offset, pre_index, write_back } => {
            let bits = [pre_index, offset >= 0, write_back].map(u32::from);
            IndexedAddress::new(base.index() as u32, bits, offset.unsigned_abs().into()).to_string()
        }
    }
}

fn special_register(sysm: u8) -> String {
    const NON_SECURE: u8 = 0x80;
    let name = match sysm & !NON_SECURE {
        number @ (0..=3 | 5..=7) if sysm < NON_SECURE => {
            ["apsr", "iapsr", "eapsr", "xpsr", "", "ipsr", "epsr", "iepsr"][usize::from(number)].into()
        }
        number @ 8..=11 => ["msp", "psp", "msplim", "psplim"][usize::from(number - 8)].into(),
        16 => "primask".into(),
        17 => "basepri".into(),
        18 if sysm < NON_SECURE => "basepri_max".into(),
        19 => "faultmask".into(),
        20 => "control".into(),
        24 if sysm >= NON_SECURE => "sp".into(),
        number @ 32..40 => format!("pac_key_{}_{}", if number < 36 { 'p' } else { 'u' }, number & 3),
        _ => return sysm.to_string(),
    };
    name + when(sysm >= NON_SECURE, "_ns")
}
