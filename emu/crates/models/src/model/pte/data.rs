//! Where a program keeps its bulk: in its own tables, in segments after them, or in `.ptd` files.

use std::collections::HashMap;
use std::ops::Range;

use crate::model::flatbuffer::{Steps, Table, entry};
use crate::model::{ModelError, Result, damaged, range};

// Field numbers of ExecuTorch's schemas.
const PROGRAM_CONSTANT_BUFFERS: usize = 2;
const PROGRAM_INLINE_DATA: usize = 3;
const PROGRAM_SEGMENTS: usize = 4;
const PROGRAM_CONSTANT_SEGMENT: usize = 5;
const PROGRAM_MUTABLE_SEGMENTS: usize = 6;
const PROGRAM_NAMED_DATA: usize = 7;
const EXTERNAL_SEGMENTS: usize = 1;
const EXTERNAL_NAMED_DATA: usize = 2;
const REFERENCE_IS_SEGMENT: usize = 0;
const REFERENCE_INDEX: usize = 1;
const BUFFER_DATA: usize = 0;
const SEGMENT_OFFSET: usize = 0;
const SEGMENT_SIZE: usize = 1;
const SUBSEGMENTS_SEGMENT: usize = 0;
const SUBSEGMENTS_OFFSETS: usize = 1;
const NAMED_KEY: usize = 0;
const NAMED_SEGMENT: usize = 1;

/// A header of ExecuTorch's own follows the file identifier, and says where the segments start.
const HEADER: usize = 8;
const PROGRAM_SEGMENT_BASE: usize = 24;
const EXTERNAL_SEGMENT_BASE: usize = 32;

/// The named data of a `.ptd` file.
pub struct ExternalData {
    bytes: Vec<u8>,
    named: HashMap<String, Range<usize>>,
}

impl ExternalData {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        if bytes.get(4..HEADER + 2) != Some(b"FT01FH") {
            return Err(ModelError::Unsupported("it is not a .ptd file of ExecuTorch's".into()));
        }
        let steps = Steps::default();
        let root = Table::root(&bytes, &steps)?;
        let segments = Segments::new(&bytes, root.tables(EXTERNAL_SEGMENTS)?, Some(EXTERNAL_SEGMENT_BASE));
        let named = segments.named(&root.tables(EXTERNAL_NAMED_DATA)?)?;
        Ok(Self { bytes, named })
    }
}

struct Segments<'a> {
    tables: Vec<Table<'a>>,
    base: Option<u64>,
    file_length: usize,
}

impl<'a> Segments<'a> {
    fn new(file: &[u8], tables: Vec<Table<'a>>, base_field: Option<usize>) -> Self {
        let base = base_field.and_then(|field| file.get(field..)?.first_chunk().copied().map(u64::from_le_bytes));
        Self { tables, base, file_length: file.len() }
    }

    fn range(&self, index: u64) -> Result<Range<usize>> {
        let segment = entry(&self.tables, index, "segment")?;
        let (offset, size) = (segment.number::<8>(SEGMENT_OFFSET)?, segment.number::<8>(SEGMENT_SIZE)?);
        let range = self.base.and_then(|base| range(base.checked_add(offset)?, size));
        range.filter(|range| range.end <= self.file_length).ok_or_else(|| damaged("a segment lies outside the file"))
    }

    fn named(&self, entries: &[Table]) -> Result<HashMap<String, Range<usize>>> {
        let mut named = HashMap::new();
        for table in entries {
            named.insert(table.string(NAMED_KEY)?, self.range(table.number::<4>(NAMED_SEGMENT)?)?);
        }
        Ok(named)
    }
}

pub(super) struct ProgramData<'a> {
    pub bytes: &'a [u8],
    root: Table<'a>,
    segments: Segments<'a>,
    named: HashMap<String, Range<usize>>,
    external: &'a [ExternalData],
}

impl<'a> ProgramData<'a> {
    pub fn new(bytes: &'a [u8], root: Table<'a>, external: &'a [ExternalData]) -> Result<Self> {
        let has_header = bytes.get(HEADER..HEADER + 2) == Some(b"eh");
        let segments = Segments::new(bytes, root.tables(PROGRAM_SEGMENTS)?, has_header.then_some(PROGRAM_SEGMENT_BASE));
        let named = segments.named(&root.tables(PROGRAM_NAMED_DATA)?)?;
        Ok(Self { bytes, root, segments, named, external })
    }

    fn segment(&self, index: u64) -> Result<&'a [u8]> {
        Ok(&self.bytes[self.segments.range(index)?])
    }

    /// `what` says what the data is for.
    pub fn named(&self, key: &str, what: &str) -> Result<&'a [u8]> {
        if let Some(range) = self.named.get(key) {
            return Ok(&self.bytes[range.clone()]);
        }
        let found = self.external.iter().find_map(|file| Some(&file.bytes[file.named.get(key)?.clone()]));
        found.ok_or_else(|| ModelError::NoExternalData { what: what.to_owned(), files: self.external.len() })
    }

    pub fn of_delegate(&self, reference: Table) -> Result<&'a [u8]> {
        let index = reference.number::<4>(REFERENCE_INDEX)?;
        match reference.number::<1>(REFERENCE_IS_SEGMENT)? {
            0 => entry(&self.root.tables(PROGRAM_INLINE_DATA)?, index, "delegate's data")?.bytes(BUFFER_DATA),
            _ => self.segment(index),
        }
    }

    /// A constant tensor's data, and whatever follows it.
    pub fn constant(&self, index: u64) -> Result<&'a [u8]> {
        match self.root.table(PROGRAM_CONSTANT_SEGMENT)? {
            Some(table) if !table.vector::<8>(SUBSEGMENTS_OFFSETS)?.is_empty() => self.subsegment(table, index),
            _ => entry(&self.root.tables(PROGRAM_CONSTANT_BUFFERS)?, index, "constant")?.bytes(BUFFER_DATA),
        }
    }

    /// The first value of a tensor that the program changes, and whatever follows it.
    pub fn first_value(&self, segment: u64, index: u64) -> Result<&'a [u8]> {
        self.subsegment(entry(&self.root.tables(PROGRAM_MUTABLE_SEGMENTS)?, segment, "segment")?, index)
    }

    fn subsegment(&self, table: Table, index: u64) -> Result<&'a [u8]> {
        let segment = self.segment(table.number::<4>(SUBSEGMENTS_SEGMENT)?)?;
        let offset = table.vector(SUBSEGMENTS_OFFSETS)?.get(index as usize).copied().map(u64::from_le_bytes);
        let data = offset.and_then(|offset| segment.get(usize::try_from(offset).ok()?..));
        data.ok_or_else(|| damaged("a tensor's data lies outside its segment"))
    }
}
