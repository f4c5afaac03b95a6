//! Keeps the chip's one-time programmable memory in a file from one run to the next.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use emu_base::{Error, ErrorKind, files, json, units};
use emu_machine::bus::Bus;
use emu_machine::devices::secure_boot::{Lcm, OTP_WORDS};
use serde::{Deserialize, Serialize};

/// The file, as JSON. Offsets and words are hexadecimal text, and a word that is left out is zero.
#[derive(Serialize, Deserialize)]
struct Contents {
    format: u32,
    otp: BTreeMap<String, String>,
}

/// What every format has.
#[derive(Deserialize)]
struct Header {
    format: u32,
}

pub struct OtpFile {
    path: PathBuf,
    /// What the file holds. None if there is no file yet.
    kept: Option<Vec<u32>>,
}

impl OtpFile {
    /// Programs the chip from the file. If there is none, the chip stays blank.
    pub fn open(path: &Path, platform: &str, bus: &mut Bus) -> Result<Self, Error> {
        let Some(lcm) = bus.devices_mut::<Lcm>().next() else {
            let help =
                "corstone315 and corstone320 have one; firmware that keeps its OTP in flash needs --dump and --data";
            return Err(Error::usage(format!("{platform} has no OTP to keep in {}", path.display()), help));
        };
        files::check_writable(path)?;
        let mut kept = None;
        if path.exists() {
            let words = parse(&files::read_text(path)?).map_err(|problem| {
                let error = Error::in_file(ErrorKind::File, path, format_args!("is not a file of OTP: {problem}"));
                error.with_help("name a file that does not exist to start with a blank chip")
            })?;
            lcm.set_otp(&words);
            kept = Some(words.to_vec());
        }
        Ok(Self { path: path.to_owned(), kept })
    }

    /// Writes the file if it is out of date.
    pub fn update(&mut self, bus: &Bus) -> Result<(), Error> {
        let Some(words) = bus.devices::<Lcm>().next().map(Lcm::otp) else { return Ok(()) };
        if self.kept.as_deref() == Some(words) {
            return Ok(());
        }
        let written = words.iter().enumerate().filter(|(_, word)| **word != 0);
        let otp = written.map(|(index, word)| (format!("{:#06x}", 4 * index), format!("{word:#010x}"))).collect();
        json::write(&self.path, &Contents { format: json::FORMAT, otp })?;
        self.kept = Some(words.to_vec());
        Ok(())
    }
}

fn parse(text: &str) -> Result<[u32; OTP_WORDS], String> {
    let mut words = [0; OTP_WORDS];
    // Such as `mktemp` leaves.
    if text.trim().is_empty() {
        return Ok(words);
    }
    let Header { format } = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if format != json::FORMAT {
        return Err(format!("its format is {format}, and this emu reads only format {}", json::FORMAT));
    }
    let Contents { otp, .. } = serde_json::from_str(text).map_err(|error| error.to_string())?;
    for (offset, word) in &otp {
        let offset = units::parse_word(offset)?;
        match words.get_mut(offset as usize / 4) {
            Some(place) if offset.is_multiple_of(4) => *place |= units::parse_word(word)?,
            _ => return Err(format!("the offset {offset:#x} is not a multiple of 4 below {:#x}", 4 * OTP_WORDS)),
        }
    }
    Ok(words)
}
