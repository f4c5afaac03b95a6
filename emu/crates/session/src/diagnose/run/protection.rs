//! The rule of the MPU, the SAU or the IDAU that a fault has met.

use emu_base::finding::{Code, Finding};
use emu_machine::bus::Bus;
use emu_machine::cpu::Cause;
use emu_machine::cpu::system::{DeviceRule, FaultRecord, MpuRule, NumberedRegion, Reason, SauRule};

use super::cause::Deed;
use crate::diagnose::NO_CODE_FROM;
use crate::diagnose::firmware::FirmwareInfo;

/// SG, as it lies in memory.
const SECURE_GATEWAY: u32 = 0xE97F_E97F;

fn show(NumberedRegion { number, first, last }: NumberedRegion) -> String {
    format!("{number} ({first:#010x}..{:#010x})", u64::from(last) + 1)
}

pub fn rule(record: &FaultRecord) -> Option<String> {
    match record.reason? {
        Reason::Mpu { rule, .. } => Some(mpu_rule(rule)),
        Reason::Sau(rule) => Some(sau_rule(rule, record.fault.cause)),
        _ => None,
    }
}

fn mpu_rule(rule: MpuRule) -> String {
    match rule {
        MpuRule::DefaultMap => "the default memory map lets no code run there".into(),
        MpuRule::NoRegion { privileged: true } => {
            "no MPU region holds the address, and MPU_CTRL.PRIVDEFENA is clear".into()
        }
        MpuRule::NoRegion { privileged: false } => {
            "no MPU region holds the address, and the code is unprivileged".into()
        }
        MpuRule::Overlap(first, second) => format!(
            "MPU regions {} and {} overlap there, and Armv8-M allows no access where regions overlap",
            show(first),
            show(second)
        ),
        MpuRule::PrivilegedOnly(region) => {
            format!("MPU region {} is for privileged code only, and this code is unprivileged", show(region))
        }
        MpuRule::ReadOnly(region) => format!("MPU region {} is read-only", show(region)),
        MpuRule::ExecuteNever(region) => format!("MPU region {} is execute-never (XN)", show(region)),
        MpuRule::PrivilegedExecuteNever(region) => {
            format!("MPU region {} lets no privileged code run (PXN)", show(region))
        }
    }
}

fn sau_rule(rule: SauRule, cause: Cause) -> String {
    match rule {
        SauRule::Off => "the SAU is off, so all memory is Secure".into(),
        SauRule::AllNonSecure => "SAU_CTRL.ALLNS makes the address Non-secure".into(),
        SauRule::NoRegion => "no SAU region holds the address, so it is Secure".into(),
        SauRule::Overlap(first, second) => {
            format!("SAU regions {} and {} overlap there, which makes it Secure", show(first), show(second))
        }
        SauRule::NonSecure(region) => format!("SAU region {} makes the address Non-secure", show(region)),
        SauRule::Callable(region) if cause == Cause::InvalidEntryPoint => {
            format!("SAU region {} makes the address Non-secure callable", show(region))
        }
        SauRule::Callable(region) => {
            format!("SAU region {} is Non-secure callable, and so Secure for data", show(region))
        }
        SauRule::Idau { region: Some(region), is_meant_callable: true } => format!(
            "SAU region {} is Non-secure callable, but the IDAU overrules it, since NSCCFG does not allow that there",
            show(region)
        ),
        SauRule::Idau { region: Some(region), .. } => {
            format!(
                "SAU region {} is Non-secure, but the IDAU overrules it: the address is a Secure alias",
                show(region)
            )
        }
        SauRule::Idau { region: None, .. } => "the IDAU makes the address Secure: it is a Secure alias".into(),
    }
}

/// The core faults only at a device's registers, whereas a chip goes by the memory's type.
pub fn unaligned_device_access(firmware: &FirmwareInfo, address: u32, pc: u32, rule: DeviceRule) -> Finding {
    let (rule, help) = match rule {
        DeviceRule::DefaultMap => ("the default memory map".to_owned(), "give that RAM an MPU region of a Normal type"),
        DeviceRule::MpuRegion(number) => (format!("MPU region {number}"), "give that region a Normal type in MAIR"),
    };
    let (place, data) = (firmware.code(pc), firmware.data(address));
    let message = format!("{place} makes an unaligned access to {data}, which {rule} makes Device memory");
    let note = "a chip takes a UsageFault there whatever CCR.UNALIGN_TRP says, but emu lets the access pass";
    Finding::warning(Code::UnalignedDevice, message).note(note).help(help)
}

/// For INVEP.
pub fn bad_entry(bus: &Bus, record: &FaultRecord) -> Deed {
    if bus.memory.read_u32(record.pc) != Some(SECURE_GATEWAY) {
        // With the SAU off or wrong, it may as well be Non-secure code that was taken for Secure.
        let has_come_by_call = record.lr & 1 == 1 && record.lr < NO_CODE_FROM;
        let help =
            has_come_by_call.then_some("if the function is meant to be Secure, call its cmse_nonsecure_entry veneer");
        return ("is Secure and holds no SG, yet is run in the Non-secure state".into(), help);
    }
    let help = match record.reason {
        Some(Reason::Sau(SauRule::Callable(_))) => {
            return ("is a gateway, but CCR.TRD finds this thread in Secure code already".into(), None);
        }
        Some(Reason::Sau(SauRule::Idau { is_meant_callable: true, .. })) => {
            Some("have Secure code set CODENSC or RAMNSC in NSCCFG")
        }
        Some(_) => Some("give the veneers one SAU region with the NSC bit"),
        None => None,
    };
    ("is a gateway that Non-secure code calls, but its memory is not Non-secure callable".into(), help)
}

/// For INVTRAN.
pub fn bad_exit(firmware: &FirmwareInfo, record: &FaultRecord) -> Deed {
    let caller = record.lr & !1;
    // Within one image it is the SAU that is wrong, and not the call.
    let is_other_image = firmware.locate(caller).is_some() && !firmware.is_same_image(caller, record.pc);
    let help = is_other_image.then_some("call it through a cmse_nonsecure_call pointer");
    ("is Non-secure, and Secure code has come to it with no BXNS or BLXNS".into(), help)
}
