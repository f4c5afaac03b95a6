//! A name server (RFC 1035) that asks the host's resolver. It knows only IPv4 addresses.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use emu_base::finding::Finding;

use super::Routes;
use super::link::Link;
use crate::host::network::resolver::{MAX_LOOKUPS, Resolver};

pub const PORT: u16 = 53;
const HEADER_BYTES: usize = 12;
const MAX_LABEL_BYTES: usize = 63;
const MAX_NAME_BYTES: usize = 255;
/// The bit that marks a response, and the opcode.
const NOT_A_QUERY: u8 = 0xF8;
/// A response, with recursion desired and available.
const RESPONSE: u16 = 0x8180;
const NO_SUCH_NAME: u16 = 3;
/// Type A in class IN.
const ADDRESS_RECORD: [u8; 4] = [0, 1, 0, 1];
const POINTER_TO_QUESTION: [u8; 2] = [0xC0, HEADER_BYTES as u8];
const SECONDS_TO_LIVE: u32 = 60;

#[derive(Default)]
pub struct NameServer {
    resolver: Resolver,
    waiting: Vec<(SocketAddrV4, Query)>,
}

struct Query {
    id: [u8; 2],
    name: String,
    /// The name, type and class as they were sent.
    question: Vec<u8>,
}

impl NameServer {
    pub fn accept(&mut self, client: SocketAddrV4, message: &[u8]) {
        if self.waiting.len() < MAX_LOOKUPS
            && let Some(query) = Query::parse(message)
        {
            self.waiting.push((client, query));
        }
    }

    pub fn is_live(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn poll(&mut self, routes: &Routes, link: &mut Link, findings: &mut Vec<Finding>) {
        let gateway = routes.subnet.gateway();
        for (client, query) in std::mem::take(&mut self.waiting) {
            match self.resolver.look_up(&query.name, &routes.reach, findings) {
                Some(found) => {
                    link.send_datagram(SocketAddrV4::new(gateway, PORT), client, &query.answer(&found, gateway))
                }
                None => self.waiting.push((client, query)),
            }
        }
    }
}

impl Query {
    fn parse(message: &[u8]) -> Option<Self> {
        let (header, body) = message.split_first_chunk::<HEADER_BYTES>()?;
        let questions = u16::from_be_bytes([header[4], header[5]]);
        if header[2] & NOT_A_QUERY != 0 || questions != 1 {
            return None;
        }
        let mut labels = Vec::new();
        let mut at = 0;
        while let length @ 1.. = usize::from(*body.get(at)?) {
            if length > MAX_LABEL_BYTES || at + length >= MAX_NAME_BYTES {
                return None;
            }
            labels.push(String::from_utf8_lossy(body.get(at + 1..=at + length)?));
            at += 1 + length;
        }
        let question = body.get(..at + 1 + ADDRESS_RECORD.len())?.to_vec();
        Some(Self { id: [header[0], header[1]], name: labels.join("."), question })
    }

    /// The guest reaches the host's loopback at `gateway`.
    fn answer(&self, found: &[IpAddr], gateway: Ipv4Addr) -> Vec<u8> {
        let address = match found.iter().find(|address| address.is_ipv4()) {
            _ if !self.question.ends_with(&ADDRESS_RECORD) => None,
            Some(IpAddr::V4(address)) => Some(if address.is_loopback() { gateway } else { *address }),
            _ => None,
        };
        let flags = if found.is_empty() { RESPONSE | NO_SUCH_NAME } else { RESPONSE };
        let mut message = self.id.to_vec();
        for field in [flags, 1, address.is_some().into(), 0, 0] {
            message.extend(field.to_be_bytes());
        }
        message.extend(&self.question);
        if let Some(address) = address {
            message.extend(POINTER_TO_QUESTION);
            message.extend(ADDRESS_RECORD);
            message.extend(SECONDS_TO_LIVE.to_be_bytes());
            message.extend(4u16.to_be_bytes());
            message.extend(address.octets());
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const QUERY: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0\x01a\x07example\0\0\x01\0\x01";

    #[test]
    fn an_unknown_name_is_answered_as_such() {
        let query = Query::parse(QUERY).unwrap();
        assert_eq!(query.name, "a.example");
        assert_eq!(query.answer(&[], Ipv4Addr::LOCALHOST), [b"id\x81\x83", &QUERY[4..]].concat());
    }

    proptest! {
        #[test]
        fn a_changed_query_is_refused_or_fits_a_short_answer(at in 0..QUERY.len(), byte: u8, more: Vec<u8>) {
            let mut message = [QUERY, &more].concat();
            message[at] = byte;
            if let Some(query) = Query::parse(&message) {
                prop_assert!(query.answer(&[Ipv4Addr::LOCALHOST.into()], Ipv4Addr::LOCALHOST).len() <= 512);
            }
        }
    }
}
