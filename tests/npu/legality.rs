//! Streams that the model can run, but that break a rule of the hardware. Each differs from a legal one in a few commands.

use std::fs;

use npu_model::{Family, Npu, Violation, ViolationKind};

use super::Case;
use super::assembler::*;

const IFM_PAD_TOP: u16 = 0x100;
const IFM_BROADCAST: u16 = 0x108;
const IFM_ZERO_POINT: u16 = 0x109;
const IFM_IB_END: u16 = 0x10D;
const BLOCK_WIDTH_M1: u16 = 0x115;
const BLOCK_HEIGHT_M1: u16 = 0x116;
const BLOCK_DEPTH_M1: u16 = 0x117;
const AB_START: u16 = 0x12D;
const BLOCKDEP: u16 = 0x12F;
const IFM2_BROADCAST: u16 = 0x180;
const IFM2_IB_START: u16 = 0x18D;
const IFM_STRIDE_X: u16 = 0x4004;
const IFM_SCALE: u16 = 0x4025;
const DMA_LEN: u16 = 0x4032;
const RESIZE_X_OFFSET: u16 = 0x12C;
const RESIZE_X_STEP: u16 = 0x4096;
const RESIZE_Y_STEP: u16 = 0x4097;

const MAX: (u16, u64) = (POOL, 0);
const REDUCE_SUM: (u16, u64) = (POOL, 2);
const MUL: (u16, u64) = (ELEMENTWISE, 0);
const ADD: (u16, u64) = (ELEMENTWISE, 1);
const ABS: (u16, u64) = (ELEMENTWISE, 6);
const SHL: (u16, u64) = (ELEMENTWISE, 9);

/// `OFM_PRECISION` for int8 with the global scale, and its other fields.
const OFM_INT8: u64 = 0x101;
const BRICKS: u64 = 1 << 6;
const REVERSE_H: u64 = 1 << 9;
const REVERSE_C: u64 = 3 << 9;
const TRANSPOSE_WHC: u64 = 1 << 11;
const TRANSPOSE_HCW: u64 = 2 << 11;
const CHAINED: u64 = 2 << 14;
/// `ACC_FORMAT` for the 2x2 microblock of a U85-512.
const MICROBLOCK: u64 = 3 << 8;

const U55: &str = "u55-128";
const U85: &str = "u85-512";

/// A bench that has written every register, for feature maps of 2x2x16 in blocks of 2x2x16.
fn legal(variant: &str) -> Bench {
    let mut bench = Bench::new(variant);
    for opcode in (0x100..0x198).chain(0x4000..0x4098) {
        let bytes = Bench::new(variant).emit(opcode, 0).bytes();
        if npu_model::disassemble(bench.variant, &bytes).all(|line| line.is_ok_and(|line| line.sets_register)) {
            bench.emit(opcode, 0);
        }
    }
    bench.ifm([2, 2, 16], I8, &[]).ifm2([2, 2, 16], I8, &[]).ofm([2, 2, 16], I8, 0);
    bench.emit(BLOCK_HEIGHT_M1, 1).emit(BLOCK_WIDTH_M1, 1);
    if bench.variant.family() == Family::U85 {
        bench.emit(ACC_FORMAT, MICROBLOCK);
    } else {
        bench.emit(IFM2_IB_START, 6).emit(IFM_IB_END, 10).emit(AB_START, 10);
    }
    bench
}

#[track_caller]
fn violations(mut bench: Bench, commands: &[(u16, u64)]) -> Vec<Violation> {
    for &(opcode, value) in commands {
        bench.emit(opcode, value);
    }
    let job = bench.run();
    assert_eq!(job.fault, None, "{commands:x?}");
    job.violations
}

/// The commands break one rule, whose message has `words`.
#[track_caller]
fn expect_on(bench: Bench, commands: &[(u16, u64)], field: &str, words: &str) -> Violation {
    let mut found = violations(bench, commands);
    let is_right = matches!(&found[..], [only] if only.field == field && only.to_string().contains(words));
    assert!(is_right, "{commands:x?} should break a rule of {field} with `{words}`: {found:#?}");
    found.remove(0)
}

