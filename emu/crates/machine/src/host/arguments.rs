//! The guest's command line, which semihosting passes as one string.

use std::path::Path;

/// The program's name and its arguments, quoted as newlib's start-up code splits them.
pub fn command_line(firmware: &Path, arguments: &[String]) -> String {
    // Firmware has little room for the line, so the name goes without its directory.
    let name = firmware.file_name().unwrap_or_default().to_string_lossy();
    let quoted = |word: &str| match word {
        _ if !word.is_empty() && !word.contains(' ') && !word.starts_with(['"', '\'']) => word.to_owned(),
        _ if word.contains('"') => format!("'{word}'"),
        _ => format!("\"{word}\""),
    };
    let words: Vec<_> = [name.as_ref()].into_iter().chain(arguments.iter().map(String::as_str)).map(quoted).collect();
    words.join(" ")
}

/// The words of a command line, as newlib's start-up code splits it.
pub fn split_command_line(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = line.trim_start();
    while let Some(first) = rest.chars().next() {
        let (end, text) = if matches!(first, '"' | '\'') { (first, &rest[1..]) } else { (' ', rest) };
        let (word, after) = text.split_once(end).unwrap_or((text, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

/// The part of an argument that may name a file: all of `model.pte`, and the end of `--model=model.pte`.
pub fn path_in(argument: &str) -> &str {
    match argument.split_once('=') {
        Some((option, value)) if option.starts_with('-') => value,
        _ => argument,
    }
}
