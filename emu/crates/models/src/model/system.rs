//! The memory system that a cycle estimate assumes: the user's choice, else the file's, else what is typical.
//!
//! The system configurations are those of Vela's `Arm/vela.ini`.

use std::fmt;

use emu_base::{Error, ErrorKind};
use npu_model::{Family, MemoryTiming, Variant};

use super::Model;
use super::runner::MemoryMode;

/// What a model records of Vela's command line.
#[derive(Clone, Debug, Default)]
pub struct CompileFlags {
    pub system_config: Option<String>,
    pub memory_mode: Option<String>,
}

impl CompileFlags {
    pub(super) fn parse(text: &str) -> Self {
        let words: Vec<_> = text.split([' ', '=']).filter(|word| !word.is_empty()).collect();
        // As in Vela, the last one counts.
        let value = |flag: &str| words.windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1].to_owned());
        Self { system_config: value("--system-config"), memory_mode: value("--memory-mode") }
    }

    fn known_mode(&self) -> Option<MemoryMode> {
        match self.memory_mode.as_deref()? {
            "Sram_Only" => Some(MemoryMode::SramOnly),
            "Shared_Sram" => Some(MemoryMode::SharedSram),
            name if name.starts_with("Dedicated_Sram") => Some(MemoryMode::DedicatedSram),
            _ => None,
        }
    }

    /// Arm's evaluation kit adds the NPU's size to some names.
    fn known_config(&self) -> Option<&'static SystemConfig> {
        let name = self.system_config.as_deref()?.trim_end_matches(|last: char| last.is_ascii_digit() || last == '_');
        SYSTEM_CONFIGS.iter().find(|config| config.name == name)
    }
}

struct SystemConfig {
    name: &'static str,
    memories: Memories,
}

enum Memories {
    /// One of [`MemoryTiming::PROFILES`].
    Profile(&'static str),
    /// The SRAM's latency and outstanding bursts. Then the external memory's latencies and outstanding bursts, for reads
    /// and for writes, and its beats in [`PULSE`] cycles.
    Figures([u32; 2], [u32; 2], [u32; 2], u32),
}

const PULSE: u32 = 3200;

const fn config(name: &'static str, memories: Memories) -> SystemConfig {
    SystemConfig { name, memories }
}

#[rustfmt::skip]
const SYSTEM_CONFIGS: &[SystemConfig] = &[
    config("Ethos_U55_Deep_Embedded",     Memories::Figures([32, 8], [64, 0], [2, 0], 200)),
    config("Ethos_U55_High_End_Embedded", Memories::Profile("u55-high-end")),
    config("Ethos_U65_Embedded",          Memories::Figures([32, 8], [64, 0], [2, 0], 200)),
    config("Ethos_U65_Mid_End",           Memories::Figures([32, 8], [500, 250], [12, 6], 1500)),
    config("Ethos_U65_High_End",          Memories::Profile("u65-high-end")),
    config("Ethos_U65_Client_Server",     Memories::Figures([32, 16], [500, 250], [24, 12], 2400)),
    config("Ethos_U85_SYS_Flash_Low",     Memories::Figures([8, 8], [32, 0], [2, 0], 200)),
    config("Ethos_U85_SYS_Flash_High",    Memories::Figures([32, 8], [64, 0], [2, 0], 200)),
    config("Ethos_U85_SYS_DRAM_Low",      Memories::Profile("u85-low")),
    config("Ethos_U85_SYS_DRAM_Mid",      Memories::Profile("u85-mid")),
    config("Ethos_U85_SYS_DRAM_High",     Memories::Profile("u85-mid")),
];

impl Memories {
    fn timing(&self) -> Option<MemoryTiming> {
        let (sram, latency, outstanding, beats) = match *self {
            Self::Profile(name) => return profile(name),
            Self::Figures(sram, latency, outstanding, beats) => (sram, latency, outstanding, beats),
        };
        let mut timing = MemoryTiming::default();
        [timing.sram.read_latency, timing.sram.max_reads] = sram;
        [timing.sram.write_latency, timing.sram.max_writes] = sram;
        [timing.external.read_latency, timing.external.write_latency] = latency;
        [timing.external.max_reads, timing.external.max_writes] = outstanding;
        timing.external.pulse_on = PULSE;
        timing.external.beats_per_pulse = beats;
        Some(timing)
    }
}

pub fn profile(name: &str) -> Option<MemoryTiming> {
    MemoryTiming::PROFILES.iter().find(|profile| profile.0 == name).map(|profile| profile.1)
}

fn profile_name(timing: MemoryTiming) -> &'static str {
    MemoryTiming::PROFILES.iter().find(|profile| profile.1 == timing).map_or("custom", |profile| profile.0)
}

#[derive(Clone, Debug)]
pub struct MemorySystem {
    pub mode: MemoryMode,
    pub timing: MemoryTiming,
    /// Each is a name, and why it was taken.
    pub mode_origin: (String, String),
    pub timing_origin: (String, String),
}

const ASKED: &str = "as asked";
const RECORDED: &str = "as the file records";

impl MemorySystem {
    pub fn choose(
        model: &Model,
        variant: Variant,
        asked_timing: Option<MemoryTiming>,
        asked_mode: Option<MemoryMode>,
    ) -> Result<Self, Error> {
        let is_possible = |mode: &MemoryMode| *mode != MemoryMode::DedicatedSram || variant.family() != Family::U55;
        if asked_mode.is_some_and(|mode| !is_possible(&mode)) {
            let problem = "the U55 cannot write external memory, so it has no dedicated-sram mode";
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        let flags = &model.flags;
        let (mode, mode_origin) = match (asked_mode, flags.known_mode().filter(is_possible)) {
            (Some(mode), _) => (mode, (mode.name().into(), ASKED.into())),
            (None, Some(mode)) => (mode, (flags.memory_mode.clone().unwrap_or_default(), RECORDED.into())),
            (None, None) => {
                let is_dedicated = |part| MemoryMode::likeliest(part) == MemoryMode::DedicatedSram;
                let mode = if model.parts.iter().any(is_dedicated) {
                    MemoryMode::DedicatedSram
                } else {
                    MemoryMode::SharedSram
                };
                (mode, (mode.name().into(), assumed(&flags.memory_mode)))
            }
        };
        let config = flags.known_config();
        let (timing, timing_origin) = match (asked_timing, config.and_then(|config| config.memories.timing())) {
            (Some(timing), _) => (timing, (profile_name(timing).into(), ASKED.into())),
            (None, Some(timing)) => (timing, (flags.system_config.clone().unwrap_or_default(), RECORDED.into())),
            (None, None) => {
                let timing = MemoryTiming::typical(variant);
                (timing, (profile_name(timing).into(), assumed(&flags.system_config)))
            }
        };
        Ok(Self { mode, timing, mode_origin, timing_origin })
    }
}

fn assumed(recorded: &Option<String>) -> String {
    match recorded {
        Some(name) => format!("assumed, since the file's `{name}` is not one of Arm's for this NPU"),
        None => "assumed".into(),
    }
}

impl fmt::Display for MemorySystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((system, why_system), (mode, why_mode)) = (&self.timing_origin, &self.mode_origin);
        write!(f, "memory system: {system} ({why_system})\nmemory mode: {mode} ({why_mode})")
    }
}
