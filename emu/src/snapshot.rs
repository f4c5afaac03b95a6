//! A machine at one moment.

use std::path::Path;

use emu_base::files::InputFile;

use crate::Error;

/// A Cortex-M machine at one moment, with its images and its platform. Copies share their memory.
///
/// [`Emulator::restore`](crate::Emulator::restore) goes back to one, and
/// [`Firmware::from_snapshot`](crate::Firmware::from_snapshot) starts a new machine there.
#[derive(Clone, Debug)]
pub struct Snapshot(pub(crate) emu_session::Snapshot);

impl Snapshot {
    /// Reads a file from [`Self::save`] or `--save-snapshot`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        emu_session::Snapshot::open(&InputFile::at(path.as_ref())).map(Self).map_err(Error::wrap)
    }

    /// Takes the contents of such a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        emu_session::Snapshot::open(&InputFile::from_bytes("the data", bytes)).map(Self).map_err(Error::wrap)
    }

    /// Writes all of the file or none. Every later release opens it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.0.save(path.as_ref()).map_err(Error::wrap)
    }

    /// What [`Self::save`] would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.0.to_bytes().map_err(Error::wrap)
    }

    /// How many instructions had run.
    pub fn instructions(&self) -> u64 {
        self.0.clock().instructions
    }
}
