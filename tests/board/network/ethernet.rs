//! smoltcp plays the firmware's stack, over a driver that uses the chip as Arm's does.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4, TcpStream};

use emu_machine::bus::{Attributes, Width};
use emu_machine::host::network::{Forward, NetworkConfig};
use emu_machine::machine::Machine;
use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities};
use smoltcp::socket::{dhcpv4, tcp, udp};
use smoltcp::time::Instant;
use smoltcp::wire::EthernetAddress;

use super::{closed_port, machine, on_loopback, tcp_echo, udp_echo};
use crate::board::virtual_io::image;
use crate::support::emu;

const BASE: u32 = 0x4140_0000;
const GATEWAY: Ipv4Addr = Ipv4Addr::new(172, 20, 51, 254);
const STATION: [u8; 6] = [2, 4, 6, 8, 10, 12];
const CYCLES_IN_A_MICROSECOND: u64 = 25;

struct Chip {
    machine: Machine,
    now: u64,
}

impl Chip {
    fn new(network: NetworkConfig) -> Self {
        let mut chip = Self { machine: machine(NetworkConfig { mac_address: STATION, ..network }), now: 0 };
        // Send with padding, receive, and release what was sent.
        for (bank, offset, value) in [(0, 0, 0x0081), (0, 4, 0x0100), (1, 0xC, 0x1A10), (2, 0xC, 0x0100)] {
            chip.select(bank);
            chip.write(offset, value);
        }
        chip
    }

    fn read(&mut self, offset: u32) -> u16 {
        self.machine.bus.read_device(BASE + offset, Width::Half, Attributes::DEBUGGER, self.now).unwrap() as u16
    }

    fn write(&mut self, offset: u32, value: u16) {
        self.machine
            .bus
            .write_device(BASE + offset, Width::Half, value.into(), Attributes::DEBUGGER, self.now)
            .unwrap();
    }

    fn select(&mut self, bank: u16) {
        self.write(0xE, bank);
    }

    fn send(&mut self, frame: &[u8]) {
        self.write(0, 1 << 5);
        let number = self.read(2) >> 8;
        assert!(number < 4, "the allocation failed");
        self.write(2, number);
        self.write(6, 0x4000);
        let closing: &[u8] = if frame.len() % 2 == 1 { &[0x20] } else { &[0, 0] };
        let packet = [&[0, 0], &(frame.len() as u16 + 6).to_le_bytes(), frame, closing].concat();
        for &pair in packet.as_chunks().0 {
            self.write(8, u16::from_le_bytes(pair));
        }
        self.write(0, 6 << 5);
    }

    /// Its status, and the frame with its CRC.
    fn receive(&mut self) -> Option<(u16, Vec<u8>)> {
        if self.read(4) & 0x8000 != 0 {
            return None;
        }
        self.write(6, 0xE000);
        let (status, count) = (self.read(8), usize::from(self.read(8)));
        let mut frame: Vec<u8> = (4..count).step_by(2).flat_map(|_| self.read(8).to_le_bytes()).collect();
        frame.truncate(count - 6 + usize::from(status & 0x1000 != 0));
        self.write(0, 4 << 5);
        Some((status, frame))
    }

    /// A read through the management interface, sampled before each rising edge.
    fn phy(&mut self, register: u32) -> u16 {
        self.select(3);
        let request = 0xFFFF_FFFF << 14 | 0b0110 << 10 | u64::from(register);
        let mut value = 0;
        for index in 0..64 {
            let driven = if index < 46 { 8 | (request >> (45 - index)) as u16 & 1 } else { 0 };
            self.write(8, driven);
            value = value << 1 | self.read(8) >> 1 & 1;
            self.write(8, driven | 4);
        }
        value
    }
}

struct Frame(Vec<u8>);

impl phy::Device for Chip {
    type RxToken<'a> = Frame;
    type TxToken<'a> = &'a mut Chip;

    fn receive(&mut self, _: Instant) -> Option<(Frame, &mut Chip)> {
        Some((Frame(self.receive()?.1), self))
    }

    fn transmit(&mut self, _: Instant) -> Option<&mut Chip> {
        Some(self)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = phy::Medium::Ethernet;
        capabilities.max_transmission_unit = 1514;
        capabilities
    }
}

impl phy::RxToken for Frame {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for &mut Chip {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let mut frame = vec![0; length];
        let result = fill(&mut frame);
        self.send(&frame);
        result
    }
}

