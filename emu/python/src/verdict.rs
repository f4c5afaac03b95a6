//! Verdicts and findings as dictionaries, whose keys are the fields of the Python classes.

use pyo3::prelude::*;

#[derive(IntoPyObject)]
pub struct Verdict {
    status: u8,
    exit_code: Option<i32>,
    reason: &'static str,
    diagnostics: Vec<Finding>,
    text: String,
    json: String,
}

impl From<&emu::Verdict> for Verdict {
    fn from(verdict: &emu::Verdict) -> Self {
        Self {
            status: verdict.status(),
            exit_code: verdict.exit_code(),
            reason: verdict.reason().name(),
            diagnostics: findings(&verdict.diagnostics()),
            text: verdict.to_string(),
            json: verdict.report(),
        }
    }
}

#[derive(IntoPyObject)]
pub struct Finding {
    code: &'static str,
    severity: &'static str,
    message: String,
    notes: Vec<String>,
    help: Option<String>,
    text: String,
}

pub fn findings(list: &[emu::Finding]) -> Vec<Finding> {
    let convert = |finding: &emu::Finding| Finding {
        code: finding.code().name(),
        severity: finding.severity().name(),
        message: finding.message().to_owned(),
        notes: finding.notes().to_vec(),
        help: finding.help().map(str::to_owned),
        text: finding.to_string(),
    };
    list.iter().map(convert).collect()
}
