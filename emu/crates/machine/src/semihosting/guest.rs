//! A call's arguments and answers in the guest's memory.

use std::ops::Range;

use super::{Call, Failure};
use crate::bus::Event;
use crate::host::Errno;

const MAX_NAME_BYTES: u32 = 4096;
const MAX_STRING_BYTES: u32 = 1 << 20;

impl Call<'_> {
    pub(super) fn field(&self, index: u32) -> Result<u32, Failure> {
        let address = self.argument.wrapping_add(self.field_bytes * index);
        let word = |address| self.bytes(address, 4).map(|bytes| bytemuck::pod_read_unaligned::<u32>(&bytes));
        let low = word(address)?;
        let high = if self.field_bytes == 8 { word(address.wrapping_add(4))? } else { 0 };
        if high == 0 || high == u32::MAX && low >> 31 == 1 { Ok(low) } else { Err(Errno::INVALID.into()) }
    }

    pub(super) fn store_fields(&mut self, address: u32, values: &[u32]) -> Result<(), Failure> {
        let bytes = |&value| u64::from(value).to_le_bytes().into_iter().take(self.field_bytes as usize);
        self.store(address, &values.iter().flat_map(bytes).collect::<Vec<_>>())
    }

    /// Where in RAM each part of a buffer is.
    pub(super) fn pieces(&self, address: u32, length: usize) -> Result<Vec<(u32, Range<usize>)>, Failure> {
        const PAGE: u32 = 4096;
        let memory = &self.bus.memory;
        let Some(translate) = self.translate else { return memory.pieces(address, length).map_err(Failure::Address) };
        let mut pieces = Vec::new();
        let mut done = 0;
        while done < length {
            let at = address.checked_add(done as u32).ok_or(Failure::Address(u32::MAX))?;
            let physical = translate(memory, at).filter(|&physical| memory.locate(physical).is_some());
            let end = length.min(done + (PAGE - at % PAGE) as usize);
            pieces.push((physical.ok_or(Failure::Address(at))?, done..end));
            done = end;
        }
        Ok(pieces)
    }

    pub(super) fn bytes(&self, address: u32, length: u32) -> Result<Vec<u8>, Failure> {
        let mut bytes = vec![0; length as usize];
        for (at, piece) in self.pieces(address, length as usize)? {
            self.bus.memory.read(at, &mut bytes[piece]).map_err(Failure::Address)?;
        }
        Ok(bytes)
    }

    pub(super) fn store(&mut self, address: u32, bytes: &[u8]) -> Result<(), Failure> {
        self.bus.signals.emit(Event::ExternalWrite { address, length: bytes.len() as u32 });
        for (at, piece) in self.pieces(address, bytes.len())? {
            self.bus.memory.write(at, &bytes[piece]).map_err(Failure::Address)?;
        }
        Ok(())
    }

    /// The name whose address and length are in the given fields.
    pub(super) fn name(&self, address: u32, length: u32) -> Result<String, Failure> {
        let length = Some(self.field(length)?).filter(|&length| length <= MAX_NAME_BYTES).ok_or(Errno::INVALID)?;
        let bytes = self.bytes(self.field(address)?, length)?;
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
    }

    pub(super) fn string(&self) -> Result<Vec<u8>, Failure> {
        let bytes = (0..MAX_STRING_BYTES).map(|index| Ok(self.bytes(self.argument.wrapping_add(index), 1)?[0]));
        bytes.take_while(|byte| !matches!(byte, Ok(0))).collect()
    }
}
