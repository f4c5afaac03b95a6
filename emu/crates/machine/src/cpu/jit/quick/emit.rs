//! Gives each value a place, and has the host's assembler write the steps.

use std::mem::offset_of;

use emu_isa::Reg;

use super::exits::{Exit, ExitId, ExitKind, Exits};
use super::flags::Recipe;
use super::frame::{JumpTable, SPILL_SLOTS};
use super::host::{Assembler, Host, Place, Site, Thunks};
use super::liveness::Usage;
use super::record::Source;
use super::steps::{Edge, Field, Operand, Step, Test, ValueId};
use crate::cpu::Cpu;
use crate::cpu::exec::micro::Indirect;

/// A jump or a call to another block. It goes to `stub`, which leaves, until that block has code.
#[derive(Clone, Copy)]
pub struct OpenEdge {
    pub edge: Edge,
    pub site: Site,
    pub stub: u32,
}

/// What is kept from one block to the next, to spare allocations.
#[derive(Default)]
pub struct Output {
    pub edges: Vec<OpenEdge>,
    /// Where the last of the edges starts, if it is a plain jump that ends the code.
    pub last_jump: Option<u32>,
    places: Vec<Place>,
}

struct Emitter<'a> {
    asm: &'a mut Assembler,
    thunks: Thunks,
    source: &'a Source<'a>,
    usages: &'a [Usage],
    exits: &'a mut Exits,
    output: &'a mut Output,
    index: usize,
    /// For each guest register, a value whose place is that register's.
    tenants: [Option<ValueId>; 16],
    /// For each temporary register and then each spill slot, the last step that needs what is in it.
    busy_until: [usize; Assembler::TEMPORARIES.len() + SPILL_SLOTS],
    /// The stub of the current instruction's slow exit, and its jump back.
    slow_stub: Option<(ExitId, u32)>,
    resume_jump: Option<Site>,
    skips: Vec<Site>,
}

pub fn emit(
    asm: &mut Assembler,
    thunks: Thunks,
    source: &Source,
    (steps, usages): (&[Step], &[Usage]),
    exits: &mut Exits,
    output: &mut Output,
) {
    output.edges.clear();
    output.places.clear();
    output.places.resize(steps.len(), Place::Constant(0));
    let mut emitter = Emitter {
        asm,
        thunks,
        source,
        usages,
        exits,
        output,
        index: 0,
        tenants: [None; 16],
        busy_until: [0; _],
        slow_stub: None,
        resume_jump: None,
        skips: Vec::new(),
    };
    emitter.spend_budget();
    for (index, step) in steps.iter().enumerate() {
        if *step != Step::Removed {
            emitter.index = index;
            emitter.output.last_jump = None;
            emitter.emit_step(step);
        }
    }
}

fn home_of(reg: Reg) -> Place {
    match Assembler::GUEST_REGISTERS[reg.index()] {
        Some(host) => Place::Register(host),
        None => Place::Core(offset_of!(Cpu, r) + 4 * reg.index()),
    }
}

