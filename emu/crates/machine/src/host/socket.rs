//! A serial port as a TCP server, for one client at a time. Bytes pass unchanged.

use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crossbeam::channel::Sender;

use super::input;

/// How much output is kept for a client that has yet to connect.
const MAX_BACKLOG_BYTES: usize = 1 << 20;
/// A client that reads nothing for this long is dropped, so that it cannot hold up the run.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// Where and how to listen.
pub struct Socket {
    address: SocketAddr,
    ports_to_try: u16,
    announce: Box<dyn FnOnce(SocketAddr) -> Option<String> + Send>,
    pub(super) peer: Peer,
}

impl Socket {
    /// Takes the first free one of `ports_to_try` ports from `address`, and tells `announce` which.
    /// That may give a line for the console.
    pub fn new(
        address: SocketAddr,
        ports_to_try: u16,
        announce: impl FnOnce(SocketAddr) -> Option<String> + Send + 'static,
    ) -> Self {
        Self { address, ports_to_try, announce: Box::new(announce), peer: Peer::default() }
    }

    /// Returns the line that announces it, if any.
    pub(super) fn listen(self, sender: Sender<Vec<u8>>) -> io::Result<Option<String>> {
        let Self { address, ports_to_try, announce, peer } = self;
        let ports = (address.port()..=u16::MAX).take(ports_to_try.into());
        let candidates: Vec<_> = ports.map(|port| SocketAddr::new(address.ip(), port)).collect();
        let listener = TcpListener::bind(candidates.as_slice())
            .map_err(|error| io::Error::new(ErrorKind::AddrInUse, format!("cannot listen on {address}: {error}")))?;
        let notice = announce(listener.local_addr()?);
        let serve = move || {
            for stream in listener.incoming().map_while(Result::ok) {
                if peer.attach(&stream).is_ok() {
                    input::forward(&stream, &sender);
                }
            }
        };
        thread::Builder::new().spawn(serve)?;
        Ok(notice)
    }
}

/// The sending side, shared with the thread that accepts clients.
#[derive(Clone, Default)]
pub(super) struct Peer(Arc<Mutex<Outbox>>);

#[derive(Default)]
struct Outbox {
    stream: Option<TcpStream>,
    backlog: Vec<u8>,
}

impl Peer {
    fn with<R>(&self, action: impl FnOnce(&mut Outbox) -> R) -> R {
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn attach(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        stream.set_nodelay(true)?;
        let stream = stream.try_clone()?;
        self.with(|outbox| outbox.stream = Some(stream));
        self.flush();
        Ok(())
    }

    pub fn send(&self, byte: u8) {
        let waiting = self.with(|outbox| {
            if outbox.backlog.len() < MAX_BACKLOG_BYTES {
                outbox.backlog.push(byte);
            }
            outbox.backlog.len()
        });
        if byte == b'\n' || waiting.is_multiple_of(4096) {
            self.flush();
        }
    }

    pub fn flush(&self) {
        self.with(|Outbox { stream, backlog }| match stream.as_mut().map(|client| client.write_all(backlog)) {
            Some(Ok(())) => backlog.clear(),
            _ => *stream = None,
        });
    }
}
