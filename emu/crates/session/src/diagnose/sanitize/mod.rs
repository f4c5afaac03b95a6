//! `--sanitize`: checks every access of unmodified firmware against what is known of the memory it touches.

mod npu;
mod shadow;
mod stack;

use std::ops::Range;

use emu_base::finding::{Code, Finding};
use emu_machine::bus::{Bus, Direction, Event};
use emu_machine::cpu::{Access, Cpu};
use emu_machine::machine::Step;
use npu::Sharing;
use shadow::{CACHED, DIRTY, NPU_READS, NPU_WRITES, STALE, Shadow, UNINITIALISED, WRITTEN};
use stack::StackChecks;
#[cfg(feature = "unicorn")]
pub use stack::heap_meets_stack;
pub use stack::{GROW_STACK_HELP, next_obstacle};

use super::check::{THREAD_POINTER_READER, check_thread_pointer, is_left_alone, is_main_bss};
use super::firmware::{FirmwareInfo, span};
use crate::diagnose::backtrace::WithBacktrace;

/// How many calls for the thread pointer are checked.
const THREAD_POINTER_CHECKS: u32 = 16;
/// No instruction is at an odd address.
const NOWHERE: u32 = 1;

pub struct Sanitizer {
    /// For the caller to take.
    pub findings: Vec<Finding>,
    shadow: Shadow,
    stacks: StackChecks,
    sharing: Sharing,
    thread_pointer_reader: u32,
    thread_pointer_checks: u32,
}

/// The state of the machine just after an instruction, for putting a finding into words.
#[derive(Clone, Copy)]
struct Scene<'a, 'f> {
    firmware: &'a FirmwareInfo<'f>,
    cpu: &'a Cpu,
    bus: &'a Bus,
    /// The instruction's address.
    at: u32,
}

impl Scene<'_, '_> {
    /// `rest` continues the name of the instruction.
    fn error(&self, code: Code, rest: impl std::fmt::Display) -> Finding {
        Finding::error(code, format!("{} {rest}", self.firmware.code(self.at)))
    }

    /// `reads 0x20000000 (table in .bss)`.
    fn describe(&self, access: &Access) -> String {
        let verb = if access.direction == Direction::Read { "reads" } else { "writes" };
        format!("{verb} {}", self.firmware.data(access.address))
    }

    fn traced(&self, finding: Finding) -> Finding {
        finding.traced_from(self.at, self.firmware, self.cpu, &self.bus.memory)
    }
}

impl Sanitizer {
    /// `data` is what was loaded besides the images.
    pub fn new(firmware: &FirmwareInfo, data: &[Range<u64>], cpu: &Cpu) -> Self {
        let empty = firmware.sections().filter(|section| match section.load_address {
            Some(_) => firmware.copied_from(section).is_some(),
            None => section.allocated && !is_left_alone(section),
        });
        let segments = firmware.images().flat_map(|image| &image.segments);
        let loaded = segments.map(|segment| segment.load_range()).chain(data.iter().cloned());
        let initial =
            empty.map(|section| (section.run_range(), UNINITIALISED)).chain(loaded.map(|range| (range, WRITTEN)));
        let initial = initial.map(|(range, flags)| (firmware.canonical_range(&range), flags));
        Self::with_shadow(Shadow::new(initial.collect()), firmware, cpu)
    }

    /// For a run whose past is not known. All memory counts as written, so that nothing is reported without cause.
    pub fn in_mid_run(firmware: &FirmwareInfo, cpu: &Cpu) -> Self {
        const CCR: u32 = 0xE000_ED14;
        const CCR_DC: u32 = 1 << 16;
        let mut sanitizer = Self::with_shadow(Shadow::new(vec![(0..1 << 32, WRITTEN)]), firmware, cpu);
        sanitizer.stacks.is_painted = true;
        if cpu.peek_system_register(CCR).is_some_and(|ccr| ccr & CCR_DC != 0) {
            sanitizer.sharing.cache_flags = CACHED | DIRTY;
        }
        sanitizer
    }

    fn with_shadow(shadow: Shadow, firmware: &FirmwareInfo, cpu: &Cpu) -> Self {
        Self {
            findings: Vec::new(),
            shadow,
            stacks: StackChecks::new(firmware, cpu),
            sharing: Sharing::default(),
            thread_pointer_reader: firmware.symbol(THREAD_POINTER_READER).map_or(NOWHERE, |reader| reader.address),
            thread_pointer_checks: 0,
        }
    }

    /// Most instructions are of no interest.
    #[inline(always)]
    pub fn can_ignore(&self, step: &Step, cpu: &Cpu) -> bool {
        step.accesses.is_empty() && cpu.pc != self.thread_pointer_reader && self.stacks.can_ignore(step, cpu)
    }

