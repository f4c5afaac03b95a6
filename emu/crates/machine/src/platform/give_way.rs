//! Lets a built-in platform gain a device without breaking the files that extend it.
//!
//! Such a file may have put something of its own at the new device's addresses, or have changed the absent block that
//! stood for it.

use super::{DeviceSpec, Placement, Platform};
use crate::devices::Absent;

/// Removes whatever yields to something else.
pub fn make_room(platform: &mut Platform) {
    let all = platform.devices.clone();
    let is_in_place = |device: &DeviceSpec| match &device.within {
        Some(block) => all.iter().any(|other| other.name == *block && holds(other, device)),
        None => true,
    };
    platform.devices.retain(is_in_place);

    let mut taken: Vec<_> = platform.memories.iter().map(|memory| memory.place.clone()).collect();
    taken.extend(platform.devices.iter().filter(|device| !device.yields).map(|device| device.place.clone()));
    let is_free = |place: &Placement| !taken.iter().any(|other| other.overlaps(place));
    platform.devices.retain(|device| !device.yields || is_free(&device.place));

    for memory in &mut platform.memories {
        for &base in &memory.dma_aliases {
            let alias = Placement { bases: vec![base], size: memory.place.size };
            if is_free(&alias) {
                memory.place.bases.push(base);
            }
        }
    }
    // The first device that has an address answers at it.
    platform.devices.sort_by_key(|device| all.iter().any(|other| other.within.as_ref() == Some(&device.name)));
}

/// Whether `block` is absent, and has all the addresses of `part`.
fn holds(block: &DeviceSpec, part: &DeviceSpec) -> bool {
    let is_inside =
        |own: std::ops::Range<u64>| block.place.ranges().any(|all| all.start <= own.start && own.end <= all.end);
    block.model.is::<Absent>() && block.within.is_none() && part.place.ranges().all(is_inside)
}
