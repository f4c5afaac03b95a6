//! Holds each command to the rules of the hardware. Nothing here changes a result.
//!
//! The rules are those that Vela 5.2's command generators assert or keep when they lay out the NPU's RAM, and the field
//! widths and ranges of Arm's interface headers. What the model cannot give a meaning at all is a fault instead.
//!
//! | File | Checks that |
//! |---|---|
//! | `reserved` | a command sets no bit outside its fields |
//! | `written` | the stream has written each register that an operation uses |
//! | `operands` | types, zero points, scales, windows and addresses suit the operation |
//! | `block_size` | blocks and microblocks have a legal shape, and fit the NPU's RAM |
//! | `u85` | transposition, resizing and chains are of a kind that the U85 has |
//! | `transfers` | a DMA's sizes and addresses are legal |
//! | `tables` | a table has been loaded, and not overwritten since |
//! | `block_dependency` | `BLOCKDEP` lets no block start before its input is written |

mod block_dependency;
mod block_size;
mod operands;
mod reserved;
mod tables;
mod transfers;
mod u85;
mod written;

use std::fmt;

use block_dependency::BlockDependency;
use tables::LoadedTables;
use u85::Chain;
use written::Written;

use super::state::{IFM, IFM2, Map};
use super::{Command, StreamState, fields, opcodes as op};
use crate::config::Family;
use crate::dma::Dma;
use crate::op::{Compute, Input, Kernel};
use crate::violation::{Violation, ViolationKind};

/// Rules past this many in a job are not listed, unless the FVP is known to fail on them.
const MAX_VIOLATIONS: usize = 64;

/// Follows one job, command by command.
pub(crate) struct LegalityCheck {
    written: Written,
    tables: LoadedTables,
    chain: Chain,
    block_dependency: BlockDependency,
    found: Found,
}

impl LegalityCheck {
    pub fn new(family: Family) -> LegalityCheck {
        LegalityCheck {
            written: Written::default(),
            tables: LoadedTables::default(),
            chain: Chain::default(),
            block_dependency: BlockDependency::default(),
            found: Found { family, command: "", offset: 0, list: Vec::new() },
        }
    }

    /// Any command, before it takes effect.
    pub fn command(&mut self, offset: u32, command: Command) {
        self.found.command = command.name;
        self.found.offset = offset;
        reserved::check(command, &mut self.found);
        if op::sets_register(command.opcode) {
            self.written.insert(command.opcode);
        }
    }

    /// The operation that the last command started.
    pub fn kernel(&mut self, state: &StreamState, kernel: &Kernel) {
        let subject = Subject { state, kernel };
        let found = &mut self.found;
        found.command = kernel.name();
        self.written.check_kernel(subject, found);
        operands::check(subject, found);
        block_size::check(subject, found);
        if subject.is_u85() {
            u85::check(subject, found);
            self.chain.check(kernel, found);
        }
        self.tables.check(subject, found);
        self.block_dependency.check(subject, found);
    }

    /// The DMA that the last command started.
    pub fn dma(&mut self, state: &StreamState, dma: &Dma) {
        self.found.command = "DMA";
        self.written.check_dma(state, dma, &mut self.found);
        transfers::check(state, dma, &self.written, &mut self.found);
        self.tables.load(dma);
    }

    pub fn kernel_wait(&mut self, outstanding: usize) {
        if outstanding == 0 {
            self.block_dependency.forget_previous();
        }
    }

    pub fn finish(self) -> Vec<Violation> {
        self.found.list
    }
}

/// What was found in the streams so far, so that a network that is run again and again is checked once.
#[derive(Default)]
pub(crate) struct CheckedStreams {
    streams: Vec<(Vec<u8>, Vec<Violation>)>,
    bytes: usize,
}

impl CheckedStreams {
    pub fn violations(&self, stream: &[u8]) -> Option<&[Violation]> {
        // A few comparisons, most of which end at the length, are quicker than a hash of the whole stream.
        self.streams.iter().find(|(known, _)| known == stream).map(|(_, violations)| &violations[..])
    }

