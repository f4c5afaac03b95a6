//! Compressed debug sections: zlib or zstd behind the ELF standard's header, and GNU's older `.zdebug_*`.

use std::collections::BTreeMap;
use std::io::Read;

use emu_base::units::Bytes;
use goblin::elf::header::{EI_CLASS, ELFCLASS64};
use ruzstd::decoding::StreamingDecoder;

use super::{Image, Section};

/// For all the sections of one image.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;
const ELFCOMPRESS_ZLIB: u32 = 1;
const ELFCOMPRESS_ZSTD: u32 = 2;
const GNU_PREFIX: &str = ".zdebug_";

/// The contents of each section or what is wrong with it, by the name that it would have uncompressed.
pub type Unpacked = BTreeMap<String, Result<Vec<u8>, String>>;

struct Packed<'a> {
    method: u32,
    size: u64,
    data: &'a [u8],
}

impl Image {
    /// The contents of a section such as `.debug_line`. They are empty if it is missing or damaged.
    pub(super) fn debug_section(&self, name: &str) -> &[u8] {
        match self.section(name) {
            Some(section) if !section.compressed => self.section_bytes(section),
            _ => self.unpacked().get(name).and_then(|contents| contents.as_deref().ok()).unwrap_or_default(),
        }
    }

    /// Answers without unpacking anything.
    pub(super) fn has_debug_info(&self) -> bool {
        self.section(".debug_info").or(self.section(&format!("{GNU_PREFIX}info"))).is_some()
    }

    pub(super) fn unpacking_problem(&self) -> Option<String> {
        let (name, problem) =
            self.unpacked().iter().find_map(|(name, contents)| Some((name, contents.as_ref().err()?)))?;
        Some(format!("the compressed section {name} {problem}"))
    }

    fn unpacked(&self) -> &Unpacked {
        self.unpacked.get_or_init(|| {
            let mut unpacked = Unpacked::new();
            let mut room = MAX_UNPACKED_BYTES;
            for section in &self.sections {
                let (name, packed) = match section.name.strip_prefix(GNU_PREFIX) {
                    Some(rest) => (format!(".debug_{rest}"), self.after_gnu_header(section)),
                    None if section.compressed => (section.name.clone(), self.after_elf_header(section)),
                    None => continue,
                };
                let contents = packed.ok_or_else(damaged).and_then(|packed| packed.unpack(&mut room));
                unpacked.insert(name, contents);
            }
            unpacked
        })
    }

    fn after_gnu_header(&self, section: &Section) -> Option<Packed<'_>> {
        let (size, data) = self.section_bytes(section).strip_prefix(b"ZLIB")?.split_first_chunk()?;
        Some(Packed { method: ELFCOMPRESS_ZLIB, size: u64::from_be_bytes(*size), data })
    }

    /// The header is the method, the size and the alignment, each in a word of the file's class.
    fn after_elf_header(&self, section: &Section) -> Option<Packed<'_>> {
        let is_wide = self.bytes.get(EI_CLASS) == Some(&ELFCLASS64);
        let (header, data) = self.section_bytes(section).split_at_checked(if is_wide { 24 } else { 12 })?;
        let size = match is_wide {
            true => u64::from_le_bytes(*header[8..].first_chunk()?),
            false => u32::from_le_bytes(*header[4..].first_chunk()?).into(),
        };
        Some(Packed { method: u32::from_le_bytes(*header.first_chunk()?), size, data })
    }
}

fn damaged() -> String {
    "is damaged".to_owned()
}

impl Packed<'_> {
    fn unpack(&self, room: &mut u64) -> Result<Vec<u8>, String> {
        // Sections may share the file's bytes, so what is read counts too.
        let cost = self.size.max(self.data.len() as u64);
        let too_large = || format!("passes the limit of {} for all of them", Bytes(MAX_UNPACKED_BYTES));
        *room = room.checked_sub(cost).ok_or_else(too_large)?;
        let contents = match self.method {
            ELFCOMPRESS_ZLIB => {
                miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(self.data, self.size as usize).ok()
            }
            ELFCOMPRESS_ZSTD => self.unpack_zstd(),
            other => return Err(format!("uses method {other}, which is neither zlib nor zstd")),
        };
        contents.filter(|contents| contents.len() as u64 == self.size).ok_or_else(damaged)
    }

    /// A linker that compresses in parallel writes several frames.
    fn unpack_zstd(&self) -> Option<Vec<u8>> {
        let mut contents = Vec::new();
        let mut rest = self.data;
        while (contents.len() as u64) < self.size {
            let frame = StreamingDecoder::new(&mut rest).ok()?;
            frame.take(self.size - contents.len() as u64).read_to_end(&mut contents).ok()?;
        }
        Some(contents)
    }
}
