//! Past each limit of docs/limits.md, the refusal names it and takes little time and memory.

use std::fs::{self, File};

use miniz_oxide::deflate::core::{CompressorOxide, TDEFLFlush, compress};

use super::{Desk, FVP};
use crate::support::{Outcome, root, scenario};

impl Desk {
    /// With 512 MiB of address space and 10 s of CPU time.
    fn capped(&self, arguments: &str) -> Outcome {
        self.emu_after("ulimit -v 524288 && ulimit -t 10", arguments).run()
    }

    #[track_caller]
    fn refuses(&self, command: &str, contents: impl AsRef<[u8]>, words: &str) {
        self.write("bad", contents);
        self.capped(&format!("{command} bad")).expect_status(2).expect_stderr(words);
    }
}

fn bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

#[test]
fn large_files() {
    let desk = Desk::new();
    File::create(desk.path("huge")).unwrap().set_len((1 << 30) + 1).unwrap();
    for arguments in [
        "run huge",
        "run hello.elf --data huge@0x60000000",
        "run hello.elf --engine interp --dump out@0x60000000,1025M",
        "npu run huge",
        "npu run model.pte --input huge",
    ] {
        desk.capped(arguments).expect_status(2).expect_stderr("1 GiB");
    }
    // The second has no length to go by.
    for file in ["huge", "/dev/zero"] {
        for command in ["platforms", &format!("{FVP} -a hello.elf -f")] {
            desk.capped(&format!("{command} {file}")).expect_status(2).expect_stderr("larger than 1 MiB");
        }
    }
}

#[test]
fn images_that_use_their_bytes_many_times() {
    const SIZE: u32 = 4 << 20;
    let desk = Desk::new();
    let elf = |segments: u32, sections: u32| {
        let mut elf = desk.read("hello.elf")[..28].to_vec();
        elf.extend(bytes([52, 52 + 32 * segments, 0, 32 << 16 | 52, 40 << 16 | segments, sections]));
        elf.extend(bytes([1, 0, 0, 0, SIZE, SIZE, 7, 4]).repeat(segments as usize));
        elf.extend(bytes([0, 3, 0, 0, SIZE - 8192, 8192, 0, 0, 0, 0]).repeat(sections as usize));
        elf.resize(SIZE as usize, b'x');
        elf
    };
    desk.refuses("run", elf(1025, 0), "program headers; the limit is 1024");
    desk.refuses("run", elf(1024, 0), "bytes to load; the limit is 2147483648");
    desk.refuses("run", elf(1, 65_000), "bytes of section names; the limit is 16777216");
    desk.refuses("run", ":0100000000FF\n".repeat(65_537), "more than 65536 separate pieces");
}

#[test]
fn platform_files_that_nest_or_repeat() {
    let desk = Desk::new();
    let entries = |count, value: &str| (0..count).map(|n| format!("  m{n}: {value}\n")).collect::<String>();
    let (long_list, long_word) = ("0,".repeat(400_000), "0".repeat(900_000));
    for (text, words) in [
        ("[".repeat(1 << 20), "nested 32 deep"),
        ("[']',".repeat(100_000), "8192 brackets"),
        (format!("memories:\n{}", entries(1025, "{}")), "more than 1024 entries"),
        (format!("fill: &a [{long_list}]\nmemories:\n{}", entries(1024, "{ fill: *a }")), "more than 16 items"),
        (format!("description: &a {long_word}\nmemories:\n{}", entries(1024, "{ base: *a }")), "longer than 128 bytes"),
        (format!("fill:\n{}0", "- ".repeat(400_000)), "expected a number"),
    ] {
        desk.refuses("platforms", text, words);
    }
    desk.write("0.yaml", "cpu: { core: cortex-m55 }\nmemories: { ram: { base: 0, size: 4K } }");
    (1..=16).for_each(|n| desk.write(&format!("{n}.yaml"), format!("extends: {}.yaml", n - 1)));
    desk.capped("platforms 16.yaml").expect_quiet_success();
    desk.refuses("platforms", "extends: 16.yaml", "the limit of 16 files");
}