    /// For a stream that ran to its end and tested no condition. If it used only what it wrote itself, every run of it
    /// will be alike.
    pub fn note(&mut self, stream: Vec<u8>, violations: &[Violation]) {
        const MAX_STREAMS: usize = 64;
        const MAX_BYTES: usize = 32 << 20;
        if violations.iter().any(|violation| violation.kind == ViolationKind::Unwritten) {
            return;
        }
        if self.streams.len() == MAX_STREAMS || self.bytes + stream.len() > MAX_BYTES {
            *self = CheckedStreams::default();
        }
        self.bytes += stream.len();
        self.streams.push((stream, violations.to_vec()));
    }
}

/// A kernel operation, with the registers that it was decoded from.
#[derive(Clone, Copy)]
struct Subject<'a> {
    state: &'a StreamState,
    kernel: &'a Kernel,
}

impl Subject<'_> {
    fn is_u85(self) -> bool {
        self.state.variant.family() == Family::U85
    }

    fn is_elementwise(self) -> bool {
        matches!(self.kernel.compute, Compute::Elementwise(..))
    }

    /// Whether it works through the MAC array and the accumulators.
    fn accumulates(self) -> bool {
        !matches!(self.kernel.compute, Compute::Elementwise(..) | Compute::Resize(_))
    }

    fn has_global_scale(self) -> bool {
        self.state.flag(op::OFM_PRECISION, fields::OFM_SCALE_MODE)
    }

    /// The inputs that the IFM and the IFM2 registers describe. Decoding may have exchanged them.
    fn ifm_and_ifm2(self) -> [Option<Input>; 2] {
        let Kernel { ifm, ifm2, .. } = *self.kernel;
        let is_binary = !self.is_u85() && ifm2.is_some();
        let is_swapped = is_binary && self.state.flag(op::IFM2_BROADCAST, fields::u55_u65::OPERAND_ORDER);
        if is_swapped { [ifm2, ifm] } else { [ifm, ifm2] }
    }

    /// Each input that it has, with its registers.
    fn inputs(self) -> impl Iterator<Item = (&'static Map, Input)> {
        [&IFM, &IFM2].into_iter().zip(self.ifm_and_ifm2()).filter_map(|(map, input)| Some((map, input?)))
    }
}

/// What a register is held to.
#[derive(Clone, Copy)]
struct Rule {
    kind: ViolationKind,
    text: &'static str,
    fails_on_fvp: bool,
    mended_in: Option<&'static str>,
}

impl Rule {
    const fn new(kind: ViolationKind, text: &'static str) -> Rule {
        Rule { kind, text, fails_on_fvp: false, mended_in: None }
    }

    const fn illegal(text: &'static str) -> Rule {
        Rule::new(ViolationKind::Illegal, text)
    }

    const fn failing_on_fvp(self) -> Rule {
        Rule { fails_on_fvp: true, ..self }
    }

    const fn mended_in(self, vela: &'static str) -> Rule {
        Rule { mended_in: Some(vela), ..self }
    }
}

/// The violations so far, and the command that is being checked.
struct Found {
    family: Family,
    command: &'static str,
    offset: u32,
    list: Vec<Violation>,
}

impl Found {
    /// Notes a plain [`ViolationKind::Illegal`]. The message reads "`register` `fact`, but `rule`".
    fn illegal(&mut self, register: u16, fact: fmt::Arguments, rule: &'static str) {
        self.add(register, fact, Rule::illegal(rule));
    }

    fn add(&mut self, register: u16, fact: fmt::Arguments, rule: Rule) {
        self.add_for(op::name(self.family, register).unwrap_or("a register"), fact, rule);
    }

    #[cold]
    fn add_for(&mut self, field: &'static str, fact: fmt::Arguments, rule: Rule) {
        let is_same = |earlier: &&mut Violation| {
            (earlier.field, earlier.command, earlier.rule) == (field, self.command, rule.text)
        };
        if let Some(earlier) = self.list.iter_mut().find(is_same) {
            earlier.count += 1;
        } else if self.list.len() < MAX_VIOLATIONS || rule.fails_on_fvp {
            self.list.push(Violation {
                kind: rule.kind,
                command: self.command,
                offset: self.offset,
                field,
                fact: fact.to_string(),
                rule: rule.text,
                count: 1,
                fails_on_fvp: rule.fails_on_fvp,
                mended_in: rule.mended_in,
            });
        }
    }
}
