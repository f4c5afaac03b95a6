//! Makes random programs: instructions drawn from the decode tables, inside loops, branches and calls.

use emu_isa::{Encoding, Feature, Op, Site, all_encodings, decode, is_wide};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::cpu::Reg;

pub const CODE: u32 = 0x0000_1000;
/// Added to an address to reach the same memory.
pub const ALIAS: u32 = 0x1000_0000;
pub const DATA: u32 = 0x2000_0000;
pub const BX_LR: u32 = 0x4770;
const LR: u32 = 14;
const CORNERS: [u32; 12] =
    [0, 1, 2, 31, 32, 0x7F, 0x8000, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF, 0x3F80_0000, 0x7FC0_0000];

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn word(&mut self) -> u32 {
        self.0.next_u32()
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        self.word() % bound
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    pub fn value(&mut self) -> u32 {
        if self.one_in(2) { self.pick(&CORNERS) } else { self.word() }
    }

    pub fn instruction_of(&mut self, rows: &[&Encoding]) -> u32 {
        let row = self.pick(rows);
        self.word() & !row.mask | row.value
    }
}

pub struct Generated {
    /// The bytes to load at [`CODE`].
    pub code: Vec<u8>,
    /// The address of the endless main loop.
    pub entry: u32,
    /// The addresses of bytes of code that may take any value: each is the `imm8` of a MOVW.
    pub immediates: Vec<u32>,
}

pub struct Program<'a> {
    dice: &'a mut Dice,
    halfwords: Vec<u16>,
    /// The rows that instructions are drawn from.
    rows: Vec<&'static Encoding>,
    functions: Vec<u32>,
    immediates: Vec<u32>,
}

impl<'a> Program<'a> {
    pub fn generate(dice: &'a mut Dice) -> Generated {
        use Feature::*;
        let features: &[Feature] =
            dice.pick(&[&[Main, Dsp][..], &[Main], &[Main, V81, Fp], &[Main, Dsp, V81, Fp, Mve, MveFloat]]);
        let rows = all_encodings().filter(|row| features.contains(&row.feature)).collect();
        let mut program = Self { dice, halfwords: Vec::new(), rows, functions: Vec::new(), immediates: Vec::new() };
        for _ in 0..3 {
            program.function();
        }
        let main = program.here();
        for _ in 0..8 {
            program.sequence(2);
        }
        program.branch(main, false);
        let code = program.halfwords.iter().flat_map(|halfword| halfword.to_le_bytes()).collect();
        Generated { code, entry: main, immediates: program.immediates }
    }

    fn here(&self) -> u32 {
        CODE + 2 * self.halfwords.len() as u32
    }

    fn emit(&mut self, word: u32) {
        self.halfwords.extend([(word >> 16) as u16, word as u16].into_iter().skip(usize::from(word >> 16 == 0)));
    }

    /// Adds `bits` to the 32-bit instruction at `address`.
    fn patch(&mut self, address: u32, bits: u32) {
        let index = (address - CODE) as usize / 2;
        self.halfwords[index] |= (bits >> 16) as u16;
        self.halfwords[index + 1] |= bits as u16;
    }

    /// MOVW and MOVT.
    fn constant(&mut self, register: u32, value: u32) {
        for (opcode, half) in [(0xF240_0000, value & 0xFFFF), (0xF2C0_0000, value >> 16)] {
            self.emit(
                opcode
                    | (half >> 12) << 16
                    | (half >> 11 & 1) << 26
                    | (half >> 8 & 7) << 12
                    | register << 8
                    | half & 0xFF,
            );
        }
    }

    /// B.W or BL, backwards.
    fn branch(&mut self, target: u32, link: bool) {
        let offset = target.wrapping_sub(self.here() + 4);
        self.emit(0xF400_B800 | u32::from(link) << 14 | (offset >> 12 & 0x3FF) << 16 | offset >> 1 & 0x7FF);
    }

    fn function(&mut self) {
        let address = self.here();
        if self.dice.one_in(2) {
            self.sequence(0);
            self.emit(BX_LR);
        } else {
            self.emit(0xB510); // push {r4, lr}
            self.emit(0xB084); // sub sp, #16
            self.sequence(1);
            self.emit(0xB004); // add sp, #16
            self.emit(0xBD10); // pop {r4, pc}
        }
        self.functions.push(address);
    }

    fn sequence(&mut self, depth: u32) {
        for _ in 0..1 + self.dice.below(6) {
            match self.dice.below(if depth == 0 { 24 } else { 34 }) {
                0..17 => self.plain(),
                17..20 => {
                    let register = self.dice.below(13);
                    let value = self.dice.value();
                    self.immediates.push(self.here() + 2);
                    self.constant(register, value);
                }
                20..23 => self.it_block(),
                23 => self.rarity(),
                24..28 => self.skip(depth - 1),
                28 => self.table_branch(),
                29..31 => self.keeping_lr(|program| program.repeat(depth - 1)),
                _ => self.keeping_lr(Self::call),
            }
        }
    }

    /// An instruction that goes on at the next one and, nearly always, leaves SP and LR alone.
    fn draw(&mut self, in_it_block: bool) -> (u32, Op) {
        loop {
            let word = self.dice.instruction_of(&self.rows);
            let op = decode(word, Site { address: self.here(), in_it_block });
            let text = format!("{op:?}");
            let upsets = text.contains("Reg(14)")
                || (text.contains("Reg(13)") && !text.contains("indexing: Offset"))
                || matches!(op, Op::LoadMultiple { list, .. } | Op::ClearRegisters { list } if list >> 13 != 0);
            let structural = op.ends_block() || matches!(op, Op::If(_) | Op::LoopStart { .. });
            if is_wide((word >> 16) as u16) == (word >> 16 != 0) && !structural && (!upsets || self.dice.one_in(200)) {
                return (word, op);
            }
        }
    }

