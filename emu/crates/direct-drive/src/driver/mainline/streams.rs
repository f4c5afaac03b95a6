//! What the mainline driver demands of a command stream, so that the NPU stays within a job's objects.
//!
//! Which registers an operation must have, and so which regions count as used, are the driver's rules of August 2026. How far it
//! reaches is the NPU model's own figure, where the driver estimates.

use std::collections::HashMap;

use emu_linux::Errno::EINVAL;
use emu_models::model::Part;
use npu_model::{Family, Variant};

use crate::budget::Charge;
use crate::network::bare_part;
use crate::{Refusal, Served};

pub const REGIONS: usize = 8;

/// A command with this bit has a second word.
const HAS_PAYLOAD: u16 = 0x4000;
const STOP: u16 = 0x000;
const CONV: u16 = 0x002;
const DEPTHWISE: u16 = 0x003;
const POOL: u16 = 0x005;
const ELEMENTWISE: u16 = 0x006;
const RESIZE: u16 = 0x007;
const DMA_START: u16 = 0x010;

const IFM_BROADCAST: u16 = 0x108;
const OFM_PRECISION: u16 = 0x114;
const DMA0_SRC_REGION: u16 = 0x130;
const DMA0_DST_REGION: u16 = 0x131;
const IFM2_BROADCAST: u16 = 0x180;

