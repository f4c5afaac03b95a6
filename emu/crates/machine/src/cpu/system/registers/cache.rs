//! The cache maintenance registers. There is no cache, so they only tell observers that look at every instruction.

use crate::bus::{Bus, CacheEvent, Event};

/// ICIALLU.
pub const FIRST: u32 = 0xE000_EF50;
const DCIMVAC: u32 = 0xE000_EF5C;
const DCISW: u32 = 0xE000_EF60;
const DCCMVAU: u32 = 0xE000_EF64;
const DCCMVAC: u32 = 0xE000_EF68;
const DCCSW: u32 = 0xE000_EF6C;
const DCCIMVAC: u32 = 0xE000_EF70;
const DCCISW: u32 = 0xE000_EF74;
/// BPIALL.
pub const LAST: u32 = 0xE000_EF78;

#[inline]
pub fn maintain(bus: &mut Bus, register: u32, value: u32) {
    if !bus.signals.stepped {
        return;
    }
    let clean = !matches!(register, DCIMVAC | DCISW);
    let invalidate = !matches!(register, DCCMVAU | DCCMVAC | DCCSW);
    let event = match register {
        DCIMVAC | DCCMVAU | DCCMVAC | DCCIMVAC => CacheEvent::Line { address: value, clean, invalidate },
        DCISW | DCCSW | DCCISW => {
            CacheEvent::SetWay { set: (value >> 5) as u8, way: (value >> 30) as u8, clean, invalidate }
        }
        _ => return,
    };
    bus.signals.emit(Event::Cache(event));
}
