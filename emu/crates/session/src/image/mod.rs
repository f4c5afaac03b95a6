//! Firmware files, which are ELF, Intel HEX, S-records or raw: the bytes to load, and the names of what is in them.
//!
//! Addresses are 32 bits wide, in ELF64 files too. The end of a range is 64 bits wide, so that it
//! cannot wrap.

mod compressed;
pub mod debug;
mod debug_link;
mod elf;
mod error;
mod hex;
mod records;
pub mod rtos;
mod srec;
mod symbols;
mod vectors;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use emu_base::files::InputFile;
use emu_base::{Error, ErrorKind};
use emu_isa::{Insn, ItState, decode_at};
pub use error::Malformed;
pub use symbols::{Binding, Symbol, SymbolKind, Symbols};
pub use vectors::{TABLE_ALIGNMENT, VectorTable};

/// The instruction set that an ELF file was linked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Arm,
    AArch64,
}

/// A run of bytes that a loader places in memory: a `PT_LOAD` header, or adjacent records of a text file.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Where the loader puts the bytes (`p_paddr`).
    pub load_address: u32,
    /// Where the program uses them (`p_vaddr`). Start-up code copies them there.
    pub run_address: u32,
    /// The size at the run address (`p_memsz`). What exceeds the file's bytes is not loaded.
    pub memory_size: u32,
    /// The bytes, as a range of the file.
    pub file_range: Range<usize>,
}

impl Segment {
    /// One that runs where it is loaded.
    fn in_place(address: u32, file_range: Range<usize>) -> Segment {
        Segment { load_address: address, run_address: address, memory_size: file_range.len() as u32, file_range }
    }

    /// The addresses that the loader writes.
    pub fn load_range(&self) -> Range<u64> {
        span(self.load_address, self.file_range.len() as u64)
    }

    /// The addresses that the running program uses.
    pub fn run_range(&self) -> Range<u64> {
        span(self.run_address, self.memory_size.into())
    }
}

/// An ELF section. Sections only name things; segments say what is loaded.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    /// The run address.
    pub address: u32,
    pub size: u32,
    /// Where the loader puts the contents, if a segment holds them.
    pub load_address: Option<u32>,
    /// `sh_type`.
    pub kind: u32,
    /// Whether it takes space in the target's memory, unlike debug information.
    pub allocated: bool,
    pub writable: bool,
    pub executable: bool,
    pub thread_local: bool,
    /// `SHF_COMPRESSED`, which only debug information has.
    pub compressed: bool,
    /// The contents, as a range of the file; none for `NOBITS` sections such as `.bss`.
    pub file_range: Option<Range<usize>>,
}

impl Section {
    /// The addresses that the running program uses.
    pub fn run_range(&self) -> Range<u64> {
        span(self.address, self.size.into())
    }
}

fn span(start: u32, length: u64) -> Range<u64> {
    start.into()..u64::from(start) + length
}

/// The kinds of file that have addresses of their own.
enum Format {
    Elf,
    IntelHex,
    SRecords,
}

impl Format {
    fn of(file: &[u8]) -> Option<Format> {
        if elf::is_elf(file) {
            Some(Format::Elf)
        } else if hex::is_hex(file) {
            Some(Format::IntelHex)
        } else if srec::is_srec(file) {
            Some(Format::SRecords)
        } else {
            None
        }
    }
}

