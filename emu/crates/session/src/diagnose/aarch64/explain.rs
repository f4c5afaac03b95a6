//! Says why a run stopped, in the firmware's own names.

use emu_base::finding::{Code, Finding};
use emu_machine::aarch64::{
    AArch64, Abort, AccessType, Exception, FRAME_POINTER, LINK_REGISTER, TakenException, describe,
};
use emu_machine::bus::Bus;
use emu_machine::machine::Stop;

use super::stack::MainStack;
use crate::diagnose::FirmwareInfo;
use crate::diagnose::run::explain_interruption;

const MAX_FRAMES: usize = 64;

/// The fault whose handler is still running.
pub fn unreturned_fault(core: &AArch64) -> Option<TakenException> {
    core.unreturned_exception().filter(|taken| taken.exception.is_fault())
}

/// The state of the machine, for putting a finding into words.
pub struct AArch64Scene<'a, 'f> {
    pub(super) firmware: &'a FirmwareInfo<'f>,
    pub(super) core: &'a AArch64,
    pub(super) bus: &'a Bus,
    pub(super) stack: &'a MainStack,
}

impl AArch64Scene<'_, '_> {
    /// Why the run stopped, if the core shows that.
    pub fn explain(&self, stop: &Stop) -> Option<Finding> {
        let here = self.firmware.wide_code(self.core.pc());
        let stuck = |code, what: &str| self.traced(Finding::error(code, format!("{what} in {here}")));
        Some(match (stop, unreturned_fault(self.core)) {
            (Stop::Exit { code, .. }, fault) => {
                let outcome = format!("the handler ended the program with status {code}");
                self.explain_exception(fault?, Code::Fault).note(outcome)
            }
            (Stop::Lockup, _) => {
                let taken @ TakenException { to_level, vector, .. } = self.core.unreturned_exception()?;
                let outcome = format!("no handler can run at {vector:#x}, where VBAR_EL{to_level} puts it");
                self.explain_exception(taken, Code::Lockup).note(outcome)
            }
            (Stop::Asleep | Stop::Spinning, Some(fault)) => self
                .explain_exception(fault, Code::Fault)
                .note(format!("the handler never returns: it stays in {here}")),
            (Stop::Asleep, None) => stuck(Code::EndlessSleep, "the core sleeps, and nothing can wake it,"),
            (Stop::Spinning, None) => stuck(Code::EndlessLoop, "the core repeats a loop that nothing can end"),
            _ => self.traced(explain_interruption(stop, &here)?),
        })
    }

    /// Explains the fault that the instruction at the PC is about to take.
    pub fn explain_coming(&self, exception: Exception) -> Finding {
        self.explain_exception(self.core.about_to_take(exception), Code::Fault)
    }

    fn explain_exception(&self, taken: TakenException, code: Code) -> Finding {
        let TakenException { exception, pc, from_level, .. } = taken;
        let instruction =
            || self.core.peek_word(pc, self.bus).map_or("an instruction".to_owned(), |word| describe(word, pc));
        let what = match exception {
            Exception::Undefined => format!("runs {}, which is undefined at EL{from_level}", instruction()),
            Exception::FpTrap(_) => format!("runs {} while floating point is disabled", instruction()),
            Exception::Call { .. } => "calls a handler".to_owned(),
            Exception::Breakpoint(_) => format!("runs {}", instruction()),
            Exception::MisalignedPc => "is not a multiple of 4, but the core jumped there".to_owned(),
            Exception::Interrupt { fiq, .. } => format!("is interrupted by an {}", if fiq { "FIQ" } else { "IRQ" }),
            Exception::Abort { access: AccessType::Fetch, reason, .. } => {
                format!("cannot be run: {}", explain_abort(reason))
            }
            Exception::Abort { address, access, reason } => {
                let verb = if access == AccessType::Write { "writes" } else { "reads" };
                format!("{verb} {}: {}", self.firmware.wide_data(address), explain_abort(reason))
            }
        };
        let mut finding = Finding::error(code, format!("{} {what}", self.firmware.wide_code(pc)));
        finding.help = match exception {
            Exception::FpTrap(1) => Some("set CPACR_EL1.FPEN in the start-up code".to_owned()),
            Exception::FpTrap(level) => Some(format!("clear CPTR_EL{level}.TFP in the start-up code")),
            _ => None,
        };
        finding.notes.extend(self.stack.overrun(self.firmware, self.core.sp()));
        self.with_callers(finding, [pc, taken.lr, taken.fp])
    }

    /// Adds the callers of the code at the PC.
    pub(super) fn traced(&self, finding: Finding) -> Finding {
        self.with_callers(
            finding,
            [self.core.pc(), self.core.x_or_zero(LINK_REGISTER), self.core.x_or_zero(FRAME_POINTER)],
        )
    }

    /// Follows the frame records. The link register counts only if it leads out of the function, as in a leaf.
    fn with_callers(&self, mut finding: Finding, [pc, lr, fp]: [u64; 3]) -> Finding {
        let function = |address: u64| self.firmware.function_start(u32::try_from(address).ok()?);
        let word = |address: u64| self.core.peek_word(address, self.bus).map(u64::from);
        let records = std::iter::successors(Some(fp), |&record| word(record).filter(|&next| next > record));
        let mut returns: Vec<u64> = records.map_while(|record| word(record.wrapping_add(8))).take(MAX_FRAMES).collect();
        if returns.first() != Some(&lr) && function(lr.wrapping_sub(4)) != function(pc) {
            returns.insert(0, lr);
        }
        returns.dedup();
        let calls =
            returns.into_iter().map(|address| address.wrapping_sub(4)).take_while(|&call| function(call).is_some());
        finding.notes.extend(calls.map(|call| format!("called from {}", self.firmware.wide_code(call))));
        finding
    }
}

fn explain_abort(reason: Abort) -> String {
    match reason {
        Abort::Translation(level) => format!("the translation tables have no entry for it at level {level}"),
        Abort::AccessFlag(level) => format!("its descriptor at level {level} has the access flag clear"),
        Abort::Permission(level) => format!("its descriptor at level {level} forbids that"),
        Abort::External => "nothing there answers such an access".to_owned(),
        Abort::ExternalOnWalk(level) => format!("its translation table of level {level} is not in memory"),
        Abort::Alignment => "the address is not aligned as that access needs".to_owned(),
    }
}
