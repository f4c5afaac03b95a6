//! Checks of the table against itself.

use emu_isa::table::{bits_named, gather};
use emu_isa::{Encoding, Op, Site, all_encodings, find_encoding};
use emu_testing::Random;

use super::Mismatches;

fn reading(row: &Encoding, word: u32) -> Option<Op> {
    (word & row.mask == row.value).then(|| (row.decode)(word, Site::default())).flatten()
}

/// Rows are tried in order, so a special case must come before the general row that it is cut out of.
#[test]
fn no_row_hides_another() {
    let mut random = Random(1);
    let mut mismatches = Mismatches::default();
    for row in all_encodings() {
        let mut winners = (0..2000).filter_map(|_| find_encoding(random.instance(row), Site::default()));
        if !winners.any(|(winner, _)| std::ptr::eq(winner, row)) {
            mismatches.add(row.name, || format!("`{}` is never reached", row.pattern));
        }
    }
    mismatches.assert_none();
}

/// Whether `first` fixes all the bits that `second` does, or stands where `second` would name the PC.
fn is_special_case(first: &Encoding, second: &Encoding) -> bool {
    let names_pc = |field| first.value & field == field && gather(field, field) >= 7;
    first.mask & second.mask == second.mask
        || b"dnth".iter().any(|&letter| names_pc(bits_named(second.pattern, letter)))
}

#[test]
fn rows_overlap_only_as_special_cases() {
    let rows: Vec<_> = all_encodings().collect();
    let mut random = Random(2);
    let mut mismatches = Mismatches::default();
    for (index, first) in rows.iter().enumerate() {
        let overlaps = |row: &&&Encoding| (row.value ^ first.value) & row.mask & first.mask == 0;
        for second in rows[index + 1..].iter().filter(overlaps).filter(|second| !is_special_case(first, second)) {
            let mut shared = (0..500).map(|_| random.instance(first) & !second.mask | second.value);
            let conflicts = |&word: &u32| match (reading(first, word), reading(second, word)) {
                (Some(one), Some(other)) => one != other && other != Op::Undefined,
                _ => false,
            };
            if let Some(word) = shared.find(conflicts) {
                mismatches.add(format!("{} and {}", first.name, second.name), || format!("{word:#x}"));
            }
        }
    }
    mismatches.assert_none();
}
