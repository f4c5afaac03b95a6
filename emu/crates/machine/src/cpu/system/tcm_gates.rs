//! The gates that divide each TCM into Secure and Non-secure blocks: the ITGU and the DTGU.
//!
//! The registers are those of CMSIS's `core_cm55.h`. Left out: the pins that lock them.

use serde::{Deserialize, Serialize};

use crate::bus::Bus;
use crate::bus::gates::{BlockGate, GateKind, Response};
use crate::cpu::{CoreConfig, Cpu};

/// The ITGU's registers, and then the DTGU's.
pub const FIRST: u32 = 0xE001_E500;
pub const END: u32 = FIRST + 2 * STRIDE;
const STRIDE: u32 = 0x100;

const CTRL: u32 = 0x00;
const CFG: u32 = 0x04;
const LUT: u32 = 0x10;
const LUT_END: u32 = LUT + 4 * LUT_WORDS as u32;
const LUT_WORDS: usize = 16;

/// DBFEN: the core takes a BusFault. DEREN: another master gets an error.
const CTRL_FAULTS_CORE: u32 = 1 << 0;
const CTRL_FAULTS_OTHERS: u32 = 1 << 1;
const CFG_NUMBLKS_SHIFT: u32 = 8;
const CFG_PRESENT: u32 = 1 << 31;

/// Blocks are larger only where the table could not cover the TCM otherwise.
const USUAL_BLOCK_SIZE: u32 = 2 << 10;
const LARGEST_TCM: u32 = 16 << 20;

const KINDS: [GateKind; 2] = [GateKind::Itgu, GateKind::Dtgu];

#[derive(Clone, Serialize, Deserialize)]
pub struct TcmGate {
    control: u32,
    table: [u32; LUT_WORDS],
    is_written: bool,
}

impl Default for TcmGate {
    fn default() -> Self {
        Self { control: CTRL_FAULTS_CORE | CTRL_FAULTS_OTHERS, table: [0; LUT_WORDS], is_written: false }
    }
}

/// The size of a block, and how many there are.
fn geometry(tcm_size: u32) -> (u32, u32) {
    let size = tcm_size.clamp(USUAL_BLOCK_SIZE, LARGEST_TCM).next_power_of_two();
    let block_size = USUAL_BLOCK_SIZE.max(size / (32 * LUT_WORDS as u32));
    (block_size, size / block_size)
}

fn tcm_sizes(config: &CoreConfig) -> [u32; 2] {
    [config.itcm_size, config.dtcm_size]
}

/// Puts a gate before each TCM on the bus.
pub fn add_tcm_gates(config: &CoreConfig, bus: &mut Bus) {
    for (index, (name, memory)) in [("the ITGU", "itcm"), ("the DTGU", "dtcm")].into_iter().enumerate() {
        let (block_size, blocks) = geometry(tcm_sizes(config)[index]);
        let bank = 0..block_size * blocks;
        let gate = BlockGate::new(name, KINDS[index], bus.memory.named(memory), vec![bank], block_size);
        bus.memory.gates.add(gate);
    }
}

impl Cpu {
    pub(super) fn read_tcm_gate(&self, address: u32) -> Option<u32> {
        let index = ((address - FIRST) / STRIDE) as usize;
        let gate = &self.system.tcm_gates[index];
        let tcm_size = tcm_sizes(&self.config)[index];
        let (block_size, blocks) = geometry(tcm_size);
        Some(match address % STRIDE {
            CTRL => gate.control,
            CFG if tcm_size == 0 => 0,
            CFG => CFG_PRESENT | blocks.ilog2() << CFG_NUMBLKS_SHIFT | (block_size.ilog2() - 5),
            offset @ LUT..LUT_END => gate.table[(offset - LUT) as usize / 4],
            _ => return None,
        })
    }

    pub(super) fn write_tcm_gate(&mut self, bus: &mut Bus, address: u32, value: u32) {
        let index = ((address - FIRST) / STRIDE) as usize;
        let gate = &mut self.system.tcm_gates[index];
        let (_, blocks) = geometry(tcm_sizes(&self.config)[index]);
        match address % STRIDE {
            CTRL => gate.control = value & (CTRL_FAULTS_CORE | CTRL_FAULTS_OTHERS),
            offset @ LUT..LUT_END => {
                let word = (offset - LUT) / 4;
                let blocks_in_word = blocks.saturating_sub(32 * word).min(32);
                gate.table[word as usize] = value & u32::MAX.unbounded_shr(32 - blocks_in_word);
                gate.is_written = true;
            }
            _ => return,
        }
        self.publish_tcm_gates(bus);
        self.end_slice();
    }

    pub(super) fn note_sau_change(&self, bus: &mut Bus) {
        if self.system.tcm_gates.iter().any(|gate| gate.is_written) {
            self.publish_tcm_gates(bus);
        }
    }

    /// Gives the bus the gates' rules.
    pub fn publish_tcm_gates(&self, bus: &mut Bus) {
        for (kind, own) in KINDS.into_iter().zip(&self.system.tcm_gates) {
            let Some(id) = bus.memory.gates.find(kind) else { continue };
            let gate = bus.change_gates().gate_mut(id);
            gate.table = (0..).zip(own.table).filter(|&(_, word)| word != 0).collect();
            gate.response_to_core = Response::bus_error_if(own.control & CTRL_FAULTS_CORE != 0);
            gate.response_to_others = Response::bus_error_if(own.control & CTRL_FAULTS_OTHERS != 0);
            gate.is_written = own.is_written;
            gate.is_set_up = own.is_written && self.system.sau.is_set_up();
        }
    }
}