struct Guest {
    chip: Chip,
    interface: Interface,
    sockets: SocketSet<'static>,
}

impl Guest {
    /// It has its lease.
    fn new(network: NetworkConfig) -> Self {
        let mut chip = Chip::new(network);
        let interface = Interface::new(Config::new(EthernetAddress(STATION).into()), &mut chip, Instant::ZERO);
        let mut guest = Self { chip, interface, sockets: SocketSet::new(Vec::new()) };
        let client = guest.sockets.add(dhcpv4::Socket::new());
        let address = guest.until(|sockets| match sockets.get_mut::<dhcpv4::Socket>(client).poll()? {
            dhcpv4::Event::Configured(lease) => {
                assert_eq!((lease.router, lease.dns_servers.as_slice()), (Some(GATEWAY), &[GATEWAY][..]));
                Some(lease.address)
            }
            dhcpv4::Event::Deconfigured => None,
        });
        assert_eq!(address.to_string(), "172.20.51.1/24");
        guest.interface.update_ip_addrs(|addresses| addresses.extend([address.into()]));
        guest
    }

    /// Lets up to a minute of virtual time pass.
    #[track_caller]
    fn until<T>(&mut self, mut step: impl FnMut(&mut SocketSet<'static>) -> Option<T>) -> T {
        for _ in 0..600_000 {
            self.chip.now += 100 * CYCLES_IN_A_MICROSECOND;
            self.chip.machine.bus.wake_due_devices(self.chip.now);
            let now = Instant::from_micros((self.chip.now / CYCLES_IN_A_MICROSECOND) as i64);
            self.interface.poll(now, &mut self.chip, &mut self.sockets);
            if let Some(result) = step(&mut self.sockets) {
                assert_eq!(self.chip.machine.bus.signals.findings.all(), []);
                return result;
            }
        }
        panic!("it never came");
    }

    fn tcp_socket(&mut self) -> SocketHandle {
        let buffer = || tcp::SocketBuffer::new(vec![0; 8192]);
        self.sockets.add(tcp::Socket::new(buffer(), buffer()))
    }

    fn connect(&mut self, port: u16) -> SocketHandle {
        let handle = self.tcp_socket();
        self.sockets.get_mut::<tcp::Socket>(handle).connect(self.interface.context(), (GATEWAY, port), 50_000).unwrap();
        handle
    }

    fn ask(&mut self, port: u16, datagram: &[u8]) -> Vec<u8> {
        let buffer = || udp::PacketBuffer::new(vec![udp::PacketMetadata::EMPTY], vec![0; 2048]);
        let mut socket = udp::Socket::new(buffer(), buffer());
        socket.bind(50_000).unwrap();
        socket.send_slice(datagram, (GATEWAY, port)).unwrap();
        let handle = self.sockets.add(socket);
        self.until(|sockets| {
            let (answer, sender) = sockets.get_mut::<udp::Socket>(handle).recv().ok()?;
            assert_eq!(sender.endpoint, (GATEWAY, port).into());
            Some(answer.to_vec())
        })
    }
}

#[test]
fn a_long_stream_comes_back_whole_and_then_ends() {
    let mut guest = Guest::new(on_loopback());
    let handle = guest.connect(tcp_echo());
    let message: Vec<u8> = (0..200_001u32).map(|index| (index % 251) as u8).collect();
    let (mut sent, mut echo) = (0, Vec::new());
    guest.until(|sockets| {
        let socket = sockets.get_mut::<tcp::Socket>(handle);
        sent += socket.send_slice(&message[sent..]).unwrap_or(0);
        if sent == message.len() {
            socket.close();
        }
        while socket.can_recv() {
            socket.recv(|bytes| (bytes.len(), echo.extend_from_slice(bytes))).unwrap();
        }
        (!socket.is_open()).then_some(())
    });
    assert!(echo == message, "{} bytes came back", echo.len());

    // With no connection left, nothing keeps a sleeping core waiting.
    let mut turns = 0..300;
    guest.until(|_| turns.next().is_none().then_some(()));
    assert_eq!(guest.chip.machine.bus.next_wake(), None);
}

#[test]
fn a_refused_connection_is_never_established() {
    let (mut guest, (_holder, port)) = (Guest::new(on_loopback()), closed_port());
    let handle = guest.connect(port);
    let state = guest.until(|sockets| match sockets.get::<tcp::Socket>(handle).state() {
        tcp::State::SynSent => None,
        state => Some(state),
    });
    assert_eq!(state, tcp::State::Closed);
}

#[test]
fn the_longest_datagram_comes_back() {
    assert_eq!(Guest::new(on_loopback()).ask(udp_echo(), &[7; 1472]), [7; 1472]);
}

#[test]
fn localhost_is_the_gateway() {
    let answer = Guest::new(on_loopback()).ask(53, b"id\x01\0\0\x01\0\0\0\0\0\0\x09localhost\0\0\x01\0\x01");
    assert!(answer.starts_with(b"id\x81\x80\0\x01\0\x01") && answer.ends_with(&GATEWAY.octets()), "{answer:?}");
}

#[test]
fn a_forwarded_port_leads_to_the_guests_server() {
    let forward = Forward { host: SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0), guest_address: None, guest_port: 80 };
    let mut guest = Guest::new(NetworkConfig { forwards: vec![forward], ..on_loopback() });
    let handle = guest.tcp_socket();
    guest.sockets.get_mut::<tcp::Socket>(handle).listen(80).unwrap();
    let mut client = TcpStream::connect(guest.chip.machine.bus.host.network.listening_addresses()[0]).unwrap();
    client.write_all(b"?").unwrap();
    guest.until(|sockets| {
        let socket = sockets.get_mut::<tcp::Socket>(handle);
        if socket.recv_slice(&mut [0]) == Ok(1) {
            socket.send_slice(b"answer").unwrap();
            socket.close();
        }
        (socket.state() == tcp::State::FinWait2).then_some(())
    });
    let mut answer = String::new();
    client.read_to_string(&mut answer).unwrap();
    assert_eq!(answer, "answer");
    assert!(guest.chip.machine.bus.host.obstacle_to_saving().is_some());
}

