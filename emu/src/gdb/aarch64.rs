//! An AArch64 session as GDB sees it. It cannot run backwards.

use super::{Debuggee, Halt, Motion, Points, Signal, can_be_examined};
use crate::a64::{Core, Sighting};
use crate::bus::Bus;
use crate::cpu::Cpu;
use crate::diagnostic::Diagnostic;
use crate::machine::{Limits, Observer};
use crate::session::Session;
use crate::stop::Stop;

const HELP: &str = "\
monitor time    instructions and simulated time so far
monitor why     explain the last stop";

/// Pauses the run when GDB sends something.
struct Listener<'a>(&'a mut dyn FnMut() -> bool);

impl Observer for Listener<'_> {
    fn tick(&mut self, _: &Cpu, bus: &mut Bus) {
        if (self.0)() {
            bus.signals.request_stop(Stop::Paused);
        }
    }
}

struct Debugger<'a> {
    session: &'a mut Session,
    limits: &'a Limits,
    show: &'a dyn Fn(&Diagnostic),
    /// Why the run cannot go on from here.
    ending: Option<Stop>,
    explanation: Vec<Diagnostic>,
}

/// Lets `serve` debug a session that has an AArch64 core, and leaves that ready to run on alone or to end.
pub fn debug<E>(
    session: &mut Session,
    limits: &Limits,
    show: &dyn Fn(&Diagnostic),
    serve: impl FnOnce(&mut dyn Debuggee) -> Result<Option<Stop>, E>,
) -> Result<(), E> {
    let mut debugger = Debugger { session, limits, show, ending: None, explanation: Vec::new() };
    let stop = serve(&mut debugger)?;
    let ending = debugger.ending.take().or(stop);
    let (core, bus) = debugger.parts();
    core.dismiss_lookout();
    core.set_breakpoints(Default::default());
    ending.into_iter().for_each(|stop| bus.signals.request_stop(stop));
    Ok(())
}

impl Debugger<'_> {
    fn core(&self) -> &Core {
        self.session.aarch64.as_ref().expect("the caller has seen the core")
    }

    fn parts(&mut self) -> (&mut Core, &mut Bus) {
        (self.session.aarch64.as_mut().expect("the caller has seen the core"), &mut self.session.machine.bus)
    }

    /// Shows the findings that are new, then the reason for this halt.
    fn explain(&mut self, reason: Option<Diagnostic>) {
        self.explanation = self.session.take_new_findings().into_iter().chain(reason).collect();
        self.explanation.iter().for_each(self.show);
    }

    fn halt_at_end(&mut self, stop: Stop) -> Halt {
        self.ending = Some(stop.clone());
        if !can_be_examined(&stop) {
            return Halt::Exited(self.session.verdict(stop).status);
        }
        let reason = self.core().explain(&self.session.firmware(), &self.session.machine.bus, &stop);
        self.explain(reason);
        Halt::Signal(Signal::SIGABRT)
    }
}

impl Debuggee for Debugger<'_> {
    fn description(&self) -> String {
        let register = |name: &str, bits, kind| format!(r#"<reg name="{name}" bitsize="{bits}" type="{kind}"/>"#);
        let general: String = (0..31).map(|number| register(&format!("x{number}"), 64, "int")).collect();
        let special = register("sp", 64, "data_ptr") + &register("pc", 64, "code_ptr") + &register("cpsr", 32, "int");
        let vectors: String = (0..32).map(|number| register(&format!("v{number}"), 128, "lanes")).collect();
        let control = register("fpsr", 32, "int") + &register("fpcr", 32, "int");
        let views =
            [("b", "int8", 16), ("h", "int16", 8), ("s", "int32", 4), ("d", "int64", 2), ("f", "ieee_single", 4)];
        let types =
            views.map(|(name, kind, count)| format!(r#"<vector id="{name}" type="{kind}" count="{count}"/>"#)).concat();
        let fields = views.map(|(name, ..)| format!(r#"<field name="{name}" type="{name}"/>"#)).concat();
        format!(
            r#"<?xml version="1.0"?><target version="1.0"><architecture>aarch64</architecture><osabi>none</osabi>
            <feature name="org.gnu.gdb.aarch64.core">{general}{special}</feature>
            <feature name="org.gnu.gdb.aarch64.fpu">{types}<union id="lanes">{fields}</union>{vectors}{control}</feature>
            </target>"#
        )
    }

    fn registers(&self) -> Vec<u8> {
        self.core().register_bytes()
    }

    fn set_registers(&mut self, bytes: &[u8]) {
        self.ending = None;
        self.parts().0.set_register_bytes(bytes);
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> usize {
        let (core, bus) = self.parts();
        core.peek(bus, address, bytes)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        self.ending = None;
        let (core, bus) = self.parts();
        core.poke(bus, address, bytes)
    }

    fn can_reverse(&self) -> bool {
        false
    }

    fn resume(&mut self, motion: Motion, points: &Points, is_called: &mut dyn FnMut() -> bool) -> Halt {
        // GDB passes the signal of a halt that nothing can mend, and so ends the run.
        if let Some(stop) = self.ending.clone() {
            return Halt::Exited(self.session.verdict(stop).status);
        }
        let core = self.parts().0;
        core.set_breakpoints(points.breakpoints.iter().filter_map(|&address| address.try_into().ok()).collect());
        core.post_lookout(&points.watchpoints);
        let goal = motion.single_step.then_some(self.session.machine.cpu.instructions + 1);
        let limits =
            Limits { instructions: goal.into_iter().chain(self.limits.instructions).min(), ..self.limits.clone() };
        let stop = self.session.run(&limits, &mut [&mut Listener(is_called)]);
        let core = self.parts().0;
        let is_at_breakpoint = points.breakpoints.contains(&core.pc());
        match (stop, core.take_sighting()) {
            (Stop::Paused, Some(Sighting::Watchpoint(kind, address))) => Halt::Watchpoint(kind, address),
            (Stop::Paused, Some(Sighting::Fault(signal))) => {
                self.explain(self.core().explain_sighted_fault(&self.session.firmware(), &self.session.machine.bus));
                Halt::Signal(signal)
            }
            (Stop::Breakpoint | Stop::Paused, _) if is_at_breakpoint => Halt::Breakpoint,
            (Stop::Paused, _) => Halt::Called,
            (Stop::InstructionLimit, _) if limits.instructions != self.limits.instructions => Halt::Stepped,
            (stop, _) => self.halt_at_end(stop),
        }
    }

    fn monitor(&mut self, command: &str) -> String {
        let time = &self.session.machine.cpu;
        match command.trim() {
            "time" => format!("{} instructions, {} cycles", time.instructions, time.now()),
            "why" if self.explanation.is_empty() => "Nothing has gone wrong.".to_owned(),
            "why" => self.explanation.iter().map(|finding| format!("{finding}\n")).collect(),
            _ => HELP.to_owned(),
        }
    }
}
