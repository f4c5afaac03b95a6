//! Open files of the host's, and open directories.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::rc::Rc;

use super::{Object, Right, Status};
use crate::Errno;

/// A regular file. It is not buffered, so that other programs see what is written at once.
pub struct HostFile {
    pub file: File,
    pub path: Rc<Path>,
    pub right: Right,
}

impl Object for HostFile {
    fn status(&self) -> Result<Status, Errno> {
        Ok(Status::of_host(&self.path, &self.file.metadata()?))
    }

    fn read(&self, position: u64, bytes: &mut [u8]) -> Result<usize, Errno> {
        (&self.file).seek(SeekFrom::Start(position))?;
        Ok((&self.file).read(bytes)?)
    }

    fn write(&self, position: u64, bytes: &[u8]) -> Result<usize, Errno> {
        (&self.file).seek(SeekFrom::Start(position))?;
        Ok((&self.file).write(bytes)?)
    }

    fn can_seek(&self) -> bool {
        true
    }

    fn changes(&self) -> Option<u64> {
        None
    }
}

pub struct Entry {
    pub name: Vec<u8>,
    pub status: Status,
}

pub struct Directory {
    /// As the program would name it from the root.
    pub name: String,
    pub status: Status,
    /// Listed whenever it is read from its start. A position is an index here.
    pub entries: RefCell<Vec<Entry>>,
}

impl Object for Directory {
    fn status(&self) -> Result<Status, Errno> {
        Ok(self.status)
    }

    fn read(&self, _position: u64, _bytes: &mut [u8]) -> Result<usize, Errno> {
        Err(Errno::EISDIR)
    }

    fn can_seek(&self) -> bool {
        true
    }

    fn changes(&self) -> Option<u64> {
        None
    }
}
