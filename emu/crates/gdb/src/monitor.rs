//! GDB's `monitor` commands.

use emu_machine::bus::Device;
use emu_machine::devices::ethos_u::EthosU;
use emu_session::diagnose::backtrace_lines;

use super::CortexMDebuggee;

const HELP: &str = "\
monitor bt      emu's own backtrace, across exceptions and security states
monitor reset   reset the core and the devices; memory keeps its contents
monitor npu     the NPU's registers, what they point at, and its totals
monitor time    instructions and simulated time so far
monitor why     explain the last stop";

impl CortexMDebuggee<'_, '_> {
    pub(super) fn answer(&mut self, command: &str) -> String {
        let clock = *self.session.clock();
        match command.split_whitespace().collect::<Vec<_>>().as_slice() {
            // Launch files that were written for probes add a word.
            ["reset"] | ["reset", "halt" | "init"] => {
                self.session.machine.reset();
                self.note_change();
                "The machine is reset. `maintenance flush register-cache` makes GDB see it.".to_owned()
            }
            ["halt"] => String::new(),
            ["bt" | "backtrace"] => {
                backtrace_lines(&self.session.firmware(), &self.session.machine).unwrap_or_default().join("\n")
            }
            ["npu"] => self.npu_state(),
            ["time"] => {
                format!("{} instructions, {} cycles, {:.6} s", clock.instructions, clock.cycles(), clock.seconds())
            }
            ["why"] if self.explanation.is_empty() => "Nothing has gone wrong.".to_owned(),
            ["why"] => self.explanation.iter().map(|finding| format!("{finding}\n")).collect(),
            _ => HELP.to_owned(),
        }
    }

    fn npu_state(&self) -> String {
        const STATUS_BITS: [&str; 6] =
            ["running", "interrupt raised", "bus error", "resetting", "parse error", "end reached"];
        let machine = &self.session.machine;
        let firmware = self.session.firmware();
        let Some(npu) = machine.bus.devices::<EthosU>().next() else { return "The platform has no NPU.".to_owned() };
        let register = |offset| npu.peek(offset, machine.clock().cycles()).unwrap_or(0);
        let status = register(0x04);
        let totals = npu.totals();
        let set: Vec<_> =
            STATUS_BITS.into_iter().zip(0..).filter(|(_, bit)| status >> bit & 1 == 1).map(|(name, _)| name).collect();
        let mut lines = vec![
            format!(
                "{}: {} jobs, {} faulted, {} cycles (estimated)",
                npu.variant(),
                totals.jobs,
                totals.faults,
                totals.active_cycles
            ),
            format!("STATUS  {status:#010x} ({})", if set.is_empty() { "idle".to_owned() } else { set.join(", ") }),
            format!("QBASE   {}", firmware.data(register(0x10))),
            format!("QREAD   {} of {} bytes", register(0x18), register(0x20)),
        ];
        let bases = (0..8).map(|region| (region, register(0x80 + 8 * region))).filter(|&(_, base)| base != 0);
        lines.extend(bases.map(|(region, base)| format!("BASEP{region}  {}", firmware.data(base))));
        lines.join("\n")
    }
}