    #[inline(never)]
    pub fn step(&mut self, firmware: &FirmwareInfo, step: &Step, cpu: &Cpu, bus: &mut Bus) {
        if cpu.pc == self.thread_pointer_reader {
            self.check_thread_pointer(firmware, cpu, bus);
        }
        let scene = &Scene { firmware, cpu, bus, at: step.address };
        self.stacks.step(scene, step, &mut self.shadow, &mut self.findings);
        for access in step.accesses {
            let (clear, set, forbidden) = match access.direction {
                Direction::Read => (0, self.sharing.cache_flags & CACHED, UNINITIALISED | NPU_WRITES | STALE),
                Direction::Write => (UNINITIALISED | STALE, WRITTEN | self.sharing.cache_flags, NPU_READS | NPU_WRITES),
            };
            let flags = self.shadow.touch(firmware, access.address, access.size.into(), clear, set) & forbidden;
            if flags != 0 {
                self.look_into(scene, access, flags);
            }
        }
    }

    #[cold]
    fn check_thread_pointer(&mut self, firmware: &FirmwareInfo, cpu: &Cpu, bus: &mut Bus) {
        self.findings.extend(check_thread_pointer(firmware, cpu, bus));
        self.thread_pointer_checks += 1;
        if self.thread_pointer_checks == THREAD_POINTER_CHECKS {
            self.thread_pointer_reader = NOWHERE;
        }
    }

    #[cold]
    fn look_into(&mut self, scene: &Scene, access: &Access, flags: u8) {
        let finding = match flags {
            UNINITIALISED => self.uninitialised_read(scene, access),
            _ => self.sharing.judge_access(scene, access, flags, &mut self.shadow),
        };
        self.findings.extend(finding.map(|finding| scene.traced(finding)));
    }

    fn uninitialised_read(&mut self, scene: &Scene, access: &Access) -> Option<Finding> {
        let firmware = scene.firmware;
        // A wide load may run over the end of what it wants.
        let bytes = span(access.address, access.size.into());
        self.shadow
            .find(firmware, bytes.clone(), UNINITIALISED, UNINITIALISED)
            .filter(|&first| first == access.address)?;
        let section = firmware.section_at(access.address)?;
        let object = firmware.object_at(access.address).map(|(_, range)| range);
        let has_no_names = || firmware.objects_in(section, section.run_range()).next().is_none();
        let is_due = firmware.copied_from(section).is_some() || is_main_bss(section);
        // Elsewhere, a buffer that is partly written is in use, and copying its padding is no mistake.
        let is_mistake = match &object {
            Some(object) => is_due || self.shadow.find(firmware, object.clone(), WRITTEN, WRITTEN).is_none(),
            None => is_due && has_no_names(),
        };
        self.shadow.change(firmware, object.unwrap_or(bytes), UNINITIALISED, 0);
        let (deed, help) = match section.load_address {
            Some(_) => ("copied", "add it to the copy table or the range that start-up copies"),
            None => ("cleared", "add it to the zero table or the range that start-up clears, or call it .noinit"),
        };
        let what = format!("{}, which nothing has initialised", scene.describe(access));
        let note = format!("start-up has not {deed} that part of {}", section.name);
        (is_mistake && !scene.bus.signals.is_allowed(Code::UninitialisedRead))
            .then(|| scene.error(Code::UninitialisedRead, what).note(note).help(help))
    }

    pub fn event(&mut self, firmware: &FirmwareInfo, event: &Event, cpu: &Cpu, bus: &Bus) {
        let scene = &Scene { firmware, cpu, bus, at: cpu.pc };
        self.stacks.event(scene, event, &mut self.shadow, &mut self.findings);
        match event {
            Event::ExternalWrite { address, length } => self.note_written(firmware, span(*address, *length)),
            Event::ExceptionEntered { frame, .. } => self.note_written(firmware, span(*frame, 0x20)),
            _ => self.findings.extend(self.sharing.event(scene, event, &mut self.shadow)),
        }
    }

    pub fn note_written(&mut self, firmware: &FirmwareInfo, range: Range<u64>) {
        self.shadow.change(firmware, range, UNINITIALISED | STALE | DIRTY, WRITTEN);
    }

    /// The host may have changed the stack pointer.
    pub fn forget_stacks(&mut self, firmware: &FirmwareInfo, cpu: &Cpu) {
        self.stacks.restart(firmware, cpu);
    }

    pub fn conclude(&mut self) {
        self.findings.extend(self.stacks.end_excursion());
    }
}
