//! A bit-exact model of the Arm Ethos-U55, U65 and U85 NPUs.
//!
//! The model sees what the hardware sees: registers, a command stream and memory. It gives the output bytes, exact bus
//! beats and an estimate of cycles. No stream can make it panic or hang; a bad one ends in a [`Fault`].
//!
//! [`Npu::run`] executes one stream against a [`Memory`]:
//!
//! ```
//! use npu_model::{Npu, Options, Program};
//!
//! // A stream that copies four bytes from offset 0x40 to offset 0x50 of region 0.
//! let stream: [u32; 8] = [0x4030, 0x40, 0x4031, 0x50, 0x4032, 4, 0x0010, 0xFFFF_0000];
//! let mut memory: Vec<u8> = stream.iter().flat_map(|word| word.to_le_bytes()).collect();
//! memory.resize(0x60, 0);
//! memory[0x40..0x44].copy_from_slice(b"data");
//!
//! let mut npu = Npu::new("ethos-u55-128".parse()?, Options::default());
//! let job = npu.run(&mut memory, &Program::new(0, 32));
//!
//! assert_eq!(job.fault, None);
//! assert_eq!(&memory[0x50..0x54], b"data");
//! assert_eq!(job.beats.sram_write, 1);
//! # Ok::<(), npu_model::UnknownVariant>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | put the NPU on a simulated bus, under a real driver | the register methods of [`Npu`] |
//! | see each operation's ranges, cycles and output | [`Options::recording`] and [`Job::operations`] |
//! | learn which rules of the hardware a stream breaks | [`Job::violations`] and [`Job::hazards`] |
//! | describe the memory system for the cycle estimate | [`MemoryTiming`] |
//! | read a stream without running it | [`disassemble`] and [`region_sizes`] |
//! | store the NPU's state in a file | `Npu::save` and `Npu::load`, with the feature `serde` |
//!
//! `cargo run -p npu-model --example max_pool` assembles a stream, lists it and runs it.
//!
//! Results have been checked against the reference interpreters that Arm's Vela compiler is tested with, on streams from
//! Vela 5.2. None has been compared with a chip or with Arm's own models.
#![warn(missing_docs)]

mod access;
mod blocks;
mod config;
mod dma;
mod fault;
mod field;
mod hazard;
mod job;
mod kernels;
mod layout;
mod memory;
mod npu;
mod op;
mod record;
mod registers;
#[cfg(feature = "serde")]
mod saved;
mod scale;
mod stream;
mod threads;
mod timing;
mod violation;
mod weights;

pub use access::{Access, Extent};
pub use config::{Family, UnknownVariant, Variant};
pub use fault::{Fault, FaultKind};
pub use hazard::Hazard;
pub use kernels::Tensor;
pub use layout::{ElementType, Shape};
pub use memory::{Memory, Port, Role};
pub use npu::{Kernels, Npu, Options, Program};
pub use record::{Job, Operation, Recording};
pub use registers::Effect;
#[cfg(feature = "serde")]
pub use saved::{NpuState, StateError};
pub use stream::{Line, disassemble, region_sizes};
pub use timing::{Beats, Bound, MemoryTiming, PortTiming};
pub use violation::{Violation, ViolationKind};
