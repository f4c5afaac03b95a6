//! What a program gives `/dev/ethosu0` as a network: a command stream or, for a Cortex-M subsystem, a whole model.

use std::sync::Mutex;

use emu_base::files::InputFile;
use emu_base::finding::{Code, Finding};
use emu_base::table::printable;
use emu_linux::Errno::EINVAL;
use emu_models::inference::{InferenceConfig, LoadedModel};
use emu_models::model::plan::Step;
use emu_models::model::{self, FAST_SCRATCH, Model, ModelError, ModelSource, Part};
use emu_session::runner::open_model;
use npu_model::{Family, Variant};

use crate::budget::{Budget, Charge};
use crate::worker::memory_mode;
use crate::{Refusal, Served, Settings, payload, refuse};

/// The SRAM that NXP's firmware gives the NPU.
const IMX93_SRAM_BYTES: u64 = 384 << 10;

pub struct Network {
    pub kind: NetworkKind,
    _charge: Charge,
}

pub enum NetworkKind {
    /// It has no contents, and the sizes of its regions are how far it reaches.
    Stream(Part),
    Whole(Box<WholeModel>),
}

pub struct WholeModel {
    pub model: Model,
    /// `None` for a model that is one stream and nothing else. We run that ourselves, and so have its PMU.
    pub loaded: Option<Mutex<LoadedModel>>,
}

/// Who would read the network on a board.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Arm,
    NxpFirmware,
}

impl Network {
    pub fn parse(bytes: Vec<u8>, reader: Reader, settings: &Settings, budget: &Budget) -> Served<Self> {
        let charge = budget.charge(bytes.len() as u64)?;
        let kind = match bytes.starts_with(b"COP") {
            true => NetworkKind::Stream(stream(&bytes, reader, settings)?),
            false => NetworkKind::Whole(whole(bytes, reader, settings)?.into()),
        };
        Ok(Self { kind, _charge: charge })
    }
}

/// A stream by itself.
pub fn bare_part(variant: Variant, stream: Vec<u8>) -> Part {
    let region_sizes = npu_model::region_sizes(variant, &stream);
    Part { variant, payload_format: "", has_old_product: false, stream, region_sizes, contents: Vec::new() }
}

fn stream(bytes: &[u8], reader: Reader, settings: &Settings) -> Served<Part> {
    let (variant, stream) = if reader == Reader::Arm && bytes.starts_with(b"COP2") {
        payload::choose_stream(bytes, settings)?
    } else {
        let found = model::parse_payload(bytes).or_else(|problem| refuse(EINVAL, format!("the network {problem}")))?;
        if reader == Reader::Arm && !payload::is_lenient(settings) {
            return Err(payload::not_for_direct_drive("is a COP1 payload, and Arm's driver takes only COP2"));
        }
        (found.variant, &bytes[found.stream])
    };
    if stream.is_empty() || !stream.len().is_multiple_of(4) {
        let size = stream.len();
        return refuse(
            EINVAL,
            format!("the network has a stream of {size} bytes, which is no whole number of commands"),
        );
    }
    let part = bare_part(variant, stream.to_vec());
    check_board(&part, reader, settings)?;
    if reader == Reader::Arm && variant.family() == Family::U55 {
        let message = format!("the network is for {variant}; it runs here, but Arm's driver drives no U55 directly");
        settings.report(Finding::warning(Code::DirectDrivePayload, message));
    }
    Ok(part)
}

/// Whether the NPU and its SRAM are what the stream is compiled for.
fn check_board(part: &Part, reader: Reader, settings: &Settings) -> Served<()> {
    payload::check_npu(part.variant, settings)?;
    let is_nxp = reader == Reader::NxpFirmware;
    payload::check_sram(part.region_sizes[FAST_SCRATCH], settings.sram.or(is_nxp.then_some(IMX93_SRAM_BYTES)))?;
    if is_nxp && settings.npu.is_none() && part.variant != imx93_npu() {
        let message = format!("the network is for {}; it runs here, but an i.MX 93 has {}", part.variant, imx93_npu());
        settings.report(Finding::warning(Code::DirectDrivePayload, message).help("name your board's NPU with --npu"));
    }
    Ok(())
}

pub fn imx93_npu() -> Variant {
    Variant::new(Family::U65, 256).expect("the U65 comes with 256 MACs")
}

fn whole(bytes: Vec<u8>, reader: Reader, settings: &Settings) -> Served<WholeModel> {
    let model = Model::parse(&bytes).or_else(|error| match error {
        ModelError::UnknownFormat => refuse(EINVAL, "the network is neither Vela's driver payload nor a model"),
        error => refuse(EINVAL, format!("the network {error}")),
    })?;
    if reader == Reader::NxpFirmware && model.format != model::Format::Tflite {
        return refuse(EINVAL, format!("the network is a .{} file, and not a .tflite", model.format.name()));
    }
    for part in &model.parts {
        check_board(part, reader, settings)?;
    }
    if is_one_stream(&model) {
        return Ok(WholeModel { model, loaded: None });
    }
    let needs_firmware = !model.plan.missing.is_empty();
    if needs_firmware && settings.runner.is_none() {
        let operators = printable(&model.plan.missing.join(", "));
        let help =
            "on a board the Cortex-M's firmware runs them. Give such firmware with --runner, as for `emu npu run`";
        return Err(Refusal::new(EINVAL, format!("the network needs a CPU for {operators}")).help(help));
    }
    let mut config = InferenceConfig {
        threads: settings.options.threads,
        recording: settings.options.recording.max(npu_model::Recording::Operations),
        allowed: settings.allowed.clone(),
        ..InferenceConfig::default()
    };
    if !needs_firmware {
        config.memory = settings.memory;
        config.memory_mode = model.parts.first().map(|part| memory_mode(part.variant));
    }
    let source = ModelSource { file: InputFile::from_bytes("the network", bytes), method: None, external: Vec::new() };
    let loaded = open_model(&source, settings.runner.as_ref().filter(|_| needs_firmware), config, &settings.cutoff);
    let loaded = loaded.map_err(|error| {
        let Finding { message, notes, help, .. } = error.finding().clone();
        Refusal { errno: EINVAL, reason: [vec![message], notes].concat().join("\n  "), help }
    })?;
    Ok(WholeModel { model, loaded: Some(loaded.into()) })
}

fn is_one_stream(model: &Model) -> bool {
    let plan = &model.plan;
    matches!((&model.parts[..], &plan.steps[..]), ([_], [Step::Npu { .. }]))
        && model.cpu_operators.is_empty()
        && plan.obstacle.is_none()
        && plan.buffers.iter().all(|buffer| buffer.contents.is_empty())
        && model.inputs.iter().chain(&model.outputs).all(|tensor| tensor.place.is_some())
}