#[track_caller]
fn expect(variant: &str, commands: &[(u16, u64)], field: &str, words: &str) -> Violation {
    expect_on(legal(variant), commands, field, words)
}

#[test]
fn the_streams_that_the_others_start_from_are_legal() {
    for variant in [U55, "u65-256", U85] {
        let mut bench = legal(variant);
        if variant == "u65-256" {
            bench.emit(IFM2_IB_START, 10).emit(IFM_IB_END, 18).emit(AB_START, 18);
        }
        assert_eq!(violations(bench, &[MAX, ADD, MUL, ABS, (OFM_DEPTH_M1, 0), REDUCE_SUM]), []);
    }
}

#[test]
fn a_sum_over_channels_needs_narrow_accumulators() {
    let wide = [(OFM_DEPTH_M1, 0), (ACC_FORMAT, MICROBLOCK | 1), REDUCE_SUM, REDUCE_SUM];
    let found = expect(U85, &wide, "ACC_FORMAT", "selects 48-bit accumulators, but a REDUCE_SUM needs 32-bit ones");
    assert_eq!(
        (found.command, found.count, found.fails_on_fvp, found.mended_in),
        ("REDUCE_SUM", 2, true, Some("5.1.0"))
    );

    let wide = [(OFM_DEPTH_M1, 0), (ACC_FORMAT, 1), REDUCE_SUM];
    let mut bench = legal(U55);
    assert_eq!(violations(bench.ifm([2, 2, 16], I16, &[]).clone(), &wide), []);
    bench.ifm([2, 2, 16], I32, &[]);
    assert!(!expect_on(bench, &wide, "ACC_FORMAT", "40-bit").fails_on_fvp);

    expect(U85, &[(ACC_FORMAT, MICROBLOCK | 2 << 4), (POOL, 4)], "IFM2_PRECISION", "loaded from 32-bit values");
}

#[test]
fn a_single_indexed_transfer_needs_its_size() {
    let gather = |size: Option<u64>| {
        let mut bench = Bench::new(U85);
        bench.dma(INPUT, OUTPUT, 16).emit(DMA_SRC_REGION, 1 << 11).emit(0x4033, 16);
        bench.emit(0x134, 0).emit(0x4037, CONSTANTS).emit(0x4038, 3);
        if let Some(size) = size {
            bench.emit(DMA_SIZE0, size);
        }
        bench
    };
    assert_eq!(violations(gather(Some(1)), &[(DMA_START, 0)]), []);
    let unwritten = expect_on(gather(None), &[(DMA_START, 0)], "DMA0_SIZE0", "has not been written");
    assert!(unwritten.fails_on_fvp && unwritten.kind == ViolationKind::Unwritten);
    assert!(!expect_on(gather(Some(5)), &[(DMA_START, 0)], "DMA0_SIZE0", "is 5").fails_on_fvp);
}

#[test]
fn each_register_that_an_operation_uses_must_be_written() {
    // Those that a pool of these shapes uses in both families, and some that it does not.
    let used = [0x100, 0x105, 0x107, 0x109, 0x10F, 0x111, 0x115, 0x118, 0x120, 0x122, 0x124, 0x125, 0x12F, 0x4005];
    let unused = [0x104, 0x10C, 0x128, 0x185, 0x4001, 0x4006, 0x4020];
    for variant in [U55, U85] {
        for opcode in used.into_iter().chain(unused) {
            let full = legal(variant);
            let mut bench = Bench { words: Vec::new(), ..full.clone() };
            let mut name = "";
            for line in npu_model::disassemble(full.variant, &full.bytes()).map(Result::unwrap) {
                let command = &full.words[line.offset as usize / 4..];
                if command[0] as u16 == opcode {
                    name = line.name;
                } else {
                    bench.words.extend(&command[..if command[0] & 0x4000 == 0 { 1 } else { 2 }]);
                }
            }
            let found = violations(bench, &[MAX]);
            let mut unwritten = found.iter().filter(|violation| violation.kind == ViolationKind::Unwritten);
            assert_eq!(unwritten.any(|violation| violation.field == name), used.contains(&opcode), "{name}: {found:?}");
        }
    }
}

