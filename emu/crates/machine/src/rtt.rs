//! SEGGER's Real-Time Transfer: rings in the guest's RAM that a debug probe empties.
//!
//! A probe polls. Here channel 0 is emptied as soon as the guest stores its write offset, so no output is lost to a full
//! ring and all of it keeps its order among the console's. Left out: the other channels, and input.

use crate::bus::{Bus, Memory, Span};

const SIGNATURE: &[u8] = b"SEGGER RTT\0";
/// Offsets in the control block.
const UP_RING_COUNT: u32 = 16;
const FIRST_UP_RING: u32 = 24;
/// Offsets in a ring's descriptor.
const BUFFER: u32 = 4;
const SIZE: u32 = 8;
const WRITE_OFFSET: u32 = 12;
const READ_OFFSET: u32 = 16;
const FLAGS: u32 = 20;
const DESCRIPTOR_BYTES: u32 = 24;

const MODE: u32 = 3;
const MODE_BLOCK_IF_FULL: u32 = 2;
/// A block that claims more is not taken for one.
pub const MAX_CHANNELS: u32 = 256;
const MAX_RING_BYTES: u32 = 16 << 20;

/// A ring from the guest to the host.
pub struct Ring {
    descriptor: u32,
    buffer: u32,
    size: u32,
    write_offset: u32,
    read_offset: u32,
    flags: u32,
}

impl Ring {
    /// None unless the control block at `block` has been set up, and has a sound ring for this channel.
    pub fn at(memory: &Memory, block: u32, channel: u32) -> Option<Self> {
        let mut signature = [0; SIGNATURE.len()];
        memory.read(block, &mut signature).ok()?;
        let channels = memory.read_u32(block.checked_add(UP_RING_COUNT)?)?;
        if signature != SIGNATURE || channel >= channels || channels > MAX_CHANNELS {
            return None;
        }
        let descriptor = block.checked_add(FIRST_UP_RING + channel * DESCRIPTOR_BYTES)?;
        let field = |offset| memory.read_u32(descriptor.checked_add(offset)?);
        let ring = Self {
            descriptor,
            buffer: field(BUFFER)?,
            size: field(SIZE)?,
            write_offset: field(WRITE_OFFSET)?,
            read_offset: field(READ_OFFSET)?,
            flags: field(FLAGS)?,
        };
        let is_sound = ring.size <= MAX_RING_BYTES
            && ring.write_offset.max(ring.read_offset) < ring.size
            && memory.pieces(ring.buffer, ring.size as usize).is_ok();
        is_sound.then_some(ring)
    }

    pub fn unread_bytes(&self) -> u32 {
        (self.write_offset + self.size - self.read_offset) % self.size
    }

    /// Whether the guest waits until the ring has room. One byte always stays free.
    pub fn holds_up_the_guest(&self) -> bool {
        self.flags & MODE == MODE_BLOCK_IF_FULL && self.unread_bytes() == self.size - 1
    }

    /// Takes what is unread.
    fn take(&self, memory: &mut Memory) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.unread_bytes() as usize];
        let before_wrap = bytes.len().min((self.size - self.read_offset) as usize);
        let (first, second) = bytes.split_at_mut(before_wrap);
        memory.read(self.buffer + self.read_offset, first).ok()?;
        memory.read(self.buffer, second).ok()?;
        memory.write(self.descriptor + READ_OFFSET, &self.write_offset.to_le_bytes()).ok()?;
        Some(bytes)
    }
}

/// Makes the probe read the control block at `block` from now on, through whichever alias the guest writes it.
pub fn attach(bus: &mut Bus, block: u32) {
    let Some(location) = bus.memory.locate(block) else { return };
    for (span, ram) in bus.memory.mappings() {
        if *ram == location.ram {
            bus.host.probe.rtt_blocks.push(span.first + location.offset);
        }
    }
    bus.memory.close_windows();
}

/// The word whose stores must take the checked path.
pub(crate) fn watched_word(block: u32) -> Span {
    let first = block.wrapping_add(FIRST_UP_RING + WRITE_OFFSET);
    Span { first, last: first.saturating_add(3) }
}

/// Brings to the console what waits in channel 0 of each control block.
pub fn drain(bus: &mut Bus) {
    for index in 0..bus.host.probe.rtt_blocks.len() {
        if let Some(ring) = Ring::at(&bus.memory, bus.host.probe.rtt_blocks[index], 0)
            && ring.unread_bytes() > 0
            && let Some(bytes) = ring.take(&mut bus.memory)
        {
            // One store can print a whole ring, so the run loop's look at the clock could be hours away.
            let outcome = bus.host.print_from_probe(&bytes).and_then(|()| Ok(bus.host.cutoff.check()?));
            if let Err(stop) = outcome {
                bus.signals.request_stop(stop);
            }
        }
    }
}

/// Start-up code may copy a fresh block over the old one, write offset first, which would pass for a ring full of
/// output. So a reset takes both offsets of the empty ring back to zero.
pub(crate) fn rewind(bus: &mut Bus) {
    for &block in &bus.host.probe.rtt_blocks {
        if let Some(ring) = Ring::at(&bus.memory, block, 0)
            && ring.unread_bytes() == 0
        {
            bus.memory.write(ring.descriptor + WRITE_OFFSET, &[0; 8]).ok();
        }
    }
}

/// Looks through the RAM that is in use for a control block with unread output. The copy that start-up code
/// initialises a block from has none.
pub fn search(memory: &Memory) -> Option<u32> {
    /// RAM is touched in multiples of this.
    const PIECE: u32 = 64 << 10;
    // The signature is aligned, so its first word never straddles two pieces.
    let finder = memchr::memmem::Finder::new(&SIGNATURE[..4]);
    let has_output = |block: &u32| Ring::at(memory, *block, 0).is_some_and(|ring| ring.unread_bytes() > 0);
    for (span, _) in memory.mappings() {
        for start in (span.first..=span.last).step_by(PIECE as usize) {
            let length = (span.last - start).min(PIECE - 1) + 1;
            let Some(bytes) = memory.touched_slice(start, length as usize) else { continue };
            if let Some(block) = finder.find_iter(bytes).map(|offset| start + offset as u32).find(has_output) {
                return Some(block);
            }
        }
    }
    None
}
