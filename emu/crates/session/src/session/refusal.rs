//! Says so when the firmware has looked at the NPU that the machine was given, and would not have it.

use emu_base::finding::{Code, Finding, Severity};
use emu_machine::devices::ethos_u::EthosU;
use emu_machine::machine::Stop;

use super::Session;
use super::choose::{driver_in, variant_of};
use crate::diagnose::has_driver;

impl Session {
    /// It is an error if the image shows that its driver is for another NPU.
    pub(super) fn npu_refusal(&self, stop: &Stop) -> Option<Finding> {
        let npu = self.machine.bus.devices::<EthosU>().find(|npu| npu.was_only_identified())?;
        let platform = &self.setup.platform;
        let fitted = npu.variant();
        let driver = driver_in(&self.setup.images, platform);
        let other = driver.filter(|&family| family != fitted.family());
        // Firmware may only mean to print which NPU it has.
        let needs_npu = self.setup.has_model() || self.setup.images.iter().any(has_driver);
        let is_suspect = driver.is_none() && (needs_npu || !matches!(stop, Stop::Exit { code: 0, .. }));
        if stop.is_pause() || other.is_none() && !is_suspect {
            return None;
        }
        let message = format!("the firmware read that the NPU is an {fitted}, and then left it alone: no job ran");
        let finding = Finding::warning(Code::NpuRefused, message).note(self.setup.npu_reason.clone());
        let Some(family) = other else { return Some(finding) };
        let help = match variant_of(family, platform) {
            _ if self.setup.has_model() => {
                format!("build the driver and compile the model for one NPU, {} or {family}", fitted.family())
            }
            Some(variant) => {
                format!("run with --npu {variant} or the FVP of that NPU, or build the driver for {}", fitted.family())
            }
            None => format!("{} takes no {family}; choose another platform, or build the driver again", platform.name),
        };
        let finding = finding.note(format!("the image's driver is built for an {family}")).help(help);
        Some(Finding { severity: Severity::Error, ..finding })
    }
}