impl Emitter<'_> {
    fn spend_budget(&mut self) {
        let exit = self.new_exit(self.source.insns.len(), ExitKind::Budget);
        let stub = self.leaving_stub(exit);
        // An interrupt straight after an indirect branch must see EPSR.B, which only the interpreter keeps.
        let margin = self.source.variant.checks_branch_targets().into();
        self.asm.spend(self.source.insns.len() as u32, margin, stub);
    }

    fn new_exit(&mut self, unspent: usize, kind: ExitKind) -> ExitId {
        self.exits.add(Exit { block: self.source.block, unspent: unspent as u8, kind, recipe: Recipe::default() })
    }

    fn in_cold_code(&mut self, write: impl FnOnce(&mut Self)) -> u32 {
        self.asm.code().switch();
        let start = self.asm.code().position();
        write(self);
        self.asm.code().switch();
        start
    }

    fn leaving_stub(&mut self, exit: ExitId) -> u32 {
        self.in_cold_code(|this| this.asm.leave(exit, this.thunks))
    }

    fn slow_stub(&mut self, exit: ExitId) -> u32 {
        let stub = match self.slow_stub {
            Some((known, stub)) if known == exit => stub,
            _ if matches!(self.exits[exit].kind, ExitKind::Slow { resumes: false, .. }) => self.leaving_stub(exit),
            _ => self.in_cold_code(|this| {
                this.asm.step_out(exit, this.thunks);
                this.resume_jump = Some(this.asm.jump(0));
            }),
        };
        self.slow_stub = Some((exit, stub));
        stub
    }

    fn edge(&mut self, edge: Edge, write: impl FnOnce(&mut Assembler, u32) -> Site) {
        let exit = self.new_exit(0, ExitKind::Edge(edge));
        let stub = self.leaving_stub(exit);
        let site = write(self.asm, stub);
        self.output.edges.push(OpenEdge { edge, site, stub });
    }

    fn land(&mut self, site: Site) {
        let code = self.asm.code();
        let here = code.position();
        Assembler::redirect(code.bytes_at(site), site, here);
    }

    fn place(&self, operand: Operand) -> Place {
        match operand {
            Operand::Constant(constant) => Place::Constant(constant),
            Operand::Value(value) => self.output.places[value],
            Operand::Core(offset) => Place::Core(offset),
        }
    }

    fn test(&self, Test { relation, a, b }: Test) -> Test<Place> {
        Test { relation, a: self.place(a), b: self.place(b) }
    }

    /// A place for `value`, which was last needed before the step `free_from`.
    fn temporary_for(&mut self, value: ValueId, free_from: usize) -> Place {
        let free = self.busy_until.iter().position(|until| *until < free_from);
        let number = free.expect("no instruction has so many values at once");
        self.busy_until[number] = self.usages[value].last;
        match Assembler::TEMPORARIES.get(number) {
            Some(register) => Place::Register(*register),
            None => Place::Spill(number - Assembler::TEMPORARIES.len()),
        }
    }

    /// `reg` is about to be written by the current step. Moves what it holds if a later one still needs that.
    fn vacate(&mut self, reg: Reg) {
        if let Some(tenant) = self.tenants[reg.index()].take()
            && self.usages[tenant].last > self.index
        {
            let place = self.temporary_for(tenant, self.index);
            self.asm.copy(place, home_of(reg));
            self.output.places[tenant] = place;
        }
    }

    /// Chooses the place of the current step's value. It may be that of an operand that is needed no more.
    fn destination(&mut self) -> Place {
        let place = match self.usages[self.index].home {
            Some(reg) => {
                self.vacate(reg);
                self.tenants[reg.index()] = Some(self.index);
                home_of(reg)
            }
            None => self.temporary_for(self.index, self.index + 1),
        };
        self.output.places[self.index] = place;
        place
    }

    fn emit_step(&mut self, step: &Step) {
        match *step {
            Step::Reg(reg) => {
                self.tenants[reg.index()] = Some(self.index);
                self.output.places[self.index] = home_of(reg);
            }
            // What the very next step uses up cannot change meanwhile, and needs no copy.
            Step::Field(Field::Word(offset)) | Step::Flag(_, Field::Word(offset))
                if self.usages[self.index].last == self.index + 1 =>
            {
                self.output.places[self.index] = Place::Core(offset);
            }
            _ if step.gives_value() => {
                let to = self.destination();
                self.emit_value(step, to);
            }
            _ => self.emit_effect(step),
        }
    }

    fn emit_value(&mut self, step: &Step, to: Place) {
        match *step {
            Step::Field(Field::Word(offset)) | Step::Flag(_, Field::Word(offset)) => {
                self.asm.copy(to, Place::Core(offset));
            }
            Step::Field(Field::Byte(offset)) | Step::Flag(_, Field::Byte(offset)) => self.asm.copy_byte(to, offset),
            Step::Field(Field::Long(offset)) => self.asm.copy_long(to, Place::Core(offset)),
            Step::Float { op, double, operands } => {
                self.asm.float(op, double, to, operands.map(|operand| self.place(operand)))
            }
            Step::LoadLong { offset } => self.asm.load_long(to, offset),
            Step::Unary(op, a) => self.asm.unary(op, to, self.place(a)),
            Step::Binary(op, a, b) => self.asm.binary(op, to, self.place(a), self.place(b)),
            Step::AddShifted(a, b, shift) => self.asm.add_shifted(to, self.place(a), self.place(b), shift),
            Step::Truth(test) => self.asm.truth(to, self.test(test)),
            Step::Select(test, a, b) => self.asm.select(to, self.test(test), self.place(a), self.place(b)),
            Step::Widen { word, signed } => self.asm.widen(to, self.place(word), signed),
            Step::Long(op, a, b) => self.asm.long(op, to, self.place(a), self.place(b)),
            Step::LowWord(long) => self.asm.low_word(to, self.place(long)),
            Step::Load { offset, width, signed } => self.asm.load(to, offset, width, signed),
            _ => unreachable!("{step:?} gives no value"),
        }
    }

    fn emit_effect(&mut self, step: &Step) {
        match *step {
            Step::SetReg(reg, value) => {
                if self.place(value) != home_of(reg) {
                    self.vacate(reg);
                    self.asm.copy(home_of(reg), self.place(value));
                }
            }
            Step::SetField(Field::Word(offset), value) => self.asm.copy(Place::Core(offset), self.place(value)),
            Step::SetField(Field::Byte(offset), value) => self.asm.set_byte(offset, self.place(value)),
            Step::SetField(Field::Long(offset), value) => self.asm.copy_long(Place::Core(offset), self.place(value)),
            Step::StoreLong { offset, value } => self.asm.store_long(offset, self.place(value)),
            Step::SetNz(result) => self.asm.set_nz(self.place(result)),
            Step::SetCarry(carry) => self.asm.copy(Place::Core(offset_of!(Cpu, flags.c)), self.place(carry)),
            Step::SetOverflow(overflow) => self.asm.copy(Place::Core(offset_of!(Cpu, flags.v)), self.place(overflow)),
            Step::SetFlagsOf { subtract, a, b, flags } => {
                self.asm.set_flags_of(subtract, self.place(a), self.place(b), flags);
            }
            Step::Translate { base, offset, size, window, exit } => {
                let stub = self.slow_stub(exit);
                self.asm.translate(self.place(base), offset, size, window, stub);
            }
            Step::Store { offset, width, value } => self.asm.store(offset, width, self.place(value)),
            Step::Note { offset, value } => self.asm.note(offset, self.place(value)),
            Step::GiveUpIf(test, exit) => {
                let stub = self.slow_stub(exit);
                self.asm.near_jump_if(self.test(test), stub);
            }
            Step::Routine(exit, _) => self.asm.step_out(exit, self.thunks),
            Step::Resume => {
                if let Some(site) = self.resume_jump.take() {
                    self.land(site);
                }
            }
            Step::SkipUnless(test) => {
                let here = self.asm.code().position();
                let site = self.asm.near_jump_if(self.test(test).negated(), here);
                self.skips.push(site);
            }
            Step::EndSkip => {
                if let Some(site) = self.skips.pop() {
                    self.land(site);
                }
            }
            Step::BranchIf(test, edge) => {
                let test = self.test(test);
                self.edge(edge, |asm, stub| asm.far_jump_if(test, stub));
            }
            Step::Branch(edge) => {
                let start = self.asm.code().position();
                self.edge(edge, |asm, stub| asm.jump(stub));
                self.output.last_jump = Some(start);
            }
            Step::Call { callee, return_address } => self.edge(callee, |asm, stub| asm.call(stub, return_address)),
            Step::Indirect { target, kind, return_address, exit } => {
                self.emit_indirect(self.place(target), kind, return_address, exit);
            }
            _ => unreachable!("{step:?} gives a value"),
        }
    }

    fn emit_indirect(&mut self, target: Place, kind: Indirect, return_address: u32, exit: ExitId) {
        let variant = self.source.variant;
        let needs_landing_pad = variant.checks_branch_targets() && matches!(kind, Indirect::Exchange | Indirect::Call);
        let table = JumpTable::new(variant, needs_landing_pad);
        let stub = self.leaving_stub(exit);
        if kind == Indirect::Return {
            let unexpected = self.in_cold_code(|this| this.asm.look_up(target, table, None, stub));
            self.asm.return_if_expected(target, unexpected);
        } else {
            self.asm.look_up(target, table, (kind == Indirect::Call).then_some(return_address), stub);
        }
    }
}
