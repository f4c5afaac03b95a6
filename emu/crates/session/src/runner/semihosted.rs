//! ExecuTorch's `arm_executor_runner`, built for semihosting. Its files are in a temporary directory.

use std::borrow::Cow;
use std::fs;
use std::sync::Arc;

use emu_base::{Error, ErrorKind, files};
use emu_models::model::ModelFile;
use tempfile::TempDir;

use super::{Drive, Failure, Protocol, has_text};
use crate::config::{CommandLine, Config, SemihostingConfig};
use crate::image::Image;

// The names are short, since start-up code keeps only 256 bytes of a command line.
const PROGRAM: &str = "model.pte";
const OUTPUT_STEM: &str = "out";
const SERVER_OPTION: &str = "--server_mode";

pub(super) struct Semihosted {
    directory: TempDir,
    layout: Arc<Layout>,
}

struct Layout {
    program: Vec<u8>,
    /// The runner wants a file for each input, and numbers its outputs, whether they are tensors or not.
    input_sizes: Vec<Option<u64>>,
    output_sizes: Vec<Option<u64>>,
    /// In server mode, `fgets`, where it awaits a line before each inference.
    server_wait: Option<u32>,
    main: Option<u32>,
}

impl Semihosted {
    pub fn is_in(image: &Image) -> bool {
        // This is how it names its output files.
        has_text(image, "%s-%d.bin")
    }

    pub fn new(image: &Image, file: &ModelFile) -> Result<Self, Error> {
        let model = &file.model;
        let sizes = |is_tensor: &[bool], tensors: &[emu_models::model::TensorInfo]| {
            let mut tensors = tensors.iter().map(|tensor| tensor.bytes());
            is_tensor.iter().map(|&is_tensor| if is_tensor { tensors.next() } else { None }).collect()
        };
        let program = model.program.clone().unwrap_or_default();
        let function = |name| image.symbols().named(name).map(|symbol| symbol.address);
        Self::with_layout(Arc::new(Layout {
            program: file.for_runner()?,
            input_sizes: sizes(&program.input_is_tensor, &model.inputs),
            output_sizes: sizes(&program.output_is_tensor, &model.outputs),
            server_wait: if has_text(image, SERVER_OPTION) { function("fgets") } else { None },
            main: function("main"),
        }))
    }

    fn with_layout(layout: Arc<Layout>) -> Result<Self, Error> {
        let directory = tempfile::tempdir().map_err(|cause| Error::writing(&std::env::temp_dir(), cause))?;
        let this = Self { directory, layout };
        this.write(PROGRAM, &this.layout.program)?;
        for (index, size) in this.layout.input_sizes.iter().enumerate() {
            this.write(&input_name(index), &vec![0; size.unwrap_or(1) as usize])?;
        }
        Ok(this)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.directory.path().join(name);
        fs::write(&path, bytes).map_err(|cause| Error::writing(&path, cause).with_kind(ErrorKind::Host))
    }

    fn take_outputs(&self) -> Result<Vec<Vec<u8>>, Failure> {
        let mut outputs = Vec::new();
        for (index, size) in self.layout.output_sizes.iter().enumerate() {
            let Some(size) = *size else { continue };
            let path = self.directory.path().join(format!("{OUTPUT_STEM}-{index}.bin"));
            match files::read(&path, size) {
                Ok(bytes) if bytes.len() as u64 == size => outputs.push(bytes),
                _ => return Err(Failure::Incomplete(format!("did not write {size} bytes for output {index}"))),
            }
            fs::remove_file(&path).map_err(|cause| Error::writing(&path, cause))?;
        }
        Ok(outputs)
    }
}

fn input_name(index: usize) -> String {
    format!("i{index}")
}

impl Protocol for Semihosted {
    fn connect(&self, config: &mut Config) {
        // In server mode it reads the inputs again into the start of its pool, so the program must come after them.
        let inputs: String =
            (0..self.layout.input_sizes.len()).map(|index| format!(" -i {}", input_name(index))).collect();
        let mut line = format!("runner{inputs} -m {PROGRAM} -o {OUTPUT_STEM}");
        if self.layout.server_wait.is_some() {
            line += &format!(" {SERVER_OPTION} true");
        }
        config.semihosting = Some(SemihostingConfig {
            directory: Some(self.directory.path().to_owned()),
            command_line: CommandLine::Whole(line),
            ..SemihostingConfig::default()
        });
    }

    fn boot(&mut self, drive: &mut Drive) -> Result<(), Failure> {
        match self.layout.server_wait.or(self.layout.main) {
            Some(address) => drive.run_to(Some(address)),
            None => Ok(()),
        }
    }

    fn can_keep_state(&self) -> bool {
        self.layout.server_wait.is_some()
    }

    fn infer(&mut self, drive: &mut Drive, inputs: &[Cow<[u8]>], _goes_on: bool) -> Result<Vec<Vec<u8>>, Failure> {
        let sizes = &self.layout.input_sizes;
        for (index, data) in (0..sizes.len()).filter(|&index| sizes[index].is_some()).zip(inputs) {
            self.write(&input_name(index), data)?;
        }
        if self.layout.server_wait.is_some() {
            drive.session.send_input(b"\n");
        }
        let ran = drive.run_to(self.layout.server_wait);
        // A failed run must leave no file that a later one could take for its own.
        let outputs = self.take_outputs();
        ran.and(outputs)
    }

    fn twin(&self) -> Result<Box<dyn Protocol>, Error> {
        Ok(Box::new(Self::with_layout(self.layout.clone())?))
    }
}
