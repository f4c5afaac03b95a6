//! The numbers of the calls and of their results are those of Arm's `arm_vsocket.h` and `iot_socket.h`.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use emu::Firmware;
use emu_machine::bus::{Attributes, Width};
use emu_machine::machine::{Machine, Stop};

use super::{closed_port, machine, on_loopback, tcp_echo, udp_echo};
use crate::board::virtual_io::{Folder, image};
use crate::support::emu;

const CREATE: u32 = 1;
const BIND: u32 = 2;
const LISTEN: u32 = 3;
const ACCEPT: u32 = 4;
const CONNECT: u32 = 5;
const RECEIVE: u32 = 6;
const RECEIVE_FROM: u32 = 7;
const SEND: u32 = 8;
const SEND_TO: u32 = 9;
const OWN_NAME: u32 = 10;
const PEER_NAME: u32 = 11;
const GET_OPTION: u32 = 12;
const SET_OPTION: u32 = 13;
const CLOSE: u32 = 14;
const RESOLVE: u32 = 15;
const TCP: &[u32] = &[1, 1, 1];
const UDP: &[u32] = &[1, 2, 2];

// Places in the guest's memory.
const BLOCK: u32 = 0x3000_0000;
const LOOPBACK: u32 = 0x3000_0100;
const ADDRESS: u32 = 0x3000_0110;
const LENGTH: u32 = 0x3000_0120;
const PORT: u32 = 0x3000_0130;
const BUFFER: u32 = 0x3000_0200;

struct Guest {
    machine: Machine,
    now: u64,
}

impl Guest {
    fn new() -> Self {
        let mut guest = Self { machine: machine(on_loopback()), now: 0 };
        guest.put(LOOPBACK, &[127, 0, 0, 1]);
        guest.put(LENGTH, &16u32.to_le_bytes());
        guest
    }

    fn put(&mut self, address: u32, bytes: &[u8]) {
        self.machine.bus.memory.write(address, bytes).unwrap();
    }

    fn get<const N: usize>(&self, address: u32) -> [u8; N] {
        let mut bytes = [0; N];
        self.machine.bus.memory.read(address, &mut bytes).unwrap();
        bytes
    }

    fn call(&mut self, function: u32, arguments: &[u32]) -> i32 {
        self.put(BLOCK + 4, bytemuck::cast_slice(arguments));
        let register = 0x4FEE_0000 + 4 * function;
        self.machine.bus.write_device(register, Width::Word, BLOCK, Attributes::DEBUGGER, self.now).unwrap();
        i32::from_le_bytes(self.get(BLOCK))
    }

    /// As Arm's driver does: again after each 10 ms, for a minute.
    fn wait(&mut self, function: u32, arguments: &[u32]) -> i32 {
        for _ in 0..6000 {
            match self.call(function, arguments) {
                -6 | -7 | -14 => self.now += 250_000,
                result => return result,
            }
        }
        panic!("call {function} never ended");
    }

    fn port(&self) -> u16 {
        u16::from_le_bytes(self.get(PORT))
    }
}

#[test]
fn a_client_connects_and_gets_its_echo() {
    let (mut guest, port) = (Guest::new(), tcp_echo());
    assert_eq!(guest.call(CREATE, TCP), 0);
    assert_eq!(guest.call(SEND, &[0, BUFFER, 1]), -10);
    // The high half of a port's word is padding, which the driver leaves unwritten.
    let server = [0, LOOPBACK, 4, 0xDFDF_0000 | u32::from(port)];
    assert_eq!([guest.call(CONNECT, &server), guest.wait(CONNECT, &server), guest.call(CONNECT, &server)], [-7, 0, -9]);
    assert_eq!(guest.call(PEER_NAME, &[0, ADDRESS, LENGTH, PORT]), 0);
    assert_eq!((guest.get(ADDRESS), guest.get(LENGTH), guest.port()), ([127, 0, 0, 1], [4, 0, 0, 0], port));

    assert_eq!(guest.call(RECEIVE, &[0, BUFFER, 9]), -6);
    guest.put(BUFFER, b"hello");
    assert_eq!(guest.call(SEND, &[0, BUFFER, 5]), 5);
    assert_eq!(guest.wait(RECEIVE, &[0, 0, 0]), 0);
    assert_eq!(guest.call(RECEIVE, &[0, BUFFER + 5, 3]), 3);
    assert_eq!(&guest.get(BUFFER), b"hellohel");
    assert_eq!([guest.call(CLOSE, &[0]), guest.call(CLOSE, &[0])], [0, -2]);
}

#[test]
fn a_refused_connection_says_so() {
    let (mut guest, (_holder, port)) = (Guest::new(), closed_port());
    guest.call(CREATE, TCP);
    assert_eq!(guest.wait(CONNECT, &[0, LOOPBACK, 4, port.into()]), -11);
}

