//! All that is on the bus, as plain data.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ram::SavedChunks;
use super::signals::SavedSignals;
use super::{Bus, DeviceId};
use crate::clock::END_OF_TIME;
use crate::{BadState, ensure};

/// Memories and devices go by their names in the platform file. The host and the findings are no part of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct BusState {
    memories: BTreeMap<String, SavedChunks>,
    devices: BTreeMap<String, SavedDevice>,
    signals: SavedSignals,
}

#[derive(Clone, Serialize, Deserialize)]
struct SavedDevice {
    #[serde(with = "serde_bytes")]
    state: Vec<u8>,
    wake_at: Option<u64>,
}

impl BusState {
    /// The pieces of memory that it holds, which it may share with other states.
    pub fn chunks(&self) -> impl Iterator<Item = &Arc<[u8]>> {
        self.memories.values().flat_map(BTreeMap::values).map(|chunk| &chunk.0)
    }
}

impl Bus {
    /// Memory that is the same as in `earlier` is shared with it.
    pub(crate) fn save(&self, earlier: Option<&BusState>) -> BusState {
        let mut memories = BTreeMap::new();
        for ram in &self.memory.rams {
            let earlier_chunks = earlier.and_then(|earlier| earlier.memories.get(&ram.spec.name));
            memories.insert(ram.spec.name.clone(), ram.save(earlier_chunks));
        }
        let mut devices = BTreeMap::new();
        for slot in &self.slots {
            let state = slot.device.as_ref().map(|device| device.encode_state()).unwrap_or_default();
            devices.insert(slot.name.clone(), SavedDevice { state, wake_at: slot.wake_at });
        }
        BusState { memories, devices, signals: self.signals.save() }
    }

    /// `now` is the cycle at which the state was saved. After a failure the bus is half loaded.
    pub(crate) fn load(&mut self, state: &BusState, now: u64) -> Result<(), BadState> {
        self.load_memories(&state.memories)?;
        ensure(state.devices.len() == self.slots.len(), "the number of devices")?;
        for slot in &mut self.slots {
            let name = &slot.name;
            let saved = state.devices.get(name).ok_or_else(|| BadState(format!("the device {name} is missing")))?;
            ensure(saved.wake_at.is_none_or(|at| at <= END_OF_TIME), "a device's timer")?;
            slot.wake_at = saved.wake_at;
            if let Some(device) = &mut slot.device {
                device.load_encoded_state(&saved.state, now).map_err(|bad| bad.within(name))?;
            }
        }
        self.find_next_wake();
        self.signals.load(&state.signals);
        self.change_gates().forget_set_up();
        for index in 0..self.slots.len() {
            self.call_alone(DeviceId(index), now, |device, cx| device.publish(cx));
        }
        Ok(())
    }

    /// A digest of all that a reset leaves as it was: memory, and the state of a few devices.
    pub fn lasting_state(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for ram in &self.memory.rams {
            ram.hash_contents(&mut hasher);
        }
        for device in self.all_devices().filter(|device| device.outlives_reset()) {
            device.encode_state().hash(&mut hasher);
        }
        hasher.finish()
    }

    fn load_memories(&mut self, memories: &BTreeMap<String, SavedChunks>) -> Result<(), BadState> {
        ensure(memories.len() == self.memory.rams.len(), "the number of memories")?;
        for index in 0..self.memory.rams.len() {
            let ram = &self.memory.rams[index];
            let name = &ram.spec.name;
            let saved = memories.get(name).ok_or_else(|| BadState(format!("the memory {name} is missing")))?;
            ram.check_saved(saved).map_err(|bad| bad.within(name))?;
            // Writing only what differs keeps the engines' translations of the rest.
            for (offset, bytes) in ram.differences(saved) {
                // If the host refuses the memory, the next run stops and says so.
                if let Some(place) = self.memory.ram_slice_mut(index, offset..offset + bytes.len()) {
                    place.copy_from_slice(&bytes);
                }
            }
        }
        self.memory.close_windows();
        Ok(())
    }
}
