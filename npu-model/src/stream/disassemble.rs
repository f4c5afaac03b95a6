//! A command stream as text, and what can be learnt from it without running it.

use std::fmt::Write;

use super::{Action, Command, StreamState, opcodes};
use crate::access::{dma_accesses, kernel_accesses};
use crate::config::Variant;
use crate::dma::{Dma, DmaSide};
use crate::fault::{Fault, Result};
use crate::layout::{ElementType, Shape};
use crate::op::{AccumulatorStart, Activation, Compute, Input, Kernel, Output, Source, Storage, Upscale, Window};
use crate::scale::Scale;
use crate::weights::Encoding;

/// One command of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line {
    /// Its offset in the stream, in bytes.
    pub offset: u32,
    /// Its mnemonic, such as `CONV`, `DMA_WAIT` or `IFM_BASE0`.
    pub name: &'static str,
    /// Its operands in words, for people to read. For an operation they come from the registers.
    pub operands: String,
    /// Whether it only sets a register.
    pub sets_register: bool,
}

/// Decodes `stream` from start to end, passing over branches. A command that cannot be decoded gives
/// a fault, and decoding goes on with the next word.
pub fn disassemble(variant: Variant, stream: &[u8]) -> impl Iterator<Item = std::result::Result<Line, Fault>> {
    walk(StreamState::new(variant), stream).map(|step| {
        let (offset, command, action) = step.map_err(|fault| *fault)?;
        let Command { name, parameter, payload, .. } = command;
        let (name, operands) = match action {
            Action::Kernel(kernel) => (kernel.name(), describe_kernel(&kernel)),
            Action::Dma(dma) => ("DMA", describe_dma(&dma)),
            Action::DmaWait(count) | Action::KernelWait(count) => (name, format!("until at most {count} outstanding")),
            Action::Branch { conditional, target } => {
                (name, format!("to {target:#x}{}", if conditional { " if true" } else { "" }))
            }
            Action::Stop { mask } | Action::Interrupt { mask } => (name, format!("mask {mask:#x}")),
            Action::None if command.size() == 8 => (name, format!("{parameter:#06x} {payload:#010x}")),
            Action::None | Action::PmuMask => (name, format!("{parameter:#06x} ({parameter})")),
        };
        Ok(Line { offset, name, operands, sets_register: opcodes::sets_register(command.opcode) })
    })
}

/// How far `stream` reaches into each of the eight regions, in bytes.
pub fn region_sizes(variant: Variant, stream: &[u8]) -> [u64; 8] {
    let mut sizes = [0; 8];
    let mut accesses = Vec::new();
    for (_, _, action) in walk(StreamState::new(variant), stream).flatten() {
        match action {
            Action::Kernel(kernel) => kernel_accesses(&kernel, &mut accesses),
            Action::Dma(dma) => dma_accesses(&dma, &mut accesses),
            _ => {}
        }
        for access in accesses.drain(..) {
            if let Some(region) = access.region {
                let size: &mut u64 = &mut sizes[usize::from(region)];
                *size = (*size).max(access.span.end.max(0) as u64);
            }
        }
    }
    sizes
}

/// Decodes every command of `stream` in the order in which they stand.
pub(crate) fn walk(mut state: StreamState, stream: &[u8]) -> impl Iterator<Item = Result<(u32, Command, Action)>> {
    let variant = state.variant;
    let mut next = 0;
    std::iter::from_fn(move || {
        let offset = next;
        (offset < stream.len()).then(|| {
            let command = Command::read(variant, stream, offset);
            next += command.as_ref().map_or(4, |command| command.size());
            let name = command.as_ref().ok().map(|command| command.name);
            let step = command.and_then(|command| Ok((offset as u32, command, state.step(command)?)));
            step.map_err(|fault| Box::new(Fault { command: name, offset: offset as u32, ..*fault }))
        })
    })
}

pub(crate) fn describe_kernel(kernel: &Kernel) -> String {
    let inputs: Vec<_> = [kernel.ifm, kernel.ifm2].iter().flatten().map(describe_input).collect();
    let result = match &kernel.output {
        Some(Output { element, storage, zero_point, .. }) => describe_map(kernel.shape, *element, storage, *zero_point),
        None => format!("{} accumulators", kernel.shape),
    };
    let mut notes = describe_window(&kernel.window);
    match &kernel.compute {
        Compute::Convolution(weights) => {
            let bytes = weights.streams.bytes();
            let fast = if weights.layout.encoding == Encoding::Fast { "fast " } else { "" };
            let sparse = if weights.layout.sparse { "sparse " } else { "" };
            let start = place(Some(weights.streams.region), weights.streams.spans[0].start);
            notes.push(format!("{fast}{sparse}weights {bytes} B at {start}"));
        }
        Compute::Elementwise(_, scales) => {
            let used = &scales[..if kernel.name() == "LRELU" { 2 } else { inputs.len() }];
            if !used.iter().all(is_unit) {
                let scales: Vec<_> = used.iter().map(describe_scale).collect();
                notes.push(format!("input scales {}", scales.join(" and ")));
            }
        }
        _ => {}
    }
    match kernel.accumulator.start {
        AccumulatorStart::Reset => {}
        AccumulatorStart::Kept => notes.push("kept accumulators".into()),
        AccumulatorStart::Ifm2 => notes.push("accumulators from IFM2".into()),
    }
    notes.extend(kernel.output.iter().flat_map(describe_output));
    let separator = if notes.is_empty() { "" } else { "; " };
    let line = format!("{} -> {result}{separator}{}", inputs.join(", "), notes.join(", "));
    line.trim_start().to_owned()
}

