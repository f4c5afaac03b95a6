//! What differs between the FVPs' boards: the names of their parts, and which parameters they have.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Board {
    Mps3,
    Mps4,
}

/// The part that a parameter belongs to, or the parameter itself if it is the board's.
fn part_of(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

impl Board {
    /// The name of a part or a parameter, as this board's FVP spells it.
    pub fn full_name(self, name: &str) -> String {
        let prefix = match (part_of(name), self) {
            ("core_clk" | "NSC_CFG_0" | "NSC_CFG_1" | "vis_hdlcd" | "GDBServer", _) => "",
            ("cpu0" | "ethosu" | "iotss3_systemcontrol" | "NUMVMBANK" | "VM_BANK_SIZE", Self::Mps4) => {
                "mps4_board.subsystem."
            }
            ("cpu0" | "ethosu", _) => "",
            ("iotss3_systemcontrol" | "NUMVMBANK" | "VM_BANK_SIZE", _) => "mps3_board.sse300.",
            (_, Self::Mps3) => "mps3_board.",
            (_, Self::Mps4) => "mps4_board.",
        };
        format!("{prefix}{name}")
    }
}
