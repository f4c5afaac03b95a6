//! Finds and parses platform files, follows `extends`, and says on which line a mistake is.

use std::fmt;
use std::path::{Path, PathBuf};

use emu_base::finding::{Code, Finding};
use emu_base::{Error, ErrorKind, files, units};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::schema::Layer;

/// The names of the built-in platforms.
pub const BUILT_IN: &[&str] =
    &["corstone300", "corstone310", "corstone315", "corstone320", "mps2-m55", "mps2-m85", "armv8a-base"];

macro_rules! embedded {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../../../platforms/", $name, ".yaml")))),*]
    };
}
const EMBEDDED: &[(&str, &str)] = embedded![
    "armv8a-base",
    "sse-common",
    "corstone300",
    "corstone310",
    "corstone315",
    "corstone320",
    "mps2-m55",
    "mps2-m85"
];

const MAX_EXTENDS_DEPTH: usize = 16;
/// The YAML scanner takes quadratic time over open brackets.
const MAX_BRACKET_DEPTH: usize = 32;
const MAX_BRACKETS: usize = 8192;

/// A platform file as it was read. Snapshots hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlatformFile {
    /// A built-in name, or a path.
    pub name: String,
    pub text: String,
}

impl PlatformFile {
    pub fn is_built_in(&self) -> bool {
        EMBEDDED.iter().any(|(name, _)| *name == self.name)
    }
}

/// One parsed file.
pub struct Source {
    pub file: PlatformFile,
    pub layer: Layer,
}

/// The named platform, then each one that it extends.
pub fn read_chain(name: &Path) -> Result<Vec<Source>, Error> {
    let (file, mut directory) = find(name, Some(Path::new("")))?;
    let mut chain = vec![Source::parse(file)?];
    loop {
        let child = &chain[chain.len() - 1];
        let Some(parent) = &child.layer.extends else {
            return Ok(chain);
        };
        let at_extends = |message: &str| child.mistake(child.line_of(&["extends"]), message);
        if chain.len() > MAX_EXTENDS_DEPTH {
            return Err(at_extends(&format!(
                "`extends` goes round in a circle, or deeper than the limit of {MAX_EXTENDS_DEPTH} files"
            )));
        }
        let (file, parent_directory) = find(Path::new(parent), directory.as_deref()).map_err(|error| {
            let Finding { message, help, .. } = error.finding();
            match help {
                Some(help) => at_extends(message).with_help(help),
                None => at_extends(message),
            }
        })?;
        directory = parent_directory;
        chain.push(Source::parse(file)?);
    }
}

pub fn parse_chain(files: &[PlatformFile]) -> Result<Vec<Source>, Error> {
    if !(1..=MAX_EXTENDS_DEPTH + 1).contains(&files.len()) {
        return Err(Error::new(ErrorKind::Platform, format!("a platform cannot have {} files", files.len())));
    }
    files.iter().cloned().map(Source::parse).collect()
}

/// The file, and the directory that its `extends` starts from. A built-in file has none.
fn find(name: &Path, directory: Option<&Path>) -> Result<(PlatformFile, Option<PathBuf>), Error> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let wanted = plain(&name.to_string_lossy());
    if let Some(&(name, text)) = EMBEDDED.iter().find(|(name, _)| plain(name) == wanted) {
        return Ok((PlatformFile { name: name.into(), text: text.into() }, None));
    }
    let looks_like_path = name.extension().is_some() || name.components().count() > 1;
    let path = directory.map(|directory| directory.join(name));
    let Some(path) = path.filter(|path| looks_like_path || path.is_file()) else {
        return Err(unknown_platform(&name.to_string_lossy()));
    };
    // Text from a web page has no-break spaces, which YAML would take for letters.
    let text = files::read_format_1_text(&path)?.replace('\u{a0}', " ");
    Ok((PlatformFile { name: path.display().to_string(), text }, path.parent().map(Path::to_owned)))
}