fn describe_window(window: &Window) -> Vec<String> {
    let Window { y, x, upscale } = window;
    let pairs = [("kernel", y.taps, x.taps), ("stride", y.stride, x.stride), ("dilation", y.dilation, x.dilation)];
    let unusual = pairs.iter().filter(|(_, y, x)| (*y, *x) != (1, 1));
    let mut notes: Vec<_> = unusual.map(|(name, y, x)| format!("{name} {y}x{x}")).collect();
    let [top, left, bottom, right] = [y.pad_before, x.pad_before, y.pad_after, x.pad_after];
    if top + left + bottom + right > 0 {
        notes.push(format!("pad t{top} l{left} b{bottom} r{right}"));
    }
    match upscale {
        Upscale::None => {}
        Upscale::Nearest => notes.push("upscale nearest".into()),
        Upscale::Zeros => notes.push("upscale with zeros".into()),
    }
    notes
}

fn describe_output(output: &Output) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(scales) = &output.channel_scales {
        let start = place(Some(scales.streams.region), scales.streams.spans[0].start);
        notes.push(format!("scales at {start}"));
    } else if !is_unit(&output.scale) {
        notes.push(format!("scale {}", describe_scale(&output.scale)));
    }
    if let Some((min, max)) = output.clamp.filter(|&bounds| bounds != output.element.range()) {
        notes.push(format!("clamp {min}..{max}"));
    }
    match output.activation {
        Activation::None => {}
        Activation::Table { offset, index } => notes.push(format!("{index} table at {offset:#x}")),
        Activation::Tanh { .. } => notes.push("tanh".into()),
        Activation::Sigmoid { .. } => notes.push("sigmoid".into()),
    }
    let letter = |axis: usize| ["H", "W", "C"][axis];
    if output.axes != Output::PLAIN_AXES {
        notes.push(format!("stored as {}", output.axes.map(letter).concat()));
    }
    notes.extend(output.reversed.map(|axis| format!("reversed in {}", letter(axis))));
    notes
}

fn is_unit(scale: &Scale) -> bool {
    u64::from(scale.multiplier) == 1 << scale.shift
}

fn describe_scale(scale: &Scale) -> String {
    format!("{}>>{}", scale.multiplier, scale.shift)
}

fn describe_input(input: &Input) -> String {
    match &input.source {
        Source::Scalar(value) => format!("{value} {}{}", input.element, zero(input.zero_point)),
        Source::Stored(storage) => describe_map(input.shape, input.element, storage, input.zero_point),
    }
}

fn describe_map(shape: Shape, element: ElementType, storage: &Storage, zero_point: i32) -> String {
    let mut text = format!("{shape} {element}{} ", zero(zero_point));
    // Writing to a string cannot fail.
    let _ = match storage {
        Storage::Chained(buffer) => write!(text, "in chain buffer {buffer}"),
        Storage::Memory(layout) => {
            let format = if layout.bricked { "bricks " } else { "" };
            write!(text, "{format}at {}", place(Some(layout.region), layout.bases[0]))
        }
    };
    text
}

fn zero(zero_point: i32) -> String {
    if zero_point == 0 { String::new() } else { format!(" zp {zero_point}") }
}

fn place(region: Option<u8>, offset: i64) -> String {
    match region {
        Some(region) => format!("r{region}+{offset:#x}"),
        None => format!("table+{offset:#x}"),
    }
}

pub(crate) fn describe_dma(dma: &Dma) -> String {
    let is_single = dma.rows == 1 && dma.planes == 1;
    let side = |side: &DmaSide| {
        let mut text = place(side.region, side.base);
        if !is_single {
            text += &format!(" (strides {}, {})", side.plane_stride, side.row_stride);
        }
        if side.indexed
            && let Some(indices) = dma.indices
        {
            text += &format!(" indexed by {}", place(Some(indices.region), indices.base));
        }
        text
    };
    let repeats = if is_single { String::new() } else { format!("{}x{}x", dma.planes, dma.rows) };
    format!("{repeats}{} B at {} -> {}", dma.length, side(&dma.source), side(&dma.destination))
}
