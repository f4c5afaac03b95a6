//! Notices the moment at which one stage gives way to another.

use std::ops::Range;

use emu_machine::bus::Memory;
use emu_machine::cpu::Cpu;
use rustc_hash::FxHashSet;

use super::Stage;
use crate::diagnose::NO_CODE_FROM;
use crate::diagnose::firmware::FirmwareInfo;
use crate::image::VectorTable;

/// The most places in unknown code that are remembered to start no stage.
const MAX_PASSED: usize = 4096;

/// One stage has given way to another.
pub struct HandOver {
    /// RAM has changed hands.
    pub moves_ram: bool,
    /// The stage whose reset handler is about to run.
    pub starts: Option<Stage>,
}

/// Notices hand-overs in a run that is followed instruction by instruction.
#[derive(Default)]
pub struct StageWatch {
    /// One section of code, or the gap between two.
    here: Range<u64>,
    /// Places in unknown code at which no stage starts.
    passed: FxHashSet<u32>,
    /// The stage that was started last.
    latest: Option<Stage>,
}

impl StageWatch {
    #[inline(always)]
    pub fn step(&mut self, firmware: &FirmwareInfo, cpu: &Cpu, memory: &Memory) -> Option<HandOver> {
        if self.here.contains(&cpu.pc.into()) { None } else { self.arrive(firmware, cpu, memory) }
    }

    #[inline(never)]
    fn arrive(&mut self, firmware: &FirmwareInfo, cpu: &Cpu, memory: &Memory) -> Option<HandOver> {
        // An exception's return passes through here, on its way back to the same stage.
        if cpu.pc >= NO_CODE_FROM {
            return None;
        }
        let is_first = self.here.is_empty();
        self.here = stretch_around(firmware, cpu.pc);
        let pc = firmware.canonical(cpu.pc);
        let is_entry = |table: VectorTable| firmware.canonical(table.reset_handler) == pc;
        let starts = match firmware.image_running(cpu.pc, memory) {
            first if is_first => {
                self.latest = first.map(Stage::Image);
                return None;
            }
            // A stage may come back to its own reset handler from another section.
            Some(index) if self.latest == Some(Stage::Image(index)) => return None,
            Some(index) if firmware.image(index).vector_table().is_some_and(is_entry) => Some(Stage::Image(index)),
            // A later stage may call a routine of the boot loader.
            Some(index) if Some(index) == firmware.boot_image() => return None,
            Some(index) if firmware.stages.get().is_retired(index) => None,
            Some(_) => return None,
            None if self.passed.len() >= MAX_PASSED || self.passed.contains(&pc) => return None,
            None => match firmware.table_below(cpu.pc, memory) {
                Some(table) if is_entry(table) => Some(Stage::Nameless(table)),
                _ => {
                    self.passed.insert(pc);
                    return None;
                }
            },
        };
        self.latest = starts;
        Some(HandOver { moves_ram: firmware.follow(cpu, memory), starts })
    }
}

/// The addresses around `pc` in which no section of code begins or ends.
fn stretch_around(firmware: &FirmwareInfo, pc: u32) -> Range<u64> {
    let at = u64::from(pc);
    let mut stretch = 0..1 << 32;
    for section in firmware.all_images().flat_map(|image| &image.sections).filter(|section| section.executable) {
        for edge in [section.run_range().start, section.run_range().end] {
            if edge <= at {
                stretch.start = stretch.start.max(edge);
            } else {
                stretch.end = stretch.end.min(edge);
            }
        }
    }
    stretch
}
