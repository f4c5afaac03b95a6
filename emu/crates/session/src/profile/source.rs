//! Counts by source line and by inlined call.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use emu_machine::cpu::timing::Cycles;

use super::counts::{Executed, Tally};
use super::figures::{FunctionFigures, InlinedFigures, LineFigures};
use super::program::Function;
use crate::diagnose::FirmwareInfo;
use crate::image::debug::SourceLine;

/// What one source file holds, run or not.
#[derive(Default)]
pub struct FileCoverage {
    /// By linker name: the first line and the calls.
    pub functions: BTreeMap<String, (u32, u64)>,
    /// How often each line ran.
    pub lines: BTreeMap<u32, u64>,
}

pub type Coverage = BTreeMap<String, FileCoverage>;

/// The stretches of a function that each belong to one line, and what ran of each. `executed` is by linked address.
fn stretches<'a>(
    function: &Function,
    executed: &'a [Executed],
    firmware: &FirmwareInfo,
) -> impl Iterator<Item = (SourceLine, &'a [Executed])> + use<'a> {
    let debug = function.symbol.as_ref().and_then(|symbol| firmware.locate(symbol.address));
    let rows = debug.map(|(debug, ..)| debug.lines_in(function.extent.clone())).unwrap_or_default();
    let before = |address: u64| executed.partition_point(|each| u64::from(each.address) < address);
    rows.into_iter().map(move |(range, line)| (line, &executed[before(range.start)..before(range.end)]))
}

pub fn add_lines(figures: &mut FunctionFigures, function: &Function, executed: &[Executed], firmware: &FirmwareInfo) {
    let mut lines = BTreeMap::<_, Tally>::new();
    let mut inlined = BTreeMap::<Vec<String>, Tally>::new();
    for (SourceLine { file, line }, ran) in stretches(function, executed, firmware) {
        let Some(first) = ran.first() else { continue };
        lines.entry((file, line)).or_default().add(ran);
        let frames = firmware.frames_at(first.address).into_iter().rev().skip(1);
        let frames: Vec<_> = frames.map(|frame| frame.function.unwrap_or("[unnamed]".into())).collect();
        if !frames.is_empty() {
            inlined.entry(frames).or_default().add(ran);
        }
    }
    figures.lines.extend(lines.into_iter().map(|((file, line), Tally { instructions, cycles })| LineFigures {
        file,
        line,
        instructions,
        cycles: cycles.map(Cycles::total),
        cycles_by_cause: cycles,
    }));
    figures.inlined.extend(inlined.into_iter().map(|(frames, Tally { instructions, cycles })| InlinedFigures {
        frames,
        instructions,
        cycles: cycles.map(Cycles::total),
    }));
    figures.inlined.sort_by_key(|chain| Reverse(chain.instructions));
}

/// Within a function a line ran as often as its most frequent instruction. Its copies in other functions add to that.
pub fn add_coverage(
    coverage: &mut Coverage,
    function: &Function,
    calls: u64,
    executed: &[Executed],
    firmware: &FirmwareInfo,
) {
    let mut lines = BTreeMap::<_, u64>::new();
    for (SourceLine { file, line }, ran) in stretches(function, executed, firmware) {
        let most = lines.entry((file, line)).or_default();
        *most = ran.iter().map(|each| each.times).fold(*most, u64::max);
    }
    if !lines.is_empty()
        && let Some(symbol) = &function.symbol
        && let Some(SourceLine { file, line }) = firmware.frames_at(symbol.address).pop().and_then(|frame| frame.line)
    {
        coverage.entry(file).or_default().functions.entry(symbol.name.clone()).or_insert((line, 0)).1 += calls;
    }
    for ((file, line), times) in lines {
        *coverage.entry(file).or_default().lines.entry(line).or_default() += times;
    }
}
