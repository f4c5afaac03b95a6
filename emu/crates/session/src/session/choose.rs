//! Chooses the platform and the NPU that the user left open.

use std::path::{Path, PathBuf};

use emu_base::Error;
use emu_base::finding::{Code, Finding};
use emu_machine::platform::Platform;
use npu_model::{Family, Variant};

use super::fit::best_fits;
use crate::config::{NpuChoice, PlatformChoice};
use crate::diagnose::driver_family;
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

/// Gives the NPU, and a sentence that says why it is that one.
pub fn choose_npu(
    platform: &Platform,
    choice: NpuChoice,
    models: &[FoundModel],
    images: &[Image],
) -> Result<(Option<Variant>, String), Error> {
    let for_model = |suits: &dyn Fn(Variant) -> bool| {
        let model = models.iter().find(|model| suits(model.variant))?;
        Some((model.variant, format!("it was chosen because the model in {} is compiled for it", model.path.display())))
    };
    let for_driver = || {
        let variant = variant_of(driver_in(images, platform)?, platform)?;
        Some((variant, "it was chosen because the image's driver is built for it".to_owned()))
    };
    let (variant, reason) = match choice {
        NpuChoice::Exactly(variant) => (variant, "it is the one that was asked for".to_owned()),
        NpuChoice::Like(usual) => for_model(&|variant| variant.family() == usual.family())
            .unwrap_or((usual, "it is the one that this FVP has".to_owned())),
        NpuChoice::Any => {
            let Some(npu) = &platform.npu else { return Ok((None, String::new())) };
            let usual =
                || (npu.default, format!("it is the default of {}, and no model for it was found", platform.name));
            for_model(&|variant| platform.takes(variant)).or_else(for_driver).unwrap_or_else(usual)
        }
    };
    if !platform.takes(variant) {
        let problem = format!("{} cannot be fitted with an {variant}", platform.name);
        return Err(Error::usage(problem, format!("use --platform {}", platforms_taking(variant))));
    }
    Ok((Some(variant), reason))
}

/// The family for which Arm's driver is built, if an image shows that.
pub fn driver_in(images: &[Image], platform: &Platform) -> Option<Family> {
    images.iter().find_map(|image| driver_family(image, &platform.cpu))
}

/// The member of the family that is most like the platform's default, if the platform takes any.
pub fn variant_of(family: Family, platform: &Platform) -> Option<Variant> {
    let default = platform.npu.as_ref()?.default;
    let members = Variant::ALL.iter().copied().filter(|&variant| variant.family() == family && platform.takes(variant));
    members.min_by_key(|variant| variant.macs().abs_diff(default.macs()))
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
