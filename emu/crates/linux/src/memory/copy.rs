//! The kernel's reads and writes of the program's memory, which fail wherever the program's own would.

use super::ram::pieces;
use super::{AddressSpace, PAGE, READ, WRITE, untagged};
use crate::Errno::{self, EFAULT, ENAMETOOLONG};

impl AddressSpace {
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Errno> {
        for piece in pieces(untagged(address), bytes.len()) {
            let (frame, _) = self.translate(piece.page, READ).or(Err(EFAULT))?;
            bytes[piece.in_whole].copy_from_slice(&self.ram().frames().bytes(frame)[piece.in_page]);
        }
        Ok(())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.write_if(WRITE, untagged(address), bytes)
    }

    /// Gives a new mapping its contents, whatever its protection.
    pub fn fill(&mut self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.write_if(0, address, bytes).or(Err(Errno::ENOMEM))
    }

    fn write_if(&mut self, needed: u8, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        for piece in pieces(address, bytes.len()) {
            let (frame, _) = self.translate(piece.page, needed).or(Err(EFAULT))?;
            self.ram().frames().bytes_mut(frame)[piece.in_page].copy_from_slice(&bytes[piece.in_whole]);
        }
        Ok(())
    }

    pub fn read_bytes(&mut self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        if self.reach(untagged(address), length as u64, READ) < length as u64 {
            return Err(EFAULT);
        }
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes)?;
        Ok(bytes)
    }

    pub fn read_u32(&mut self, address: u64) -> Result<u32, Errno> {
        let mut bytes = [0; 4];
        self.read(address, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    pub fn write_u32(&mut self, address: u64, value: u32) -> Result<(), Errno> {
        self.write(address, &value.to_le_bytes())
    }

    /// A structure of 64-bit members.
    pub fn read_words<const N: usize>(&mut self, address: u64) -> Result<[u64; N], Errno> {
        let mut words = [[0; 8]; N];
        self.read(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_le_bytes))
    }

    pub fn write_words(&mut self, address: u64, words: &[u64]) -> Result<(), Errno> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.write(address, &bytes)
    }

    /// For a result that the program need not ask for.
    pub fn write_words_unless_null(&mut self, address: u64, words: &[u64]) -> Result<(), Errno> {
        if address == 0 { Ok(()) } else { self.write_words(address, words) }
    }

    /// A C string of fewer than `PATH_MAX` bytes.
    pub fn read_string(&mut self, address: u64) -> Result<Vec<u8>, Errno> {
        let readable = self.reach(untagged(address), PAGE, READ);
        let mut bytes = self.read_bytes(address, readable as usize)?;
        let unended = if readable == PAGE { ENAMETOOLONG } else { EFAULT };
        bytes.truncate(bytes.iter().position(|&byte| byte == 0).ok_or(unended)?);
        Ok(bytes)
    }
}
