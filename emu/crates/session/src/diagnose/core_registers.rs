//! The manual's names for the registers of the core that firmware most often waits for or tests.

const SINGLES: &[(u32, &str)] = &[
    (0xE000_0E00, "ITM_TER"),
    (0xE000_0E80, "ITM_TCR"),
    (0xE000_1000, "DWT_CTRL"),
    (0xE000_1004, "DWT_CYCCNT"),
    (0xE000_307C, "PMU_CCNTR"),
    (0xE000_E010, "SYST_CSR"),
    (0xE000_E014, "SYST_RVR"),
    (0xE000_E018, "SYST_CVR"),
    (0xE000_ED00, "CPUID"),
    (0xE000_ED04, "ICSR"),
    (0xE000_ED08, "VTOR"),
    (0xE000_ED0C, "AIRCR"),
    (0xE000_ED10, "SCR"),
    (0xE000_ED14, "CCR"),
    (0xE000_ED18, "SHPR1"),
    (0xE000_ED1C, "SHPR2"),
    (0xE000_ED20, "SHPR3"),
    (0xE000_ED24, "SHCSR"),
    (0xE000_ED88, "CPACR"),
    (0xE000_ED90, "MPU_TYPE"),
    (0xE000_ED94, "MPU_CTRL"),
    (0xE000_EDF0, "DHCSR"),
    (0xE000_EDFC, "DEMCR"),
];

/// The first address of each, and how many words it has.
const ARRAYS: &[(u32, u32, &str)] = &[
    (0xE000_0000, 256, "ITM_STIM"),
    (0xE000_E100, 16, "NVIC_ISER"),
    (0xE000_E180, 16, "NVIC_ICER"),
    (0xE000_E200, 16, "NVIC_ISPR"),
    (0xE000_E280, 16, "NVIC_ICPR"),
    (0xE000_E300, 16, "NVIC_IABR"),
];

/// A byte for each IRQ.
const PRIORITIES: std::ops::Range<u32> = 0xE000_E400..0xE000_E5F0;

pub fn core_register_name(address: u32) -> String {
    if PRIORITIES.contains(&address) {
        return format!("NVIC_IPR, the priority of IRQ {}", address - PRIORITIES.start);
    }
    if let Some((_, name)) = SINGLES.iter().find(|(word, _)| *word == address & !3) {
        return (*name).to_owned();
    }
    match ARRAYS.iter().find(|&&(first, words, _)| address.wrapping_sub(first) < 4 * words) {
        Some((first, _, name)) => format!("{name}{}", (address - first) / 4),
        None => "a register of the core".to_owned(),
    }
}
