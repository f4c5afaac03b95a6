//! Builds command streams by hand, for what Vela never emits. Opcodes are those of Arm's interface headers.

use npu_model::{Fault, Job, Npu, Options, Program, Variant};

pub const STOP: u16 = 0x000;
pub const IRQ: u16 = 0x001;
pub const CONV: u16 = 0x002;
pub const POOL: u16 = 0x005;
pub const ELEMENTWISE: u16 = 0x006;
pub const RESIZE: u16 = 0x007;
pub const DMA_START: u16 = 0x010;
pub const DMA_WAIT: u16 = 0x011;
pub const KERNEL_WAIT: u16 = 0x012;
pub const PMU_MASK: u16 = 0x013;
pub const BRANCH: u16 = 0x4100;

pub const IFM_PRECISION: u16 = 0x105;
pub const IFM_UPSCALE: u16 = 0x107;
pub const IFM_WIDTH0_M1: u16 = 0x10A;
pub const IFM_HEIGHT0_M1: u16 = 0x10B;
pub const IFM_HEIGHT1_M1: u16 = 0x10C;
pub const OFM_WIDTH_M1: u16 = 0x111;
pub const OFM_HEIGHT_M1: u16 = 0x112;
pub const OFM_DEPTH_M1: u16 = 0x113;
pub const OFM_PRECISION: u16 = 0x114;
pub const OFM_ZERO_POINT: u16 = 0x118;
pub const KERNEL_HEIGHT_M1: u16 = 0x121;
pub const KERNEL_STRIDE: u16 = 0x122;
pub const ACC_FORMAT: u16 = 0x124;
pub const ACTIVATION: u16 = 0x125;
pub const ACTIVATION_MIN: u16 = 0x126;
pub const ACTIVATION_MAX: u16 = 0x127;
pub const DMA_SRC_REGION: u16 = 0x130;
pub const DMA_DST_REGION: u16 = 0x131;
pub const DMA_SIZE0: u16 = 0x132;
pub const DMA_SIZE1: u16 = 0x133;
pub const IFM_BASE0: u16 = 0x4000;
pub const OFM_BASE0: u16 = 0x4010;
pub const OFM_SCALE: u16 = 0x4024;

pub const POOL_MAX: u64 = 0;
/// `AVERAGE` on the U55 and U65, and `SUM` on the U85: over one pixel, both only rescale.
const POOL_RESCALE: [u64; 2] = [1, 3];

/// Where things lie in memory. Every region starts at address 0.
pub const INPUT: u64 = 0x100;
pub const SECOND_INPUT: u64 = 0x200;
pub const OUTPUT: u64 = 0x300;
pub const CONSTANTS: u64 = 0x1000;
pub const MEMORY_END: u64 = 0x4000;
const STREAM: u64 = 0x2000;

/// An element type: its bytes, and whether it is signed.
#[derive(Clone, Copy)]
pub struct Type(pub u64, pub bool);
pub const I8: Type = Type(1, true);
pub const U8: Type = Type(1, false);
pub const I16: Type = Type(2, true);
pub const U16: Type = Type(2, false);
pub const I32: Type = Type(4, true);

/// A stream under construction, and the memory that it will run on.
#[derive(Clone)]
pub struct Bench {
    pub variant: Variant,
    pub words: Vec<u32>,
    pub memory: Vec<u8>,
    pub options: Options,
}

impl Bench {
    pub fn new(variant: &str) -> Self {
        let memory = vec![0; MEMORY_END as usize];
        Self { variant: variant.parse().unwrap(), words: Vec::new(), memory, options: Options::default() }
    }

    fn is_u85(&self) -> bool {
        self.variant.family() == npu_model::Family::U85
    }

    /// Appends a command. For one with a payload, `value` has the parameter above bit 32.
    pub fn emit(&mut self, opcode: u16, value: u64) -> &mut Self {
        match opcode & 0x4000 {
            0 => self.words.push(u32::from(opcode) | (value as u32) << 16),
            _ => self.words.extend([u32::from(opcode) | ((value >> 32) as u32) << 16, value as u32]),
        }
        self
    }

    /// The offset of the next command.
    pub fn offset(&self) -> u32 {
        4 * self.words.len() as u32
    }

