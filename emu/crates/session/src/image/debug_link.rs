//! `.gnu_debuglink`: the name and the CRC of the file into which an image's debug information was moved.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use emu_base::files::{self, MAX_INPUT_BYTES};
use emu_base::finding::{Code, Finding};
use emu_base::table::printable;

use super::{Image, elf};

const GLOBAL_DIRECTORY: &str = "/usr/lib/debug";

#[derive(Debug)]
pub enum BrokenLink {
    Missing {
        name: String,
    },
    /// A file of that name is there. The problem is a sentence about it.
    Unusable {
        problem: String,
    },
}

impl fmt::Display for BrokenLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing { name } => {
                write!(f, "the debug information is in {name}, which is neither beside the image nor in .debug")
            }
            Self::Unusable { problem } => f.write_str(problem),
        }
    }
}

impl Image {
    /// Takes names from the linked file, unless the image has debug information of its own.
    pub(super) fn follow_debug_link(&mut self) {
        let Some((name, crc)) = self.debug_link() else { return };
        if self.has_debug_info() {
            return;
        }
        let mut broken = BrokenLink::Missing { name: printable(&name.to_string_lossy()) };
        for path in self.places_for(&name) {
            match self.open_debug_file(&path, crc) {
                Ok(file) => return self.take_names_from(file),
                Err(problem) => broken = BrokenLink::Unusable { problem: printable(&problem) },
            }
        }
        self.broken_link = Some(broken);
    }

    /// Firmware often comes without its debug file, but a wrong one is a mistake.
    pub fn stale_debug_file(&self) -> Option<Finding> {
        let BrokenLink::Unusable { problem } = self.with_names().broken_link.as_ref()? else { return None };
        let message = format!("{} goes without its debug information: {problem}", self.path.display());
        Some(Finding::warning(Code::StaleDebugFile, message).help("put the debug file of this very build in its place"))
    }

    fn debug_link(&self) -> Option<(PathBuf, u32)> {
        let contents = self.section_bytes(self.section(".gnu_debuglink")?);
        let length = memchr::memchr(0, contents)?;
        let crc = contents.get((length + 1).next_multiple_of(4)..)?.first_chunk()?;
        // The image may not send us to any other directory.
        let name = Path::new(str::from_utf8(&contents[..length]).ok()?).file_name()?;
        Some((name.into(), u32::from_le_bytes(*crc)))
    }

    /// The files of that name where GDB looks, and beside a symbolic link to the image.
    fn places_for(&self, name: &Path) -> Vec<PathBuf> {
        let real = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let mut places = Vec::new();
        for directory in [&self.path, &real].into_iter().filter_map(|path| path.parent()) {
            places.extend([directory.join(name), directory.join(".debug").join(name)]);
        }
        let below_root = real.with_file_name(name);
        let below_root = below_root.components().filter(|part| matches!(part, Component::Normal(_)));
        places.push(Path::new(GLOBAL_DIRECTORY).join(below_root.collect::<PathBuf>()));
        places.retain(|path| path.is_file() && path.canonicalize().is_ok_and(|path| path != real));
        places
    }

    fn open_debug_file(&self, path: &Path, crc: u32) -> Result<Image, String> {
        let bytes = files::read(path, MAX_INPUT_BYTES).map_err(|error| error.finding().message.clone())?;
        let name = path.display();
        if crc32fast::hash(&bytes) != crc {
            return Err(format!("{name} is of another build, as its CRC shows"));
        }
        let file = elf::parse(bytes).map_err(|problem| format!("{name} {problem}"))?;
        if self.has_sections_of(&file) { Ok(file) } else { Err(format!("{name} has other sections")) }
    }
}
