//! What a user can say about the network.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::str::FromStr;

use ipnet::Ipv4Net;

use super::Reach;

const USUAL_MAC_ADDRESS: [u8; 6] = [0x02, 0x00, 0x00, 0x91, 0xC1, 0x11];

/// The default is off.
#[derive(Clone, Debug)]
pub struct NetworkConfig {
    /// With none the network is off.
    pub reach: Option<Reach>,
    /// The Ethernet chip answers even if the network is off. Its cable is then out.
    pub fits_ethernet: bool,
    /// The chip's own, until the firmware sets another.
    pub mac_address: [u8; 6],
    pub subnet: Subnet,
    pub forwards: Vec<Forward>,
}

impl Default for NetworkConfig {
    fn default() -> Self {
        let (subnet, mac_address) = (Subnet::default(), USUAL_MAC_ADDRESS);
        Self { reach: None, fits_ethernet: false, mac_address, subnet, forwards: Vec::new() }
    }
}

/// Six bytes in hexadecimal, with colons between.
pub fn parse_mac_address(text: &str) -> Result<[u8; 6], String> {
    let bytes: Option<Vec<u8>> = text.trim().split([':', '-']).map(|byte| u8::from_str_radix(byte, 16).ok()).collect();
    let address = bytes.and_then(|bytes| bytes.try_into().ok());
    address.ok_or_else(|| format!("`{text}` is not a MAC address such as 00:02:f7:ef:00:01"))
}

/// The private network behind the Ethernet chip. As on the FVP, the guest has its first address and the gateway its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subnet(pub(super) Ipv4Net);

impl Default for Subnet {
    fn default() -> Self {
        Self(Ipv4Net::new_assert(Ipv4Addr::new(172, 20, 51, 0), 24))
    }
}

impl Subnet {
    pub(super) fn lease(self) -> Ipv4Addr {
        (self.0.network().to_bits() + 1).into()
    }

    pub(super) fn gateway(self) -> Ipv4Addr {
        (self.0.broadcast().to_bits() - 1).into()
    }
}

impl FromStr for Subnet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_usable =
            |net: &Ipv4Net| (8..=30).contains(&net.prefix_len()) && (1..224).contains(&net.addr().octets()[0]);
        match text.trim().parse() {
            Ok(net) if is_usable(&net) => Ok(Self(net.trunc())),
            _ => Err(format!("`{text}` is not an IPv4 network of /8 to /30, such as 192.168.1.0/24")),
        }
    }
}

/// A TCP port of the host that leads to one of the guest's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forward {
    pub host: SocketAddrV4,
    /// With none, the address that the guest uses.
    pub guest_address: Option<Ipv4Addr>,
    pub guest_port: u16,
}

impl FromStr for Forward {
    type Err = String;

    /// The FVP's form: `[ADDRESS:]PORT=[ADDRESS:]PORT`, with the host first.
    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (host, guest) = text.split_once('=')?;
            let (host_address, host_port) = parse_end(host)?;
            let (guest_address, guest_port) = parse_end(guest)?;
            let host = SocketAddrV4::new(host_address.unwrap_or(Ipv4Addr::LOCALHOST), host_port);
            Some(Self { host, guest_address, guest_port })
        };
        parse().ok_or_else(|| format!("`{text}` is not a port of the host, `=` and one of the guest, such as 8080=80"))
    }
}

fn parse_end(text: &str) -> Option<(Option<Ipv4Addr>, u16)> {
    let (address, port) = match text.trim().split_once(':') {
        Some(("localhost", port)) => (Some(Ipv4Addr::LOCALHOST), port),
        Some((address, port)) => (Some(address.parse().ok()?), port),
        None => (None, text.trim()),
    };
    Some((address, port.parse::<std::num::NonZeroU16>().ok()?.get()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_addresses_are_the_fvps() {
        let subnet = Subnet::default();
        assert_eq!([subnet.lease(), subnet.gateway()].map(|ip| ip.octets()), [[172, 20, 51, 1], [172, 20, 51, 254]]);
        assert_eq!("10.1.2.3/30".parse().map(Subnet::gateway), Ok(Ipv4Addr::new(10, 1, 2, 2)));
        for text in ["10.0.0.1", "10.0.0.0/31", "0.0.0.0/8", "224.0.0.0/24", "::/24"] {
            assert!(text.parse::<Subnet>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_forward_listens_on_loopback_unless_it_says_otherwise() {
        let parse = |text: &str| text.parse().map(|f: Forward| (f.host.to_string(), f.guest_address, f.guest_port));
        assert_eq!(parse("8022 = 22"), Ok(("127.0.0.1:8022".into(), None, 22)));
        assert_eq!(parse("0.0.0.0:1=10.0.0.2:2"), Ok(("0.0.0.0:1".into(), Some(Ipv4Addr::new(10, 0, 0, 2)), 2)));
        for text in ["80", "0=80", "80=70000", "host:1=2"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
