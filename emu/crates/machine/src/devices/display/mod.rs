//! The boards' displays, and what they show.

mod clcd;
mod hdlcd;

pub use clcd::Clcd;
pub use hdlcd::Hdlcd;

use crate::bus::Bus;

pub struct Picture {
    pub width: u32,
    pub height: u32,
    /// Red, green and blue, row by row from the top.
    pub pixels: Vec<[u8; 3]>,
}

/// What the board's display shows now, or why it shows nothing.
pub fn picture(bus: &Bus) -> Result<Picture, &'static str> {
    match (bus.devices::<Hdlcd>().next(), bus.devices::<Clcd>().next()) {
        (Some(hdlcd), _) => hdlcd.picture(&bus.memory),
        (None, Some(clcd)) => Ok(clcd.picture()),
        (None, None) => Err("the platform has no display"),
    }
}

/// Stretches a colour field of at most 8 bits to a whole byte.
fn channel(pixel: u32, shift: u32, bits: u32) -> u8 {
    let largest = (1 << bits) - 1;
    (((pixel >> shift & largest) * 255 + largest / 2) / largest) as u8
}
