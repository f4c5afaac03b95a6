//! Chooses, block by block, what runs the code.

use emu_base::Error;
use emu_isa::Condition;

use super::blocks::{Blocks, Insn};
use super::jit::{Jit, Policy};
use super::{Cpu, Trap, interp};
use crate::bus::Bus;

/// How code is run. Every engine gives the same results and counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// The fastest mix for the firmware at hand
    #[default]
    Auto,
    /// The interpreter alone
    Interp,
    /// The interpreter, with warm and hot code compiled
    Jit,
    /// Unicorn for the code that it gets right, the interpreter for the rest
    Unicorn,
    /// For tests, in debug builds: Cranelift compiles every block before its first run
    JitEager,
    /// For tests, in debug builds: the same once a block has run a few times, so that regions have loops and calls
    JitEarly,
    /// For tests, in debug builds: the quick tier compiles every block before its first run
    QuickEager,
    /// For tests, in debug builds: the same after its second, so that its windows are known
    QuickEarly,
    /// For tests, in debug builds: `auto`, with thresholds so low that a short program reaches the compiler's thread
    AutoEarly,
}

/// What runs code in the interpreter's place where it can.
enum Accelerator {
    None,
    Jit(Box<Jit>),
    #[cfg(feature = "unicorn")]
    Unicorn(super::unicorn::UnicornEngine),
}

/// Belongs to one bus for life, because engines keep pointers into its memory. They panic if they are given another.
pub struct Executor {
    pub blocks: Blocks,
    accelerator: Accelerator,
}

impl Executor {
    pub fn new(engine: Engine) -> Result<Self, Error> {
        let jit = |policy| Accelerator::Jit(Box::new(Jit::new(policy)));
        let accelerator = match engine {
            #[cfg(feature = "unicorn")]
            Engine::Unicorn => Accelerator::Unicorn(super::unicorn::UnicornEngine::new()?),
            #[cfg(not(feature = "unicorn"))]
            Engine::Unicorn => {
                let problem = "this build has no Unicorn; use another --engine, or build with the `unicorn` feature";
                return Err(Error::new(emu_base::ErrorKind::Usage, problem));
            }
            Engine::Interp => Accelerator::None,
            // Unicorn would cost more than it gains here: see docs/performance.md.
            Engine::Auto | Engine::Jit => jit(Policy::USUAL),
            Engine::JitEager => jit(Policy::regions_only(0)),
            Engine::JitEarly => jit(Policy::regions_only(3)),
            Engine::QuickEager => jit(Policy::quick_only(0)),
            Engine::QuickEarly => jit(Policy::quick_only(1)),
            Engine::AutoEarly => jit(Policy::EARLY),
        };
        Ok(Self { blocks: Blocks::default(), accelerator })
    }

    /// How many instructions Unicorn itself has run.
    #[cfg(test)]
    pub fn unicorn_instructions(&self) -> u64 {
        match &self.accelerator {
            #[cfg(feature = "unicorn")]
            Accelerator::Unicorn(unicorn) => unicorn.instructions,
            _ => 0,
        }
    }

    /// All zero on an engine that does not compile.
    #[cfg(test)]
    pub fn jit_statistics(&self) -> super::jit::Statistics {
        match &self.accelerator {
            Accelerator::Jit(jit) => jit.statistics,
            _ => Default::default(),
        }
    }

    /// Waits until the region in flight is compiled, without installing it. Returns false if there is none.
    #[cfg(test)]
    pub fn wait_for_compiler(&self) -> bool {
        matches!(&self.accelerator, Accelerator::Jit(jit) if jit.wait_for_compiler())
    }

    /// Runs to the deadline or a trap.
    #[inline]
    pub fn run(&mut self, cpu: &mut Cpu, bus: &mut Bus) -> Result<(), Trap> {
        cpu.open_tape();
        let outcome = self.run_blocks(cpu, bus);
        cpu.catch_up(bus);
        outcome
    }

    fn run_blocks(&mut self, cpu: &mut Cpu, bus: &mut Bus) -> Result<(), Trap> {
        self.blocks.drop_overwritten(&mut bus.memory);
        if let Accelerator::Jit(jit) = &mut self.accelerator {
            return jit.run(&mut self.blocks, cpu, bus);
        }
        while cpu.clock.instructions < cpu.deadline {
            let id = self.blocks.at_pc(cpu, &mut bus.memory)?;
            if self.blocks[id].breakpoint {
                return Err(Trap::HostBreakpoint);
            }
            match &mut self.accelerator {
                #[cfg(feature = "unicorn")]
                Accelerator::Unicorn(unicorn) if cpu.flow.get().is_none() && !cpu.timing.is_on() => {
                    unicorn.run(cpu, bus, &mut self.blocks, id)?
                }
                _ => interp::run(cpu, bus, &self.blocks[id].insns)?,
            }
        }
        Ok(())
    }

    /// Interprets to the deadline or a trap, calling `after` with each instruction and whether its condition passed.
    /// With `pass_breakpoint`, a breakpoint on the first instruction does not stop it.
    pub fn run_stepping(
        &mut self,
        cpu: &mut Cpu,
        bus: &mut Bus,
        mut pass_breakpoint: bool,
        mut after: impl FnMut(&Insn, bool, &mut Cpu, &mut Bus),
    ) -> Result<(), Trap> {
        self.blocks.drop_overwritten(&mut bus.memory);
        cpu.open_tape();
        while cpu.clock.instructions < cpu.deadline {
            let id = self.blocks.at_pc(cpu, &mut bus.memory)?;
            if self.blocks[id].breakpoint && !pass_breakpoint {
                return Err(Trap::HostBreakpoint);
            }
            pass_breakpoint = false;
            for insn in &self.blocks[id].insns {
                let executed = insn.condition == Condition::ALWAYS || cpu.flags.satisfy(insn.condition);
                interp::run(cpu, bus, std::slice::from_ref(insn))?;
                after(insn, executed, cpu, bus);
                cpu.catch_up(bus);
                if cpu.clock.instructions >= cpu.deadline {
                    break;
                }
            }
        }
        Ok(())
    }
}
