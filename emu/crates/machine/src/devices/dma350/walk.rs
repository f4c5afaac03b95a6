//! The order in which a command reads and writes elements, in one or two dimensions.

use serde::{Deserialize, Serialize};

use super::registers::{Mode, Registers, Side};

/// Where one side of a command has got to. Steps are in bytes, and wrap round.
#[derive(Clone, Serialize, Deserialize)]
struct Cursor {
    origin: u32,
    width: u32,
    height: u16,
    increment: u32,
    stride: u32,
    line_start: u32,
    address: u32,
    left_in_line: u32,
    /// With the present one.
    lines_left: u16,
}

impl Cursor {
    fn new(registers: &Registers, side: Side, is_2d: bool) -> Self {
        let size = registers.element_size();
        let origin = registers.address(side) & !(size - 1);
        let width = registers.x_size(side);
        let height = if is_2d { registers.y_size(side) } else { 1 };
        let bytes = |elements: i16| (elements as u32).wrapping_mul(size);
        Self {
            origin,
            width,
            height,
            increment: bytes(registers.x_increment(side)),
            stride: if is_2d { bytes(registers.y_stride(side)) } else { 0 },
            line_start: origin,
            address: origin,
            left_in_line: width,
            lines_left: height,
        }
    }

    /// The address of the next element.
    fn take(&mut self) -> u32 {
        let address = self.address;
        self.address = address.wrapping_add(self.increment);
        self.left_in_line = self.left_in_line.saturating_sub(1);
        address
    }

    fn restart_line(&mut self) {
        self.address = self.line_start;
        self.left_in_line = self.width;
    }

    fn restart(&mut self) {
        self.line_start = self.origin;
        self.lines_left = self.height;
        self.restart_line();
    }

    fn next_line(&mut self) {
        self.lines_left = self.lines_left.saturating_sub(1);
        self.line_start = self.line_start.wrapping_add(self.stride);
        if self.lines_left > 0 {
            self.restart_line();
        } else if self.stride != 0 {
            self.address = self.line_start;
        }
    }
}

/// One element to move.
pub struct Move {
    /// With none, the fill value is written.
    pub from: Option<u32>,
    pub to: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Walk {
    x_mode: Mode,
    y_mode: Mode,
    source: Cursor,
    destination: Cursor,
}

impl Walk {
    pub fn new(registers: &Registers, x_mode: Mode, y_mode: Mode) -> Self {
        let [source, destination] = Side::BOTH.map(|side| Cursor::new(registers, side, y_mode != Mode::Disable));
        Self { x_mode, y_mode, source, destination }
    }

    /// Lines with no elements can still be filled.
    fn has_source_lines(&self) -> bool {
        self.source.height > 0 && (self.source.width > 0 || self.x_mode == Mode::Fill)
    }

    fn has_source_left(&self) -> bool {
        self.has_source_lines() && self.source.lines_left > 0
    }

    pub fn is_finished(&self) -> bool {
        let has_data = match self.y_mode {
            Mode::Disable | Mode::Continue => self.has_source_left(),
            Mode::Wrap => self.has_source_lines(),
            Mode::Fill => true,
        };
        let has_room = self.destination.width > 0 && self.destination.lines_left > 0;
        self.x_mode == Mode::Disable || !has_data || !has_room
    }

    /// At least as many elements as are left.
    pub fn room_left(&self) -> u64 {
        let Cursor { width, left_in_line, lines_left, .. } = self.destination;
        u64::from(lines_left.saturating_sub(1)) * u64::from(width) + u64::from(left_in_line)
    }

    /// For a walk that is not finished.
    pub fn next_move(&mut self) -> Move {
        let from = self.next_source();
        let to = self.destination.take();
        let ends_line = self.destination.left_in_line == 0;
        if ends_line {
            self.destination.next_line();
        }
        // Data that continues flows over the ends of lines. Otherwise each line has one of the source to itself.
        let ends_source_line = if self.x_mode == Mode::Continue { self.source.left_in_line == 0 } else { ends_line };
        if ends_source_line && self.has_source_left() {
            self.source.next_line();
        }
        Move { from, to }
    }

    fn next_source(&mut self) -> Option<u32> {
        if !self.has_source_left() {
            if self.y_mode != Mode::Wrap {
                return None;
            }
            self.source.restart();
        }
        if self.source.left_in_line == 0 {
            if self.x_mode != Mode::Wrap {
                return None;
            }
            self.source.restart_line();
        }
        Some(self.source.take())
    }

    fn cursor(&self, side: Side) -> &Cursor {
        if side == Side::Source { &self.source } else { &self.destination }
    }

    /// The registers show where the next element is, and how many are left.
    pub fn show_progress(&self, registers: &mut Registers) {
        for side in Side::BOTH {
            let cursor = self.cursor(side);
            registers.set_address(side, cursor.address);
            registers.set_x_size(side, cursor.left_in_line);
            if self.y_mode != Mode::Disable {
                registers.set_y_size(side, cursor.lines_left);
            }
        }
    }

    /// Gives the registers their first values back, as far as REGRELOADTYPE says.
    pub fn reload(&self, registers: &mut Registers) {
        if registers.reloads_sizes() != Some(true) {
            return;
        }
        for side in Side::BOTH {
            let cursor = self.cursor(side);
            registers.set_x_size(side, cursor.width);
            if self.y_mode != Mode::Disable {
                registers.set_y_size(side, cursor.height);
            }
            if registers.reloads_address(side) {
                registers.set_address(side, cursor.origin);
            }
        }
    }
}
