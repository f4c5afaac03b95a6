//! The gateway's Ethernet port: ARP, and the frames that wait for the guest.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddrV4};

use emu_base::finding::Finding;
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetFrame, EthernetProtocol, IpProtocol, Ipv4Packet,
    Ipv4Repr, UdpPacket, UdpRepr,
};

use super::dropped;
use crate::host::network::Subnet;

pub const MAX_PACKET_BYTES: usize = 1500;
pub const MAX_DATAGRAM_BYTES: usize = MAX_PACKET_BYTES - 28;
const MAX_WAITING_FRAMES: usize = 256;
const GATEWAY: EthernetAddress = EthernetAddress([0x02, 0x00, 0x00, 0x00, 0x00, 0xFE]);
const HOP_LIMIT: u8 = 64;

pub struct Link {
    subnet: Subnet,
    /// The guest's addresses, as it has last used them.
    station: Option<EthernetAddress>,
    guest: Ipv4Addr,
    waiting: VecDeque<Vec<u8>>,
}

impl Link {
    pub fn new(subnet: Subnet) -> Self {
        Self { subnet, station: None, guest: subnet.lease(), waiting: VecDeque::new() }
    }

    pub fn note_station(&mut self, station: [u8; 6]) {
        self.station.get_or_insert(EthernetAddress(station));
    }

    pub fn note_guest_address(&mut self, address: Ipv4Addr) {
        if self.subnet.0.contains(&address) {
            self.guest = address;
        }
    }

    pub fn guest_address(&self) -> Ipv4Addr {
        self.guest
    }

    /// Gives the IPv4 packet in a frame, if it has one for the gateway.
    pub fn accept<'a>(&mut self, frame: &'a [u8], findings: &mut Vec<Finding>) -> Option<&'a [u8]> {
        let frame = EthernetFrame::new_checked(frame).ok()?;
        self.station = Some(frame.src_addr());
        if frame.dst_addr() != GATEWAY && !frame.dst_addr().is_broadcast() {
            return None;
        }
        if frame.ethertype() == EthernetProtocol::Arp {
            self.answer_arp(frame.payload(), findings);
        }
        (frame.ethertype() == EthernetProtocol::Ipv4).then(|| frame.payload())
    }

    fn answer_arp(&mut self, bytes: &[u8], findings: &mut Vec<Finding>) {
        let request = ArpPacket::new_checked(bytes).and_then(|packet| ArpRepr::parse(&packet));
        let Ok(ArpRepr::EthernetIpv4 {
            operation: ArpOperation::Request,
            source_hardware_addr: station,
            source_protocol_addr: asker,
            target_protocol_addr: wanted,
            ..
        }) = request
        else {
            return;
        };
        self.note_guest_address(asker);
        let gateway = self.subnet.gateway();
        if wanted == gateway {
            let reply = ArpRepr::EthernetIpv4 {
                operation: ArpOperation::Reply,
                source_hardware_addr: GATEWAY,
                source_protocol_addr: gateway,
                target_hardware_addr: station,
                target_protocol_addr: asker,
            };
            let mut bytes = vec![0; reply.buffer_len()];
            reply.emit(&mut ArpPacket::new_unchecked(&mut bytes));
            self.send(EthernetProtocol::Arp, &bytes);
        } else if wanted != asker && !asker.is_unspecified() {
            // The other requests only ask whether the guest's own address is free.
            let finding = dropped(format_args!("an ARP request for {wanted}: its only other host is {gateway}"));
            findings.push(finding.help("use DHCP, or move it with --subnet, or for an FVP hostbridge.userNetSubnet"));
        }
    }

    pub fn has_room(&self) -> bool {
        self.waiting.len() < MAX_WAITING_FRAMES
    }

    fn send(&mut self, protocol: EthernetProtocol, payload: &[u8]) {
        let mut frame = EthernetFrame::new_unchecked(vec![0; EthernetFrame::<&[u8]>::buffer_len(payload.len())]);
        frame.set_dst_addr(self.station.unwrap_or(EthernetAddress::BROADCAST));
        frame.set_src_addr(GATEWAY);
        frame.set_ethertype(protocol);
        frame.payload_mut().copy_from_slice(payload);
        if self.has_room() {
            self.waiting.push_back(frame.into_inner());
        }
    }

    pub fn send_packet(&mut self, packet: &[u8]) {
        self.send(EthernetProtocol::Ipv4, packet);
    }

    pub fn send_datagram(&mut self, from: SocketAddrV4, to: SocketAddrV4, payload: &[u8]) {
        let checksums = ChecksumCapabilities::default();
        let udp = UdpRepr { src_port: from.port(), dst_port: to.port() };
        let ip = Ipv4Repr {
            src_addr: *from.ip(),
            dst_addr: *to.ip(),
            next_header: IpProtocol::Udp,
            payload_len: udp.header_len() + payload.len(),
            hop_limit: HOP_LIMIT,
        };
        let mut packet = Ipv4Packet::new_unchecked(vec![0; ip.buffer_len() + ip.payload_len]);
        ip.emit(&mut packet, &checksums);
        let mut datagram = UdpPacket::new_unchecked(packet.payload_mut());
        let fill = |place: &mut [u8]| place.copy_from_slice(payload);
        udp.emit(&mut datagram, &ip.src_addr.into(), &ip.dst_addr.into(), payload.len(), fill, &checksums);
        self.send_packet(&packet.into_inner());
    }

    pub fn take_frame(&mut self) -> Option<Vec<u8>> {
        self.waiting.pop_front()
    }
}
