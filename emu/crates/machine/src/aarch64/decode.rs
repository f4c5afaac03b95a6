//! The little that we need to know about A64 instructions ourselves.

use capstone::arch::BuildsCapstone;
use capstone::arch::arm64::ArchMode;

pub const NOP: u32 = 0xD503_201F;
pub const YIELD: u32 = 0xD503_203F;
pub const WFE: u32 = 0xD503_205F;
pub const WFI: u32 = 0xD503_207F;
pub const ERET: u32 = 0xD69F_03E0;
pub const BRANCH_TO_SELF: u32 = 0x1400_0000;
pub const BRANCH_TO_PREVIOUS: u32 = 0x17FF_FFFF;
pub const SEMIHOSTING: u32 = 0xD45E_0000;

pub const FRAME_POINTER: u32 = 29;
pub const LINK_REGISTER: u32 = 30;

pub fn field(word: u32, low: u32, bits: u32) -> u32 {
    word >> low & ((1 << bits) - 1)
}

fn signed_field(word: u32, low: u32, bits: u32) -> u64 {
    i64::from((word << (32 - low - bits)) as i32 >> (32 - bits)) as u64
}

pub fn is_isb(word: u32) -> bool {
    word & 0xFFFF_F0FF == 0xD503_30DF
}

fn is_dc_zva(word: u32) -> bool {
    word & !31 == 0xD50B_7420
}

/// MSR with an immediate, other than the forms that only change the condition flags.
pub fn sets_pstate_field(word: u32) -> bool {
    word & 0xFFF8_F01F == 0xD500_401F && (field(word, 16, 3), field(word, 5, 3)) > (0, 2)
}

/// MRS, MSR with a register, SYS and SYSL.
pub fn is_system_access(word: u32) -> bool {
    word & 0xFFC0_0000 == 0xD500_0000 && field(word, 19, 2) != 0 && !is_dc_zva(word)
}

/// The scalable extension that the instruction belongs to.
pub fn scalable_extension(word: u32) -> Option<&'static str> {
    match field(word, 25, 4) {
        0b0010 => Some("SVE"),
        0b0000 if word >> 31 == 1 => Some("SME"),
        // SMSTART, SMSTOP, and accesses to SVCR.
        _ if word & 0xFFFF_F8FF == 0xD503_407F || word & 0xFFDF_FFE0 == 0xD51B_4240 => Some("SME"),
        _ => None,
    }
}

/// The gaps in two groups of half-precision instructions, at which Unicorn would abort the process.
#[inline]
pub fn is_unallocated_half(word: u32) -> bool {
    let a = field(word, 23, 1);
    let u = field(word, 29, 1);
    let is_scalar = field(word, 28, 1) == 1;
    if word & 0x9F60_C400 == 0x0E40_0400 {
        return matches!((u, a, field(word, 11, 3)), (0, 0, 5) | (0, 1, 3..=5) | (1, 0, 1) | (1, 1, 1 | 3 | 7));
    }
    let is_allocated = match (u, a, field(word, 12, 5)) {
        // Conversions, estimates and comparisons with zero.
        (_, 0, 0x1A..=0x1D) | (_, 1, 0x0C | 0x0D | 0x1A | 0x1B | 0x1D) | (0, 1, 0x0E) => true,
        // FRECPX.
        (0, 1, 0x1F) => is_scalar,
        // FRINT, FABS, FNEG and FSQRT.
        (_, _, 0x19) | (_, 0, 0x18) | (0, 1, 0x18) | (_, 1, 0x0F) | (1, 1, 0x1F) => !is_scalar,
        _ => false,
    };
    word & 0x8F7E_0C00 == 0x0E78_0800 && !is_allocated
}

/// Whether Unicorn must leave the instruction to us.
pub fn is_ours(word: u32) -> bool {
    let raises_exception = word >> 24 == 0xD4;
    // With ERET go its forms that authenticate, and DRPS.
    let returns = word & 0xFFDF_0000 == 0xD69F_0000;
    matches!(word, YIELD | WFE | WFI | BRANCH_TO_SELF)
        || raises_exception
        || returns
        || is_isb(word)
        || is_unallocated_half(word)
        || sets_pstate_field(word)
        || is_system_access(word)
        || scalable_extension(word).is_some()
}

/// Whether the instruction uses the floating-point and vector registers.
pub fn needs_fp(word: u32) -> bool {
    field(word, 26, 2) == 0b11
}

