//! The MPS3 board's 320 by 240 LCD: a parallel interface to a Himax HX8347 controller.
//!
//! It draws 16-bit pixels into a window. Mirroring, scrolling and gamma are left out.

use serde::{Deserialize, Serialize};

use super::{Picture, channel};
use crate::bus::{Context, Stateful};
use crate::devices::peripheral::Peripheral;
use crate::devices::{DeviceModel, Wiring};
use crate::{BadState, ensure};

const COMMAND: u32 = 0x00;
const DATA: u32 = 0x04;
const READ_DATA: u32 = 0x08;
const RAW_STATUS: u32 = 0x0C;
const INTERRUPT_MASK: u32 = 0x10;
const STATUS: u32 = 0x14;
const MISC: u32 = 0x4C;
const ACCESS_COMPLETE: u32 = 1;

// The controller's registers. Each edge of the window takes two, the high byte first.
const COLUMN_START: usize = 0x02;
const COLUMN_END: usize = 0x04;
const ROW_START: usize = 0x06;
const ROW_END: usize = 0x08;
const MEMORY_ACCESS: usize = 0x16;
const WRITE_PIXELS: u8 = 0x22;
const EXCHANGE_ROWS_AND_COLUMNS: u8 = 1 << 5;

const LONG_SIDE: usize = 320;
const SHORT_SIDE: usize = 240;

#[derive(Clone, Serialize, Deserialize)]
pub struct Clcd {
    misc: u32,
    selected: u8,
    #[serde(with = "serde_bytes")]
    registers: [u8; 256],
    column: usize,
    row: usize,
    high_byte: Option<u8>,
    /// A square that holds the picture either way up; empty until something is drawn.
    pixels: Vec<u16>,
}

impl Default for Clcd {
    fn default() -> Self {
        Self { misc: 0, selected: 0, registers: [0; 256], column: 0, row: 0, high_byte: None, pixels: Vec::new() }
    }
}

impl DeviceModel for Clcd {
    const NAME: &str = "mps-clcd";
    type Options = ();

    fn new((): (), _: Wiring) -> Self {
        Self::default()
    }
}

impl Clcd {
    fn edge(&self, register: usize) -> usize {
        u16::from_be_bytes([self.registers[register], self.registers[register + 1]]).into()
    }

    fn draw(&mut self, pixel: u16) {
        if self.column < LONG_SIDE && self.row < LONG_SIDE {
            self.pixels.resize(LONG_SIDE * LONG_SIDE, 0);
            self.pixels[self.row * LONG_SIDE + self.column] = pixel;
        }
        self.column += 1;
        if self.column > self.edge(COLUMN_END) {
            self.column = self.edge(COLUMN_START);
            self.row = if self.row < self.edge(ROW_END) { self.row + 1 } else { self.edge(ROW_START) };
        }
    }

    pub(super) fn picture(&self) -> Picture {
        let landscape = self.registers[MEMORY_ACCESS] & EXCHANGE_ROWS_AND_COLUMNS != 0;
        let (width, height) = if landscape { (LONG_SIDE, SHORT_SIDE) } else { (SHORT_SIDE, LONG_SIDE) };
        let colour = |index: usize| {
            let pixel = self.pixels.get(index / width * LONG_SIDE + index % width).map_or(0, |&pixel| pixel.into());
            [channel(pixel, 11, 5), channel(pixel, 5, 6), channel(pixel, 0, 5)]
        };
        Picture { width: width as u32, height: height as u32, pixels: (0..width * height).map(colour).collect() }
    }
}

impl Peripheral for Clcd {
    fn get(&self, offset: u32, _now: u64) -> Option<u32> {
        match offset {
            COMMAND | DATA | READ_DATA | INTERRUPT_MASK | STATUS => Some(0),
            RAW_STATUS => Some(ACCESS_COMPLETE),
            MISC => Some(self.misc),
            _ => None,
        }
    }

    fn set(&mut self, offset: u32, value: u32, _cx: &mut Context) {
        let byte = value as u8;
        match offset {
            COMMAND => {
                self.selected = byte;
                self.high_byte = None;
                (self.column, self.row) = (self.edge(COLUMN_START), self.edge(ROW_START));
            }
            DATA if self.selected == WRITE_PIXELS => match self.high_byte.take() {
                Some(high) => self.draw(u16::from_be_bytes([high, byte])),
                None => self.high_byte = Some(byte),
            },
            DATA => self.registers[usize::from(self.selected)] = byte,
            MISC => self.misc = value,
            _ => {}
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = Self::default();
    }
}

impl Stateful for Clcd {
    type State = Self;

    fn save(&self) -> Self {
        self.clone()
    }

    fn load(&mut self, state: Self, _now: u64) -> Result<(), BadState> {
        ensure(state.column.max(state.row) <= u16::MAX.into(), "the position")?;
        *self = state;
        Ok(())
    }
}
