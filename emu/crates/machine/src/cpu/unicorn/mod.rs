//! The `unicorn` engine: Unicorn runs the blocks that it gets exactly right, and the interpreter runs the rest.
//!
//! Unicorn only borrows the core registers. A hook at the start of each block counts its instructions, or stops
//! before it if it has not passed the gate or would overrun the deadline. Unicorn takes no fault and reaches no
//! device: it stops at the instruction, which the interpreter then runs.

mod gate;
mod pages;

use emu_base::{Error, ErrorKind};
use emu_isa::Op;
use gate::Conditions;
use pages::Pages;
use rustc_hash::FxHashMap;
use unicorn_engine::{Arch, ArmCpuModel, MemType, Mode, RegisterARM, TlbEntry, TlbType, Unicorn, uc_error};

use super::blocks::{BlockId, Blocks, Insn};
use super::{Cpu, ItState, Reg, Trap, interp};
use crate::bus::{Bus, Direction};

/// The size of Unicorn's pages.
const PAGE: u32 = 1024;
/// The heat of a block that Unicorn must not run.
const REFUSED: u32 = u32::MAX;
const EPSR_THUMB: u64 = 1 << 24;

type Core = Unicorn<'static, Shared>;

/// A block that has passed the gate.
struct Admitted {
    id: BlockId,
    bytes: u32,
    instructions: u32,
    conditions: Conditions,
}

/// Why Unicorn stopped.
#[derive(Clone, Copy, Default)]
enum Exit {
    /// It raised an exception, at an instruction or after a branch.
    #[default]
    Exception,
    /// Before the block at this address.
    Gate(u32),
    /// Before a block that it cuts differently from our decoder.
    Disagreement(u32, BlockId),
    /// Before a block in a page with no admitted code.
    NoCode,
    /// At an instruction that needs this page.
    NoData(u32, Direction),
}

/// What the hooks work with.
#[derive(Default)]
struct Shared {
    /// By address and protection context.
    admitted: FxHashMap<(u32, u8), Admitted>,
    pages: Pages,
    context: u8,
    stack_limit: u32,
    trap_divide_by_zero: bool,
    /// How many more instructions may start.
    budget: u64,
    /// The block that started last.
    last: Option<BlockId>,
    exit: Exit,
}

/// Runs on one bus only: [`pages`] has the contract.
pub struct UnicornEngine {
    core: Core,
    /// The generation of the blocks and the protection epoch in which blocks were admitted.
    admitted_in: (u64, u64),
    window_epoch: u64,
    /// How many instructions Unicorn itself has run.
    pub instructions: u64,
}

impl UnicornEngine {
    pub fn new() -> Result<Self, Error> {
        let core = new_core().map_err(cannot_start)?;
        Ok(Self { core, admitted_in: (0, 0), window_epoch: 0, instructions: 0 })
    }

    /// Runs the block `id`, which is at the PC, and perhaps more.
    #[inline]
    pub fn run(&mut self, cpu: &mut Cpu, bus: &mut Bus, blocks: &mut Blocks, id: BlockId) -> Result<(), Trap> {
        let is_strict = cpu.variant.traps_unaligned() || cpu.variant.checks_branch_targets();
        if blocks[id].heat == REFUSED || is_strict || !self.may_enter(cpu, bus, blocks, id) {
            return interp::run(cpu, bus, &blocks[id].insns);
        }
        let before = cpu.clock.instructions;
        let unfinished = self.enter(cpu, bus, blocks);
        self.instructions += cpu.clock.instructions - before;
        match unfinished {
            Some((id, index)) => interp::run(cpu, bus, &blocks[id].insns[index..]),
            None if cpu.clock.instructions == before => interp::run(cpu, bus, &blocks[id].insns),
            None => Ok(()),
        }
    }

    fn may_enter(&mut self, cpu: &Cpu, bus: &mut Bus, blocks: &mut Blocks, id: BlockId) -> bool {
        let now = (blocks.generation(), cpu.system.protection_epoch);
        if self.admitted_in != now {
            self.admitted_in = now;
            self.core.get_data_mut().admitted.clear();
        }
        let key = (cpu.pc, cpu.context);
        // Inside an IT block the same address is another block, which the gate refuses.
        let is_admitted = !cpu.it.is_active() && self.core.get_data().admitted.contains_key(&key);
        if !is_admitted && self.admit(bus, blocks, id, key).is_none() {
            blocks[id].heat = REFUSED;
            return false;
        }
        let block = &self.core.get_data().admitted[&key];
        cpu.deadline - cpu.clock.instructions >= block.instructions.into()
            && block.conditions.hold(|register| cpu.reg(register), cpu.stack_limit, cpu.trap_divide_by_zero)
    }

