//! Chooses among the runners of Arm's wheel `mlia-ethos-u`, by the names of their folders.

use std::path::PathBuf;

use emu_base::files::InputFile;
use emu_base::{Error, ErrorKind};
use emu_models::model::{Format, Model};
use npu_model::Family;

use super::RunnerConfig;

const IMAGE: &str = "mlek_inference_runner.axf";

/// The first that has the model's runtime and NPU. A folder is called, for instance,
/// `inference_runner-sse-300-26.03.0-tflm-ethos-U55-Default-noTA`.
pub(super) fn choose(given: &RunnerConfig, model: &Model) -> Result<RunnerConfig, Error> {
    let folder = &given.firmware.path;
    let runtime = if model.format == Format::Tflite { "tflm" } else { "executorch" };
    let npu = match model.parts.first().map(|part| part.variant.family()) {
        Some(Family::U55) => "U55",
        Some(Family::U65) => "U65",
        Some(_) => "U85",
        None => "",
    };
    let wanted = format!("{runtime}-ethos-{npu}");
    let entries = folder.read_dir().map_err(|cause| Error::reading(folder, cause))?;
    let mut names: Vec<_> = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    let Some(name) = names.iter().find(|name| name.contains(&wanted) && folder.join(name).join(IMAGE).is_file()) else {
        let error =
            Error::in_file(ErrorKind::Usage, folder, format_args!("has no runner for this model, *{wanted}*/{IMAGE}"));
        return Err(error.with_help("name a runner that is built for the model's runtime and NPU"));
    };
    let platform = given.platform.clone().or_else(|| platform_in(name));
    Ok(RunnerConfig { firmware: InputFile::at(folder.join(name).join(IMAGE)), platform })
}

fn platform_in(name: &str) -> Option<PathBuf> {
    let number = name.split_once("-sse-")?.1.split('-').next()?;
    Some(format!("corstone{number}").into())
}
