//! Saves and loads the sticky registers.

use std::collections::BTreeMap;

use super::state::REGISTERS;
use super::{Command, StreamState, opcodes as op};
use crate::config::Variant;
use crate::saved::StateError;

impl StreamState {
    pub fn save(&self) -> BTreeMap<u16, u64> {
        let opcodes = (0..REGISTERS as u16).flat_map(|index| [op::CMD0_REGISTERS | index, op::PAYLOAD | index]);
        opcodes.map(|opcode| (opcode, self.value(opcode))).filter(|&(_, value)| value != 0).collect()
    }

    /// Sets each register as a command would, so that only a state that a stream could make is taken.
    pub fn load(variant: Variant, saved: &BTreeMap<u16, u64>) -> Result<StreamState, StateError> {
        let mut state = StreamState::new(variant);
        for (&opcode, &value) in saved {
            let name = match op::name(variant.family(), opcode) {
                Some(name) if op::sets_register(opcode) => name,
                _ => return Err(StateError::corrupt(format!("opcode {opcode:#x} sets no register of an {variant}"))),
            };
            let parameter = if opcode & op::PAYLOAD == 0 { value } else { value >> 32 };
            let Ok(parameter) = parameter.try_into() else {
                return Err(StateError::corrupt(format!("{value:#x} does not fit {name}")));
            };
            state.set(Command { name, opcode, parameter, payload: value as u32 });
        }
        Ok(state)
    }
}