#[test]
fn what_an_earlier_job_wrote_does_not_count_and_a_changed_stream_is_checked_again() {
    let mut bench = legal(U55);
    let mut npu = Npu::new(bench.variant, bench.options.clone());
    let mut run = |bench: &mut Bench| {
        let program = bench.program();
        npu.run(&mut bench.memory, &program).violations.len()
    };
    bench.emit(KERNEL_STRIDE, 0).emit(POOL, POOL_MAX).emit(STOP, 0);
    assert_eq!([run(&mut bench), run(&mut bench)], [0, 0]);
    let stride = bench.words.len() - 3;
    bench.words[stride] |= 1 << 31;
    assert_eq!([run(&mut bench), run(&mut bench)], [1, 1]);
    bench.words.drain(..=stride);
    assert!(run(&mut bench) > 20);
}

#[test]
fn a_value_must_fit_its_field() {
    let found = expect(U55, &[(BLOCKDEP, 4)], "its parameter", "reserves");
    assert_eq!(found.command, "BLOCKDEP");
    assert_eq!(violations(legal(U85), &[(BLOCKDEP, 7), (BLOCK_HEIGHT_M1, 127)]), []);
    expect(U55, &[(BLOCK_HEIGHT_M1, 32)], "its parameter", "is 0x20");
    expect(U85, &[(KERNEL_WAIT, 2)], "its parameter", "reserves");
    expect(U85, &[(OFM_SCALE, 1 << 31)], "its payload", "is 0x80000000");
}

#[test]
fn operands_must_suit_the_operation() {
    let bench = |variant, ifm, ifm2| legal(variant).ifm([2, 2, 16], ifm, &[]).ifm2([2, 2, 16], ifm2, &[]).clone();
    for variant in [U55, U85] {
        expect_on(bench(variant, I8, I16), &[ADD], "IFM2_PRECISION", "same width");
        expect(variant, &[(KERNEL_STRIDE, 1 | 1 << 6), MAX], "KERNEL_STRIDE", "stride of 4");
        expect_on(bench(variant, I16, I16), &[(IFM_STRIDE_X, 33), MAX], "IFM_STRIDE_X", "size of an element");
        expect_on(bench(variant, I16, I16), &[(IFM_BASE0, INPUT + 1), MAX], "IFM_BASE0", "size of an element");
        expect(variant, &[(OFM_PRECISION, OFM_INT8 | BRICKS), (0x4015, 40), MAX], "OFM_STRIDE_Y", "multiple of 16");
        let tall = [(KERNEL_HEIGHT_M1, 8), (IFM_PAD_TOP, 8), (POOL, 1)];
        expect(variant, &tall, "KERNEL_HEIGHT_M1", "8x8");
    }
    expect_on(bench(U55, I32, I32), &[MAX], "IFM_PRECISION", "at most 16 bits");
    expect_on(bench(U85, I32, I32), &[(POOL, 3)], "IFM_PRECISION", "at most 16 bits");
    expect(U55, &[(OFM_PRECISION, OFM_INT8), (ELEMENTWISE, 8)], "IFM_PRECISION", "only on int32");
    expect(U85, &[(POOL, 6)], "OFM_PRECISION", "an index needs");
    expect(U85, &[(IFM_BROADCAST, 8), (IFM2_BROADCAST, 8), ADD], "IFM2_BROADCAST", "only one operand");

    expect_on(bench(U55, I32, I32), &[(IFM_ZERO_POINT, 1), ABS], "IFM_ZERO_POINT", "must have 0");
    expect_on(bench(U85, I16, I16), &[(IFM_ZERO_POINT, 1), MAX], "IFM_ZERO_POINT", "takes only 0");
    expect(U85, &[(IFM_ZERO_POINT, 128), MAX], "IFM_ZERO_POINT", "128 for int8");
    expect(U85, &[(OFM_ZERO_POINT, 128), MAX], "OFM_ZERO_POINT", "-128 to 127");

    expect(U85, &[(IFM_SCALE, 3), MUL], "IFM_SCALE", "cannot scale their inputs");
    expect(U85, &[(OFM_SCALE, 3), SHL], "OFM_SCALE", "cannot scale their result");
    expect(U85, &[(OFM_SCALE, 1 | 31 << 38), MAX], "OFM_SCALE", "the most is 30");
    expect(U85, &[(OFM_PRECISION, 1), ADD], "OFM_PRECISION", "only the global scale");
}

