//! Our decoder and disassembler against LLVM's.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use emu_isa::disasm::disassemble;
use emu_isa::{
    Encoding, Extensions, MveLevel, Op, Site, all_encodings, decode, decode_at, find_encoding, halfwords, is_wide,
};
use emu_testing::Random;
use emu_testing::tools::tool;

use super::Mismatches;
use crate::cpu::ItState;

const SAMPLES: usize = 2_000_000;
const ALL_EXTENSIONS: &str = "+mve.fp,+fp64";
const NOP: u32 = 0xBF00;

/// LLVM carries IT and VPT blocks on to the next words, so NOPs take their places.
fn padded(word: u32) -> impl Iterator<Item = u32> {
    let may_open_vpt_block = word & 0xEF81_0F00 == 0xEE01_0F00 && word & 0x0040_E000 != 0;
    let opens_block = may_open_vpt_block || matches!(decode(word, Site::default()), Op::If(_));
    [word, NOP, NOP, NOP, NOP].into_iter().take(if opens_block { 5 } else { 1 })
}

fn bytes_of(word: u32) -> impl Iterator<Item = u8> {
    halfwords(word).flat_map(u16::to_le_bytes)
}

fn run(program: &str, extensions: &str, arguments: &[&str], folder: &Path) -> Option<String> {
    let target = ["--triple=thumbv8.1m.main", &format!("--mattr={extensions},+dsp,+pacbti,+8msecext,+ras")];
    let output = Command::new(tool(program)?).args(target).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(String::from_utf8(output.stdout).unwrap())
}

/// LLVM's text for each of `words`, which lie in a row from address 0.
fn listing(words: &[u32], extensions: &str, folder: &Path) -> Option<Vec<String>> {
    std::fs::write(folder.join("code"), words.iter().copied().flat_map(bytes_of).collect::<Vec<_>>()).unwrap();
    std::fs::write(folder.join("code.s"), ".thumb\nnop\n.incbin \"code\"\n").unwrap();
    run("llvm-mc", extensions, &["--filetype=obj", "-o", "code.o", "code.s"], folder)?;
    // With no symbols, nothing marks the included bytes as data.
    let strip = Command::new(tool("llvm-objcopy")?).args(["--strip-all", "code.o"]).current_dir(folder).status();
    assert!(strip.unwrap().success());
    let text =
        run("llvm-objdump", extensions, &["-d", "-z", "--no-show-raw-insn", "--no-leading-addr", "code.o"], folder)?;
    let indented = text.lines().filter(|line| line.starts_with([' ', '\t'])).map(str::trim);
    let lines: Vec<_> = indented.filter(|line| !line.starts_with('@')).skip(1).map(String::from).collect();
    assert_eq!(lines.len(), words.len());
    Some(lines)
}

/// The words that LLVM reads but would not write, because it overlooks bits that the manual says should be 0 or 1.
fn not_canonical(words: &[u32], folder: &Path) -> Option<BTreeSet<u32>> {
    let line = |word| bytes_of(word).fold(String::new(), |line, byte| line + &format!("{byte:#04x},"));
    let input = words.iter().fold(String::new(), |mut input, &word| {
        writeln!(input, "{}", line(word)).unwrap();
        input
    });
    std::fs::write(folder.join("words"), input).unwrap();
    let output = run("llvm-mc", ALL_EXTENSIONS, &["--disassemble", "--show-encoding", "words"], folder)?;
    let encodings =
        output.lines().filter_map(|line| line.split_once("encoding: [")).map(|(_, bytes)| bytes.replace(']', ","));
    Some(words.iter().zip(encodings).filter(|(word, again)| line(**word) != *again).map(|(word, _)| *word).collect())
}

