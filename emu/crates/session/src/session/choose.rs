//! Chooses the platform and the NPU that the user left open.

use std::path::{Path, PathBuf};

use emu_base::Error;
use emu_base::finding::{Code, Finding};
use emu_machine::platform::Platform;
use npu_model::Variant;

use super::fit::best_fits;
use crate::config::{NpuChoice, PlatformChoice};
use crate::image::Image;

/// A file that holds a model compiled by Vela.
#[derive(Clone, Debug, PartialEq)]
pub struct FoundModel {
    pub path: PathBuf,
    pub variant: Variant,
}

/// Adds the models in `bytes`, which are all or part of the file at `path`.
pub fn find_models(models: &mut Vec<FoundModel>, path: &Path, bytes: &[u8]) {
    for variant in variants_in(bytes) {
        let model = FoundModel { path: path.to_owned(), variant };
        if !models.contains(&model) {
            tracing::info!("{} holds a model for {variant}", path.display());
            models.push(model);
        }
    }
}

fn variants_in(bytes: &[u8]) -> Vec<Variant> {
    let mut variants: Vec<_> = emu_models::model::find_payloads(bytes).iter().map(|payload| payload.variant).collect();
    variants.sort();
    variants.dedup();
    variants
}

/// `images` is not empty.
pub fn choose_platform(
    choice: &PlatformChoice,
    images: &[Image],
    npu: NpuChoice,
    models: &[FoundModel],
) -> Result<Platform, Error> {
    match choice {
        PlatformChoice::Named(name) => return Platform::load(name),
        PlatformChoice::Given(platform) => return Ok(Platform::clone(platform)),
        PlatformChoice::Fitting => {}
    }
    let wanted_npu = match npu {
        NpuChoice::Exactly(variant) | NpuChoice::Like(variant) => Some(variant),
        NpuChoice::Any => models.first().map(|model| model.variant),
    };
    let fits = best_fits(images, wanted_npu);
    let [only] = <[Platform; 1]>::try_from(fits).map_err(|fits| {
        let names: Vec<_> = fits.iter().map(|platform| platform.name.as_str()).collect();
        let image = images[0].path.display();
        Error::usage(
            format!("cannot tell which platform {image} is for: it suits {} equally", names.join(", ")),
            format!("choose one, for instance with --platform {}", names.last().unwrap_or(&"NAME")),
        )
    })?;
    Ok(only)
}

pub fn choose_npu(platform: &Platform, choice: NpuChoice, models: &[FoundModel]) -> Result<Option<Variant>, Error> {
    let mut compiled_for = models.iter().map(|model| model.variant);
    let variant = match choice {
        NpuChoice::Exactly(variant) => variant,
        NpuChoice::Like(usual) => compiled_for.find(|variant| variant.family() == usual.family()).unwrap_or(usual),
        NpuChoice::Any => {
            let default = platform.npu.as_ref().map(|npu| npu.default);
            return Ok(compiled_for.find(|&variant| platform.takes(variant)).or(default));
        }
    };
    if !platform.takes(variant) {
        let problem = format!("{} cannot be fitted with an {variant}", platform.name);
        return Err(Error::usage(problem, format!("use --platform {}", platforms_taking(variant))));
    }
    Ok(Some(variant))
}

fn platforms_taking(variant: Variant) -> String {
    let names: Vec<_> = Platform::built_in().filter(|platform| platform.takes(variant)).map(|p| p.name).collect();
    names.join(" or ")
}

/// An error for each file whose models are all for other NPUs. A file may hold one model for each of several.
pub fn mismatches(platform: &Platform, npu: Option<Variant>, models: &[FoundModel]) -> impl Iterator<Item = Finding> {
    let suits = move |path: &Path| models.iter().any(|model| model.path == path && Some(model.variant) == npu);
    models.iter().filter(move |model| !suits(&model.path)).map(move |FoundModel { path, variant }| {
        let (fitted, recompile) = match npu {
            Some(npu) => {
                (format!("an {npu}"), format!(", or compile the model with Vela's --accelerator-config {npu}"))
            }
            None => ("no NPU".to_owned(), String::new()),
        };
        let option = match platform.takes(*variant) {
            true => format!("--npu {variant} (for an FVP, num_macs={})", variant.macs()),
            false => format!("--platform {}", platforms_taking(*variant)),
        };
        let message =
            format!("the model in {} is compiled for {variant}, but the machine has {fitted}", path.display());
        Finding::error(Code::NpuMismatch, message).help(format!("run with {option}{recompile}"))
    })
}