    fn plain(&mut self) {
        let (word, op) = self.draw(false);
        self.aim(word, op);
        self.emit(word);
    }

    /// Makes it likely that the instruction's access, if it has one, goes to the data.
    fn aim(&mut self, word: u32, op: Op) {
        let (base, index) = match op {
            Op::Load { address, .. }
            | Op::Store { address, .. }
            | Op::LoadPair { address, .. }
            | Op::StorePair { address, .. } => (address.base, address.index),
            Op::LoadMultiple { n, .. }
            | Op::StoreMultiple { n, .. }
            | Op::LoadSpecial { n, .. }
            | Op::StoreSpecial { n, .. } => (n, Reg::ZERO),
            // The loads and stores of the coprocessor space. Those that widen have a base of three bits.
            _ if word & 0xEE00_0000 == 0xEC00_0000 => (Reg::new(word >> 16 & self.dice.pick(&[7, 15, 15])), Reg::ZERO),
            _ => return,
        };
        if self.dice.one_in(30) {
            return;
        }
        let low_bits = |register: u32, count: u32| 0xF3C0_0000 | register << 16 | register << 8 | (count - 1); // ubfx
        if index != Reg::ZERO {
            self.emit(low_bits(index.index() as u32, 8));
        }
        let base = base.index() as u32;
        if base < 13 {
            let same = base << 16 | base << 8;
            self.emit(low_bits(base, 12));
            if !self.dice.one_in(8) {
                self.emit(0xF020_0003 | same); // bic #3
            }
            let memory = self.dice.pick(&[0x5000, 0x5040]);
            self.emit(0xF040_0000 | same | memory); // orr #DATA, or its alias
            self.emit(0xF440_5080 | same); // orr #0x1000
        }
        if self.dice.one_in(2) {
            self.emit(0xE7FF); // b to the next instruction, so that the base is a block's input
        }
    }

    fn it_block(&mut self) {
        let mask = 1 + self.dice.below(15);
        let body: Vec<_> = (mask.trailing_zeros()..4).map(|_| self.draw(true)).collect();
        for (word, op) in &body {
            self.aim(*word, *op);
        }
        let condition = self.dice.below(14);
        self.emit(0xBF00 | condition << 4 | mask);
        for (word, _) in &body {
            self.emit(*word);
        }
    }

    fn rarity(&mut self) {
        match self.dice.below(5) {
            0 => self.emit(0xDF00), // svc
            1 => self.emit(0xDE00), // udf
            2 => {
                self.emit(0xB672); // cpsid i
                self.plain();
                self.emit(0xB662); // cpsie i
            }
            3 => {
                self.constant(0, 0xE000_E018);
                self.emit(0x6800); // ldr r0, [r0]: the count of SysTick
            }
            _ => {
                // Rewrites the constant of an instruction just ahead.
                let alias = self.dice.pick(&[0, ALIAS]);
                self.constant(0, self.here() + 10 + alias);
                self.emit(0x7001); // strb r1, [r0]
                self.emit(0x3200); // adds r2, #0
            }
        }
    }

    fn skip(&mut self, depth: u32) {
        let start = self.here();
        let condition = self.dice.below(14);
        self.emit(0xF000_8000 | condition << 22); // b<condition>.w
        self.sequence(depth);
        let offset = self.here() - start - 4;
        self.patch(start, (offset >> 12) << 16 | offset >> 1 & 0x7FF);
    }

    fn table_branch(&mut self) {
        self.emit(0xF001_0001); // and r0, r1, #1
        self.emit(0xE8DF_F000); // tbb [pc, r0]
        self.emit(0x0301);
        self.emit(0xB10B); // cbz r3, past the next two
        self.emit(0x3401); // adds r4, #1
        self.emit(0x3501); // adds r5, #1
    }

    fn keeping_lr(&mut self, body: impl FnOnce(&mut Self)) {
        self.emit(0xF84D_ED04); // push {lr}
        body(self);
        self.emit(0xF85D_EB04); // pop {lr}
    }

    fn call(&mut self) {
        let Some(last) = (self.functions.len() as u32).checked_sub(1) else { return };
        let target = self.functions[self.dice.below(last + 1) as usize];
        if self.dice.one_in(3) {
            self.constant(3, target | 1);
            self.emit(0x4798); // blx r3
        } else {
            self.branch(target, true);
        }
    }

    fn repeat(&mut self, depth: u32) {
        let count = 1 + self.dice.below(12);
        let kind = self.dice.below(4);
        self.constant(LR, count);
        match kind {
            0 => self.emit(0xF04E_E001), // dls lr, lr
            1 => {
                let size = self.dice.below(3);
                self.emit(0xF00E_E001 | size << 20); // dlstp lr, lr
            }
            _ => {}
        }
        let start = self.here();
        self.sequence(if kind == 1 { 0 } else { depth });
        if kind < 2 {
            let distance = self.here() + 4 - start;
            self.emit(0xF00F_C001 | kind << 20 | (distance >> 1 & 1) << 11 | (distance >> 2 & 0x3FF) << 1); // le, letp
        } else {
            self.emit(0xF1BE_0E01); // subs lr, #1
            let offset = start.wrapping_sub(self.here() + 4);
            self.emit(0xF700_A800 | (offset >> 12 & 0x3F) << 16 | offset >> 1 & 0x7FF); // bgt.w
        }
    }
}