#[test]
fn a_block_must_fit_the_shram() {
    expect(U55, &[(BLOCK_WIDTH_M1, 2), MAX], "OFM_BLK_WIDTH_M1", "whole microblocks");
    expect(U55, &[(BLOCK_DEPTH_M1, 7), MAX], "OFM_BLK_DEPTH_M1", "multiples of 16");
    // Two blocks of 16x16x16 bytes take 8 banks after the output's 2, and their accumulators take 32.
    let large = [(BLOCK_HEIGHT_M1, 15), (BLOCK_WIDTH_M1, 15)];
    expect(U55, &[large[0], large[1], MAX], "AB_START", "end at bank 42 of 24");
    expect(
        U55,
        &[large[0], large[1], (IFM_IB_END, 8), ABS],
        "IFM_IB_END",
        "is bank 8, where a block of 16x16x16 needs 10",
    );
    expect(U55, &[large[0], large[1], (IFM_IB_END, 22), ADD], "IFM2_IB_START", "needs 10");
    expect(U55, &[(AB_START, 8), MAX], "AB_START", "after the input buffer");
    expect(U55, &[(AB_START, 11), MAX], "AB_START", "even banks");
}

#[test]
fn a_block_must_fit_the_rams_of_the_u85() {
    expect(
        U85,
        &[(ACC_FORMAT, 5 << 8), (BLOCK_HEIGHT_M1, 3), (BLOCK_WIDTH_M1, 3), MAX],
        "ACC_FORMAT",
        "none of that shape",
    );
    expect("u85-256", &[MAX], "ACC_FORMAT", "cannot do the operation with those");
    // The U85-512 has 8192 accumulators of 32 bits.
    assert_eq!(violations(legal(U85), &[(BLOCK_HEIGHT_M1, 15), (BLOCK_WIDTH_M1, 31), MAX]), []);
    expect(U85, &[(BLOCK_HEIGHT_M1, 17), (BLOCK_WIDTH_M1, 31), MAX], "OFM_BLK_DEPTH_M1", "36864 bytes of 32768");
    // At a stride of 3, 16x16 results draw on 46x46 pixels. They all lie at one address here.
    let mut bench = legal(U85);
    bench.ofm([16, 16, 16], I8, 0).emit(BLOCK_HEIGHT_M1, 15).emit(BLOCK_WIDTH_M1, 15);
    bench.emit(IFM_WIDTH0_M1, 45).emit(IFM_HEIGHT0_M1, 45).emit(IFM_STRIDE_X, 0).emit(0x4005, 0);
    expect_on(bench, &[(KERNEL_STRIDE, 1 << 6 | 1 << 9), MAX], "OFM_BLK_WIDTH_M1", "33856 bytes of 16384");
}

#[test]
fn only_some_outputs_can_be_reordered() {
    let ofm = |flags| (OFM_PRECISION, OFM_INT8 | flags);
    assert_eq!(violations(legal(U85), &[ofm(TRANSPOSE_WHC), MAX, ofm(REVERSE_C), MAX]), []);
    expect(U85, &[ofm(TRANSPOSE_WHC | REVERSE_H), MAX], "OFM_PRECISION", "both transposed and reversed");
    expect(U85, &[ofm(REVERSE_H | CHAINED), MAX], "OFM_PRECISION", "chain buffer");
    expect(U85, &[ofm(REVERSE_H), ADD], "OFM_PRECISION", "cannot reverse");
    expect(U85, &[ofm(TRANSPOSE_WHC), ADD], "OFM_PRECISION", "only to HCW and CHW");
    expect(U85, &[ofm(REVERSE_C), (BLOCK_DEPTH_M1, 31), MAX], "OFM_BLK_DEPTH_M1", "at most 16");
    expect(U85, &[ofm(TRANSPOSE_HCW | BRICKS), MAX], "OFM_BLK_WIDTH_M1", "whole bricks");
    expect(U85, &[ofm(TRANSPOSE_HCW), (BLOCK_DEPTH_M1, 255), MAX], "OFM_BLK_DEPTH_M1", "128x128x1024");
}