/// A register's name, and the command that sets it.
type Register = (&'static str, u16);

const KERNEL_STRIDE: Register = ("KERNEL_STRIDE", 0x122);
const DMA0_LEN: Register = ("DMA0_LEN", 0x4032);

struct Operand {
    region: Register,
    /// What must have been set too, if it is in memory.
    place: &'static [Register],
    /// The command that says how a feature map is stored.
    precision: Option<u16>,
}

const fn feature_map(region: Register, place: &'static [Register], precision: u16) -> Operand {
    Operand { region, place, precision: Some(precision) }
}

const IFM: &Operand = &feature_map(("IFM_REGION", 0x10F), &[("IFM_BASE0", 0x4000)], 0x105);
const IFM2: &Operand = &feature_map(("IFM2_REGION", 0x18F), &[("IFM2_BASE0", 0x4080)], 0x185);
const OFM: &Operand = &feature_map(("OFM_REGION", 0x11F), &[("OFM_BASE0", 0x4010)], OFM_PRECISION);
const WEIGHTS: &Operand = &Operand {
    region: ("WEIGHT_REGION", 0x128),
    place: &[("WEIGHT_BASE", 0x4020), ("WEIGHT_LENGTH", 0x4021)],
    precision: None,
};
const SCALES: &Operand = &Operand {
    region: ("SCALE_REGION", 0x129),
    place: &[("SCALE_BASE", 0x4022), ("SCALE_LENGTH", 0x4023)],
    precision: None,
};

/// An axis of a kernel: its name, the registers of the output's size, of its own and of its paddings, and the two
/// bits of its stride.
const AXES: [(&str, [u16; 4], [u16; 2]); 2] =
    [("height", [0x112, 0x121, 0x100, 0x103], [1, 9]), ("width", [0x111, 0x120, 0x101, 0x102], [0, 6])];

pub struct CommandStream {
    /// The size of a region is 0 just if the stream does not use it.
    pub part: Part,
    pub is_written: [bool; REGIONS],
    _charge: Charge,
}

#[derive(Default)]
struct Walk {
    /// The parameter of the last command of each kind.
    registers: HashMap<u16, u16>,
    is_used: [bool; REGIONS],
    is_written: [bool; REGIONS],
}

impl CommandStream {
    pub fn check(variant: Variant, stream: Vec<u8>, charge: Charge) -> Served<Self> {
        if stream.starts_with(b"COP") {
            let refusal = Refusal::new(EINVAL, "the stream starts with the header of Vela's driver payload");
            return Err(refusal.help("the mainline driver takes the commands alone"));
        }
        let mut walk = Walk::default();
        let mut has_stopped = false;
        let mut words = stream.as_chunks::<4>().0.iter().enumerate();
        while let Some((index, word)) = words.next() {
            let (command, parameter) = (u16::from_le_bytes([word[0], word[1]]), u16::from_le_bytes([word[2], word[3]]));
            has_stopped = command == STOP;
            let result = if command & HAS_PAYLOAD != 0 && words.next().is_none() {
                Err("lacks its second word".to_owned())
            } else if has_stopped && words.len() > 0 {
                Err("is STOP, which must be the last".to_owned())
            } else {
                walk.step(variant.family(), command, parameter)
            };
            result.map_err(|problem| Refusal::new(EINVAL, format!("the command at {:#x} {problem}", 4 * index)))?;
        }
        if !has_stopped {
            return Err(Refusal::new(EINVAL, "the stream does not end with STOP"));
        }
        let mut part = bare_part(variant, stream);
        for (size, is_used) in part.region_sizes.iter_mut().zip(walk.is_used) {
            *size = if is_used { (*size).max(1) } else { 0 };
        }
        Ok(Self { part, is_written: walk.is_written, _charge: charge })
    }
}

impl Walk {
    /// The driver starts every register as all ones.
    fn value(&self, command: u16) -> u16 {
        self.registers.get(&command).copied().unwrap_or(u16::MAX)
    }

    fn require(&self, (name, command): Register) -> Result<u16, String> {
        self.registers.get(&command).copied().ok_or_else(|| format!("needs {name}, which has not been set"))
    }

    /// Returns the operand's region, unless it is in one of a U85's chaining buffers.
    fn use_operand(&mut self, family: Family, operand: &Operand) -> Result<Option<usize>, String> {
        const CHAINED: u16 = 2;
        const NOT_STORED: u16 = 3;
        let region = usize::from(self.require(operand.region)?) % REGIONS;
        match operand.precision.filter(|_| family == Family::U85).map(|command| self.value(command) >> 14) {
            Some(CHAINED) => return Ok(None),
            Some(NOT_STORED) => return Err("has a feature map that is neither in memory nor chained".to_owned()),
            _ => {}
        }
        for &register in operand.place {
            self.require(register)?;
        }
        self.is_used[region] = true;
        Ok(Some(region))
    }

    fn step(&mut self, family: Family, command: u16, parameter: u16) -> Result<(), String> {
        const GLOBAL_SCALE: u16 = 1 << 8;
        const WEIGHTS_FROM_IFM2: u16 = 1;
        const POOL_WITHOUT_INPUT: u16 = 4;
        /// LRELU, ABS, CLZ and NOT.
        const UNARY: [u16; 4] = [5, 6, 7, 0x24];
        const U85_SCALAR: u16 = 8;
        const U65_SCALAR: u16 = 0x80;
        let has_scales = self.value(OFM_PRECISION) & GLOBAL_SCALE == 0;
        let operands = match command {
            CONV | DEPTHWISE => {
                self.check_window()?;
                let weights = if parameter & WEIGHTS_FROM_IFM2 != 0 { IFM2 } else { WEIGHTS };
                vec![Some(IFM), Some(weights), has_scales.then_some(SCALES)]
            }
            POOL => {
                let has_input = parameter != POOL_WITHOUT_INPUT;
                if has_input {
                    self.check_window()?;
                }
                vec![has_input.then_some(IFM), has_scales.then_some(SCALES)]
            }
            ELEMENTWISE => {
                let second = self.value(IFM2_BROADCAST);
                let is_scalar = if family == Family::U85 { second == U85_SCALAR } else { second & U65_SCALAR != 0 };
                let has_second = !is_scalar && !UNARY.contains(&parameter);
                vec![(self.value(IFM_BROADCAST) != U85_SCALAR).then_some(IFM), has_second.then_some(IFM2)]
            }
            RESIZE => return Err("is RESIZE, which the mainline driver cannot check".to_owned()),
            DMA_START => return self.start_dma(),
            _ => {
                self.registers.insert(command, parameter);
                return Ok(());
            }
        };
        for operand in operands.into_iter().flatten() {
            self.use_operand(family, operand)?;
        }
        if let Some(region) = self.use_operand(family, OFM)? {
            self.is_written[region] = true;
        }
        Ok(())
    }

    /// The padding must leave something of the input.
    fn check_window(&self) -> Result<(), String> {
        let strides = self.require(KERNEL_STRIDE)?;
        for (axis, registers, [low, high]) in AXES {
            let [output, kernel, before, after] = registers.map(|register| u32::from(self.value(register)));
            let stride = 1 + u32::from(strides >> low & 1) + 2 * u32::from(strides >> high & 1);
            if before % 0x100 + after % 0x100 > output * stride + kernel {
                return Err(format!("has more padding than its kernel covers in {axis}"));
            }
        }
        Ok(())
    }

    fn start_dma(&mut self) -> Result<(), String> {
        /// The side is in the NPU's own memory.
        const INTERNAL: u16 = 1 << 8;
        self.require(DMA0_LEN)?;
        for side in [DMA0_SRC_REGION, DMA0_DST_REGION] {
            if self.value(side) & INTERNAL == 0 {
                let region = usize::from(self.value(side)) % REGIONS;
                self.is_used[region] = true;
                self.is_written[region] |= side == DMA0_DST_REGION;
            }
        }
        Ok(())
    }
}
