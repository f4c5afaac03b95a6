//! Runs matrix instructions with few calls into Unicorn, each of which costs more than the arithmetic.
//!
//! Those that follow one another form a batch. In the copy of the code, the last of them calls us and the others do
//! nothing. A batch that is entered in its middle runs from there, and one that Unicorn stops in is run up to there.
//!
//! The registers that a batch takes stay with us until some other instruction may use them. So in a loop of one
//! block, the accumulators never move.

use super::Registers;
use super::pages::WORDS;
use crate::aarch64::decode::{backward_distance, is_branch_or_system, vectors_used};
use crate::aarch64::matrix::{MatrixOp, Vector};

/// An instruction, and what it and those before it in its batch need. A set of registers has a bit for each.
#[derive(Clone, Copy)]
struct BatchMember {
    op: MatrixOp,
    /// The index of the batch's first instruction.
    first: u16,
    reads: u32,
    writes: u32,
    /// What other instructions may use before the next batch, or before a block other than `loop_start` starts.
    released: u32,
    loop_start: Option<u16>,
}

/// Those of one page, by the index of the word; empty if it has none.
#[derive(Default)]
pub struct Batches(Vec<Option<BatchMember>>);

/// The vector registers that we hold in Unicorn's place.
#[derive(Default)]
#[repr(C, align(16))]
pub struct Held {
    values: [Vector; 32],
    held: u32,
    changed: u32,
    /// The one block that may start while they are held.
    loop_start: Option<u64>,
}

#[inline(always)]
fn for_each_register(mut set: u32, mut action: impl FnMut(u32)) {
    while set != 0 {
        action(set.trailing_zeros() % 32);
        set &= set - 1;
    }
}

impl Held {
    #[inline(always)]
    pub fn forbids_block(&self, address: u64) -> bool {
        self.held != 0 && self.loop_start != Some(address)
    }

    #[inline(always)]
    pub fn give_back(&mut self, set: u32, registers: Registers) {
        for_each_register(self.changed & set, |number| registers.write_vector(number, &self.values[number as usize]));
        self.held &= !set;
        self.changed &= !set;
    }
}

impl Batches {
    pub fn of(words: &[u32; WORDS]) -> Self {
        let ops = words.map(MatrixOp::decode);
        if ops.iter().all(Option::is_none) {
            return Self::default();
        }
        // What the instructions from `start` use, and the index of the batch or the branch that ends them.
        let scan = |start: usize| {
            let end = (start..WORDS).find(|&at| ops[at].is_some() || is_branch_or_system(words[at])).unwrap_or(WORDS);
            (words[start..end].iter().fold(0, |used, &word| used | vectors_used(word)), end)
        };
        let mut previous: Option<BatchMember> = None;
        let members = ops.iter().zip(0..).map(|(op, index)| {
            let (first, reads, writes) = previous.map_or((index, 0, 0), |last| (last.first, last.reads, last.writes));
            previous = op.map(|op| {
                let (used, end) = scan(usize::from(index) + 1);
                let target = words.get(end).and_then(|&word| end.checked_sub(backward_distance(word)?));
                BatchMember {
                    op,
                    first,
                    reads: reads | op.reads(),
                    writes: writes | op.writes(),
                    released: used | target.map_or(0, |target| scan(target).0),
                    loop_start: target.map(|target| target as u16),
                }
            });
            previous
        });
        Self(members.collect())
    }

    pub fn holds(&self, index: usize) -> bool {
        matches!(self.0.get(index), Some(Some(_)))
    }

    /// Whether the instruction is left for a later one to run.
    pub fn defers(&self, index: usize) -> bool {
        self.holds(index) && self.holds(index + 1)
    }

    /// Runs the batch up to and including the instruction `last` of `page`, but nothing before `earliest`.
    #[inline(always)]
    pub fn run(&self, page: u64, earliest: usize, last: usize, registers: Registers, file: &mut Held) {
        let Some(Some(end)) = self.0.get(last) else { return };
        for_each_register(end.reads & !file.held, |number| {
            registers.read_vector(number, &mut file.values[number as usize])
        });
        for index in earliest.max(end.first.into())..last + 1 {
            if let Some(member) = &self.0[index] {
                member.op.execute(&mut file.values, registers);
            }
        }
        file.held |= end.reads;
        file.changed |= end.writes;
        file.loop_start = end.loop_start.map(|index| page + 4 * u64::from(index));
        file.give_back(end.released, registers);
    }
}