    /// The stream as it stands.
    pub fn bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    pub fn put(&mut self, address: u64, element: Type, values: &[i64]) -> &mut Self {
        let bytes: Vec<u8> =
            values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(element.0 as usize)).collect();
        self.memory[address as usize..][..bytes.len()].copy_from_slice(&bytes);
        self
    }

    pub fn get(&self, address: u64, Type(size, signed): Type, count: usize) -> Vec<i64> {
        let value = |bytes: &[u8]| {
            let top = if signed && bytes[bytes.len() - 1] >= 0x80 { -1 } else { 0 };
            bytes.iter().rev().fold(top, |value, &byte| value << 8 | i64::from(byte))
        };
        self.memory[address as usize..].chunks(size as usize).take(count).map(value).collect()
    }

    /// One NHWC tile without gaps. `tile` is the register `WIDTH0_M1`, and `base` is `BASE0`.
    fn place(
        &mut self,
        (tile, base): (u16, u16),
        address: u64,
        [height, width, depth]: [u64; 3],
        size: u64,
    ) -> &mut Self {
        self.emit(tile, width - 1).emit(tile + 1, height - 1).emit(base, address);
        self.emit(base + 4, depth * size).emit(base + 5, width * depth * size)
    }

    pub fn ifm(&mut self, shape: [u64; 3], element: Type, values: &[i64]) -> &mut Self {
        self.put(INPUT, element, values).emit(IFM_PRECISION, u64::from(element.1) | u64::from(element.0.ilog2()) << 2);
        self.emit(0x104, shape[2] - 1).place((IFM_WIDTH0_M1, IFM_BASE0), INPUT, shape, element.0)
    }

    pub fn ifm2(&mut self, shape: [u64; 3], element: Type, values: &[i64]) -> &mut Self {
        self.put(SECOND_INPUT, element, values).emit(0x185, u64::from(element.1) | u64::from(element.0.ilog2()) << 2);
        self.place((0x18A, 0x4080), SECOND_INPUT, shape, element.0)
    }

    /// An OFM with unit scales and the widest clamp. `flags` are more bits of `OFM_PRECISION`.
    pub fn ofm(&mut self, shape: [u64; 3], element: Type, flags: u64) -> &mut Self {
        const GLOBAL_SCALE: u64 = 1 << 8;
        self.emit(OFM_PRECISION, u64::from(element.1) | u64::from(element.0.ilog2()) << 1 | GLOBAL_SCALE | flags);
        self.emit(OFM_HEIGHT_M1, shape[0] - 1).emit(OFM_WIDTH_M1, shape[1] - 1).emit(OFM_DEPTH_M1, shape[2] - 1);
        self.emit(0x115, 7).emit(0x116, 7).emit(0x117, 15).emit(OFM_SCALE, 1).emit(0x4025, 1).emit(0x4026, 1);
        let top = (1u64 << (8 * element.0.min(2) - u64::from(element.1))) - 1;
        self.emit(ACTIVATION_MIN, if element.1 { !top } else { 0 }).emit(ACTIVATION_MAX, top);
        let unclamped = u64::from(self.is_u85() && element.0 == 4) << 12;
        self.emit(ACTIVATION, unclamped).place((0x11A, OFM_BASE0), OUTPUT, shape, element.0)
    }

    /// Passes the IFM through the output stage.
    pub fn rescale(&mut self) -> &mut Self {
        self.emit(POOL, POOL_RESCALE[usize::from(self.is_u85())])
    }

    /// Sets up a one-dimensional DMA, without starting it.
    pub fn dma(&mut self, from: u64, to: u64, length: u64) -> &mut Self {
        self.emit(DMA_SRC_REGION, 0).emit(DMA_DST_REGION, 0).emit(0x4030, from).emit(0x4031, to).emit(0x4032, length)
    }

    /// Copies `length` bytes of the constants into the table memory of a U85 or a U55-128.
    pub fn load_table(&mut self, length: u64) -> &mut Self {
        let start = if self.is_u85() { 0 } else { 22 << 10 };
        self.dma(CONSTANTS, start, length).emit(DMA_DST_REGION, 0x103).emit(DMA_START, 0).emit(DMA_WAIT, 0)
    }

    /// Puts the stream into memory as it stands.
    pub fn program(&mut self) -> Program {
        let words: Vec<i64> = self.words.iter().map(|&word| word.into()).collect();
        self.put(STREAM, I32, &words);
        Program::new(STREAM, self.offset())
    }

    /// Ends the stream, and runs it.
    pub fn run(&mut self) -> Job {
        let program = self.emit(STOP, 0xFFFF).program();
        Npu::new(self.variant, self.options.clone()).run(&mut self.memory, &program)
    }

    /// Runs the stream, which must be sound, and gives the first values of the output.
    #[track_caller]
    pub fn output(&mut self, element: Type, count: usize) -> Vec<i64> {
        let job = self.run();
        assert_eq!((job.fault, job.hazards), (None, Vec::new()));
        self.get(OUTPUT, element, count)
    }

    #[track_caller]
    pub fn fault(&mut self) -> Fault {
        self.run().fault.expect("the stream should fault")
    }
}
