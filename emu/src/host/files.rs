//! The files that the guest has open through semihosting.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom, Write};

use super::Sandbox;
use super::sandbox::Refusal;

const MAX_OPEN_FILES: usize = 256;
const TEMPORARY_PREFIX: &str = "emu-tmpnam-";
/// The magic, then one byte: SYS_EXIT_EXTENDED exists, and standard error can be opened.
const FEATURES: &[u8] = b"SHFB\x03";

/// An error number as C libraries for Arm know it, whatever the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u8);

impl Errno {
    const BAD_HANDLE: Self = Self(9);
    pub const BAD_ADDRESS: Self = Self(14);
    pub const INVALID: Self = Self(22);
    /// EPERM, which only the sandbox gives. The host's own refusals are EACCES.
    pub const FORBIDDEN: Self = Self(1);
    const TOO_MANY_FILES: Self = Self(24);
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(match error.kind() {
            ErrorKind::NotFound => 2,
            ErrorKind::PermissionDenied => 13,
            ErrorKind::AlreadyExists => 17,
            ErrorKind::NotADirectory => 20,
            ErrorKind::IsADirectory => 21,
            ErrorKind::InvalidInput => 22,
            ErrorKind::StorageFull => 28,
            _ => 5,
        })
    }
}

impl From<Refusal> for Errno {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Outside => Self::FORBIDDEN,
            Refusal::Failed(error) => error.into(),
        }
    }
}

pub enum Handle {
    Console,
    Features(Cursor<&'static [u8]>),
    /// Unbuffered, so that other programs see what is written at once.
    File(File),
}

impl Handle {
    pub fn read(&mut self, limit: u32) -> Result<Vec<u8>, Errno> {
        let mut bytes = Vec::with_capacity(limit.min(1 << 20) as usize);
        match self {
            Self::Console => return Err(Errno::INVALID),
            Self::Features(cursor) => cursor.take(limit.into()).read_to_end(&mut bytes)?,
            Self::File(file) => file.take(limit.into()).read_to_end(&mut bytes)?,
        };
        Ok(bytes)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Errno> {
        match self {
            Self::File(file) => Ok(file.write_all(bytes)?),
            _ => Err(Errno::BAD_HANDLE),
        }
    }

    pub fn seek(&mut self, position: u32) -> Result<(), Errno> {
        match self {
            Self::Console => {}
            Self::Features(cursor) => cursor.set_position(position.into()),
            Self::File(file) => drop(file.seek(SeekFrom::Start(position.into()))?),
        }
        Ok(())
    }

    pub fn length(&self) -> Result<u32, Errno> {
        match self {
            Self::Console => Ok(0),
            Self::Features(_) => Ok(FEATURES.len() as u32),
            Self::File(file) => Ok(file.metadata()?.len().min(i32::MAX as u64) as u32),
        }
    }
}

pub struct Files {
    sandbox: Sandbox,
    handles: Vec<Option<Handle>>,
}

impl Files {
    pub fn new(sandbox: Sandbox) -> Self {
        // Some libraries use 0, 1 and 2 for the console without opening it.
        Self { sandbox, handles: (0..3).map(|_| Some(Handle::Console)).collect() }
    }

    /// What `SYS_TMPNAM` answers, which is the same in every run.
    pub fn temporary_name(identifier: u8) -> String {
        format!("{TEMPORARY_PREFIX}{identifier}")
    }

    /// `mode` counts through r, rb, r+, r+b, then the same for w and for a.
    pub fn open(&mut self, name: &str, mode: u32) -> Result<u32, Errno> {
        // A handle is never 0.
        let number = (1..MAX_OPEN_FILES).find(|&number| self.handles.get(number).is_none_or(Option::is_none));
        let number = number.ok_or(Errno::TOO_MANY_FILES)?;
        let handle = match (name, mode) {
            (_, 12..) => return Err(Errno::INVALID),
            (":tt", _) => Handle::Console,
            (":semihosting-features", _) => Handle::Features(Cursor::new(FEATURES)),
            _ => Handle::File(self.open_file(name, mode)?),
        };
        self.handles.resize_with(self.handles.len().max(number + 1), || None);
        self.handles[number] = Some(handle);
        Ok(number as u32)
    }

    fn open_file(&self, name: &str, mode: u32) -> Result<File, Errno> {
        let path = self.sandbox.resolve(&on_host(name))?;
        // A pipe or a device could block the run for ever.
        if path.exists() && !path.is_file() {
            return Err(Errno::INVALID);
        }
        let (creates, appends, updates) = (mode >= 4, mode >= 8, mode & 2 != 0);
        let mut options = File::options();
        options.read(!creates || updates).write(creates || updates);
        Ok(options.create(creates).truncate(creates && !appends).append(appends).open(path)?)
    }

    pub fn get(&mut self, number: u32) -> Result<&mut Handle, Errno> {
        self.handles.get_mut(number as usize).and_then(Option::as_mut).ok_or(Errno::BAD_HANDLE)
    }

    pub fn close(&mut self, number: u32) -> Result<(), Errno> {
        self.handles.get_mut(number as usize).and_then(Option::take).map(drop).ok_or(Errno::BAD_HANDLE)
    }

    pub fn remove(&self, name: &str) -> Result<(), Errno> {
        Ok(fs::remove_file(self.sandbox.resolve_entry(&on_host(name))?)?)
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<(), Errno> {
        Ok(fs::rename(self.sandbox.resolve_entry(&on_host(from))?, self.sandbox.resolve_entry(&on_host(to))?)?)
    }
}

/// A temporary file's real name tells it from those of other runs in the same directory.
fn on_host(name: &str) -> Cow<'_, str> {
    if name.starts_with(TEMPORARY_PREFIX) { format!("{name}.{}", std::process::id()).into() } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temporary_name_is_fixed_for_the_guest_and_unique_on_the_host() {
        let directory = tempfile::tempdir().unwrap();
        let (mut files, name) = (Files::new(Sandbox::new(directory.path()).unwrap()), Files::temporary_name(7));
        assert_eq!(name, "emu-tmpnam-7");
        files.open(&name, 4).unwrap();
        assert!(directory.path().join(format!("emu-tmpnam-7.{}", std::process::id())).exists());
        files.rename(&name, "kept").unwrap();
        assert!(directory.path().join("kept").exists());
    }
}