/// A parsed firmware file.
#[derive(Debug, Default)]
pub struct Image {
    pub path: PathBuf,
    /// None for all but an ELF file from a linker, since they do not say.
    pub architecture: Option<Architecture>,
    /// The entry point as the file gives it, with its Thumb bit. A Cortex-M ignores it at reset.
    pub entry: Option<u32>,
    /// Where a raw binary is loaded. An AArch64 core starts there.
    pub raw_address: Option<u32>,
    /// In file order, without empty ones.
    pub segments: Vec<Segment>,
    /// In file order, so that ELF section numbers index it.
    pub sections: Vec<Section>,
    /// It has no segments: something else puts its contents in memory.
    pub gives_names_only: bool,
    /// The whole file, or the decoded data of one that is text.
    bytes: Vec<u8>,
    text: Option<Vec<u8>>,
    /// Its compressed sections, on first use.
    unpacked: OnceLock<compressed::Unpacked>,
    /// Why the file that `.gnu_debuglink` names is not used.
    broken_link: Option<debug_link::BrokenLink>,
    /// Most runs never ask for a name, so the table is read on first use.
    symbols: OnceLock<Symbols>,
    /// The file that has the symbols and the debug information of which this one was stripped.
    unstripped: Option<Box<Image>>,
    vector_table: OnceLock<Option<VectorTable>>,
    kernel: OnceLock<Option<rtos::KernelLayout>>,
}

impl Image {
    /// Reads a file whose content tells its format, or a raw binary whose name ends in `@ADDRESS`.
    pub fn open(file: &InputFile) -> Result<Image, Error> {
        let parsed = match file.split_address() {
            None => Image::parse(file.read()?),
            Some((bare, address)) => match bare.read()? {
                bytes if Format::of(&bytes).is_none() => Image::raw(bytes, address),
                // Bytes that a program holds may have any name.
                bytes if !file.is_on_disk() => Image::parse(bytes),
                _ => {
                    let error = Error::in_file(ErrorKind::Usage, &bare.path, "has addresses of its own");
                    return Err(error.with_help("leave out `@ADDRESS`, which is for a raw binary"));
                }
            },
        };
        Ok(parsed.map_err(|problem| problem.in_file(&file.path))?.found_in(file))
    }

    fn found_in(mut self, file: &InputFile) -> Image {
        self.path.clone_from(&file.path);
        if file.is_on_disk() {
            self.follow_debug_link();
        }
        self
    }

    /// Reads an ELF file for its symbols and debug information, which may be all that it has.
    pub fn open_for_names(file: &InputFile) -> Result<Image, Error> {
        let bytes = file.read()?;
        let parsed = if elf::is_elf(&bytes) { elf::parse(bytes) } else { Image::parse(bytes) };
        let image = parsed.map_err(|problem| problem.in_file(&file.path))?;
        let image = image.found_in(file);
        if image.symbols().iter().next().is_none() {
            let problem = format!("{} has no symbols", file.path.display());
            return Err(Error::usage(problem, "give the ELF file as the linker wrote it"));
        }
        Ok(Image { segments: Vec::new(), gives_names_only: true, ..image })
    }

    /// Whether both were made from one link, as far as their sections show.
    pub fn has_sections_of(&self, other: &Image) -> bool {
        let places = |image: &Image| -> Vec<_> {
            let allocated = image.sections.iter().enumerate().filter(|(_, section)| section.allocated);
            allocated.map(|(index, section)| (index, section.address, section.size)).collect()
        };
        !self.sections.is_empty() && places(self) == places(other)
    }

    /// Takes names from a file that [`Self::has_sections_of`] this one.
    pub fn take_names_from(&mut self, unstripped: Image) {
        self.symbols = OnceLock::new();
        self.unstripped = Some(Box::new(unstripped));
    }

    fn with_names(&self) -> &Image {
        self.unstripped.as_deref().map_or(self, Image::with_names)
    }

    /// Stands for firmware that comes as raw data alone. It loads nothing, and only gives the run its name.
    pub fn blank(path: PathBuf) -> Image {
        Image { path, ..Image::default() }
    }

    fn raw(bytes: Vec<u8>, address: u32) -> Result<Image, Malformed> {
        if bytes.is_empty() {
            return Err(Malformed::Empty);
        }
        if span(address, bytes.len() as u64).end > 1 << 32 {
            return Err(Malformed::AddressTooHigh("its end".into()));
        }
        let segment = Segment::in_place(address, 0..bytes.len());
        Ok(Image { segments: vec![segment], raw_address: Some(address), bytes, ..Image::default() })
    }