pub fn is_branch_or_system(word: u32) -> bool {
    field(word, 26, 3) == 0b101 && word != NOP
}

/// BR, BLR, RET and their kin.
pub fn is_indirect_branch(word: u32) -> bool {
    word >> 25 == 0b110_1011 && word != ERET
}

pub fn is_call(word: u32) -> bool {
    let is_bl = word >> 26 == 0b10_0101;
    let is_blr = is_indirect_branch(word) && field(word, 21, 3) == 1;
    is_bl || is_blr
}

/// The exclusive, ordered and atomic accesses, which must be aligned.
pub fn is_atomic(word: u32) -> bool {
    field(word, 24, 6) == 0x08 || word & 0x3F20_0C00 == 0x3820_0000
}

/// LDXR and its kin, the only ones of those that count as a read.
pub fn is_load_exclusive(word: u32) -> bool {
    word & 0x3FC0_0000 == 0x0840_0000
}

/// For a direct branch backwards, by how many instructions.
pub fn backward_distance(word: u32) -> Option<usize> {
    let offset = match word >> 24 {
        0x14..=0x17 => signed_field(word, 0, 26),
        0x54 | 0x34 | 0x35 | 0xB4 | 0xB5 => signed_field(word, 5, 19),
        _ => return None,
    };
    usize::try_from(-(offset as i64)).ok()
}

/// A bit for each vector register that the instruction reads or writes, and perhaps for some more.
pub fn vectors_used(word: u32) -> u32 {
    let list = |low, count: u32| ((1u32 << count) - 1).rotate_left(field(word, low, 5));
    let (d, n, m, a) = (list(0, 1), list(5, 1), list(16, 1), list(10, 1));
    match field(word, 24, 6) {
        _ if !needs_fp(word) => 0,
        // Loads and stores of structures, of pairs and of one register.
        0x0C | 0x0D => list(0, 4),
        0x2C | 0x2D => d | a,
        0x1C | 0x3C | 0x3D => d,
        // Shifts and moves with an immediate, then table look-ups.
        0x0F | 0x2F if word >> 31 == 0 && field(word, 10, 1) == 1 => d | n,
        0x0E if word & 0xBF20_8C00 == 0x0E00_0000 => d | list(5, 4) | m,
        0x0E | 0x2E if word >> 31 == 0 => d | n | m,
        // A halfword element has only four bits for its register.
        _ => d | n | m | a | 1 << field(word, 16, 4),
    }
}

/// SUB to SP, a push, or a MOV to SP.
pub fn lowers_stack_pointer(word: u32) -> bool {
    let subtracts = word & 0xFF80_001F == 0xD100_001F || word & 0xFFE0_001F == 0xCB20_001F;
    let pushes = word & 0x3BC0_03E0 == 0x2980_03E0 || word & 0x3B20_0FE0 == 0x3800_0FE0;
    subtracts || pushes || replaces_stack_pointer(word)
}

/// MOV to SP.
pub fn replaces_stack_pointer(word: u32) -> bool {
    word & 0xFFFF_FC1F == 0x9100_001F
}

/// MOV to SP from a register other than the frame pointer, or a write that may be to SPSel.
pub fn may_switch_stacks(word: u32) -> bool {
    (replaces_stack_pointer(word) && field(word, 5, 5) != FRAME_POINTER) || sets_pstate_field(word)
}

/// By how much a push, or a SUB of a constant, lowers the stack pointer.
pub fn frame_bytes(word: u32) -> u64 {
    let subtracts_constant = word & 0xFF80_03FF == 0xD100_03FF;
    if subtracts_constant {
        return u64::from(field(word, 10, 12)) << (12 * field(word, 22, 1));
    }
    const SOME_SP: u64 = 1 << 32;
    let new = Transfer::decode(word, 0, |_| SOME_SP).and_then(|transfer| transfer.write_back);
    new.map_or(0, |(_, sp)| SOME_SP.saturating_sub(sp))
}

/// MOV from SP to a register other than the frame pointer, or SUB from SP to one.
pub fn copies_stack_pointer(word: u32) -> bool {
    let from_sp = word & 0xBF80_03E0 == 0x9100_03E0 || word & 0xFFE0_03E0 == 0xCB20_03E0;
    from_sp && !matches!(word & 31, FRAME_POINTER | 31)
}

