//! `--trace`: a line for each instruction, with the registers that it changed and the memory that it accessed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::bus::{Bus, Direction, Event, Location, Memory};
use crate::cpu::isa::disasm::{block_suffixes, disassemble};
use crate::cpu::isa::{Op, halfwords};
use crate::cpu::{Access, Cpu, FpRegisters, ItState, Reg};
use crate::image::{Image, SymbolKind};
use crate::machine::{Observer, Step};
use crate::stop::Stop;

/// The registers that the trace follows.
struct Registers {
    r: [u32; 16],
    apsr: u32,
    it: ItState,
    fp: FpRegisters,
}

impl Registers {
    fn of(cpu: &Cpu) -> Self {
        Self { r: cpu.r, apsr: cpu.flags.apsr(), it: cpu.it, fp: cpu.fp.clone() }
    }
}

struct Function {
    name: String,
    /// Zero if the symbol gives none; the function then reaches to the next one.
    size: u32,
}

pub struct Trace {
    output: Box<dyn Write>,
    failure: Option<io::Error>,
    /// By their place in RAM, so that they are found through every alias.
    functions: BTreeMap<Location, Function>,
    /// Empty for all code.
    only: BTreeSet<Location>,
    /// The function of the last instruction, if that was shown.
    heading: Option<Option<Location>>,
    before: Registers,
    /// "Then" or "else", for the addresses that VPT blocks have covered.
    vpt_suffixes: FxHashMap<u32, &'static str>,
}

impl Trace {
    /// `only` holds the start of each function to show.
    pub fn new(output: Box<dyn Write>, images: &[Image], only: &[u32], cpu: &Cpu, memory: &Memory) -> Self {
        let symbols = images.iter().map(Image::symbols).flat_map(|symbols| {
            let functions = symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function);
            functions.map(|symbol| symbols.function_at(symbol.address).unwrap_or(symbol))
        });
        let functions = symbols.filter_map(|symbol| {
            Some((memory.locate(symbol.address)?, Function { name: symbol.demangled().into(), size: symbol.size }))
        });
        Self {
            output,
            failure: None,
            functions: functions.collect(),
            only: only.iter().filter_map(|&address| memory.locate(address)).collect(),
            heading: None,
            before: Registers::of(cpu),
            vpt_suffixes: FxHashMap::default(),
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.failure.take().map_or_else(|| self.output.flush(), Err)
    }

    /// The start of the function that holds `address`, and how far in it is.
    fn function_at(&self, memory: &Memory, address: u32) -> Option<(Location, u32)> {
        let here = memory.locate(address)?;
        let (start, function) = self.functions.range(..=here).next_back().filter(|(start, _)| start.ram == here.ram)?;
        let offset = here.offset - start.offset;
        (offset < function.size || function.size == 0).then_some((*start, offset))
    }

    fn print(&mut self, line: &str, bus: &mut Bus) {
        if self.failure.is_none() {
            self.failure = self.output.write_all(format!("{}\n", line.trim_end()).as_bytes()).err();
        }
        if self.failure.is_some() {
            bus.signals.request_stop(Stop::Paused);
        }
    }

    fn show(&mut self, step: &Step, cpu: &Cpu, bus: &mut Bus) {
        let place = self.function_at(&bus.memory, step.address);
        let function = place.map(|(start, _)| start);
        if !self.only.is_empty() && function.is_none_or(|start| !self.only.contains(&start)) {
            self.heading = None;
            return;
        }
        if self.heading.replace(function) != Some(function) {
            let heading = match place {
                Some((start, 0)) => format!("{}:", self.functions[&start].name),
                Some((start, offset)) => format!("{}+{offset:#x}:", self.functions[&start].name),
                None => "(no symbol):".into(),
            };
            self.print(&heading, bus);
        }

        let mut text = disassemble(step.word, step.address, self.before.it);
        if let Some(suffix) = self.vpt_suffixes.get(&step.address).filter(|_| self.before.fp.vpr >> 16 != 0) {
            text = text.in_vpt_block(suffix);
        }
        let code = halfwords(step.word).map(|halfword| format!("{halfword:04x}")).collect::<Vec<_>>().join(" ");
        let effects = match step.executed {
            true => changes(&self.before, cpu, matches!(step.op, Op::Mve(_))) + &accesses(step.accesses),
            false => " (skipped)".into(),
        };
        self.print(&format!("{:>10}  {:08x}  {code:<9}  {text:<36}{effects}", cpu.instructions, step.address), bus);
    }
}

