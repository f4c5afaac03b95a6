//! The names of a model's layers, from the debug database that `vela --enable-debug-db` writes: tables of CSV in XML.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use csv_core::ReadFieldResult;
use emu_base::{Error, files};
use npu_model::Job;

/// The layer of each command, by its offset in the stream.
type Stream = BTreeMap<u32, String>;
type Row = HashMap<String, String>;

#[derive(Default)]
pub struct Layers(Vec<Stream>);

impl Layers {
    pub fn read(&mut self, path: &Path) -> Result<(), Error> {
        let bytes = files::read(path, files::MAX_INPUT_BYTES)?;
        let streams = parse(&String::from_utf8_lossy(&bytes)).map_err(|problem| {
            let problem = format!("{} is not a debug database of Vela's: {problem}", path.display());
            Error::usage(problem, "`vela --enable-debug-db` writes one, as MODEL_debug.xml")
        })?;
        self.0.extend(streams);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The database does not hold the streams' bytes, so a job is known by where its commands are.
    pub(super) fn of(&self, job: &Job) -> Option<&Stream> {
        let offsets: BTreeSet<_> = job.operations.iter().map(|operation| operation.offset).collect();
        let kernels = || job.operations.iter().filter(|operation| operation.name != "DMA");
        self.0.iter().find(|stream| {
            stream.keys().all(|offset| offsets.contains(offset))
                && kernels().all(|operation| stream.contains_key(&operation.offset))
        })
    }
}

/// The first line names the columns.
fn rows(csv: &str) -> Vec<Row> {
    let mut reader = csv_core::Reader::new();
    let mut rest = csv.as_bytes();
    let mut buffer = vec![0; csv.len() + 1];
    let mut lines = Vec::new();
    let mut line = Vec::new();
    let mut length = 0;
    loop {
        let (result, read, written) = reader.read_field(rest, &mut buffer[length..]);
        rest = &rest[read..];
        length += written;
        match result {
            ReadFieldResult::InputEmpty => {}
            ReadFieldResult::Field { record_end } => {
                line.push(String::from_utf8_lossy(&buffer[..std::mem::take(&mut length)]).into_owned());
                lines.extend(record_end.then(|| std::mem::take(&mut line)));
            }
            ReadFieldResult::OutputFull | ReadFieldResult::End => break,
        }
    }
    let mut lines = lines.into_iter();
    let columns = lines.next().unwrap_or_default();
    lines.map(|line| columns.iter().cloned().zip(line).collect()).collect()
}

fn parse(text: &str) -> Result<Vec<Stream>, String> {
    // The parser recurses, and a database has a dozen elements.
    let options = roxmltree::ParsingOptions { nodes_limit: 200, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(text, options).map_err(|error| error.to_string())?;
    let table = |name: &str| {
        let table = document.descendants().find(|node| node.attribute("name") == Some(name));
        rows(table.and_then(|table| table.text()).unwrap_or_default().trim())
    };
    let column = |rows: &[Row], key: &str, value: &str| -> HashMap<String, String> {
        rows.iter().filter_map(|row| Some((row.get(key)?.clone(), row.get(value)?.clone()))).collect()
    };
    let performance = table("perf");
    let sources = table("source");
    let scheduled = column(&performance, "id", "name");
    let optimised = column(&performance, "optimised_id", "name");
    let source_of = column(&table("optimised"), "id", "source_id");
    let operators = column(&sources, "id", "operator");
    let indices = column(&sources, "id", "ext_key");

    let mut streams = BTreeMap::<String, Stream>::new();
    for row in table("queue") {
        let field = |name: &str| row.get(name).map_or("", String::as_str);
        let offset = field("offset").parse().map_err(|_| format!("`{}` is not an offset", field("offset")))?;
        let name = scheduled.get(field("scheduled_id")).or(optimised.get(field("optimised_id")));
        // Where there are no names, the operator's type and its index in the source model stand in.
        let name = name.filter(|name| !name.is_empty()).cloned().or_else(|| {
            let source = source_of.get(field("optimised_id"))?;
            Some(format!("{} #{}", operators.get(source)?, indices.get(source).unwrap_or(source)))
        });
        streams.entry(field("cmdstream_id").to_owned()).or_default().insert(offset, name.unwrap_or_default());
    }
    if streams.is_empty() {
        return Err("it lists no commands".into());
    }
    Ok(streams.into_values().collect())
}
