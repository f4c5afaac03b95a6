//! VSocket and Ethernet, against servers that each test starts on loopback. What lies beyond loopback is tested only as
//! a decision, beside the code that takes it.

mod ethernet;
mod vsocket;

use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::thread;

use emu_machine::host::Host;
use emu_machine::host::network::{Network, NetworkConfig, Reach};
use emu_machine::machine::{Engine, Fittings, Machine};
use emu_machine::platform::Platform;

fn on_loopback() -> NetworkConfig {
    NetworkConfig { reach: Some(Reach::default()), ..NetworkConfig::default() }
}

/// Its core never runs: the test is the driver.
fn machine(network: NetworkConfig) -> Machine {
    let mut host = Host::default();
    host.network = Network::new(network).unwrap();
    let fittings = Fittings { engine: Engine::Interp, host, ..Fittings::default() };
    let mut machine = Machine::build(&Platform::load("corstone300").unwrap(), fittings).unwrap();
    machine.reset();
    machine
}

/// Gives the port of a server that echoes one connection to its end.
fn tcp_echo() -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        io::copy(&mut &stream, &mut &stream).ok();
    });
    port
}

/// Gives the port of a server that echoes one datagram.
fn udp_echo() -> u16 {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = socket.local_addr().unwrap().port();
    thread::spawn(move || {
        let mut buffer = [0; 2048];
        let (length, sender) = socket.recv_from(&mut buffer).unwrap();
        socket.send_to(&buffer[..length], sender).unwrap();
    });
    port
}

/// A port that refuses connections for as long as the socket lives, since that holds it and does not listen.
fn closed_port() -> (socket2::Socket, u16) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&std::net::SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    (socket, port)
}