#[test]
fn resizing_has_its_own_limits() {
    // A step of one pixel, and so of one over a block that is two wide.
    let mut bench = legal(U85);
    bench.emit(0x120, 1).emit(KERNEL_HEIGHT_M1, 1).emit(BLOCK_HEIGHT_M1, 0).emit(OFM_SCALE, 1 | 16 << 32);
    bench.emit(RESIZE_X_STEP, 0x11 << 32).emit(RESIZE_Y_STEP, 1 << 32);
    assert_eq!(violations(bench.clone(), &[(RESIZE, 0)]), []);
    for (command, field, words) in [
        ((RESIZE_X_OFFSET, 1), "RESIZE_X_OFFSET", "within one pixel"),
        ((RESIZE_X_STEP, 0x21 << 32), "RESIZE_X_STEP", "must agree"),
        ((RESIZE_X_STEP, 0x10 << 32 | 1), "RESIZE_X_STEP", "less than 1"),
        ((BLOCK_DEPTH_M1, 31), "OFM_BLK_DEPTH_M1", "one brick at a time"),
        ((IFM_UPSCALE, 1), "IFM_UPSCALE", "needs 0"),
        ((0x189, 1), "IFM2_ZERO_POINT", "needs 0"),
        ((OFM_SCALE, 2 | 16 << 32), "OFM_SCALE", "multiplier of 1"),
        ((OFM_PRECISION, OFM_INT8 | CHAINED), "OFM_PRECISION", "cannot begin one"),
    ] {
        expect_on(bench.clone(), &[command, (RESIZE, 0)], field, words);
    }
    let tall = [(BLOCK_HEIGHT_M1, 1), (RESIZE_Y_STEP, 0x11 << 32), (RESIZE, 0)];
    expect_on(bench.clone(), &tall, "OFM_BLK_HEIGHT_M1", "one row at a time");
    let wide = [(BLOCK_WIDTH_M1, 39), (RESIZE_X_STEP, (39 << 4 | 1) << 32), (RESIZE, 0)];
    expect_on(bench, &wide, "OFM_BLK_WIDTH_M1", "fit a chain buffer");
}

#[test]
fn a_chain_is_short_and_elementwise() {
    let begin = [(OFM_PRECISION, OFM_INT8 | CHAINED), MAX, (IFM_PRECISION, 1 | CHAINED)];
    let chain = |middle: &[(u16, u64)], last| [&begin, middle, &[(OFM_PRECISION, OFM_INT8), last]].concat();
    assert_eq!(violations(legal(U85), &chain(&[ADD, ADD], ABS)), []);
    expect(U85, &chain(&[ABS, ABS, ABS], ABS), "OFM_PRECISION", "at most four");
    expect(U85, &chain(&[ADD, ADD], ADD), "IFM2_PRECISION", "at most three");
    expect(U85, &chain(&[], MAX), "IFM_PRECISION", "only an elementwise");
}

#[test]
fn a_dma_must_move_something_and_on_the_u55_be_aligned() {
    let dma = |variant, from, length| Bench::new(variant).dma(from, OUTPUT, length).clone();
    let start = [(DMA_START, 0)];
    expect_on(dma(U85, INPUT, 0), &start, "DMA0_LEN", "must move something");
    expect_on(dma(U55, INPUT + 4, 16), &start, "DMA0_SRC", "4 past a multiple of 16");
    expect_on(dma(U55, INPUT, 9), &start, "DMA0_LEN", "9 past a multiple of 16");
    assert_eq!(violations(dma("u65-256", INPUT + 4, 9), &start), []);
    let to_table = [(DMA_DST_REGION, 0x103), (0x4031, 46 << 10), (DMA_LEN, 9), start[0]];
    expect_on(dma("u65-256", INPUT + 4, 9), &to_table, "DMA0_LEN", "own memory");
}