    fn admit(&mut self, bus: &mut Bus, blocks: &mut Blocks, id: BlockId, key: (u32, u8)) -> Option<()> {
        let block = &mut blocks[id];
        let conditions = Conditions::of(&block.insns)?;
        let code = bus.memory.slice(block.address(), block.size() as usize)?;
        pages::copy_code(&mut self.core, block.address(), code).ok()?;
        block.translated = true;
        let admitted = Admitted { id, bytes: block.size(), instructions: block.insns.len() as u32, conditions };
        self.core.get_data_mut().admitted.insert(key, admitted);
        Some(())
    }

    /// Lets Unicorn run from the PC. If it stops inside a block, returns that block and the index of the instruction.
    fn enter(&mut self, cpu: &mut Cpu, bus: &mut Bus, blocks: &mut Blocks) -> Option<(BlockId, usize)> {
        self.prepare(cpu, bus).ok()?;
        // An error is how Unicorn says that it needs the interpreter; the hooks have noted why.
        self.core.emu_start(u64::from(cpu.pc) | 1, 0, 0, 0).ok();
        let Shared { exit, last, budget, .. } = *self.core.get_data();
        let pc = match exit {
            Exit::Gate(address) | Exit::Disagreement(address, _) => address,
            _ => read(&self.core, RegisterARM::PC),
        };
        self.avoid_next_time(exit, cpu, bus, blocks);

        // If no block started, nothing has changed.
        let id = last?;
        let insns = &blocks[id].insns;
        let xpsr = read(&self.core, RegisterARM::XPSR);
        let thumb = u64::from(xpsr) & EPSR_THUMB != 0;
        for (number, value) in cpu.r[..15].iter_mut().enumerate() {
            *value = read(&self.core, core_register(number));
        }
        cpu.flags.set_apsr(xpsr);
        cpu.clock.instructions = cpu.deadline - budget;

        // After any other exit, a PC inside the block is only the target of its branch.
        let may_be_unfinished = matches!(exit, Exit::Exception | Exit::NoData(..));
        if may_be_unfinished && let Some(index) = insns.iter().position(|insn| insn.address == pc) {
            // The hook counted the whole block when it started.
            cpu.clock.instructions -= (insns.len() - index) as u64;
            if thumb {
                cpu.pc = pc;
                cpu.it = insns[index].it_before;
                return Some((id, index));
            }
        }
        complete_branch(cpu, &insns[insns.len() - 1], pc, thumb);
        None
    }

    /// Removes the cause of an exit, where it is one that would otherwise come again.
    fn avoid_next_time(&mut self, exit: Exit, cpu: &Cpu, bus: &mut Bus, blocks: &mut Blocks) {
        match exit {
            Exit::Disagreement(address, id) => {
                blocks[id].heat = REFUSED;
                self.core.get_data_mut().admitted.remove(&(address, cpu.context));
            }
            // A page that cannot be mapped stays with the interpreter.
            Exit::NoData(page, direction) => _ = pages::map_data(&mut self.core, cpu, bus, page, direction),
            Exit::Exception | Exit::Gate(_) | Exit::NoCode => {}
        }
    }

    /// Gives Unicorn the core's registers, and its hooks what they decide by.
    fn prepare(&mut self, cpu: &Cpu, bus: &Bus) -> Result<(), uc_error> {
        let shared = self.core.get_data_mut();
        shared.pages.assert_same_memory(&bus.memory);
        let windows_closed = self.window_epoch != bus.memory.window_epoch();
        let context_changed = shared.context != cpu.context;
        self.window_epoch = bus.memory.window_epoch();
        shared.context = cpu.context;
        shared.stack_limit = cpu.stack_limit;
        shared.trap_divide_by_zero = cpu.trap_divide_by_zero;
        shared.budget = cpu.deadline - cpu.clock.instructions;
        shared.last = None;
        shared.exit = Exit::Exception;
        if windows_closed {
            shared.pages.unmap_data();
        }
        if windows_closed || context_changed {
            self.core.ctl_flush_tlb()?;
        }
        for (number, value) in cpu.r[..15].iter().enumerate() {
            self.core.reg_write(core_register(number), (*value).into())?;
        }
        self.core.reg_write(RegisterARM::XPSR_NZCVQG, u64::from(cpu.flags.apsr()) | EPSR_THUMB)
    }
}

