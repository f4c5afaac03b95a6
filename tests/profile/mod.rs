//! `emu profile` and `emu compare`.

mod compare;
mod counts;
mod cycles;
mod formats;

use std::path::Path;

use serde_json::Value;

use crate::support::{Program, emu, prebuilt, root};

/// The turns of the loop in counted.S.
const ROUNDS: u64 = 3000;
const SCRIPT: &str = "<script>alert(1)</script>";
const PUNCTUATION: &str = "a;b|c,d";

/// From the checkout's root, where the paths of sources lead.
fn profile(image: &Path) -> Program {
    emu("profile --platform corstone300").arg(image).current_dir(root())
}

fn counted() -> Program {
    profile(&prebuilt("profile/counted"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn sum(values: &Value, field: &str) -> u64 {
    list(values).iter().map(|each| number(&each[field])).sum()
}

fn named<'a>(values: &'a Value, name: &str) -> &'a Value {
    list(values).iter().find(|each| each["name"] == name).unwrap_or_else(|| panic!("no `{name}` in {values:#}"))
}