/// The instruction as an assembler spells it, or else its encoding.
pub fn describe(word: u32, address: u64) -> String {
    let disassemble = || {
        let capstone = capstone::Capstone::new().arm64().mode(ArchMode::Arm).build().ok()?;
        let instructions = capstone.disasm_count(&word.to_le_bytes(), address, 1).ok()?;
        let instruction = instructions.first()?;
        Some(format!("`{}`", format!("{} {}", instruction.mnemonic()?, instruction.op_str()?).trim_end()))
    };
    disassemble().unwrap_or_else(|| format!("{word:#010x}"))
}

/// What a load or a store does with memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfer {
    pub address: u64,
    /// The bytes of each register, and at most those of all.
    pub size: u32,
    pub bytes: u32,
    /// One or two general registers, if the instruction does no more than move them.
    pub registers: [Option<u32>; 2],
    /// For a load that extends the sign, the width of its result.
    pub signed_to: Option<u32>,
    /// The base register and its new value.
    pub write_back: Option<(u32, u64)>,
}

/// For LD1 to LD4 and ST1 to ST4. Those of one lane are taken to move 64 bits a register.
fn structure_bytes(word: u32) -> u32 {
    if field(word, 24, 1) == 1 {
        return 8 * (1 + (field(word, 13, 1) << 1 | field(word, 21, 1)));
    }
    let registers = match field(word, 12, 4) {
        0b0111 => 1,
        0b1000 | 0b1010 => 2,
        0b0100 | 0b0110 => 3,
        _ => 4,
    };
    registers * (8 << field(word, 30, 1))
}

impl Transfer {
    /// `x` gives a general register, with 31 as the stack pointer.
    pub fn decode(word: u32, pc: u64, x: impl Fn(u32) -> u64) -> Option<Self> {
        let t = field(word, 0, 5);
        let n = field(word, 5, 5);
        let opc = field(word, 22, 2);
        let is_vector = word >> 26 & 1 == 1;
        let or_zero = |number| if number == 31 { 0 } else { x(number) };
        let at = |offset: u64| x(n).wrapping_add(offset);
        let indexed = |mode, offset, transfer: Self| Self {
            address: at(if mode == 1 { 0 } else { offset }),
            write_back: (mode & 1 == 1).then(|| (n, at(offset))),
            ..transfer
        };
        let scale = if is_vector && opc >= 2 { 4 } else { word >> 30 };
        let other = Self { address: x(n), size: 1 << scale, bytes: 1 << scale, ..Self::default() };
        let single = Self {
            registers: [(!is_vector).then_some(t), None],
            signed_to: (opc >= 2).then_some(if opc == 2 { 64 } else { 32 }),
            ..other
        };
        Some(match (field(word, 24, 6) & !0b100, field(word, 21, 1), field(word, 10, 2)) {
            _ if is_dc_zva(word) => Self { address: or_zero(t) & !63, size: 64, bytes: 64, ..other },
            (0x08 | 0x09, ..) if is_vector => Self { size: 16, bytes: structure_bytes(word), ..other },
            (0x08, 0, _) if opc >= 2 => Self { signed_to: None, ..single },
            (0x08, 1, _) if opc < 2 => Self { size: 8 << field(word, 30, 1), bytes: 8 << field(word, 30, 1), ..other },
            (0x08, ..) | (0x38, 1, 0 | 1 | 3) => other,
            (0x18, ..) => Self {
                address: pc.wrapping_add(signed_field(word, 5, 19) << 2),
                size: 4,
                bytes: 4 << (word >> 30),
                ..other
            },
            (0x19, ..) => indexed(0, signed_field(word, 12, 9), single),
            (0x28 | 0x29, ..) => {
                let scale = 2 + if is_vector { word >> 30 } else { word >> 31 };
                let registers = [t, field(word, 10, 5)].map(|number| (!is_vector).then_some(number));
                let pair = Self {
                    size: 1 << scale,
                    bytes: 2 << scale,
                    registers,
                    signed_to: (word >> 30 == 1).then_some(64),
                    ..other
                };
                indexed(field(word, 23, 2), signed_field(word, 15, 7) << scale, pair)
            }
            (0x38, 0, mode) => indexed(mode, signed_field(word, 12, 9), single),
            (0x38, ..) => {
                let index = match (field(word, 13, 3), or_zero(field(word, 16, 5))) {
                    (0b010, index) => u64::from(index as u32),
                    (0b110, index) => i64::from(index as i32) as u64,
                    (_, index) => index,
                };
                indexed(0, index << (scale * field(word, 12, 1)), single)
            }
            (0x39, ..) => indexed(0, u64::from(field(word, 10, 12)) << scale, single),
            _ => return None,
        })
    }
}