impl Observer for Trace {
    fn wants_steps(&self) -> bool {
        true
    }

    fn step(&mut self, step: &Step, cpu: &Cpu, bus: &mut Bus) {
        self.show(step, cpu, bus);
        if let Op::Mve(op) = step.op {
            let addresses = (1..).map(|place| step.address.wrapping_add(4 * place));
            self.vpt_suffixes.extend(addresses.zip(op.opens_vpt_block().into_iter().flat_map(block_suffixes)));
        }
        self.before = Registers::of(cpu);
    }

    fn event(&mut self, event: &Event, cpu: &Cpu, bus: &mut Bus) {
        let what = match event {
            Event::Reset => "reset".into(),
            Event::ExceptionEntered { number, .. } => format!("exception {number} is taken"),
            Event::ExceptionReturned { number } => format!("exception {number} returns"),
            Event::Slept { cycles } => format!("asleep for {cycles} cycles"),
            _ => return,
        };
        if self.only.is_empty() || self.heading.is_some() {
            self.print(&format!("{:<69}{}", format!("-- {what}"), changes(&self.before, cpu, false)), bus);
        }
        self.before = Registers::of(cpu);
    }
}

/// The new value of each register that differs.
fn changes(before: &Registers, cpu: &Cpu, as_vectors: bool) -> String {
    let mut changed = Vec::new();
    for index in (0..15).filter(|&index| before.r[index] != cpu.r[index]) {
        changed.push(format!("{}={:08x}", Reg::new(index as u32), cpu.r[index]));
    }
    let apsr = cpu.flags.apsr();
    if (apsr ^ before.apsr) >> 27 != 0 {
        let letter = |(name, bit): (char, u32)| if apsr >> bit & 1 == 1 { name } else { '-' };
        changed.push(format!("flags={}", "NZCVQ".chars().zip((27..32).rev()).map(letter).collect::<String>()));
    }
    if (apsr ^ before.apsr) >> 16 & 15 != 0 {
        changed.push(format!("ge={:04b}", apsr >> 16 & 15));
    }
    let (letter, words) = if as_vectors { ('q', 4) } else { ('s', 1) };
    for (index, (old, new)) in before.fp.s.chunks(words).zip(cpu.fp.s.chunks(words)).enumerate() {
        if old != new {
            let digits: Vec<_> = new.iter().rev().map(|word| format!("{word:08x}")).collect();
            changed.push(format!("{letter}{index}={}", digits.join("_")));
        }
    }
    for (name, old, new) in [("fpscr", before.fp.fpscr(), cpu.fp.fpscr()), ("vpr", before.fp.vpr, cpu.fp.vpr)] {
        if old != new {
            changed.push(format!("{name}={new:08x}"));
        }
    }
    changed.iter().flat_map(|change| [" ", change]).collect()
}

/// Accesses that follow on from each other are shown as one.
fn accesses(all: &[Access]) -> String {
    let follows =
        |a: &Access, b: &Access| a.direction == b.direction && a.address.wrapping_add(a.size.into()) == b.address;
    all.chunk_by(follows).fold(String::new(), |mut text, run| {
        let verb = if run[0].direction == Direction::Read { "read" } else { "write" };
        let size: u32 = run.iter().map(|access| u32::from(access.size)).sum();
        write!(text, " {verb}[{:08x},{size}]", run[0].address).ok();
        text
    })
}