#[test]
fn a_server_on_every_address_listens_on_loopback() {
    let mut guest = Guest::new();
    guest.put(ADDRESS, &[0; 4]);
    guest.call(CREATE, TCP);
    assert_eq!([guest.call(LISTEN, &[0, 1]), guest.call(BIND, &[0, ADDRESS, 4, 0])], [-3, 0]);
    guest.call(OWN_NAME, &[0, ADDRESS, LENGTH, PORT]);
    assert_eq!(guest.get(ADDRESS), [127, 0, 0, 1]);
    assert_eq!([guest.call(LISTEN, &[0, 1]), guest.call(ACCEPT, &[0, 0, 0, 0])], [0, -6]);

    let mut client = TcpStream::connect((Ipv4Addr::LOCALHOST, guest.port())).unwrap();
    assert_eq!(guest.wait(ACCEPT, &[0, 0, 0, PORT]), 1);
    assert_eq!(guest.port(), client.local_addr().unwrap().port());
    client.write_all(b"!").unwrap();
    client.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!([guest.wait(RECEIVE, &[1, BUFFER, 9]), guest.wait(RECEIVE, &[1, BUFFER, 9])], [1, -12]);

    // A reset of the board closes its sockets.
    guest.machine.reset();
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_datagram_comes_back_with_its_sender() {
    let (mut guest, port) = (Guest::new(), udp_echo());
    guest.put(BUFFER, b"localhost");
    assert_eq!(guest.call(RESOLVE, &[BUFFER, 9, 1, ADDRESS, LENGTH]), 0);
    assert_eq!(guest.get(ADDRESS), [127, 0, 0, 1]);
    guest.call(CREATE, UDP);
    assert_eq!(guest.call(SEND_TO, &[0, BUFFER, 5, LOOPBACK, 4, port.into()]), 5);
    assert_eq!(guest.wait(RECEIVE_FROM, &[0, BUFFER + 4, 99, 0, 0, PORT]), 5);
    assert_eq!((&guest.get(BUFFER), guest.port()), (b"localocal", port));
    guest.call(OWN_NAME, &[0, ADDRESS, LENGTH, 0]);
    assert_eq!(guest.get(ADDRESS), [127, 0, 0, 1]);
}

#[test]
fn options_handles_and_bad_arguments() {
    let mut guest = Guest::new();
    let handles: Vec<_> = (0..65).map(|_| guest.call(CREATE, TCP)).collect();
    assert_eq!(handles, (0..64).chain([-5]).collect::<Vec<_>>());
    assert_eq!(
        [guest.call(CREATE, &[3, 1, 1]), guest.call(CREATE, &[1, 1, 2]), guest.call(LISTEN, &[64, 1])],
        [-3, -3, -2]
    );
    assert_eq!(guest.call(SET_OPTION, &[7, 4, LOOPBACK, 4]), 0);
    for option in [4, 5] {
        assert_eq!((guest.call(GET_OPTION, &[7, option, BUFFER, LENGTH]), guest.get(BUFFER)), (0, [1, 0, 0, 0]));
    }
    assert_eq!(guest.call(GET_OPTION, &[7, 9, BUFFER, LENGTH]), -4);
    assert_eq!(guest.machine.bus.signals.stop, None);
    guest.call(SEND, &[0, 0x0900_0000, 4]);
    assert_eq!(guest.machine.bus.signals.stop, Some(Stop::Diagnosed));
}

#[test]
fn a_replay_has_the_same_answers_and_needs_no_server() {
    let (mut guest, port) = (Guest::new(), udp_echo());
    guest.machine.bus.host.journal.start_recording();
    for _ in 0..2 {
        guest.machine.bus.host.journal.rewind(0);
        guest.put(BUFFER, b"abc---");
        assert_eq!(guest.call(CREATE, UDP), 0);
        guest.call(SEND_TO, &[0, BUFFER, 3, LOOPBACK, 4, port.into()]);
        assert_eq!((guest.wait(RECEIVE, &[0, BUFFER + 3, 9]), &guest.get(BUFFER)), (3, b"abcabc"));
    }
}

#[test]
fn the_network_is_off_unless_asked_for() {
    let folder = Folder::empty();
    let run = |command: &str, variable: &str| {
        std::fs::write(folder.0.path().join("port"), u32::from(udp_echo()).to_le_bytes()).unwrap();
        let mut program = emu(command).args(["--data", "port@echo_port"]).arg(image("echo")).current_dir(&folder.0);
        program.command.env("EMU_NETWORK", variable);
        program.run()
    };
    let (plain, fvp) = ("run --platform corstone300", "fvp FVP_Corstone_SSE-300 -C cpu0.semihosting-enable=1");
    for command in [plain, fvp] {
        run(command, "").expect_status(0).expect_stdout("socket -1\n").expect_stderr("warning[network-off]");
        run(command, "loopback").expect_quiet_success().expect_stdout("echo ping\n");
        run(command, "lopback").expect_status(2).expect_stderr("EMU_NETWORK: `lopback` is not loopback");
    }
    for command in [format!("{plain} --network"), format!("{fvp} -C mps3_board.hostbridge.userNetworking=1")] {
        run(&command, "").expect_quiet_success().expect_stdout("echo ping\n");
    }
    run(&format!("{plain} --forward 8080=80"), "").expect_status(2).expect_stderr("--network");
}

#[test]
fn a_snapshot_needs_all_sockets_closed() {
    let firmware = Firmware::new(image("echo")).platform("corstone300").network("loopback");
    let mut board = firmware.data("echo_port", u32::from(udp_echo()).to_le_bytes()).start().unwrap();
    let snapshot = board.snapshot().unwrap();
    board.run_until_output("socket 0").unwrap();
    assert!(board.snapshot().unwrap_err().to_string().contains("a socket or a connection open"));
    board.restore(&snapshot).unwrap();
    assert!(board.run().is_success());
    assert_eq!(board.output(), "socket 0\necho ping\n");
}