/// Splits text into names and numbers, and writes each number in one way.
fn tokens(text: &str) -> Vec<String> {
    let text =
        text.split(['@', '<']).next().unwrap().to_lowercase().replace(['[', ']', '{', '}'], " | ").replace('!', " !");
    let number = |token: &str| {
        let (sign, digits) = token.strip_prefix('-').map_or((1.0, token), |digits| (-1.0, digits));
        let value = match digits.strip_prefix("0x") {
            Some(hex) => sign * u64::from_str_radix(hex, 16).ok()? as f64,
            None if digits.starts_with(|first: char| first.is_ascii_digit()) => token.parse().ok()?,
            None => return None,
        };
        Some(if value <= 0.0 && value.fract() == 0.0 { (value as i64 as u32).to_string() } else { value.to_string() })
    };
    let parts = text.split([' ', '\t', ',', '#']).filter(|token| !token.is_empty());
    let mut tokens: Vec<_> = parts.map(|token| number(token).unwrap_or_else(|| token.into())).collect();
    // An offset of zero may be left out.
    if let Some(at) = tokens.windows(3).position(|three| three[0] != "|" && three[1..] == ["0", "|"]) {
        tokens.remove(at + 1);
    }
    tokens
}

/// Whether LLVM's mnemonic is the row's name with suffixes, or another name for it.
/// For the rows that Capstone prints, this is all that ties the text to our table.
fn is_named(row: &Encoding, mnemonic: &str) -> bool {
    let aliases = match row.name {
        "adr" => "subw",
        "cp" => "cdp ldc stc mcr mrc mrrc",
        "csinc" => "cinc cset",
        "csinv" => "cinv csetm",
        "csneg" => "cneg",
        "dsb" => "ssbb pssbb",
        "ldm" => "pop",
        "stmdb" => "push",
        "vcmp" => "vpt",
        "vldmia" | "vldmdb" => "vpop fldm",
        "vstmia" | "vstmdb" => "vpush fstm",
        "vmladav" | "vmlaldav" | "vrmlaldavh" => "vmlav vmlalv vrmlalvh",
        "vorr" => "vmov",
        _ => "",
    };
    [row.name.trim_end_matches(".w")]
        .into_iter()
        .chain(aliases.split_whitespace())
        .any(|name| mnemonic.starts_with(name))
}

/// LLVM reads many encodings that the manual calls UNPREDICTABLE. These are the marks of one.
fn looks_unpredictable(theirs: &[String]) -> bool {
    let register = |token: &&String| token.starts_with(['r', 'q']) || *token == "lr";
    let registers: Vec<_> = theirs[1..].iter().filter(register).collect();
    let repeats = registers.iter().collect::<BTreeSet<_>>().len() < registers.len();
    // A field that overruns the word, or a mask that makes no sense.
    let bad_immediate =
        ["sbfx", "ubfx", "bfi", "bfc", "vcvt", "cps", "msr"].iter().any(|name| theirs[0].starts_with(name));
    repeats || bad_immediate || theirs.iter().any(|token| token == "sp" || token == "pc")
}

/// The differences that docs/cpu.md lists, by our row's name and LLVM's text.
fn is_known_difference(word: u32, ours: &str, theirs: &str) -> bool {
    let starts = |prefixes: &str| prefixes.split(' ').any(|prefix| theirs.starts_with(prefix));
    match ours {
        "vmla" | "vmlas" => word >> 28 == 15 && theirs == "<unknown>",
        "pld" | "pli" => word >> 21 & 1 == 1,
        "vscclrm" => word & 0xFF == 0 || word >> 8 & 1 == 1,
        "csel" => starts("rrxs"),
        "udf" => starts("trap __brkdiv0"),
        "" => starts("cps vmrs vmsr ldc2 stc2") || theirs.contains("pc") || starts("orrs") && word & 15 == 13,
        _ => false,
    }
}