#[test]
fn a_table_must_be_loaded_and_stay() {
    const TABLE_0: (u16, u64) = (ACTIVATION, 16);
    expect(U55, &[TABLE_0, ABS], "ACTIVATION", "has not loaded");
    let mut loaded = legal(U55);
    loaded.load_table(256);
    assert_eq!(violations(loaded.clone(), &[ABS, TABLE_0, ABS]), []);
    expect_on(loaded.clone(), &[(ACTIVATION, 17), ABS], "ACTIVATION", "table at 0x100");
    expect_on(loaded, &[(IFM_IB_END, 24), ABS, (IFM_IB_END, 10), TABLE_0, ABS], "ACTIVATION", "taken its place");
}

#[test]
fn blockdep_must_not_let_a_block_be_read_early() {
    // Both operations take three blocks of two rows. The second reads what the first wrote.
    let pair = |variant, blockdep, between: &[(u16, u64)]| {
        let mut bench = legal(variant);
        bench.ifm([6, 2, 16], I8, &[]).ofm([6, 2, 16], I8, 0).emit(BLOCK_HEIGHT_M1, 1).emit(BLOCK_WIDTH_M1, 1);
        let second = [(IFM_BASE0, OUTPUT), (OFM_BASE0, CONSTANTS), (BLOCKDEP, blockdep)];
        violations(bench, &[&[MAX], &second[..], between, &[MAX]].concat())
    };
    for variant in [U55, U85] {
        // Its first block needs only the first of the three, so the last two may still be unwritten.
        assert_eq!(pair(variant, 2, &[]), []);
        let found = pair(variant, 3, &[]);
        assert!(
            found.len() == 1 && found[0].fact.starts_with("is 3, and above 2 it overtakes the MAX_POOL"),
            "{found:?}"
        );
        assert_eq!(found[0].kind, ViolationKind::BlockDependency);
        assert_eq!(pair(variant, 3, &[(KERNEL_WAIT, 0)]), []);
        assert_eq!(pair(variant, 3, &[(IFM_BASE0, INPUT)]), []);
        // A window of two rows reaches into the second block.
        let taller = pair(variant, 2, &[(KERNEL_HEIGHT_M1, 1), (0x103, 1)]);
        assert!(taller[0].fact.contains("above 1"), "{taller:?}");
    }
}

#[test]
fn a_model_that_fails_on_the_fvp_gives_no_output_unless_that_is_allowed() {
    let (case, scratch) = (Case::kept("softmax-04-int16-u85-256"), tempfile::tempdir().unwrap());
    let mut bytes = fs::read(case.model()).unwrap();
    // Widen the accumulators in the ACC_FORMAT that comes just before a REDUCE_SUM.
    let commands = [0x24, 0x01, 0x00, 0x02, 0x05, 0x00, 0x02, 0x00];
    let offset = memchr::memmem::find(&bytes, &commands).unwrap();
    bytes[offset + 2] = 1;
    let [model, output] = ["model.tflite", "output.bin"].map(|name| scratch.path().join(name));
    fs::write(&model, &bytes).unwrap();

    let run = || case.command_for(&model).arg("--output").arg(&output);
    let refused = run().run().expect_status(123).expect_stderr("error[npu-illegal]: REDUCE_SUM at stream offset 0x368");
    refused.expect_stderr("ACC_FORMAT").expect_stderr("Vela 5.1.0 or later");
    assert!(!output.exists());
    run().arg("--allow=npu-illegal").run().expect_quiet_success();
    assert_eq!(fs::read(output).unwrap(), fs::read(case.file("expected0.bin")).unwrap());

    let inputs = [fs::read(case.file("input0.bin")).unwrap()];
    let open = |options: emu::ModelOptions| options.open(&model).unwrap();
    assert!(open(emu::Model::options()).run(&inputs).unwrap_err().to_string().contains("REDUCE_SUM"));
    assert!(open(emu::Model::options().allow(emu::Code::NpuIllegal)).run(&inputs).is_ok());
}
