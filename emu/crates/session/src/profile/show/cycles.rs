//! The tables that only a profile with estimated cycles has. Without them they are empty.

use emu_base::table::{Table, count, percent};
use emu_machine::cpu::timing::Cycles;

use super::tables::shorten;
use crate::profile::Profile;
use crate::profile::figures::{FunctionFigures, InstructionFigures};

/// A table with a column for each cause between the others.
fn by_cause(before: &[&str], after: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Table {
    let owned = |headings: &[&str]| headings.iter().map(|heading| (*heading).to_owned()).collect::<Vec<_>>();
    let causes = Cycles::CAUSES.map(|cause| format!(">{cause}")).into();
    Table::new([owned(before), causes, owned(after)].concat(), rows)
}

/// The cycles of each phase, and of the costliest functions.
pub fn causes(profile: &Profile, most: usize) -> Table {
    let figures = &profile.figures;
    let phases =
        figures.phases.iter().map(|phase| (phase.cycles_by_cause, phase.instructions, format!("phase {}", phase.name)));
    let functions = figures.functions.iter().take(most);
    let functions =
        functions.map(|function| (function.cycles_by_cause, function.self_instructions, shorten(&function.name)));
    let rows = phases.chain(functions).filter_map(|(cycles, instructions, name)| {
        let cycles = cycles?;
        let pace = format!("{:.2}", cycles.total() as f64 / instructions.max(1) as f64);
        let shares = cycles.parts().map(|part| percent(part, cycles.total()));
        Some([vec![count(cycles.total()), pace], shares.into(), vec![name]].concat())
    });
    by_cause(&[">est. cycles", ">per instruction"], &["of"], rows)
}

pub fn savings(profile: &Profile) -> Table {
    let whole = profile.estimated_cycles().unwrap_or(0);
    let savings = profile.figures.savings.iter();
    let rows = savings.map(|saving| [count(saving.cycles), percent(saving.cycles, whole), saving.advice.clone()]);
    Table::new([">est. cycles", ">share", "lost because"], rows)
}

/// The functions that were to be annotated, each with a heading.
pub fn listings(profile: &Profile) -> impl Iterator<Item = (String, Table)> {
    let annotated = profile.figures.functions.iter().filter(|function| !function.listing.is_empty());
    annotated.map(|function| (format!("Estimated cycles of {}", function.name), listing(function)))
}

fn listing(function: &FunctionFigures) -> Table {
    let row = |each: &InstructionFigures| {
        let per_run = |cycles: u64| format!("{:.2}", cycles as f64 / each.runs.max(1) as f64);
        let causes = each.cycles_by_cause.parts().map(|part| if part == 0 { String::new() } else { per_run(part) });
        let counts = vec![format!("{:08x}", each.address), count(each.runs), count(each.cycles), per_run(each.cycles)];
        [counts, causes.into(), vec![each.rule.clone(), each.text.clone()]].concat()
    };
    by_cause(&["address", ">runs", ">cycles", ">each"], &["rule", "instruction"], function.listing.iter().map(row))
}