fn compare(words: impl Iterator<Item = u32>) {
    let words = words.flat_map(padded).collect::<Vec<_>>();
    let folder = tempfile::tempdir().unwrap();
    let Some(lines) = listing(&words, ALL_EXTENSIONS, folder.path()) else { return };

    let mut address = 0;
    let mut mismatches = Mismatches::default();
    let mut only_llvm = Vec::new();
    let mut size = 2;
    for (&word, theirs) in words.iter().zip(lines.iter().map(String::as_str)) {
        address += std::mem::replace(&mut size, 2 * halfwords(word).count() as u32);
        let found = find_encoding(word, Site { address, in_it_block: false });
        let name = found.map_or("", |(row, _)| row.name);
        let ours = || disassemble(word, address, ItState(0)).to_string();
        let problem = match (found, theirs) {
            (None | Some((_, Op::Undefined | Op::NoCoprocessor)), "<unknown>") => continue,
            _ if word == NOP || is_known_difference(word, name, theirs) => continue,
            (Some(_), "<unknown>") => "only we decode",
            (Some((_, Op::Undefined)), _) if name != "udf" && looks_unpredictable(&tokens(theirs)) => continue,
            (None | Some((_, Op::Undefined)), _) if name != "udf" => {
                only_llvm.push((word, theirs));
                continue;
            }
            (Some((row, _)), _) if !is_named(row, theirs) => "another name",
            (Some((_, Op::NoCoprocessor)), _) => continue,
            // We give the address and LLVM the offset; the tests against QEMU check the value.
            _ if name == "adr" || ours() == theirs.replace('\t', " ") || tokens(&ours()) == tokens(theirs) => continue,
            _ => "other text",
        };
        mismatches.add(format!("{problem}: {name}"), || format!("{word:#x} is `{}`, to LLVM `{theirs}`", ours()));
    }

    let words: Vec<_> = only_llvm.iter().map(|(word, _)| *word).collect();
    let Some(excused) = not_canonical(&words, folder.path()) else { return };
    for (word, theirs) in only_llvm.into_iter().filter(|(word, _)| !excused.contains(word)) {
        mismatches.add(format!("only LLVM decodes: {}", tokens(theirs)[0]), || format!("{word:#x} is `{theirs}`"));
    }
    mismatches.assert_none();
}

#[test]
fn all_16_bit_encodings_agree() {
    compare((0..=u16::MAX).filter(|&halfword| !is_wide(halfword)).map(u32::from));
}

/// A third are uniform, a third fit a row, and a third miss a row by one bit.
#[test]
fn sampled_32_bit_encodings_agree() {
    let rows: Vec<_> = all_encodings().filter(|row| row.value >> 16 != 0).collect();
    let mut random = Random(3);
    let words = (0..).map(|index| {
        let row = random.pick(&rows);
        match index % 3 {
            0 => random.word() | 0xE000_0000,
            1 => random.instance(row),
            _ => random.instance(row) ^ 1 << random.below(29),
        }
    });
    compare(words.filter(|word| is_wide((word >> 16) as u16)).take(SAMPLES));
}

/// LLVM no longer reads an instruction, or reads it as another, once it is told that the core lacks its extension.
#[test]
fn a_core_without_an_extension_lacks_the_same_instructions() {
    let mut random = Random(4);
    let rows = all_encodings().filter(|row| row.value >> 16 != 0).flat_map(|row| [row; 20]);
    let words: Vec<_> = rows.map(|row| random.instance(row)).flat_map(padded).collect();
    let folder = tempfile::tempdir().unwrap();
    let Some(with_all) = listing(&words, ALL_EXTENSIONS, folder.path()) else { return };
    let mut mismatches = Mismatches::default();
    for (fpu, mve, names) in [
        (true, MveLevel::Integer, "+mve,+fp-armv8d16,+fullfp16"),
        (true, MveLevel::None, "+fp-armv8d16,+fullfp16"),
        (false, MveLevel::Integer, "+mve"),
        (false, MveLevel::None, "-mve"),
    ] {
        let with_some = listing(&words, names, folder.path()).unwrap();
        for ((&word, full), reduced) in words.iter().zip(&with_all).zip(with_some) {
            let insn = decode_at(|at| halfwords(word).nth(at as usize / 2), 0, ItState(0)).unwrap();
            let is_missing = Extensions { fpu, mve }.missing_for(&insn).is_some();
            if full != "<unknown>" && !matches!(insn.op, Op::Undefined) && is_missing == (*full == reduced) {
                let group = format!("{names}: {}", tokens(full)[0]);
                mismatches.add(group, || format!("{word:#x} is `{full}`, and there `{reduced}`"));
            }
        }
    }
    mismatches.assert_none();
}
