//! Turns `emu run`'s verdict into the one that an FVP's caller expects.

use emu_base::finding::{Code, Finding, Severity};
use emu_base::status;
use emu_machine::machine::{ExitRoute, Stop};
use emu_session::Verdict;
use emu_session::config::LimitsConfig;
use emu_session::diagnose::is_about_the_image;

use super::settings::Settings;

/// The findings that say where a run has come to rest.
const ENDINGS: &[Code] = &[
    Code::EndlessLoop,
    Code::EndlessSleep,
    Code::Limit,
    Code::Fault,
    Code::NullCall,
    Code::StackOverflow,
    Code::UnhandledInterrupt,
];

/// Those that only say why the firmware gave the code that it did.
const CHOSEN_ENDINGS: &[Code] = &[Code::Abort, Code::UnhandledInterrupt];

pub struct FvpJudge {
    /// The script means the run to go on after the firmware has done its work.
    idling_is_normal: bool,
    /// Only the script would end the FVP, once it has read the console. A test may then fault on purpose, and halt.
    script_judges_console: bool,
    /// How many findings are about the files and not about the run.
    found_before: usize,
}

impl FvpJudge {
    pub fn new(limits: LimitsConfig, settings: &Settings, found_before: usize) -> Self {
        let ends_by_simulated_time = limits.virtual_time.is_some() || limits.cycles.is_some();
        let has_limit = ends_by_simulated_time || limits.timeout.is_some();
        let script_judges_console = !has_limit && !settings.has_uart_shutdown();
        let never_ends = script_judges_console && !settings.semihosting;
        Self { idling_is_normal: ends_by_simulated_time || never_ends, script_judges_console, found_before }
    }

    pub fn revise(&self, verdict: &mut Verdict) {
        let is_normal_end = match verdict.stop {
            Stop::Exit { via, .. } => via == ExitRoute::Uart || verdict.status == 0,
            Stop::CycleLimit => true,
            _ if verdict.has_halted_in_handler => self.script_judges_console,
            Stop::Asleep | Stop::Spinning => self.idling_is_normal && verdict.status == status::STUCK_OR_LIMIT,
            _ => false,
        };
        if !is_normal_end {
            return;
        }
        let endings = if matches!(verdict.stop, Stop::Exit { .. }) { CHOSEN_ENDINGS } else { ENDINGS };
        if let Some(reason) = verdict.findings.last_mut()
            && endings.contains(&reason.code)
        {
            reason.severity = Severity::Warning;
        }
        let fails_the_run = |finding: &Finding| finding.severity == Severity::Error && !is_about_the_image(finding);
        let found_errors = verdict.findings.iter().skip(self.found_before).any(fails_the_run);
        verdict.status = if found_errors { status::FAULT } else { 0 };
    }
}
