//! The NPU as a whole.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::config::{Family, Variant};
use crate::job::Runner;
use crate::kernels::{Engine, OnChip};
use crate::memory::{Bus, Memory, Port};
use crate::record::{Job, Recording};
use crate::registers::{self as reg, Effect, Registers};
#[cfg(feature = "serde")]
use crate::saved::{NpuState, StateError};
use crate::stream::StreamState;
use crate::threads::lock;
use crate::timing::MemoryTiming;

/// Which code computes the results. All give the same bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kernels {
    /// The fastest that the host can run: AVX-512, AVX2 or Neon if it has one, and else [`Portable`](Self::Portable).
    #[default]
    Fastest,
    /// Tuned code that needs no particular instructions.
    Portable,
    /// The plain code that defines the results. It uses one thread.
    Reference,
}

/// How the model works. Start from [`Options::default`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The most host threads to use, the caller's included. 0, the default, is one for each core, up to eight.
    pub threads: usize,
    /// Which code computes the results.
    pub kernels: Kernels,
    /// How much each [`Job`] tells about its operations.
    pub recording: Recording,
    /// The memory system that the cycle estimate assumes. The default has no delays.
    pub memory_timing: MemoryTiming,
    /// A job faults when it passes this much work, so that no stream can hang the host. The unit is the host's effort
    /// for a multiply-accumulate. The default is 2<sup>38</sup>, some hundred times a MobileNetV2.
    pub work_limit: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            threads: 0,
            kernels: Kernels::default(),
            recording: Recording::default(),
            memory_timing: MemoryTiming::default(),
            work_limit: 1 << 38,
        }
    }
}

/// Where a job's stream and regions are, for [`Npu::run`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Program {
    /// The address of the command stream, without the driver's `COP1` or `COP2` header.
    pub stream_address: u64,
    /// Its length in bytes.
    pub stream_size: u32,
    /// The port through which it is read.
    pub stream_port: Port,
    /// The address of each region. Vela puts constants in 0, the arena in 1 and fast scratch memory in 2.
    pub bases: [u64; 8],
    /// The port through which each region is reached.
    pub ports: [Port; 8],
}

impl Program {
    /// A program with every region at address 0, and everything behind the SRAM port.
    pub fn new(stream_address: u64, stream_size: u32) -> Program {
        Program { stream_address, stream_size, stream_port: Port::Sram, bases: [0; 8], ports: [Port::Sram; 8] }
    }
}

/// One NPU. A clone has the same state, and shares the original's threads and decoded weights.
///
/// Use [`run`](Self::run) to execute a stream, or put the NPU on a bus with the register methods: forward reads and
/// writes, call [`start`](Self::start) when a write asks for it, let time pass with [`advance`](Self::advance) and
/// watch [`interrupt`](Self::interrupt).
#[derive(Clone)]
pub struct Npu {
    options: Options,
    registers: Registers,
    state: StreamState,
    on_chip: OnChip,
    engine: Arc<Mutex<Engine>>,
}

impl Npu {
    /// An NPU that has just been reset.
    pub fn new(variant: Variant, options: Options) -> Npu {
        let registers = Registers::new(variant);
        let state = StreamState::new(variant);
        Npu { options, registers, state, on_chip: OnChip::default(), engine: Arc::default() }
    }

    /// Which NPU this is.
    pub fn variant(&self) -> Variant {
        self.state.variant
    }

    /// The options, which apply from the next job on.
    pub fn options_mut(&mut self) -> &mut Options {
        &mut self.options
    }