#[test]
fn the_chip_and_its_phy_identify_themselves() {
    for (network, link) in [(on_loopback(), 4), (NetworkConfig { fits_ethernet: true, ..NetworkConfig::default() }, 0)]
    {
        let mut chip = Chip::new(network);
        assert_eq!([chip.phy(2), chip.phy(3) & 0xFFF0, chip.phy(1) & 4], [0x0016, 0xF840, link]);
        assert_eq!([chip.read(0xA) & 0xFFF0, chip.read(0xE)], [0x3390, 0x3303]);
        chip.select(1);
        assert_eq!([4, 6, 8].map(|offset| chip.read(offset)), [0x0402, 0x0806, 0x0C0A]);
    }
}

#[test]
fn a_frame_that_is_looped_back_is_filtered_and_interrupts() {
    let mut chip = Chip::new(on_loopback());
    chip.select(0);
    chip.write(0, 0x2081);
    // As Arm's driver computes them, ED-00-00-00-00-00 has the hash 0, and 01-00-00-00-00-00 has 39.
    chip.select(3);
    chip.write(4, 1 << 7);
    chip.select(2);
    for (destination, status) in
        [(STATION, Some(0x1000)), ([2; 6], None), ([0xED, 0, 0, 0, 0, 0], None), ([1, 0, 0, 0, 0, 0], Some(0x1001))]
    {
        let frame = [&destination[..], &[9; 55]].concat();
        chip.send(&frame);
        let received = chip.receive().map(|(status, bytes)| (status & !0x7E, bytes.len(), bytes.starts_with(&frame)));
        assert_eq!(received, status.map(|status| (status, 65, true)), "{destination:?}");
    }
    assert_eq!(chip.machine.bus.signals.line_changes, [(65, true), (65, false)].repeat(2));
}

#[test]
fn the_chip_answers_only_if_it_is_asked_for() {
    let fvp = "fvp FVP_Corstone_SSE-300 -C cpu0.semihosting-enable=1";
    let enabled =
        format!("{fvp} -C mps3_board.smsc_91c111.enabled=1 -C mps3_board.smsc_91c111.mac_address=06:07:0:0:0:1");
    let run = |command: &str| emu(command).arg(image("ethernet")).run().expect_status(0);
    run(fvp).expect_stdout("bank 0 address 0\n").expect_stderr("network-off");
    run(&enabled).expect_stdout("bank 3301 address 706\n").expect_stderr("network-off");
    run(&format!("{enabled} -C mps3_board.hostbridge.userNetworking=1")).expect_quiet_success();
    run("run --platform corstone300 --network").expect_quiet_success().expect_stdout("bank 3301");
}
