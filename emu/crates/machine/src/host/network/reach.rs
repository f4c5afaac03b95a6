//! Which of the host's addresses the guest may talk to. It only decides: nothing here opens a socket.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use emu_base::finding::{Code, Finding};
use ipnet::IpNet;

/// The default is loopback alone, which every reach includes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    ranges: Vec<IpNet>,
    /// A name that is looked up leaves the machine, so this is a permission of its own.
    looks_up_names: bool,
}

impl FromStr for Reach {
    type Err = String;

    /// A list of `loopback`, `dns`, `any`, addresses and ranges.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut reach = Self::default();
        for word in text.split([',', ' ']).filter(|word| !word.is_empty()) {
            match word.to_ascii_lowercase().as_str() {
                "loopback" => {}
                "dns" => reach.looks_up_names = true,
                "any" => {
                    reach.ranges.extend([IpNet::V4(Default::default()), IpNet::V6(Default::default())]);
                    reach.looks_up_names = true;
                }
                _ => {
                    let range = word.parse().or_else(|_| word.parse::<IpAddr>().map(IpNet::from));
                    let expected = "loopback, dns, any, an address or a range such as 192.168.1.0/24";
                    reach.ranges.push(range.map_err(|_| format!("`{word}` is not {expected}"))?);
                }
            }
        }
        Ok(reach)
    }
}

impl Reach {
    pub(super) fn allows(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        address.is_loopback() || self.ranges.iter().any(|range| range.contains(&address))
    }

    /// As [`Self::allows`], and tells the user of a refusal.
    pub(super) fn admits(&self, address: IpAddr, findings: &mut Vec<Finding>) -> bool {
        let is_allowed = self.allows(address);
        if !is_allowed {
            findings.push(refusal(format!("the firmware may not reach {address}"), &address.to_string()));
        }
        is_allowed
    }

    pub(super) fn looks_up_names(&self) -> bool {
        self.looks_up_names
    }

    /// Where a socket is bound if the guest asks for `wanted`. "Every address" is loopback unless the reach is wider.
    pub(super) fn local_address(&self, wanted: IpAddr, findings: &mut Vec<Finding>) -> Option<IpAddr> {
        if !wanted.is_unspecified() {
            return self.admits(wanted, findings).then_some(wanted);
        }
        Some(match wanted {
            _ if !self.ranges.is_empty() => wanted,
            IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        })
    }
}

pub(super) fn refusal(message: String, permission: &str) -> Finding {
    let help = format!("to allow that, give --network={permission}, or for an FVP set EMU_NETWORK={permission}");
    Finding::warning(Code::NetworkRefused, message).help(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(reach: &str, address: &str) -> bool {
        reach.parse::<Reach>().unwrap().allows(address.parse().unwrap())
    }

    #[test]
    fn loopback_is_all_unless_more_is_named() {
        for address in ["127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"] {
            assert!(allows("loopback", address), "{address}");
        }
        let others = ["192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "0.0.0.0", "::", "255.255.255.255", "224.0.0.1"];
        for address in others {
            assert!(!allows("loopback", address) && !allows("dns", address) && allows("any", address), "{address}");
        }
        assert!(allows("192.0.2.0/25, 2001:db8::1", "::ffff:192.0.2.127") && allows("192.0.2.7", "192.0.2.7"));
        assert!(!allows("192.0.2.0/25", "192.0.2.128") && !allows("::/0", "::ffff:192.0.2.1"));
        assert!("example.com".parse::<Reach>().is_err());
    }

    #[test]
    fn names_need_their_own_permission() {
        let looks_up = |reach: &str| reach.parse::<Reach>().unwrap().looks_up_names();
        assert_eq!(["loopback", "0.0.0.0/0", "dns", "ANY"].map(looks_up), [false, false, true, true]);
    }

    #[test]
    fn a_server_listens_on_loopback_unless_the_reach_is_wider() {
        let mut findings = Vec::new();
        let mut local = |reach: &str, wanted: &str| {
            let address = reach.parse::<Reach>().unwrap().local_address(wanted.parse().unwrap(), &mut findings);
            address.map(|address| address.to_string())
        };
        assert_eq!(local("loopback", "0.0.0.0").as_deref(), Some("127.0.0.1"));
        assert_eq!(local("dns", "::").as_deref(), Some("::1"));
        assert_eq!(local("192.0.2.0/24", "0.0.0.0").as_deref(), Some("0.0.0.0"));
        assert_eq!(local("loopback", "192.0.2.1"), None);
        assert_eq!(findings.len(), 1);
    }
}
