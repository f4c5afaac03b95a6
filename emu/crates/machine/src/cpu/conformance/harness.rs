//! Runs cases inside tests/isa/harness.S, on our machine or on QEMU.

use std::path::PathBuf;
use std::process::Command;

use emu_testing::Random;
use emu_testing::tools::{root, tool};

use crate::bus::{Bus, RamSpec};
use crate::cpu::{CoreConfig, Engine};
use crate::machine::{Limits, Machine, Stop};

pub const SCRATCH: u32 = 0x2000_4000;
/// Filled with UDF instructions, as far as any branch can reach from a case's code.
pub const FIELD: u32 = 0x6000_0000;
const FIELD_SIZE: usize = 34 << 20;
pub const STUBS: u32 = 0x6100_0000;
pub const STUB_SPACING: u32 = 0x2000;
const INPUT: u32 = 0x6400_0000;
const HEADER_SIZE: usize = 16;
pub const UDF: u16 = 0xDE00;

pub type Code = [u16; 16];

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct State(pub [u32; 128]);

impl State {
    pub const PC: usize = 15;
    pub const XPSR: usize = 16;
    pub const FPSCR: usize = 17;
    pub const VPR: usize = 18;
    pub const CONTROL: usize = 19;
    pub const CFSR: usize = 31;
    pub const S0: usize = 32;
    pub const MEMORY: usize = 64;

    pub fn name(index: usize) -> String {
        let named = "sp lr pc xpsr fpscr vpr control primask basepri psplim psp_ns msplim msp_ns control_ns primask_ns \
                     basepri_ns faultmask_ns ipsr cfsr";
        match index {
            0..13 => format!("r{index}"),
            13..Self::S0 => named.split_whitespace().nth(index - 13).unwrap().into(),
            Self::S0..Self::MEMORY => format!("s{}", index - Self::S0),
            _ => format!("[{:#x}]", SCRATCH as usize + 4 * (index - Self::MEMORY)),
        }
    }

    pub fn digest(&self) -> u32 {
        self.0.iter().fold(0, |digest, &word| Random(digest ^ u64::from(word)).next()) as u32
    }
}

#[derive(Clone)]
pub struct Case {
    pub word: u32,
    pub code: Code,
    pub state: State,
}

/// All batches must be of one size. A case's place in its batch gives the address of its code.
fn input(batches: &[Vec<Case>], write_file: bool) -> Vec<u8> {
    let header = [batches.len() as u32, batches[0].len() as u32, write_file.into(), 0];
    let mut bytes = bytemuck::bytes_of(&header).to_vec();
    for batch in batches {
        assert_eq!(batch.len(), batches[0].len());
        for case in batch {
            bytes.extend_from_slice(bytemuck::bytes_of(&case.code));
        }
        for case in batch {
            bytes.extend_from_slice(bytemuck::bytes_of(&case.state.0));
        }
    }
    bytes
}

fn results(output: &[u8], batch_size: usize) -> Vec<State> {
    let batches = output[HEADER_SIZE..].chunks(batch_size * (size_of::<Code>() + size_of::<State>()));
    let states = batches.flat_map(|batch| batch[batch_size * size_of::<Code>()..].chunks(size_of::<State>()));
    states.map(|state| State(bytemuck::pod_read_unaligned(state))).collect()
}

/// The immediates vary, so that a literal load shows which address it read.
fn field() -> Vec<u8> {
    let mut random = Random(0);
    let piece: Vec<u16> = (0..4096).map(|_| UDF | random.below(256) as u16).collect();
    bytemuck::cast_slice(&piece).repeat(FIELD_SIZE / 8192)
}

fn harness_path() -> PathBuf {
    root().join("tests/isa/harness.elf")
}

pub fn run_on_emu(batches: &[Vec<Case>], engine: Engine) -> Vec<State> {
    let mut bus = Bus::default();
    let mut input = input(batches, false);
    for (base, size) in [(0, 512 << 10), (0x2000_0000, 512 << 10), (FIELD, 1 << 30)] {
        let spec = RamSpec { name: format!("{base:#x}"), size, fill: [0; 2], npu_reachable: false, read_only: false };
        let ram = bus.memory.add_ram(spec);
        bus.memory.map_ram(ram, base).unwrap();
    }
    let harness = std::fs::read(harness_path()).unwrap();
    let segment = goblin::elf::Elf::parse(&harness).unwrap().program_headers[0].file_range();
    bus.memory.write(0, &harness[segment]).unwrap();
    bus.memory.write(FIELD, &field()).unwrap();
    bus.memory.write(INPUT, &input).unwrap();

    let mut machine = Machine::new(CoreConfig { priority_bits: 8, ..CoreConfig::default() }, bus, engine, 0).unwrap();
    machine.reset();
    let limit = 1000 * (1 + batches.len() * batches[0].len()) as u64;
    let stop = machine.run(&Limits { instructions: Some(limit), ..Limits::default() }, &mut []);
    let unfinished = machine.bus.memory.read_u32(INPUT).unwrap() as usize;
    let last_word = batches[(batches.len() - unfinished).max(1) - 1][0].word;
    assert!(stop == Stop::Asleep && unfinished == 0, "{stop:?} in the batch that starts with {last_word:#x}");
    machine.bus.memory.read(INPUT, &mut input).unwrap();
    results(&input, batches[0].len())
}

pub fn run_on_qemu(batches: &[Vec<Case>]) -> Option<Vec<State>> {
    let mut qemu = Command::new(tool("qemu-system-arm")?);
    let folder = tempfile::tempdir().unwrap();
    for (name, address, bytes) in [("field.bin", FIELD, field()), ("input.bin", INPUT, input(batches, true))] {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        qemu.args(["-device", &format!("loader,file={name},addr={address:#x},force-raw=on")]);
    }
    qemu.args("-M mps3-an547 -display none -monitor none -serial none -semihosting -kernel".split(' '));
    assert!(qemu.arg(harness_path()).current_dir(&folder).status().unwrap().success());
    Some(results(&std::fs::read(folder.path().join("results.bin")).unwrap(), batches[0].len()))
}