fn unknown_platform(name: &str) -> Error {
    let near = units::did_you_mean(name, BUILT_IN.iter().copied());
    let help = format!("{near}choose one of {}, or give the path of a YAML file", BUILT_IN.join(", "));
    Error::new(ErrorKind::Platform, format!("there is no platform called `{name}`")).with_help(help)
}

impl Source {
    fn parse(file: PlatformFile) -> Result<Source, Error> {
        let mut source = Source { file, layer: Layer::default() };
        source.check_brackets()?;
        source.layer = serde_yaml::from_str(&source.file.text).map_err(|error| source.explain(&error))?;
        let directory = Path::new(&source.file.name).parent().unwrap_or(Path::new(""));
        for (_, device) in &mut source.layer.devices.0 {
            if let Some(script) = &mut device.script {
                script.0 = directory.join(&script.0);
            }
        }
        Ok(source)
    }

    fn check_brackets(&self) -> Result<(), Error> {
        let mut depth = 0usize;
        let mut openings = 0;
        for (index, line) in self.file.text.lines().enumerate() {
            for byte in line.bytes() {
                match byte {
                    b'[' | b'{' => (depth, openings) = (depth + 1, openings + 1),
                    b']' | b'}' => depth = depth.saturating_sub(1),
                    _ => continue,
                }
                // Quoted closing brackets can hide depth, so the total is bounded too.
                if depth > MAX_BRACKET_DEPTH || openings > MAX_BRACKETS {
                    let message = format!("the limit is {MAX_BRACKETS} brackets, nested {MAX_BRACKET_DEPTH} deep");
                    return Err(self.mistake(Some(index + 1), &message));
                }
            }
        }
        Ok(())
    }

    fn explain(&self, error: &serde_yaml::Error) -> Error {
        let line = error.location().map(|location| location.line());
        let indentation = |line: &str| line[..line.len() - line.trim_start().len()].contains('\t');
        let tabbed = self.file.text.lines().position(indentation).map(|i| i + 1);
        // The scanner notices a tab on its own line, or on the one after.
        if tabbed.is_some() && tabbed <= line.map(|line| line + 1) {
            let message = "YAML cannot be indented with tabs; use spaces";
            return self.mistake(tabbed, message);
        }
        let mut message = error.to_string();
        if let Some(location) = error.location() {
            let place = format!(" at line {} column {}", location.line(), location.column());
            message = message.replace(&place, "");
        }
        self.mistake(line, &message)
    }

    pub fn mistake(&self, line: Option<usize>, message: &str) -> Error {
        Error::from_finding(ErrorKind::Platform, self.at_line(line, Finding::error(Code::BadInput, message)))
    }

    /// Puts the file and the line before the message, and the line's text after it.
    pub fn at_line(&self, line: Option<usize>, finding: Finding) -> Finding {
        let line = line.unwrap_or(1).clamp(1, self.file.text.lines().count().max(1));
        let text: String = self.file.text.lines().nth(line - 1).unwrap_or_default().chars().take(160).collect();
        let message = format!("{}, line {line}: {}", self.file.name, finding.message);
        Finding { message, ..finding }.note(format!("{line} | {text}"))
    }

    /// The line of the key at `path`, such as `["memories", "dtcm"]`, if this file has it.
    pub fn line_of(&self, path: &[&str]) -> Option<usize> {
        let reader = serde_yaml::Deserializer::from_str(&self.file.text);
        let location = FailAt(path).deserialize(reader).err()?.location()?;
        Some(location.line())
    }
}

/// Walks down a path of keys and fails at the last, since the reader tells positions only in errors.
#[derive(Clone, Copy)]
struct FailAt<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FailAt<'_> {
    /// For a key, whether it is the next one on the path.
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        match self.0 {
            [last] if last.eq_ignore_ascii_case(key) => Err(E::custom("found")),
            path => Ok(path.first().is_some_and(|k| k.eq_ignore_ascii_case(key))),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<bool, A::Error> {
        while let Some(on_path) = map.next_key_seed(self)? {
            if on_path {
                map.next_value_seed(FailAt(&self.0[1..]))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(false)
    }
}
