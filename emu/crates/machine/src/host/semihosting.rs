//! What the host keeps for semihosting between calls. `crate::semihosting` serves the calls.

use super::{Errno, Files, Host, Reply, Sandbox};
use crate::machine::Stop;

pub struct Semihosting {
    /// With the program's name first.
    pub command_line: String,
    pub has_read_command_line: bool,
    /// Heap base and limit, then stack base and limit. Zeros tell a C library to keep the linker's.
    pub heap_info: [u32; 4],
    pub files: Files,
    pub errno: Errno,
    pub reads_past_end: u32,
}

impl Semihosting {
    pub fn new(sandbox: Sandbox, command_line: String) -> Self {
        Self {
            command_line,
            has_read_command_line: false,
            heap_info: [0; 4],
            files: Files::new(sandbox),
            errno: Errno(0),
            reads_past_end: 0,
        }
    }
}

/// Why the host has no reply: an error for the guest, or the end of the run.
pub enum Refused {
    Errno(Errno),
    Stop(Stop),
}

impl From<Errno> for Refused {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

impl From<Stop> for Refused {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl Host {
    /// One exchange on behalf of a call. The journal holds an error number as a negative value.
    pub fn serve_semihosting(
        &mut self,
        action: impl FnOnce(&mut Host, &mut Semihosting) -> Result<Reply, Refused>,
    ) -> Result<Reply, Refused> {
        let reply = self.exchange(|host| {
            let Some(mut semihosting) = host.semihosting.take() else { return Ok(Reply::default()) };
            let result = action(host, &mut semihosting);
            host.semihosting = Some(semihosting);
            result.or_else(|refused| match refused {
                Refused::Stop(stop) => Err(stop),
                Refused::Errno(Errno(number)) => Ok((-i64::from(number)).into()),
            })
        })?;
        if reply.value < 0 { Err(Errno(-reply.value as u8).into()) } else { Ok(reply) }
    }
}
