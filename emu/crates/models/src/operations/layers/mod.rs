//! Which layer of the source model each of the NPU's operations belongs to.
//!
//! Vela's debug database leads from a command to a source operator. For an export of ExecuTorch's, the TOSA graph that
//! Vela was given leads on to the operator's name and its PyTorch module.

mod database;
mod target;
mod tosa;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use database::Database;
use emu_base::finding::{Code, Finding};
use emu_base::{Error, ErrorKind, files};
use npu_model::Job;
pub use target::Target;
use tosa::{Modules, TosaGraph};

use crate::model::Part;

/// The largest file that is read without having been named.
const MAX_FOUND_BYTES: u64 = 256 << 20;
const MAX_FOUND_FILES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layer {
    /// The source operator and its index in the source model, such as `Conv2D #14`.
    pub operator: Option<String>,
    /// The name of its output.
    pub name: Option<String>,
    /// The operators that Vela has folded into its command.
    pub fused: Vec<String>,
    /// The path of the PyTorch module that it comes from.
    pub module: Option<String>,
    /// What its commands write.
    pub target: Option<Target>,
    /// The database lists only the last of its commands.
    pub has_unlisted_commands: bool,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let module = self.module.iter().map(|module| format!("{module}:"));
        let fused = self.fused.iter().map(|operator| format!("+ {operator}"));
        let words: Vec<_> = module.chain(self.operator.clone()).chain(self.name.clone()).chain(fused).collect();
        f.write_str(&words.join(" "))
    }
}

/// The layers of one command stream, by the offsets of its commands. Copies share them.
#[derive(Clone, Debug, Default)]
pub struct StreamLayers(Arc<BTreeMap<u32, Arc<Layer>>>);

impl StreamLayers {
    /// That of the operation at `offset`.
    pub fn at(&self, offset: u32) -> Option<&Layer> {
        let (&listed, layer) = self.0.range(offset..).next()?;
        (listed == offset || layer.has_unlisted_commands).then_some(layer)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The database does not hold the streams' bytes, so a stream is known by where its commands are.
    fn fits(&self, commands: &Commands) -> bool {
        self.0.keys().all(|offset| commands.all.contains(offset))
            && commands.kernels.iter().all(|&offset| self.at(offset).is_some())
    }
}

/// The offsets of a stream's operations.
#[derive(Default, PartialEq)]
struct Commands {
    all: BTreeSet<u32>,
    kernels: BTreeSet<u32>,
}

impl Commands {
    fn new<'a>(operations: impl Iterator<Item = (u32, &'a str)>) -> Self {
        let mut commands = Self::default();
        for (offset, name) in operations {
            commands.all.insert(offset);
            if name != "DMA" {
                commands.kernels.insert(offset);
            }
        }
        commands
    }

    fn of_part(part: &Part) -> Self {
        let lines = npu_model::disassemble(part.variant, &part.stream).flatten().filter(super::is_operation);
        Self::new(lines.map(|line| (line.offset, line.name)))
    }
}

pub struct LabelledJob {
    pub job: Job,
    pub layers: StreamLayers,
}

#[derive(Clone, Debug, Default)]
pub struct Layers {
    streams: Vec<StreamLayers>,
    /// For each of a model's parts, the size of its stream and its layers.
    parts: Vec<(usize, StreamLayers)>,
}

impl Layers {
    /// Reads debug databases, and any TOSA graphs and `debug.json` files that go with them.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut databases = Vec::new();
        let mut graphs = Vec::new();
        let mut modules = Modules::default();
        for path in paths {
            let bytes = files::read(path, files::MAX_INPUT_BYTES)?;
            if tosa::is_graph(&bytes) {
                graphs.push((path, TosaGraph::parse(&bytes).map_err(|error| error.in_file(path))?));
                continue;
            }
            let text = files::decode_text(&bytes);
            if text.trim_start().starts_with('[') {
                modules.read(&text).map_err(|problem| Error::in_file(ErrorKind::File, path, problem))?;
            } else {
                databases.push((path, Database::parse(&text).map_err(|problem| not_a_database(path, &problem))?));
            }
        }
        if let Some(path) = paths.first()
            && databases.is_empty()
        {
            return Err(not_a_database(path, "it only adds to one, which must be given too"));
        }
        for (path, graph) in &graphs {
            if !databases.iter().any(|(_, database)| database.fits(graph)) {
                let problem = "is not the graph that any of the debug databases was made from";
                return Err(Error::in_file(ErrorKind::Usage, path, problem));
            }
        }

