//! What differs between the FVPs' boards: the names of their parts, and which parameters they have.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Board {
    Mps2,
    Mps3,
    Mps4,
}

const ONLY_ON_MPS2: &[&str] = &["idau", "platform_type", "mps2_visualisation"];
/// The MPS2 has these parts too, but for the core's TCMs.
const ON_EVERY_BOARD: &[&str] = &[
    "cpu0",
    "core_clk",
    "NSC_CFG_0",
    "NSC_CFG_1",
    "cmsdk_watchdog",
    "DISABLE_GATING",
    "uart#",
    "telnetterminal#",
    "smsc_91c111",
    "hostbridge",
    "v_path",
    "GDBServer",
];
/// The parameters whose defaults on the MPS2 are not those of the Corstones.
const MPS2_DEFAULTS: &[(&str, &str)] = &[("cpu0.semihosting-enable", "1"), ("cpu0.SAU", "4"), ("cpu0.NUMIRQ", "240")];

/// The part that a parameter belongs to, or the parameter itself if it is the board's.
fn part_of(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

impl Board {
    pub fn has(self, parameter: &str) -> bool {
        let part = part_of(parameter);
        if ONLY_ON_MPS2.contains(&part) {
            return self == Self::Mps2;
        }
        self != Self::Mps2 || (ON_EVERY_BOARD.contains(&part) && !parameter.ends_with("TCMSZ"))
    }

    pub fn uart_count(self) -> usize {
        if self == Self::Mps2 { 3 } else { 6 }
    }

    pub fn own_default(self, parameter: &str) -> Option<&'static str> {
        let (_, default) = MPS2_DEFAULTS.iter().find(|(name, _)| self == Self::Mps2 && *name == parameter)?;
        Some(default)
    }

    /// The name of a part or a parameter, as this board's FVP spells it.
    pub fn full_name(self, name: &str) -> String {
        let prefix = match (part_of(name), self) {
            ("core_clk" | "NSC_CFG_0" | "NSC_CFG_1" | "vis_hdlcd" | "idau" | "GDBServer", _) => "",
            ("cpu0" | "ethosu" | "iotss3_systemcontrol" | "NUMVMBANK" | "VM_BANK_SIZE", Self::Mps4) => {
                "mps4_board.subsystem."
            }
            ("cpu0" | "ethosu", _) => "",
            (_, Self::Mps2) => return format!("fvp_mps2.{}", name.replace("uart", "UART")),
            ("iotss3_systemcontrol" | "NUMVMBANK" | "VM_BANK_SIZE", _) => "mps3_board.sse300.",
            (_, Self::Mps3) => "mps3_board.",
            (_, Self::Mps4) => "mps4_board.",
        };
        format!("{prefix}{name}")
    }
}
