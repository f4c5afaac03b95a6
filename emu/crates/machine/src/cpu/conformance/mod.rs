//! Tests of the whole decode table against other implementations: LLVM for decoding, QEMU for execution.
//! docs/cpu.md says how to run and record them, and lists the known differences.

mod case;
mod corners;
mod harness;
mod llvm;
mod operands;
mod qemu;
mod table;

use std::collections::BTreeMap;

/// Disagreements, grouped so that one fault does not hide the others.
#[derive(Default)]
struct Mismatches(BTreeMap<String, (usize, String)>);

impl Mismatches {
    fn add(&mut self, group: impl Into<String>, example: impl FnOnce() -> String) {
        self.0.entry(group.into()).or_insert_with(|| (0, example())).0 += 1;
    }

    #[track_caller]
    fn assert_none(self) {
        let lines: Vec<_> = self.0.iter().map(|(group, (count, first))| format!("{group} x{count}: {first}")).collect();
        assert!(lines.is_empty(), "\n{}", lines.join("\n"));
    }
}
