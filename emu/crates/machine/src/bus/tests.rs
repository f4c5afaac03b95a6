//! The contract between the bus and a device, tried with two small ones.

use super::*;
use crate::BadState;

const RAM: u32 = 0x2000_0000;
const COPIER: u32 = 0x4000_0000;
const RECORDER: u32 = 0x4000_1000;
const COPIER_ATTRIBUTES: Attributes = Attributes { master: Master::Peripheral, secure: false, privileged: true };
const COPIED: Wire<u32> = Wire::new("copied");

/// Copies the first word of RAM to the address that is written to it, and drives that word on a wire.
struct Copier;

/// Keeps the last write and the last value on the wire.
#[derive(Default)]
struct Recorder {
    written: Option<(Transaction, u32)>,
    sensed: u32,
}

impl Device for Copier {
    fn read(&mut self, _: Transaction, _: &mut Context) -> Result<u32, BusError> {
        Ok(0)
    }

    fn write(&mut self, _: Transaction, target: u32, cx: &mut Context) -> Result<(), BusError> {
        let mut port = cx.master_port(COPIER_ATTRIBUTES);
        let word = port.read(RAM, Width::Word)?;
        port.write(target, Width::Word, word)?;
        cx.drive(&COPIED, word);
        Ok(())
    }

    fn peek(&self, _: u32, _: u64) -> Option<u32> {
        None
    }

    fn reset(&mut self, _: &mut Context) {}
}

impl Stateful for Copier {
    type State = ();

    fn save(&self) {}

    fn load(&mut self, (): (), _: u64) -> Result<(), BadState> {
        Ok(())
    }
}

impl Device for Recorder {
    fn read(&mut self, _: Transaction, _: &mut Context) -> Result<u32, BusError> {
        Ok(self.sensed)
    }

    fn write(&mut self, transaction: Transaction, value: u32, _: &mut Context) -> Result<(), BusError> {
        self.written = Some((transaction, value));
        Ok(())
    }

    fn peek(&self, _: u32, _: u64) -> Option<u32> {
        Some(self.sensed)
    }

    fn reset(&mut self, _: &mut Context) {}

    fn sense(&mut self, change: &WireChange, _: &mut Context) {
        if let Some(&word) = COPIED.value_in(change) {
            self.sensed = word;
        }
    }
}

impl Stateful for Recorder {
    type State = u32;

    fn save(&self) -> u32 {
        self.sensed
    }

    fn load(&mut self, sensed: u32, _: u64) -> Result<(), BadState> {
        self.sensed = sensed;
        Ok(())
    }
}

fn bus() -> Bus {
    let mut bus = Bus::default();
    let spec = RamSpec { name: "ram".into(), size: 1 << 20, fill: [7, 9], npu_reachable: false, read_only: false };
    let ram = bus.memory.add_ram(spec);
    bus.memory.map_ram(ram, RAM).unwrap();
    let copier = bus.add_device("copier", Box::new(Copier));
    bus.map_device(copier, Span { first: COPIER, last: COPIER + 0xFFF });
    let recorder = bus.add_device("recorder", Box::new(Recorder::default()));
    bus.map_device(recorder, Span { first: RECORDER, last: RECORDER + 0xFFF });
    bus
}

fn copy_to(bus: &mut Bus, target: u32) -> Result<(), BusError> {
    bus.write_device(COPIER, Width::Word, target, Attributes::DEBUGGER, 0)
}

#[test]
fn a_master_reaches_another_device_with_its_own_attributes_and_drives_a_wire() {
    let mut bus = bus();
    copy_to(&mut bus, RECORDER + 8).unwrap();
    let recorder = bus.devices::<Recorder>().next().unwrap();
    let transaction = Transaction { offset: 8, width: Width::Word, attributes: COPIER_ATTRIBUTES };
    assert_eq!(recorder.written, Some((transaction, 7)));
    assert_eq!(recorder.sensed, 7);
}

#[test]
fn a_master_reaches_neither_itself_nor_a_hole() {
    for target in [COPIER, 0x5000_0000, RECORDER + 2] {
        assert_eq!(copy_to(&mut bus(), target), Err(BusError), "{target:#x}");
    }
}

#[test]
fn observers_and_engines_hear_of_a_masters_write() {
    let mut bus = bus();
    bus.signals.observed = true;
    bus.memory.mark_code(RAM + 4, 4);
    copy_to(&mut bus, RAM + 4).unwrap();
    assert_eq!(bus.memory.read_u32(RAM + 4), Some(7));
    assert!(bus.memory.code_was_overwritten());
    assert!(matches!(bus.signals.events[..], [Event::ExternalWrite { address, length: 4 }] if address == RAM + 4));
}

#[test]
fn a_saved_state_loads_into_a_new_bus_and_undoes_later_writes() {
    let mut first = bus();
    copy_to(&mut first, RAM + 0x2_0004).unwrap();
    let state = first.save(None);
    first.memory.write(RAM + 0x2_0004, &[1]).unwrap();
    first.memory.write(RAM + 0x8_0004, &[1]).unwrap();
    for mut bus in [first, bus()] {
        bus.load(&state, 0).unwrap();
        assert_eq!(bus.memory.read_u32(RAM + 0x2_0004), Some(7));
        assert_eq!(bus.memory.read_u32(RAM + 0x8_0004), Some(9));
        assert_eq!(bus.peek_device(RECORDER, 0), Some(7));
    }
}