    /// Programs the registers as a driver would, and runs a job to its end. One that is under way is ended first.
    pub fn run(&mut self, memory: &mut dyn Memory, program: &Program) -> Job {
        self.finish();
        let attribute = |port| if port == Port::External { reg::FIRST_AXI1_ATTRIBUTE } else { 0 };
        let addresses = (reg::BASEP..).step_by(8).zip(program.bases).chain([(reg::QBASE, program.stream_address)]);
        for (offset, address) in addresses {
            self.write_register(offset, address as u32);
            self.write_register(offset + 4, (address >> 32) as u32);
        }
        if self.variant().family() == Family::U85 {
            self.write_register(reg::MEM_ATTR, 0);
            self.write_register(reg::MEM_ATTR + 4 * attribute(Port::External), reg::MEM_ATTR_EXTERNAL);
        }
        self.write_register(reg::QSIZE, program.stream_size);
        self.write_register(reg::QCONFIG, attribute(program.stream_port));
        let mut regioncfg = 0;
        for (region, &port) in program.ports.iter().enumerate() {
            regioncfg |= reg::regioncfg_field(region).place(attribute(port));
        }
        self.write_register(reg::REGIONCFG, regioncfg);
        self.write_register(reg::CMD, reg::CMD_START);
        let job = self.start(memory);
        self.finish();
        self.write_register(reg::CMD, reg::CMD_CLEAR_IRQ);
        job
    }

    fn finish(&mut self) {
        while let Some(cycles) = self.cycles_to_event() {
            self.advance(cycles);
        }
    }

    /// The 32-bit register at `offset`, if there is one and it is modelled. Reading has no side effects.
    pub fn read_register(&self, offset: u32) -> Option<u32> {
        self.registers.read(offset)
    }

    /// Writes the 32-bit register at `offset`.
    pub fn write_register(&mut self, offset: u32, value: u32) -> Effect {
        let effect = self.registers.write(offset, value);
        if effect == Effect::Reset {
            self.state = StreamState::new(self.variant());
            self.on_chip = OnChip::default();
        }
        effect
    }

    /// Starts the job that the registers describe, after a write gave [`Effect::Start`].
    ///
    /// The whole job is executed now, and `memory` holds its results. The status, the PMU's counts and the interrupt
    /// show its end once [`Job::cycles`] have passed.
    pub fn start(&mut self, memory: &mut dyn Memory) -> Job {
        let mut engine = lock(&self.engine);
        let bus = Bus { memory, regions: self.registers.regions() };
        let mut runner = Runner::new(bus, &mut self.state, &mut self.on_chip, &mut engine, &self.options);
        runner.pmu_mask_enabled = self.registers.pmu_obeys_stream();
        let outcome = runner.run(self.registers.queue());
        self.registers.begin(&outcome, self.on_chip.result_flag == Some(true));
        outcome.job
    }

    /// Lets `cycles` of the NPU's clock pass.
    pub fn advance(&mut self, cycles: u64) {
        self.registers.advance(cycles);
    }

    /// Cycles until the running job next raises the interrupt. `None` if no job is running.
    pub fn cycles_to_event(&self) -> Option<u64> {
        self.registers.cycles_to_event()
    }

    /// The level of the interrupt line.
    pub fn interrupt(&self) -> bool {
        self.registers.interrupt()
    }
}

#[cfg(feature = "serde")]
impl Npu {
    /// The state, a job in progress included. Such a job has already written its results, so save memory with it.
    pub fn save(&self) -> NpuState {
        NpuState {
            variant: self.variant(),
            registers: self.registers.save_words(),
            pmu: self.registers.save_pmu(),
            job: self.registers.save_job(),
            stream_registers: self.state.save(),
            on_chip: self.on_chip.save(),
        }
    }

    /// Takes on a state that the same variant saved, and keeps its own options.
    ///
    /// The state need not be trusted. If it is refused, the NPU stays as it was.
    pub fn load(&mut self, saved: NpuState) -> Result<(), StateError> {
        if saved.variant != self.variant() {
            return Err(StateError::OtherVariant { saved: saved.variant, actual: self.variant() });
        }
        let registers = Registers::load(&saved)?;
        let state = StreamState::load(saved.variant, &saved.stream_registers)?;
        let on_chip = OnChip::load(saved.on_chip)?;
        self.registers = registers;
        self.state = state;
        self.on_chip = on_chip;
        Ok(())
    }
}

// Callers move an NPU between threads, so a field that prevents that must not compile.
const _: () = {
    const fn assert_send<T: Send>() {}
    assert_send::<Npu>();
};

impl fmt::Debug for Npu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Npu").field("variant", &self.variant()).field("options", &self.options).finish_non_exhaustive()
    }
}