pub fn cannot_start(error: uc_error) -> Error {
    Error::new(ErrorKind::Usage, format!("the engine cannot start on this host: Unicorn failed with {error:?}"))
}

/// Moves the core past `branch`, which Unicorn has taken to `target` with EPSR.T equal to `thumb`.
fn complete_branch(cpu: &mut Cpu, branch: &Insn, target: u32, thumb: bool) {
    cpu.pc = branch.address;
    cpu.next_pc = target;
    // Unicorn knows nothing of our exceptions, so an interworking branch (BXWritePC) is made again here: its target
    // may be an EXC_RETURN or FNC_RETURN value, or may clear EPSR.T.
    let is_interworking = matches!(branch.op, Op::BranchExchange { .. } | Op::LoadPc { .. } | Op::LoadMultiple { .. });
    if is_interworking || !thumb {
        cpu.exchange(target | u32::from(thumb));
    }
    cpu.pc = cpu.next_pc;
    // The gate admits no block that ends inside an IT block.
    cpu.it = ItState(0);
}

impl Drop for UnicornEngine {
    fn drop(&mut self) {
        tracing::info!("Unicorn ran {} instructions, and the interpreter the rest", self.instructions);
    }
}

fn new_core() -> Result<Core, uc_error> {
    let mut core = Unicorn::new_with_data(Arch::ARM, Mode::THUMB | Mode::MCLASS, Shared::default())?;
    core.ctl_set_cpu_model(ArmCpuModel::CORTEX_M33.into())?;
    core.ctl_set_tlb_type(TlbType::VIRTUAL)?;
    // With a list of exits, and that empty, no code is translated again at each start.
    core.ctl_exits_enable()?;
    pages::map_code_area(&mut core)?;
    core.add_block_hook(1, 0, start_block)?;
    core.add_tlb_hook(1, 0, find_page)?;
    Ok(core)
}

fn core_register(number: usize) -> i32 {
    match number {
        13 => RegisterARM::SP.into(),
        14 => RegisterARM::LR.into(),
        _ => i32::from(RegisterARM::R0) + number as i32,
    }
}

fn read(core: &Unicorn<Shared>, register: impl Into<i32>) -> u32 {
    core.reg_read(register).expect("every Arm core has this register") as u32
}

/// The block hook: counts the block's instructions, or stops before it.
fn start_block(core: &mut Unicorn<Shared>, address: u64, bytes: u32) {
    let shared = core.get_data();
    let address = address as u32;
    let value_of = |register: Reg| if register == Reg::ZERO { 0 } else { read(core, core_register(register.index())) };
    let exit = match shared.admitted.get(&(address, shared.context)) {
        Some(block) if block.bytes != bytes => Exit::Disagreement(address, block.id),
        Some(block)
            if shared.budget >= block.instructions.into()
                && block.conditions.hold(value_of, shared.stack_limit, shared.trap_divide_by_zero) =>
        {
            let id = block.id;
            let instructions = block.instructions;
            let shared = core.get_data_mut();
            shared.budget -= u64::from(instructions);
            shared.last = Some(id);
            return;
        }
        _ => Exit::Gate(address),
    };
    core.get_data_mut().exit = exit;
    core.emu_stop().expect("a running core can be stopped");
}

/// The TLB hook. `None` stops Unicorn at the instruction.
fn find_page(core: &mut Unicorn<Shared>, page: u64, access: MemType) -> Option<TlbEntry> {
    let shared = core.get_data_mut();
    let page = page as u32;
    if access == MemType::FETCH {
        let entry = shared.pages.code(page);
        if entry.is_none() {
            shared.exit = Exit::NoCode;
        }
        return entry;
    }
    let direction = if access == MemType::WRITE { Direction::Write } else { Direction::Read };
    let Some(entry) = shared.pages.data(page, shared.context, direction) else {
        shared.exit = Exit::NoData(page, direction);
        return None;
    };
    // Unicorn has stored the IT state of this instruction, and would apply it to the next block.
    core.reg_write(RegisterARM::EPSR, EPSR_THUMB).expect("every M-profile core has an EPSR");
    Some(entry)
}
