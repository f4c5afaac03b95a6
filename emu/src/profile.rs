//! Where a run's instructions went.

use std::fmt;

use emu_session::Session;
use emu_session::profile::{self, Detail, Phase, show};
use emu_session::report::Report;

use crate::{Canceller, Error, Verdict};

/// How many rows each table has when a profile is displayed.
const SHOWN_ROWS: usize = 15;

/// What [`Firmware::profile`](crate::Firmware::profile) found. It displays as the tables of `emu profile`.
pub struct Profile {
    profile: profile::Profile,
    verdict: Verdict,
    output: String,
    html: String,
}

/// The counts of one function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionProfile {
    /// Demangled.
    pub name: String,
    /// How often it was entered.
    pub calls: u64,
    /// Its own instructions.
    pub self_instructions: u64,
    /// Those, and the instructions of all that it called.
    pub total_instructions: u64,
    /// The estimated cycles of its own instructions, with [`Firmware::cpu_timing`](crate::Firmware::cpu_timing).
    pub self_cycles: Option<u64>,
    /// Those, and the cycles of all that it called.
    pub total_cycles: Option<u64>,
}

impl Profile {
    pub(crate) fn of(mut session: Session, phases: &[(&str, &str)]) -> Result<Self, Error> {
        let phases: Vec<_> =
            phases.iter().map(|&(name, symbol)| Phase { name: name.into(), symbol: symbol.into() }).collect();
        let mut profiler = session.start_profile(&phases).map_err(Error::wrap)?;
        let stop = session.run(&session.limits(Canceller::new().0), &mut [&mut profiler]);
        let mut verdict = session.verdict(stop);
        session.trace_back(&mut verdict, None);
        let profile = session.finish_profile(profiler, &Detail { lines: true, ..Detail::default() }, &[], &mut verdict);
        Ok(Self {
            verdict: Verdict::new(Report {
                profile: Some(profile.figures.clone()),
                ..Report::of_run(&session, &verdict)
            }),
            output: String::from_utf8_lossy(session.machine.bus.host.console.captured()).into_owned(),
            html: session.profile_page(&profile),
            profile,
        })
    }

    /// How the run ended. Its [`Verdict::report`] holds all the figures, and `emu compare` reads that.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// All that the firmware printed.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// The functions that ran, those with the most cycles, or else instructions, of their own first.
    pub fn functions(&self) -> Vec<FunctionProfile> {
        let functions = self.profile.figures.functions.iter().map(|function| FunctionProfile {
            name: function.name.clone(),
            calls: function.calls,
            self_instructions: function.self_instructions,
            total_instructions: function.total_instructions,
            self_cycles: function.self_cycles,
            total_cycles: function.total_cycles,
        });
        functions.collect()
    }

    /// The instructions that ran in the phase called `name`.
    pub fn phase_instructions(&self, name: &str) -> Option<u64> {
        self.profile.figures.phases.iter().find(|phase| phase.name == name).map(|phase| phase.instructions)
    }

    /// The estimated cycles of those instructions, with [`Firmware::cpu_timing`](crate::Firmware::cpu_timing).
    pub fn phase_cycles(&self, name: &str) -> Option<u64> {
        self.profile.figures.phases.iter().find(|phase| phase.name == name)?.cycles
    }

    /// What `--html` would have written.
    pub fn html(&self) -> &str {
        &self.html
    }

    /// What `--folded` would have written.
    pub fn folded_stacks(&self) -> String {
        show::folded_stacks(&self.profile)
    }

    /// What `--chrome-trace` would have written.
    pub fn chrome_trace(&self) -> String {
        show::chrome_trace(&self.profile)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&show::summary(&self.profile, SHOWN_ROWS, false))
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
