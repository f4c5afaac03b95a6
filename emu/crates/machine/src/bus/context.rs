//! All that a device may use of the machine around it.

use std::any::Any;

use emu_base::finding::{Code, Finding};

use super::gates::{Gates, Refusal};
use super::{Attributes, Bus, CorePins, DeviceId, Event, InterruptLine, MasterPort, ResetCause, Transaction, Wire};
use crate::clock::END_OF_TIME;
use crate::host::{Host, PortId, Received};
use crate::machine::Stop;

pub struct Context<'a> {
    /// Virtual time, in core cycles since power-on.
    pub now: u64,
    pub(super) device: DeviceId,
    pub(super) bus: &'a mut Bus,
}

impl Context<'_> {
    /// The device's name in the platform file.
    pub fn name(&self) -> &str {
        &self.bus.slots[self.device.0].name
    }

    /// Sets or clears the device's one timer. A sleeping core counts on every timer as a reason to wait,
    /// so set it only when something that the guest can notice will happen.
    pub fn wake_at(&mut self, time: Option<u64>) {
        let time = time.filter(|&time| time < END_OF_TIME).map(|time| time.max(self.now + 1));
        let slot = &mut self.bus.slots[self.device.0];
        if slot.wake_at != time {
            slot.wake_at = time;
            self.bus.signals.attention = true;
            self.bus.find_next_wake();
        }
    }

    pub fn set_line(&mut self, line: InterruptLine, level: bool) {
        self.bus.signals.set_line(line, level);
    }

    /// The other devices sense the value as soon as this call to the device has ended.
    pub fn drive<T: Any + Send>(&mut self, wire: &Wire<T>, value: T) {
        self.bus.wire_changes.push_back((Some(self.device), wire.change_to(value)));
    }

    pub fn core_pins(&mut self) -> &mut CorePins {
        self.bus.signals.attention = true;
        &mut self.bus.signals.core_pins
    }

    /// The device's own way onto the bus.
    pub fn master_port(&mut self, attributes: Attributes) -> MasterPort<'_> {
        MasterPort { bus: self.bus, attributes, now: self.now }
    }

    pub fn report(&mut self, finding: Finding) {
        self.bus.signals.report(finding);
    }

    /// Whether the user has silenced the findings with this code.
    pub fn is_allowed(&self, code: Code) -> bool {
        self.bus.signals.is_allowed(code)
    }

    pub fn emit(&mut self, event: Event) {
        self.bus.signals.emit(event);
    }

    pub fn request_stop(&mut self, stop: Stop) {
        self.bus.signals.request_stop(stop);
    }

    pub fn request_reset(&mut self, cause: ResetCause) {
        self.bus.signals.request_reset(cause);
    }

    /// For a device that is being reset.
    pub fn reset_cause(&self) -> ResetCause {
        self.bus.signals.reset_cause
    }

    /// For a protection controller whose rules change.
    pub fn change_gates(&mut self) -> &mut Gates {
        self.bus.change_gates()
    }

    /// For a device that guards its own registers.
    pub fn refuse(&mut self, refusal: Refusal) {
        self.bus.refuse(refusal, self.now);
    }

    /// The address of an access to this device. Its last alias is taken to be the Secure one.
    pub fn address_of(&self, transaction: Transaction) -> u32 {
        let mut own = self.bus.device_map.iter().filter(|(_, id)| *id == self.device);
        let mapping = if transaction.attributes.secure { own.next_back() } else { own.next() };
        mapping.map_or(0, |(span, _)| span.first) + transaction.offset
    }

    /// If DMA should reach `address` at another, the name of its memory and that other address.
    pub fn dma_window_for(&self, address: u32) -> Option<(&str, u32)> {
        self.bus.memory.dma_window_for(address)
    }

    /// An exchange with a script or the network. If it fails, the run stops and there is no answer.
    pub fn ask_host<R>(&mut self, exchange: impl FnOnce(&mut Host) -> Result<R, Stop>) -> Option<R> {
        let result = exchange(&mut self.bus.host);
        self.bus.signals.findings.extend(self.bus.host.findings.drain(..));
        let answer = result.map_err(|stop| self.request_stop(stop)).ok();
        // Such exchanges are slow, so the run loop's next look at the time may be far off.
        if let Err(reason) = self.bus.host.cutoff.check() {
            self.request_stop(reason.into());
        }
        answer
    }

    /// Sends a byte to the host. If that fails, the run stops.
    pub fn transmit(&mut self, port: PortId, byte: u8) {
        if let Err(stop) = self.bus.host.transmit(port, byte) {
            self.request_stop(stop);
        }
    }

    /// As [`crate::host::Host::receive`]. If that fails, the run stops and there is no answer.
    pub fn receive(&mut self, port: PortId, listening: bool) -> Option<Received> {
        match self.bus.host.receive(port, listening) {
            Ok(received) => Some(received),
            Err(stop) => {
                self.request_stop(stop);
                None
            }
        }
    }
}
