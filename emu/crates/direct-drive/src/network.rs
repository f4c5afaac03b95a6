//! What a program gives the driver as a network: a command stream or, up to driver 4, a whole model.

use emu_base::finding::{Code, Finding};
use emu_models::model::{self, Model, Part};
use npu_model::Variant;

use super::{Served, refuse};

/// The help for a stream that is not made for Direct Drive.
pub const HOW_TO_COMPILE: &str =
    "compile with Vela's --cop-format COP2 --separate-io-regions, as ExecuTorch's --direct_drive does";

pub struct Network {
    /// A bare stream has no contents, and the sizes of its regions are how far it reaches.
    pub part: Part,
    /// The tensors of a whole model.
    pub model: Option<Model>,
}

impl Network {
    pub fn parse(bytes: &[u8], npu: Option<Variant>) -> Served<Self> {
        let network = if bytes.starts_with(b"COP") { Self::stream(bytes) } else { Self::whole(bytes) };
        let network = network.or_else(|problem| refuse(libc::EINVAL, format!("the network {problem}")))?;
        let compiled_for = network.part.variant;
        match npu.filter(|&npu| npu != compiled_for) {
            Some(npu) => {
                refuse(libc::EINVAL, format!("the network is compiled for {compiled_for}, but --npu is {npu}"))
            }
            None => Ok(network),
        }
    }

    fn stream(bytes: &[u8]) -> Result<Self, String> {
        let found = model::parse_payload(bytes)?;
        let stream = bytes[found.stream].to_vec();
        if stream.is_empty() || !stream.len().is_multiple_of(4) {
            return Err(format!("has a stream of {} bytes, which is no whole number of commands", stream.len()));
        }
        let region_sizes = npu_model::region_sizes(found.variant, &stream);
        let part = Part {
            variant: found.variant,
            payload_format: found.format,
            has_old_product: found.has_old_product,
            stream,
            region_sizes,
            contents: vec![],
        };
        Ok(Self { part, model: None })
    }

    fn whole(bytes: &[u8]) -> Result<Self, String> {
        let mut model = Model::parse(bytes).map_err(|error| match error {
            model::ModelError::UnknownFormat => "is neither Vela's driver payload (COP2) nor a model".to_owned(),
            error => error.to_string(),
        })?;
        if !model.cpu_operators.is_empty() {
            return Err(format!("needs a CPU for {}, and none is served here", model.cpu_operators.join(", ")));
        }
        match <[Part; 1]>::try_from(std::mem::take(&mut model.parts)) {
            Ok([part]) => Ok(Self { part, model: Some(model) }),
            Err(parts) => Err(format!("has {} command streams, where one is needed", parts.len())),
        }
    }

    /// A warning if Arm's driver would refuse what we accept.
    pub fn leniency(&self) -> Option<Finding> {
        let message = "the network is a COP1 payload; it runs here, but Arm's Direct Drive driver refuses it";
        let is_bare_cop1 = self.model.is_none() && self.part.payload_format == "COP1";
        is_bare_cop1.then(|| Finding::warning(Code::DirectDrivePayload, message).help(HOW_TO_COMPILE))
    }
}
