//! The images and the board that a snapshot is of, and whether a run asks for the same.

use emu_base::Error;
use emu_base::files::InputFile;
use emu_base::table::printable;
use emu_machine::platform::{Platform, PlatformFile};
use npu_model::Variant;
use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::config::{Config, NpuChoice, PlatformChoice};
use crate::image::Image;
use crate::{Place, Setup};

#[derive(Serialize, Deserialize)]
pub struct Origin {
    /// The whole files, since diagnosis needs their symbols and debug information.
    images: Vec<ImageFile>,
    /// Built-in files too, so that a later release makes the board as it was.
    platform: Vec<PlatformFile>,
    vector_table: u32,
    npu: Option<Variant>,
}

#[derive(Serialize, Deserialize)]
struct ImageFile {
    name: String,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Origin {
    pub fn of(setup: &Setup) -> Self {
        let file =
            |image: &Image| ImageFile { name: image.path.display().to_string(), bytes: image.file_bytes().to_vec() };
        Self {
            images: setup.loaded_images().iter().map(file).collect(),
            platform: setup.platform.files.clone(),
            vector_table: setup.platform.cpu.init_svtor,
            npu: setup.npu,
        }
    }
}

impl Snapshot {
    /// Its images. Those that the user has `given` must be its first ones, and keep their names.
    pub(crate) fn images(&self, mut given: Vec<Image>) -> Result<Vec<Image>, Error> {
        self.check_images(&given)?;
        for file in &self.origin.images[given.len()..] {
            let image = Image::open(&InputFile::from_bytes(printable(&file.name), file.bytes.as_slice()));
            given.push(image.map_err(|error| self.damaged(&error.finding().message))?);
        }
        if given.is_empty() {
            return Err(self.damaged("it holds no image"));
        }
        Ok(given)
    }

    /// Its platform and NPU, unless `config` asks for others.
    pub(crate) fn board(&self, config: &Config, images: &[Image]) -> Result<(Platform, Option<Variant>), Error> {
        let origin = &self.origin;
        let mut platform =
            Platform::from_files(&origin.platform).map_err(|error| self.damaged(&error.finding().message))?;
        platform.set_vector_table(origin.vector_table).map_err(|problem| self.damaged(problem))?;
        if origin.npu.map_or(platform.npu.is_some(), |npu| !platform.takes(npu)) {
            return Err(self.damaged("its NPU does not suit its platform"));
        }

        match &config.platform {
            PlatformChoice::Fitting => {}
            PlatformChoice::Named(name) => self.check_platform(&Platform::load(name)?)?,
            PlatformChoice::Given(given) => self.check_platform(given)?,
        }
        if let NpuChoice::Exactly(npu) = config.npu {
            self.check_npu(Some(npu))?;
        }
        if let Some(name) = &config.vector_table {
            self.check_vector_table(Place::find(name, images)?.load_address())?;
        }
        Ok((platform, origin.npu))
    }

    /// Fails unless it can be loaded into the machine that `setup` has made.
    pub(super) fn check_suits(&self, setup: &Setup) -> Result<(), Error> {
        let images = setup.loaded_images();
        self.check_images(images)?;
        if images.len() < self.origin.images.len() {
            let missing = printable(&self.origin.images[images.len()].name);
            return Err(self.mismatch(&format!("the further image {missing}"), "without it"));
        }
        self.check_platform(&setup.platform)?;
        self.check_npu(setup.npu)?;
        self.check_vector_table(setup.platform.cpu.init_svtor)
    }

    fn check_images(&self, images: &[Image]) -> Result<(), Error> {
        for (index, image) in images.iter().enumerate() {
            let given = image.path.display();
            let problem = match self.origin.images.get(index) {
                Some(own) if own.bytes == image.file_bytes() => continue,
                Some(own) => format!(
                    "is of another image: {given} differs from the {} that it was taken of",
                    printable(&own.name)
                ),
                None => format!("was taken without the image {given}"),
            };
            return Err(self.error(problem).with_help("take the snapshot again, or name no image: it holds its own"));
        }
        Ok(())
    }

    /// A built-in platform counts by its name, so that it may grow in a later release, and a file by its text.
    fn check_platform(&self, platform: &Platform) -> Result<(), Error> {
        let identity = |files: &[PlatformFile]| -> Vec<String> {
            let (own, built_in) = files.split_at(files.partition_point(|file| !file.is_built_in()));
            own.iter().map(|file| file.text.clone()).chain(built_in.first().map(|file| file.name.clone())).collect()
        };
        if identity(&platform.files) == identity(&self.origin.platform) {
            return Ok(());
        }
        let own = printable(self.origin.platform.first().map_or("", |file| &file.name));
        let other =
            if own == platform.name { "with that file as it is now".into() } else { format!("with {}", platform.name) };
        Err(self.mismatch(&format!("the platform {own}"), &other))
    }

    fn check_npu(&self, npu: Option<Variant>) -> Result<(), Error> {
        let name = |npu: Option<Variant>| npu.map_or("no NPU".to_owned(), |npu| format!("an {npu}"));
        if npu == self.origin.npu {
            Ok(())
        } else {
            Err(self.mismatch(&name(self.origin.npu), &format!("with {}", name(npu))))
        }
    }

    fn check_vector_table(&self, address: u32) -> Result<(), Error> {
        let own = self.origin.vector_table;
        if address == own {
            return Ok(());
        }
        Err(self.mismatch(&format!("the vector table at {own:#010x}"), &format!("with one at {address:#010x}")))
    }

    fn mismatch(&self, own: &str, other: &str) -> Error {
        let error = self.error(format_args!("was taken with {own}, and cannot go on {other}"));
        error.with_help("take the snapshot again on the machine that is to run it")
    }
}
