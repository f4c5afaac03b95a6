//! The links, options and modules that the manual names exist.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::{help_pages, pages};
use crate::support::root;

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
    let options =
        lines.filter_map(|line| line.trim_start().starts_with("--").then(|| line.split_whitespace().next())?);
    let missing: BTreeSet<_> = options.filter(|option| !words.contains(option)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// The top-level modules that the code below `path` names, its tests apart.
fn uses(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        let paths = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        let is_test = |path: &Path| {
            path.file_stem().unwrap().to_string_lossy().ends_with("tests") || path.ends_with("conformance")
        };
        return paths.filter(|path| !is_test(path)).flat_map(|path| uses(&path)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code =
        text.lines().take_while(|line| *line != "mod tests {").filter(|line| !line.trim_start().starts_with("//"));
    let name = |rest: &str| rest.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    code.flat_map(|line| line.split("crate::").skip(1)).map(name).collect()
}

#[test]
fn modules_use_only_those_below_them_in_the_diagram() {
    let architecture = pages().into_iter().find(|page| page.path.ends_with("ARCHITECTURE.md")).unwrap();
    let mut levels = BTreeMap::new();
    for (level, row) in architecture.blocks("text")[0].lines().enumerate() {
        let names = row.split('│').nth(1).unwrap_or_default().split_whitespace();
        levels.extend(names.map(|name| (name, level)));
    }
    for path in fs::read_dir(root().join("emu/src")).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if !["lib", "main", "fuzz"].contains(&name) {
            let level = levels.get(name).unwrap_or_else(|| panic!("the diagram lacks `{name}`"));
            for used in uses(&path).iter().filter(|used| *used != name) {
                assert!(levels.get(used.as_str()).is_none_or(|below| below > level), "`{name}` uses `{used}`");
            }
        }
    }
}