    /// Parses the contents of an ELF, Intel HEX or S-record file.
    pub fn parse(bytes: Vec<u8>) -> Result<Image, Malformed> {
        let image = match Format::of(&bytes).ok_or_else(|| Malformed::unrecognised(&bytes))? {
            Format::Elf => elf::parse(bytes)?,
            Format::IntelHex => hex::parse(&bytes)?.decoded_from(bytes),
            Format::SRecords => srec::parse(&bytes)?.decoded_from(bytes),
        };
        if image.segments.iter().all(|s| s.file_range.is_empty()) {
            return Err(Malformed::NothingToLoad);
        }
        Ok(image)
    }

    fn decoded_from(self, text: Vec<u8>) -> Image {
        Image { text: Some(text), ..self }
    }

    /// The file as it was read.
    pub fn file_bytes(&self) -> &[u8] {
        self.text.as_deref().unwrap_or(&self.bytes)
    }

    /// What the loader writes at the segment's load address.
    pub fn segment_bytes(&self, segment: &Segment) -> &[u8] {
        &self.bytes[segment.file_range.clone()]
    }

    /// The section's contents; empty for `NOBITS` sections.
    pub fn section_bytes(&self, section: &Section) -> &[u8] {
        let range = section.file_range.clone();
        range.map_or(&[], |range| &self.bytes[range])
    }

    /// The first section called `name`.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// Why the debug information that the image has, or points to, cannot be read.
    pub fn debug_problem(&self) -> Option<String> {
        let image = self.with_names();
        image.broken_link.as_ref().map(ToString::to_string).or_else(|| image.unpacking_problem())
    }

    /// The contents that the program expects at the run address `address`, to the end of their section.
    pub fn bytes_at(&self, address: u32) -> Option<&[u8]> {
        let mut sections = self.sections.iter().filter(|section| section.allocated && section.file_range.is_some());
        let section = sections.find(|section| section.run_range().contains(&address.into()))?;
        self.section_bytes(section).get((address - section.address) as usize..)
    }

    pub fn word_at(&self, address: u32) -> Option<u32> {
        self.bytes_at(address)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    /// The Thumb instruction at a run address, read as if outside an IT block.
    pub fn instruction_at(&self, address: u32) -> Option<Insn> {
        let halfword = |at| self.bytes_at(at)?.first_chunk().copied().map(u16::from_le_bytes);
        decode_at(halfword, address, ItState(0)).ok()
    }

    /// The sections whose contents `segment` loads.
    pub fn sections_in(&self, segment: &Segment) -> impl Iterator<Item = &Section> {
        let loaded = segment.file_range.clone();
        self.sections.iter().filter(move |section| {
            let start = section.file_range.as_ref().map(|range| range.start);
            section.allocated && section.size > 0 && start.is_some_and(|at| loaded.contains(&at))
        })
    }

    /// The symbol table; empty for a stripped image, or one that is not ELF.
    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| match self.architecture {
            Some(_) => {
                let mut all = elf::symbols(&self.with_names().bytes);
                if all.is_empty() {
                    all = elf::symbols(&self.bytes);
                }
                // The sections that were stripped hold nothing of the program's.
                all.retain(|symbol| symbol.section.is_none_or(|index| index < self.sections.len()));
                Symbols::new(all, &self.sections)
            }
            None => Symbols::default(),
        })
    }

    /// Where its RTOS keeps its threads, if it has one that is known.
    pub fn kernel(&self) -> Option<&rtos::KernelLayout> {
        self.kernel.get_or_init(|| rtos::KernelLayout::find(self)).as_ref()
    }

    /// Whether the linker has compressed the section, as Arm's does. Its variables then reach past its end.
    pub fn is_packed(&self, section: &Section) -> bool {
        let index = self.sections.element_offset(section);
        let end = section.run_range().end;
        let mut beyond = self.symbols().objects_in(end..u64::MAX);
        section.writable && section.file_range.is_some() && beyond.next().is_some_and(|object| object.section == index)
    }
}
