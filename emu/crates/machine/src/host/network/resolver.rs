//! Looks up host names. The host's resolver blocks, so each question has a thread.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::thread::{self, JoinHandle};

use emu_base::finding::Finding;
use emu_base::table::printable;

use super::Reach;
use super::reach::refusal;

pub const MAX_LOOKUPS: usize = 16;

#[derive(Default)]
pub struct Resolver {
    under_way: BTreeMap<String, JoinHandle<Vec<IpAddr>>>,
}

impl Resolver {
    /// Gives none while the answer is still to come. A name that is unknown has no addresses.
    pub fn look_up(&mut self, name: &str, reach: &Reach, findings: &mut Vec<Finding>) -> Option<Vec<IpAddr>> {
        if let Some(addresses) = known_without_asking(name) {
            return Some(addresses);
        }
        if !reach.looks_up_names() {
            findings.push(refusal(format!("the firmware may not look up the name {}", printable(name)), "dns"));
            return Some(Vec::new());
        }
        match self.under_way.get(name).map(JoinHandle::is_finished) {
            Some(true) => return Some(self.under_way.remove(name)?.join().unwrap_or_default()),
            Some(false) => {}
            None => self.start(name),
        }
        None
    }

    /// With no room or no thread, the next question tries again.
    fn start(&mut self, name: &str) {
        if self.under_way.len() == MAX_LOOKUPS {
            self.under_way.retain(|_, lookup| !lookup.is_finished());
            return;
        }
        let question = (name.to_owned(), 0);
        let ask = move || question.to_socket_addrs().into_iter().flatten().map(|found| found.ip()).collect();
        if let Ok(lookup) = thread::Builder::new().spawn(ask) {
            self.under_way.insert(name.to_owned(), lookup);
        }
    }
}

fn known_without_asking(name: &str) -> Option<Vec<IpAddr>> {
    // Names under it count too (RFC 6761), which helps stacks that send only names with a dot to a server.
    let last_label = name.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
    if last_label.eq_ignore_ascii_case("localhost") {
        return Some(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    Some(vec![name.parse().ok()?])
}

#[test]
fn only_localhost_and_addresses_need_no_question() {
    assert_eq!(known_without_asking("a.LocalHost.").unwrap()[0], Ipv4Addr::LOCALHOST);
    assert_eq!(known_without_asking("192.0.2.1").unwrap(), [Ipv4Addr::new(192, 0, 2, 1)]);
    assert_eq!(known_without_asking("localhost.example"), None);
}
