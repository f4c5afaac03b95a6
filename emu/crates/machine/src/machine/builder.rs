//! Turns a platform's description into a machine.

use std::collections::BTreeMap;

use emu_base::finding::{Code, Findings};
use emu_base::{Error, ErrorKind};
use npu_model::Variant;

use super::{Engine, Machine};
use crate::bus::gates::DeviceGuard;
use crate::bus::{Bus, RamSpec, Span};
use crate::cpu::system::add_tcm_gates;
use crate::devices::{PythonDevice, UartWiring, Wiring};
use crate::host::Host;
use crate::platform::{MemorySpec, Platform};

/// All that a machine needs and its platform does not say.
#[derive(Default)]
pub struct Fittings {
    pub engine: Engine,
    /// The platform's default unless given.
    pub npu: Option<Variant>,
    pub host: Host,
    /// By device name. A UART with no entry is connected to nothing.
    pub uarts: BTreeMap<String, UartWiring>,
    /// Where an AArch64 core starts, unless the platform gives an address.
    pub entry_point: u32,
    /// The findings that the user has silenced.
    pub allowed: Vec<Code>,
    /// No MPC, PPC or TCM gate blocks an access.
    pub disables_gating: bool,
    pub estimates_cycles: bool,
}

impl Machine {
    /// Load memory next, then call [`Self::reset`].
    pub fn build(platform: &Platform, mut fittings: Fittings) -> Result<Self, Error> {
        let mut bus = Bus::default();
        bus.host = fittings.host;
        bus.signals.findings = Findings::allowing(&fittings.allowed);
        for memory in &platform.memories {
            add_memory(&mut bus, memory)?;
        }
        let has_trustzone = platform.cpu.trustzone && !platform.cpu.model.is_aarch64();
        bus.memory.gates.is_enforced = has_trustzone && !fittings.disables_gating;
        add_tcm_gates(&platform.cpu, &mut bus);
        for spec in &platform.devices {
            if spec.model.is::<PythonDevice>()
                && let Some(script) = &spec.options.script
            {
                bus.host.scripts.check_platform_script(&spec.name, script)?;
            }
            let wiring = Wiring {
                name: &spec.name,
                size: spec.place.size,
                irqs: &spec.irqs,
                core: &platform.cpu,
                npu: fittings.npu.or(platform.npu.as_ref().map(|npu| npu.default)),
                uart: fittings.uarts.remove(&spec.name).unwrap_or_default(),
                host: &mut bus.host,
                memory: &mut bus.memory,
            };
            let device = spec.model.create(&spec.options, wiring);
            let device =
                device.map_err(|problem| Error::new(ErrorKind::Platform, format!("{} {problem}", spec.name)))?;
            let id = bus.add_device(&spec.name, device);
            if let Some(port) = spec.ppc {
                bus.memory.gates.guard(id, DeviceGuard::Ppc(port));
            } else if spec.place.bases.iter().all(|base| base & platform.cpu.idau_secure_mask != 0) {
                bus.memory.gates.guard(id, DeviceGuard::SecureOnly);
            }
            for &base in &spec.place.bases {
                bus.map_device(id, Span { first: base, last: base + (spec.place.size - 1) });
            }
        }
        let mut machine = Self::new(platform.cpu.clone(), bus, fittings.engine, fittings.entry_point)?;
        if fittings.estimates_cycles {
            machine.estimate_cycles(&platform.memories)?;
        }
        Ok(machine)
    }
}

fn add_memory(bus: &mut Bus, memory: &MemorySpec) -> Result<(), Error> {
    let ram = bus.memory.add_ram(RamSpec {
        name: memory.name.clone(),
        size: memory.place.size,
        fill: memory.fill,
        npu_reachable: memory.npu,
        read_only: memory.read_only,
    });
    for &base in &memory.dma_aliases {
        bus.memory.add_dma_window(ram, base);
    }
    for &base in &memory.place.bases {
        let mapped = bus.memory.map_ram(ram, base);
        mapped.map_err(|problem| Error::new(ErrorKind::Platform, format!("cannot map {}: {problem}", memory.name)))?;
    }
    Ok(())
}
