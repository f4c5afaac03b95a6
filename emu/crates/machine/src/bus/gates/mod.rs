//! The TrustZone controllers between the masters and what they reach: MPCs and TCM gates before memory, PPCs before devices.
//!
//! A controller keeps its own registers and puts its rules here, where every master's accesses are judged. Nothing
//! here is saved: the controllers put their rules here again when they are loaded.
//!
//! Controllers that the firmware has never written let everything pass, so that it runs with no set-up.

mod blocks;
mod peripherals;
mod refusal;

use std::collections::BTreeMap;

pub use blocks::{BlockGate, GateId, GateKind};
use emu_base::finding::{Code, Finding};
pub use peripherals::{DeviceGuard, PPC_COUNT, PpcPort, PpcSettings};
pub use refusal::{Attempt, Controller, REFUSED_ACCESS, Refusal, Response};

use super::{Attributes, Bus, DeviceId, Direction, Event, Location, Master, Span};

/// Refusals past this many from one controller draw no finding.
const MAX_REPORTS: u32 = 8;

#[derive(Default)]
pub struct Gates {
    /// If not, every access passes.
    pub is_enforced: bool,
    /// Whether the firmware has written an MPC or a PPC since reset. From then on all of them block.
    is_board_set_up: bool,
    blocks: Vec<BlockGate>,
    ppcs: PpcSettings,
    /// By the device's number.
    guards: Vec<Option<DeviceGuard>>,
    /// How often each controller has refused an access, by its name.
    refusals: BTreeMap<String, u32>,
    latest_refusal: Option<Refusal>,
    has_warned_of_no_set_up: bool,
}

/// What the gates make of an access to RAM.
pub enum Verdict {
    /// It passes, and so does the same access anywhere in the span.
    Passes(Span),
    /// Hardware would refuse it, but the firmware has not set the controller up.
    Excused(GateId, Span),
    Refused(GateId),
}

impl Gates {
    pub fn add(&mut self, gate: BlockGate) -> GateId {
        self.blocks.push(gate);
        GateId(self.blocks.len() - 1)
    }

    pub fn guard(&mut self, device: DeviceId, guard: DeviceGuard) {
        if self.guards.len() <= device.0 {
            self.guards.resize(device.0 + 1, None);
        }
        self.guards[device.0] = Some(guard);
    }

    pub fn find(&self, kind: GateKind) -> Option<GateId> {
        self.blocks.iter().position(|gate| gate.kind == kind).map(GateId)
    }

    pub fn gate_mut(&mut self, id: GateId) -> &mut BlockGate {
        &mut self.blocks[id.0]
    }

    pub fn ppcs_mut(&mut self) -> &mut PpcSettings {
        &mut self.ppcs
    }

    pub fn note_board_set_up(&mut self) {
        self.is_board_set_up = true;
    }

    pub(super) fn forget_set_up(&mut self) {
        self.is_board_set_up = false;
    }

    pub fn latest_refusal(&self) -> Option<&Refusal> {
        self.latest_refusal.as_ref()
    }

    /// `location` is what `address` leads to. Where the banks of two gates overlap, either may let the access pass.
    pub fn judge(&self, address: u32, location: Location, is_secure: bool) -> Verdict {
        let mut alike = Span::ALL;
        let mut objector = None;
        let mut is_admitted = false;
        if self.is_enforced {
            for (index, gate) in self.blocks.iter().enumerate().filter(|(_, gate)| gate.ram == Some(location.ram)) {
                for bank in &gate.banks {
                    match gate.is_non_secure(bank, location.offset, &mut alike) {
                        Some(is_non_secure) if is_non_secure == is_secure => objector = objector.or(Some(index)),
                        Some(_) => is_admitted = true,
                        None => {}
                    }
                }
            }
        }
        let span = Span {
            first: address.saturating_sub(location.offset - alike.first),
            last: address.saturating_add(alike.last - location.offset),
        };
        match objector {
            Some(index) if !is_admitted && self.blocks_now(&self.blocks[index]) => Verdict::Refused(GateId(index)),
            Some(index) if !is_admitted => Verdict::Excused(GateId(index), span),
            _ => Verdict::Passes(span),
        }
    }

    /// Firmware that was tested on QEMU, which has no TCM gates, has never had to set those up. The rest warn once.
    pub fn excuses_quietly(&self, id: GateId) -> bool {
        let gate = &self.blocks[id.0];
        gate.kind != GateKind::Mpc && !gate.is_written || self.has_warned_of_no_set_up
    }

