//! What else is known of an address at which the platform has nothing.

use std::collections::BTreeMap;

use emu_base::units::Bytes;
use emu_machine::platform::Platform;

/// An address this far past a memory's end, or less, may be meant for that memory.
const NEAR: u32 = 1 << 20;

pub fn near_misses(platform: &Platform, address: u32) -> Option<String> {
    if platform.memory_at(address).is_some() || platform.device_at(address).is_some() {
        return None;
    }
    let ends = platform.memories.iter().flat_map(|memory| memory.place.ranges().map(move |range| (range.end, memory)));
    let distances = ends.filter_map(|(end, memory)| Some((u64::from(address).checked_sub(end)?, memory)));
    if let Some((distance, memory)) = distances.min_by_key(|(distance, _)| *distance)
        && distance < NEAR.min(memory.place.size).into()
    {
        let place = if distance == 0 { "just".to_owned() } else { Bytes(distance).to_string() };
        return Some(format!(
            "that is {place} past the end of {}, which has {}",
            memory.name,
            Bytes(memory.place.size.into())
        ));
    }
    on_other_platforms(address)
}

/// Memories are too large for a hit to mean anything, but a device's registers are not.
fn on_other_platforms(address: u32) -> Option<String> {
    const LARGEST_DEVICE: u32 = 1 << 16;
    let mut owners: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for other in Platform::built_in().filter(|other| !other.cpu.model.is_aarch64()) {
        if let Some((device, _)) = other.device_at(address).filter(|(device, _)| device.place.size <= LARGEST_DEVICE) {
            owners.entry(device.name.clone()).or_default().push(other.name.clone());
        }
    }
    let owners: Vec<_> = owners.iter().map(|(device, boards)| format!("{device} on {}", boards.join(", "))).collect();
    (!owners.is_empty()).then(|| format!("that is the address of {}", owners.join("; and of ")))
}