#[test]
fn a_flatbuffer_that_uses_its_tables_many_times() {
    /// A vector whose entries all lead to the table that follows it.
    fn list(count: u32) -> impl Iterator<Item = u32> {
        [count].into_iter().chain((1..=count).rev().map(|left| 4 * left))
    }
    // The tables of fields: none at 8, the model's operator codes and subgraphs at 12, and a graph's operators at 24.
    let mut words =
        vec![36, u32::from_le_bytes(*b"TFL3"), 4 << 16 | 4, 12 << 16 | 10, 4 << 16, 8, 8 << 16 | 12, 0, 4 << 16];
    let table = |words: &mut Vec<u32>, fields: u32, offsets: &[u32]| {
        words.push(4 * words.len() as u32 - fields);
        words.extend(offsets);
    };
    table(&mut words, 12, &[8, 16]);
    for (count, fields, offsets) in [(1, 8, &[][..]), (256, 24, &[4]), (1 << 20, 8, &[])] {
        words.extend(list(count));
        table(&mut words, fields, offsets);
    }
    Desk::new().refuses("npu info", bytes(words), "over 16777216 fields");
}

/// A zip archive with one member, which is said to unpack to `size` bytes and really unpacks to 1 GiB.
fn zip_bomb(size: u32) -> Vec<u8> {
    let mut piece = vec![0; 1 << 16];
    let (_, _, length) = compress(&mut CompressorOxide::new(128), &[0; 1 << 20], &mut piece, TDEFLFlush::Full);
    let (name, data) = (b"cmd_data.npy", [piece[..length].repeat(1024), vec![3, 0]].concat());
    let common = [&[20, 0, 0, 0, 8, 0][..], &bytes([0, 0, data.len() as u32, size, name.len() as u32])].concat();
    let member = [b"PK\x03\x04", &common[..], name, &data].concat();
    let entry = [b"PK\x01\x02\x14\0", &common[..], &[0; 14], name].concat();
    let end = bytes([0x0605_4B50, 0, 1 << 16 | 1, entry.len() as u32, member.len() as u32]);
    [member, entry, end, vec![0; 2]].concat()
}

#[test]
fn an_archive_that_expands() {
    let desk = Desk::new();
    desk.refuses("npu info", zip_bomb(1 << 30), "unpacks to 1073741824 bytes, and the limit is 512 MiB");
    desk.refuses("npu info", zip_bomb(1000), "`cmd_data` cannot be unpacked");
}

#[test]
fn large_regions_tensors_and_weights() {
    const IFM_DEPTH: u8 = 0x04;
    const OFM_WIDTH: u8 = 0x11;
    const OFM_HEIGHT: u8 = 0x12;
    const OFM_DEPTH: u8 = 0x13;
    let desk = Desk::new();
    let find = |model: &[u8], text: &[u8]| memchr::memmem::find(model, text).unwrap();

    let mut model = desk.read("model.pte");
    model[find(&desk.read("model.pte"), b"scratch_size") + 32..][..4].fill(0xF0);
    desk.refuses("npu run", model, "can have 536870912 each");

    for sizes in [
        &[(OFM_WIDTH, 65_535u16), (OFM_HEIGHT, 65_535)][..],
        // Small tensors, whose weights are the product of their depths.
        &[(OFM_WIDTH, 0), (OFM_HEIGHT, 0), (IFM_DEPTH, 65_535), (OFM_DEPTH, 65_535)],
    ] {
        // Its first operation has weights.
        let mut model = fs::read(root().join("tests/npu/cases/weights_sparse-01-int8-u65-512/model.tflite")).unwrap();
        let start = find(&model, b"COP1");
        let commands = model[start..].as_chunks_mut::<4>().0;
        for &(register, size) in sizes {
            let command = commands.iter_mut().skip(8).find(|command| command[..2] == [register, 1]).unwrap();
            command[2..].copy_from_slice(&size.to_le_bytes());
        }
        desk.write("bad", model);
        desk.capped("npu run --threads 1 bad").expect_status(124).expect_stderr("npu-limit").expect_stderr("67108864");
    }
}

#[test]
fn open_files() {
    let image = scenario("console/corstone300", "files");
    let outcome = Desk::new().capped(&format!("run --engine interp {}", image.display()));
    outcome.expect_status(0).expect_stdout("stopped opening: 1");
}

#[test]
fn an_endless_trace() {
    let desk = Desk::new();
    desk.write("dump", "a good one");
    let outcome =
        desk.capped("run count.elf --engine interp --trace-file trace --trace-limit 64K --dump dump@0x30000000,4");
    outcome.expect_status(122).expect_stderr("limit of 64 KiB").expect_stderr("--trace-limit");
    let trace = desk.read("trace");
    assert!((65_000..=65_536).contains(&trace.len()) && trace.ends_with(b"\n"), "{} bytes", trace.len());
    assert_eq!(desk.read("dump"), b"a good one");
}
