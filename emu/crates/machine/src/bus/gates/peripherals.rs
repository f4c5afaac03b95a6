//! The peripheral protection controllers of a Corstone subsystem. Each has sixteen ports, with a device on each.

use super::{Attempt, Controller, Refusal, Response};

pub const PPC_COUNT: usize = 11;

/// Each PPC's name in platform files, its place in a row of registers that has one for each, and its interrupt's bit.
const PPCS: [(&str, u32, u32); PPC_COUNT] = [
    ("main0", 0x00, 16),
    ("main-exp0", 0x10, 20),
    ("main-exp1", 0x14, 21),
    ("main-exp2", 0x18, 22),
    ("main-exp3", 0x1C, 23),
    ("periph0", 0x20, 0),
    ("periph1", 0x24, 1),
    ("periph-exp0", 0x30, 4),
    ("periph-exp1", 0x34, 5),
    ("periph-exp2", 0x38, 6),
    ("periph-exp3", 0x3C, 7),
];
const PORTS: u8 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PpcPort {
    ppc: usize,
    port: u8,
}

impl PpcPort {
    /// Takes such as `periph-exp2.3`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, port) = text.split_once('.').unwrap_or((text, ""));
        let name = name.replace('_', "-");
        let ppc = PPCS.iter().position(|(known, ..)| known.eq_ignore_ascii_case(&name));
        match (ppc, port.parse()) {
            (Some(ppc), Ok(port @ 0..PORTS)) => Ok(Self { ppc, port }),
            _ => {
                let names = PPCS.map(|(name, ..)| name).join(", ");
                Err(format!("`{text}` is not a PPC, a dot and a port below {PORTS}; the PPCs are {names}"))
            }
        }
    }

    /// Its PPC's bit in SECPPCINTSTAT.
    pub fn interrupt_bit(self) -> u32 {
        1 << PPCS[self.ppc].2
    }
}

/// A bit for each port of each PPC.
#[derive(Default)]
pub struct PpcSettings {
    pub non_secure: [u32; PPC_COUNT],
    pub secure_unprivileged: [u32; PPC_COUNT],
    pub non_secure_unprivileged: [u32; PPC_COUNT],
    pub response: Response,
}

impl PpcSettings {
    /// Each PPC's register, given the offset of the first.
    pub fn row(first: u32, register: impl Fn(u32) -> u32) -> [u32; PPC_COUNT] {
        PPCS.map(|(_, place, _)| register(first + place))
    }
}

/// What stands before a device.
#[derive(Clone, Copy, Debug)]
pub enum DeviceGuard {
    Ppc(PpcPort),
    /// The device has only Secure addresses. The IDAU keeps Non-secure code from those, but not a DMA controller.
    SecureOnly,
}

impl DeviceGuard {
    pub(super) fn refusal(self, settings: &PpcSettings, device: &str, attempt: Attempt) -> Option<Refusal> {
        let is_secure = attempt.attributes.secure;
        let Self::Ppc(place @ PpcPort { ppc, port }) = self else {
            return (!is_secure).then(|| Refusal {
                controller: Controller::Other,
                name: "the interconnect".into(),
                reason: format!("{device} is always Secure"),
                attempt,
                response: Response::BusError,
            });
        };
        let is_set = |row: &[u32; PPC_COUNT]| row[ppc] >> port & 1 == 1;
        let unprivileged = if is_secure { &settings.secure_unprivileged } else { &settings.non_secure_unprivileged };
        let problem = match (is_secure, is_set(&settings.non_secure)) {
            (true, true) => "is Non-secure",
            (false, false) => "is Secure",
            _ if !attempt.attributes.privileged && !is_set(unprivileged) => "is for privileged accesses only",
            _ => return None,
        };
        Some(Refusal {
            controller: Controller::Ppc(place),
            name: format!("the PPC {}", PPCS[ppc].0),
            reason: format!("its port {port}, which has {device}, {problem}"),
            attempt,
            response: settings.response,
        })
    }
}
