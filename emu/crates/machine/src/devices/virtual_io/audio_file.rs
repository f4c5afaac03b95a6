//! A WAV file behind a VSI's user registers, in place of a script. It serves both of Arm's audio drivers.

use emu_base::{Error, ErrorKind};

use crate::bus::Context;
use crate::host::{AudioFormat, Wav};

pub type UserRegisters = std::collections::BTreeMap<u32, u32>;

const CONTROL: u32 = 0;
const CONTROL_ENABLE: u32 = 1 << 0;

/// The registers of `audio_drv.c`.
mod audio_driver {
    pub const CHANNELS: u32 = 1;
    pub const SAMPLE_BITS: u32 = 2;
    pub const SAMPLE_RATE: u32 = 3;
}

/// The registers of `vstream_audio_in.c`.
mod vstream {
    pub const STATUS: u32 = 1;
    pub const FILE_NAME: u32 = 3;
    pub const CHANNELS: u32 = 4;
    pub const SAMPLE_RATE: u32 = 5;
    pub const SAMPLE_BITS: u32 = 6;

    pub const CONTROL_CONTINUOUS: u32 = 1 << 2;
    pub const STATUS_ACTIVE: u32 = 1 << 0;
    pub const STATUS_DATA: u32 = 1 << 1;
    pub const STATUS_END_OF_STREAM: u32 = 1 << 2;
    pub const STATUS_FILE_IS_NAMED_AND_VALID: u32 = 3 << 3;
}

/// The file, and the part of the VSI's state that playing it uses.
pub struct Player<'a> {
    pub wav: &'a Wav,
    pub registers: &'a mut UserRegisters,
    /// In bytes of samples.
    pub position: &'a mut usize,
}

impl Player<'_> {
    fn register(&self, index: u32) -> u32 {
        self.registers.get(&index).copied().unwrap_or(0)
    }

    /// Only that driver sets these registers, and it sets them first.
    fn is_for_vstream(&self) -> bool {
        self.register(vstream::SAMPLE_RATE) != 0 && self.register(vstream::SAMPLE_BITS) != 0
    }

    fn change_status(&mut self, set: u32, clear: u32) {
        if self.is_for_vstream() {
            self.registers.insert(vstream::STATUS, self.register(vstream::STATUS) & !clear | set);
        }
    }

    fn wanted_format(&self) -> AudioFormat {
        let [channels, bits, rate] = match self.is_for_vstream() {
            true => [vstream::CHANNELS, vstream::SAMPLE_BITS, vstream::SAMPLE_RATE],
            false => [audio_driver::CHANNELS, audio_driver::SAMPLE_BITS, audio_driver::SAMPLE_RATE],
        };
        AudioFormat::new(self.register(channels), self.register(bits), self.register(rate))
    }

    pub fn read(&mut self, index: u32) -> u32 {
        let value = self.register(index);
        if index == vstream::STATUS {
            self.change_status(0, vstream::STATUS_DATA);
        }
        value
    }

    pub fn write(&mut self, index: u32, value: u32) {
        let was_enabled = self.register(CONTROL) & CONTROL_ENABLE != 0;
        self.registers.insert(index, value);
        if index == CONTROL && value & CONTROL_ENABLE == 0 {
            self.change_status(0, vstream::STATUS_ACTIVE);
        } else if index == CONTROL && !was_enabled {
            // Arm's scripts open the file anew each time.
            *self.position = 0;
            self.change_status(vstream::STATUS_ACTIVE, vstream::STATUS_END_OF_STREAM);
        } else if index == vstream::FILE_NAME && value == 0 {
            self.change_status(vstream::STATUS_FILE_IS_NAMED_AND_VALID, 0);
        }
    }

    /// Whole frames, and then zeros up to `size`. If the firmware expects another format, the run stops.
    pub fn next_block(&mut self, size: usize, cx: &mut Context) -> Option<Vec<u8>> {
        let Wav { path, format, samples } = self.wav;
        let wanted = self.wanted_format();
        if wanted != *format {
            let error = Error::in_file(ErrorKind::Host, path, format!("has {format}, but the firmware wants {wanted}"));
            cx.request_stop(error.with_help("convert the file: its samples reach the firmware as they are").into());
            return None;
        }
        let rest = samples.get(*self.position..).unwrap_or_default();
        let length = rest.len().min(size - size % format.frame_bytes());
        *self.position += length;
        let end = if rest.is_empty() { vstream::STATUS_END_OF_STREAM } else { 0 };
        self.change_status(vstream::STATUS_DATA | end, 0);
        let mut block = rest[..length].to_vec();
        block.resize(size, 0);
        Some(block)
    }

    /// A stream of a single block ends with its timer.
    pub fn timer_event(&mut self) {
        let control = self.register(CONTROL);
        if self.is_for_vstream() && control & vstream::CONTROL_CONTINUOUS == 0 {
            self.write(CONTROL, control & !CONTROL_ENABLE);
        }
    }
}
