//! The links and options that the manual names exist.

use std::collections::BTreeSet;
use std::fs;

use super::{help_pages, pages};

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&c| c.is_alphanumeric() || c == '-').collect()
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        let targets = page.text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.starts_with("https://")) {
            let (file, wanted) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&path).unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(path.exists() && (wanted.is_empty() || has_heading()), "{}: {target}", page.path.display());
        }
    }
}

#[test]
fn every_option_is_in_the_manual() {
    let manual: String = pages().into_iter().map(|page| page.text).collect();
    let words: BTreeSet<_> = manual.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
    let pages = help_pages();
    let lines = pages.iter().filter(|help| help.contains("Usage: emu")).flat_map(|help| help.lines());
    let options = lines
        .filter_map(|line| line.trim_start().starts_with("--").then(|| line.trim_start().split([' ', '[']).next())?);
    let missing: BTreeSet<_> = options.filter(|option| !words.contains(option)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
