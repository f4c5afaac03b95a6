//! A model as the user names it: a file, and for ExecuTorch a method and files of external data.

use std::path::PathBuf;

use emu_base::files::InputFile;
use emu_base::units::Bytes;
use emu_base::{Error, ErrorKind};

use super::{ExternalData, Format, MAX_REGION_BYTES, Model, Selection};

const MAX_EXTERNAL_FILES: usize = 64;

#[derive(Clone, Debug)]
pub struct ModelSource {
    pub file: InputFile,
    pub method: Option<String>,
    pub external: Vec<InputFile>,
}

/// A model with the bytes that it was read from.
pub struct ModelFile {
    pub path: PathBuf,
    pub model: Model,
    bytes: Vec<u8>,
    method: Option<String>,
    external: Vec<ExternalData>,
}

impl ModelFile {
    pub fn open(source: &ModelSource) -> Result<Self, Error> {
        let path = source.file.path.clone();
        let bytes = source.file.read()?;
        if source.external.len() > MAX_EXTERNAL_FILES {
            let problem = format!("at most {MAX_EXTERNAL_FILES} files of external data can be given");
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        let mut external = Vec::new();
        for file in &source.external {
            external.push(ExternalData::parse(file.read()?).map_err(|error| error.in_file(&file.path))?);
        }
        let selection = Selection { method: source.method.as_deref(), external: &external };
        let model = Model::parse_selection(&bytes, &selection).map_err(|error| error.in_file(&path))?;
        if let Some(tensor) = model.inputs.iter().chain(&model.outputs).find(|tensor| tensor.bytes() > MAX_REGION_BYTES)
        {
            let problem = format!("has a tensor {}, and the limit is {}", tensor.describe(), Bytes(MAX_REGION_BYTES));
            return Err(Error::in_file(ErrorKind::Model, &path, problem));
        }
        Ok(Self { path, model, bytes, method: source.method.clone(), external })
    }

    /// Fails unless the model has a command stream.
    pub fn check_compiled(&self) -> Result<(), Error> {
        let Self { path, model, .. } = self;
        if !model.parts.is_empty() {
            return Ok(());
        }
        if let Some(program) = &model.program
            && let Some(other) = program.methods.iter().find(|method| method.uses_npu)
        {
            let problem = format!("has nothing for an Ethos-U NPU in its method `{}`", program.method());
            let help = format!("choose another, as with --method {}", other.name);
            return Err(Error::in_file(ErrorKind::Model, path, problem).with_help(help));
        }
        let vela = format!("vela {} --accelerator-config ethos-u55-128", path.display());
        let help = match model.format {
            Format::Pte | Format::Bpte => "export it with ExecuTorch's EthosUPartitioner, which calls Vela".to_owned(),
            Format::Tosa => {
                format!("compile it with `{vela} --output-format raw` (pip install ethos-u-vela), naming your NPU")
            }
            _ => format!("compile it with `{vela}` (pip install ethos-u-vela), naming your NPU"),
        };
        Err(Error::in_file(ErrorKind::Model, path, "has not been compiled for an Ethos-U NPU").with_help(help))
    }

    /// The method that the user has named, or else a model for each method that uses the NPU.
    pub fn chosen_methods(&self) -> Result<impl Iterator<Item = Result<Model, Error>>, Error> {
        let methods = self.model.program.iter().flat_map(|program| &program.methods);
        let mut names: Vec<_> = methods.filter(|method| method.uses_npu).map(|method| Some(&*method.name)).collect();
        if self.method.is_some() || names.is_empty() {
            self.check_compiled()?;
            names = vec![self.method.as_deref()];
        }
        Ok(names.into_iter().map(|method| {
            let selection = Selection { method, external: &self.external };
            Model::parse_selection(&self.bytes, &selection).map_err(|error| error.in_file(&self.path))
        }))
    }

    pub fn has_external_data(&self) -> bool {
        !self.external.is_empty()
    }

    /// The file as firmware must get it.
    pub fn for_runner(&self) -> Result<Vec<u8>, Error> {
        self.model.for_runner(&self.bytes).map_err(|error| error.in_file(&self.path))
    }
}