    fn blocks_now(&self, gate: &BlockGate) -> bool {
        if gate.kind == GateKind::Mpc { self.is_board_set_up } else { gate.is_set_up }
    }
}

/// A debugger sees everything, and the FVP's virtual devices are no masters on its bus.
fn is_gated(master: Master) -> bool {
    matches!(master, Master::Core | Master::Npu | Master::Dma)
}

impl Bus {
    /// For changing the rules. Whatever was allowed under the old ones is forgotten.
    pub fn change_gates(&mut self) -> &mut Gates {
        self.memory.close_windows();
        self.signals.gates_changed = true;
        self.signals.attention = true;
        &mut self.memory.gates
    }

    /// Takes an access to RAM through the gates. Gives the addresses around it at which the same access passes.
    pub fn pass_memory_gates(&mut self, attempt: Attempt, now: u64) -> Result<Span, Response> {
        let Attempt { address, attributes, .. } = attempt;
        let location = match self.memory.locate(address) {
            Some(location) if is_gated(attributes.master) => location,
            _ => return Ok(Span::ALL),
        };
        match self.memory.gates.judge(address, location, attributes.secure) {
            Verdict::Passes(span) => Ok(span),
            Verdict::Excused(id, span) => {
                if !self.memory.gates.excuses_quietly(id) {
                    self.warn_of_no_set_up(|gates| gates.blocks[id.0].refusal(id, attempt, location));
                }
                Ok(span)
            }
            Verdict::Refused(id) => {
                Err(self.refuse(self.memory.gates.blocks[id.0].refusal(id, attempt, location), now))
            }
        }
    }

    /// Takes an access to a device through its PPC.
    #[inline]
    pub(super) fn pass_device_gates(&mut self, id: DeviceId, attempt: Attempt, now: u64) -> Result<(), Response> {
        let gates = &self.memory.gates;
        let Attributes { master, secure, privileged } = attempt.attributes;
        if secure && privileged && !gates.is_board_set_up || !gates.is_enforced || !is_gated(master) {
            return Ok(());
        }
        let Some(&Some(guard)) = gates.guards.get(id.0) else { return Ok(()) };
        match guard.refusal(&gates.ppcs, &self.slots[id.0].name, attempt) {
            None => Ok(()),
            Some(refusal) if gates.is_board_set_up => Err(self.refuse(refusal, now)),
            Some(refusal) => {
                self.warn_of_no_set_up(|_| refusal);
                Ok(())
            }
        }
    }

    /// Whether a PPC keeps such a read from the device at `address`, so that peeking does not show what it gives.
    pub fn is_read_refused(&self, address: u32, attributes: Attributes) -> bool {
        let gates = &self.memory.gates;
        let Some((id, _)) = self.device_at(address) else { return false };
        let Some(&Some(guard)) = gates.guards.get(id.0) else { return false };
        let attempt = Attempt::of(address, attributes, Direction::Read);
        gates.is_enforced && gates.is_board_set_up && guard.refusal(&gates.ppcs, "", attempt).is_some()
    }

    /// Tells the controller, which raises its interrupt, and the user.
    #[cold]
    pub fn refuse(&mut self, refusal: Refusal, now: u64) -> Response {
        let response = refusal.response;
        let gates = &mut self.memory.gates;
        let count = gates.refusals.entry(refusal.name.clone()).or_default();
        if *count < MAX_REPORTS {
            *count += 1;
            self.signals.emit(Event::AccessBlocked(Box::new(refusal.clone())));
        }
        gates.latest_refusal = Some(refusal.clone());
        self.wire_changes.push_back((None, REFUSED_ACCESS.change_to(refusal)));
        self.deliver_wire_changes(now);
        response
    }

    #[cold]
    fn warn_of_no_set_up(&mut self, refusal: impl FnOnce(&Gates) -> Refusal) {
        if std::mem::replace(&mut self.memory.gates.has_warned_of_no_set_up, true) {
            return;
        }
        let Refusal { name, reason, attempt, .. } = refusal(&self.memory.gates);
        let message = format!(
            "on a board, {name} would refuse {} of {:#010x} by {}",
            attempt.kind(),
            attempt.address,
            attempt.master()
        );
        let finding = Finding::warning(Code::ProtectionNotSetUp, message).note(reason).note(
            "emu lets such accesses pass until the firmware writes an MPC or a PPC, or for a TCM turns the SAU on",
        );
        self.signals.report(finding.help("set the controller up, or pass --no-gating; for an FVP, DISABLE_GATING=1"));
    }
}