        let mut layers = Self::default();
        for (path, database) in &databases {
            let given = graphs.iter().find(|(_, graph)| database.fits(graph));
            let mut found = given.map(|(path, graph)| (path.to_path_buf(), graph.clone()));
            found = found.or_else(|| find_graph(path, database));
            if let Some((graph_path, graph)) = &mut found {
                graph.add_modules(&modules);
                graph.add_modules(&find_modules(graph_path));
            }
            layers.streams.extend(database.streams(found.as_ref().map(|(_, graph)| graph)));
        }
        Ok(layers)
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    /// The layers of the first stream that fits all that a job has done.
    pub fn of_job(&self, job: &Job) -> StreamLayers {
        if self.is_empty() {
            return StreamLayers::default();
        }
        let commands = Commands::new(job.operations.iter().map(|operation| (operation.offset, operation.name)));
        self.streams.iter().find(|stream| stream.fits(&commands)).cloned().unwrap_or_default()
    }

    /// Finds the layers of each part, and warns if some have none. Parts that look alike take their streams in order.
    pub fn bind(&mut self, parts: &[Part]) -> Option<Finding> {
        if self.is_empty() {
            return None;
        }
        let commands: Vec<_> = parts.iter().map(Commands::of_part).collect();
        self.parts.clear();
        for (index, part) in parts.iter().enumerate() {
            let alike = |others: &[Commands]| others.iter().filter(|other| **other == commands[index]).count();
            let fitting: Vec<_> = self.streams.iter().filter(|stream| stream.fits(&commands[index])).collect();
            let is_certain = fitting.len() >= alike(&commands);
            let layers = if is_certain { fitting[alike(&commands[..index])].clone() } else { StreamLayers::default() };
            self.parts.push((part.stream.len(), layers));
        }
        let missing = self.parts.iter().filter(|(_, layers)| layers.is_empty()).count();
        let message = match parts.len() {
            1 => "the debug database does not fit the model's command stream".to_owned(),
            count => format!("no debug database fits {missing} of the model's {count} command streams"),
        };
        let help =
            "give the one that Vela wrote when it compiled this model; ExecuTorch keeps only its last delegate's";
        (missing > 0).then(|| Finding::warning(Code::ProfileNoLayers, message).help(help))
    }

    /// After [`Self::bind`].
    pub fn of_part(&self, index: usize) -> StreamLayers {
        self.parts.get(index).map(|(_, layers)| layers.clone()).unwrap_or_default()
    }

    /// Labels the jobs of one inference. A job that follows the model's order need not run all of its stream.
    pub fn label(&self, jobs: Vec<Job>) -> Vec<LabelledJob> {
        let is_part = |(job, (size, _)): (&Job, &(usize, _))| job.stream_size as usize == *size;
        let is_in_order = jobs.len() <= self.parts.len() && jobs.iter().zip(&self.parts).all(is_part);
        let label = |(index, job)| {
            let layers = if is_in_order { self.of_part(index) } else { self.of_job(&job) };
            LabelledJob { job, layers }
        };
        jobs.into_iter().enumerate().map(label).collect()
    }
}

fn not_a_database(path: &Path, problem: &str) -> Error {
    let problem = format!("{} is not a debug database of Vela's: {problem}", path.display());
    Error::usage(problem, "`vela --enable-debug-db` writes one, as MODEL_debug.xml")
}

fn read_found(path: &Path) -> Option<Vec<u8>> {
    if path.is_file() { files::read(path, MAX_FOUND_BYTES).ok() } else { None }
}

/// ExecuTorch leaves `output/out_debug.xml` and `out.tosa`. Failing that, it is the only one beside the database that fits.
fn find_graph(database_path: &Path, database: &Database) -> Option<(PathBuf, TosaGraph)> {
    if !database.is_of_tosa() {
        return None;
    }
    let fitting = |path: PathBuf| {
        let graph = TosaGraph::parse(&read_found(&path)?).ok()?;
        database.fits(&graph).then_some((path, graph))
    };
    let folder = database_path.canonicalize().ok()?.parent()?.to_owned();
    if let Some(stem) = database_path.file_name()?.to_string_lossy().strip_suffix("_debug.xml") {
        let name = format!("{stem}.tosa");
        let found = fitting(folder.join(&name)).or_else(|| fitting(folder.parent()?.join(&name)));
        if found.is_some() {
            return found;
        }
    }
    let beside = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    let graphs: Vec<_> = beside.filter(|path| path.extension().is_some_and(|extension| extension == "tosa")).collect();
    if graphs.len() > MAX_FOUND_FILES {
        return None;
    }
    let [only] = graphs.into_iter().filter_map(fitting).collect::<Vec<_>>().try_into().ok()?;
    Some(only)
}

/// Those of the `debug.json` beside a graph, if there is one.
fn find_modules(graph_path: &Path) -> Modules {
    let mut modules = Modules::default();
    if let Some(bytes) = read_found(&graph_path.with_file_name("debug.json")) {
        // A file of that name may be anybody's.
        modules.read(&files::decode_text(&bytes)).ok();
    }
    modules
}
