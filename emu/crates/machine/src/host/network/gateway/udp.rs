//! Carries the guest's datagrams over the host's sockets, one for each of its ports and each peer.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::time::Duration;

use emu_base::finding::Finding;

use super::dropped;
use super::link::{Link, MAX_DATAGRAM_BYTES};

const MAX_FLOWS: usize = 64;
/// In virtual time. A flow that is silent for longer is forgotten.
const LIFETIME: Duration = Duration::from_secs(30);
const DATAGRAMS_IN_A_POLL: usize = 16;

#[derive(Default)]
pub struct UdpRelay {
    /// By the guest's end, and the peer's address as the guest knows it.
    flows: BTreeMap<(SocketAddrV4, Ipv4Addr), Flow>,
}

struct Flow {
    socket: UdpSocket,
    /// The peer's address as the host knows it. It may answer from any port, as TFTP does.
    peer: Ipv4Addr,
    last_used: Duration,
}

impl Flow {
    fn open(peer: Ipv4Addr, now: Duration) -> io::Result<Self> {
        let local = if peer.is_loopback() { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        let socket = UdpSocket::bind((local, 0))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, peer, last_used: now })
    }
}

impl UdpRelay {
    pub fn is_live(&self) -> bool {
        !self.flows.is_empty()
    }

    /// `peer` is the host's address for `to`. A datagram that the host refuses is lost, as it would be on a network.
    pub fn send(&mut self, from: SocketAddrV4, to: SocketAddrV4, peer: Ipv4Addr, payload: &[u8], now: Duration) {
        let key = (from, *to.ip());
        let Ok(mut flow) = self.flows.remove(&key).map_or_else(|| Flow::open(peer, now), Ok) else { return };
        flow.socket.send_to(payload, (peer, to.port())).ok();
        flow.last_used = now;
        if self.flows.len() == MAX_FLOWS
            && let Some((&oldest, _)) = self.flows.iter().min_by_key(|(_, flow)| flow.last_used)
        {
            self.flows.remove(&oldest);
        }
        self.flows.insert(key, flow);
    }

    pub fn poll(&mut self, link: &mut Link, now: Duration, findings: &mut Vec<Finding>) {
        self.flows.retain(|_, flow| now.saturating_sub(flow.last_used) < LIFETIME);
        let mut buffer = [0; MAX_DATAGRAM_BYTES + 1];
        for (&(guest, peer_for_guest), flow) in &mut self.flows {
            for _ in 0..DATAGRAMS_IN_A_POLL {
                if !link.has_room() {
                    return;
                }
                let Ok((length, sender)) = flow.socket.recv_from(&mut buffer) else { break };
                if length > MAX_DATAGRAM_BYTES {
                    findings.push(dropped(format_args!("a datagram of over {MAX_DATAGRAM_BYTES} bytes for the guest")));
                } else if sender.ip() == flow.peer {
                    flow.last_used = now;
                    link.send_datagram(SocketAddrV4::new(peer_for_guest, sender.port()), guest, &buffer[..length]);
                }
            }
        }
    }
}
