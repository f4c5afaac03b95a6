//! Line coverage as a tracefile of lcov's.

use std::path::Path;

use emu_base::table::printable;

use crate::profile::Profile;

/// Also gives the number of files that were left out. `genhtml` stops at a source file that it cannot open, such as
/// those of a prebuilt C library, so those go. If none can be opened the sources are elsewhere, and all stay.
pub fn lcov(profile: &Profile) -> (String, usize) {
    let mut files: Vec<_> = profile.coverage.iter().filter(|(path, _)| Path::new(path).is_file()).collect();
    if files.is_empty() {
        files.extend(&profile.coverage);
    }
    let mut lines = Vec::new();
    for (path, file) in &files {
        // A comma would end the name.
        let functions = file.functions.iter().map(|(name, counts)| (printable(name).replace(',', "_"), counts));
        lines.extend(["TN:".to_owned(), format!("SF:{}", printable(path))]);
        lines.extend(functions.clone().map(|(name, (line, _))| format!("FN:{line},{name}")));
        lines.extend(functions.map(|(name, (_, calls))| format!("FNDA:{calls},{name}")));
        lines.push(format!("FNF:{}", file.functions.len()));
        lines.push(format!("FNH:{}", file.functions.values().filter(|(_, calls)| *calls > 0).count()));
        lines.extend(file.lines.iter().map(|(line, times)| format!("DA:{line},{times}")));
        lines.push(format!("LF:{}", file.lines.len()));
        lines.push(format!("LH:{}", file.lines.values().filter(|times| **times > 0).count()));
        lines.push("end_of_record".to_owned());
    }
    (lines.into_iter().map(|line| line + "\n").collect(), profile.coverage.len() - files.len())
}
