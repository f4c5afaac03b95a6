//! A DHCP server (RFC 2131) with one address to give, so it keeps no state.

use std::net::Ipv4Addr;

use smoltcp::wire::{DhcpMessageType, DhcpOption, DhcpPacket, DhcpRepr};

use crate::host::network::Subnet;

const LEASE_SECONDS: u32 = 86_400;
const OPTION_NAME_SERVER: u8 = 6;
/// Some clients drop a message that is shorter than BOOTP's.
const SHORTEST_MESSAGE_BYTES: usize = 300;

pub fn reply(message: &[u8], subnet: Subnet) -> Option<Vec<u8>> {
    let packet = DhcpPacket::new_checked(message).ok()?;
    let request = DhcpRepr::parse(&packet).ok()?;
    let message_type = match request.message_type {
        DhcpMessageType::Discover => DhcpMessageType::Offer,
        DhcpMessageType::Request if request.requested_ip.unwrap_or(request.client_ip) == subnet.lease() => {
            DhcpMessageType::Ack
        }
        DhcpMessageType::Request => DhcpMessageType::Nak,
        _ => return None,
    };
    let is_granted = message_type != DhcpMessageType::Nak;
    let gateway = subnet.gateway().octets();
    let name_server = [DhcpOption { kind: OPTION_NAME_SERVER, data: &gateway }];
    let reply = DhcpRepr {
        message_type,
        secs: 0,
        your_ip: if is_granted { subnet.lease() } else { Ipv4Addr::UNSPECIFIED },
        server_ip: subnet.gateway(),
        server_identifier: Some(subnet.gateway()),
        router: is_granted.then(|| subnet.gateway()),
        subnet_mask: is_granted.then(|| subnet.0.netmask()),
        lease_duration: is_granted.then_some(LEASE_SECONDS),
        additional_options: if is_granted { &name_server } else { &[] },
        requested_ip: None,
        client_identifier: None,
        parameter_request_list: None,
        dns_servers: None,
        max_size: None,
        renew_duration: None,
        rebind_duration: None,
        ..request
    };
    let mut bytes = vec![0; reply.buffer_len().max(SHORTEST_MESSAGE_BYTES)];
    reply.emit(&mut DhcpPacket::new_unchecked(&mut bytes)).ok()?;
    Some(bytes)
}
