//! An FVP's command line, and the configuration files that it names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use emu_base::{Error, ErrorKind, files, units};
use emu_session::outputs::FileAt;

use crate::engine::EngineName;
use crate::named_files::{NamedFiles, Use};
use crate::options::ProbeOptions;
use crate::outputs::OutputOptions;
use crate::values::{parse_file_at, parse_seconds};

/// emu, standing in for one of Arm's Fixed Virtual Platforms
#[derive(clap::Parser)]
#[command(
    no_binary_name = true,
    args_override_self = true,
    after_help = "Example:\n  FVP_Corstone_SSE-320 -a firmware.elf -C mps4_board.uart0.out_file=- \
                  -C mps4_board.subsystem.cpu0.semihosting-enable=1"
)]
pub struct FvpArguments {
    /// Images, as for --application
    #[arg(value_name = "FILE")]
    bare_images: Vec<String>,
    /// An ELF, Intel HEX or S-record image, or a raw one as FILE@ADDRESS
    #[arg(short, long, value_name = "[INSTANCE=]FILE")]
    application: Vec<String>,
    /// Set a parameter
    #[arg(short = 'C', long, value_name = "NAME=VALUE")]
    parameter: Vec<String>,
    /// Read parameters from a file, one on each line
    #[arg(short = 'f', long, value_name = "FILE")]
    config_file: Vec<PathBuf>,
    /// Copy a file to memory before reset
    #[arg(long, value_name = "[INSTANCE=]FILE@[SPACE:]ADDRESS", value_parser = parse_transfer)]
    pub data: Vec<FileAt>,
    /// As for `emu run`
    #[arg(long, value_name = "FILE@ADDRESS", value_parser = parse_transfer)]
    pub array: Vec<FileAt>,
    /// Write memory to a file at the end
    #[arg(long, value_name = "[INSTANCE=]FILE@[SPACE:]ADDRESS,SIZE", value_parser = parse_transfer)]
    pub dump: Vec<FileAt>,
    /// Stop after this much real time
    #[arg(short = 'T', long, visible_alias = "cpulimit", value_name = "SECONDS", value_parser = parse_seconds)]
    pub timelimit: Option<Duration>,
    /// Stop after this much simulated time
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub simlimit: Option<Duration>,
    /// Stop after this many cycles
    #[arg(long, value_name = "N", value_parser = units::parse_number)]
    pub cyclelimit: Option<u64>,
    /// Print statistics at the end
    #[arg(long)]
    pub stat: bool,
    /// List the parameters
    #[arg(short, long)]
    pub list_params: bool,
    /// List the core, the memories and the devices
    #[arg(long, conflicts_with = "list_params")]
    pub list_instances: bool,
    /// Write either list to a file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Print the version
    #[arg(long)]
    pub version: bool,
    /// Only the GDB server's: GDBServer.so or GDBRemoteConnection.so
    #[arg(long, value_name = "FILE")]
    pub plugin: Vec<PathBuf>,
    /// Print no banner and no closing line
    #[arg(short, long)]
    pub quiet: bool,
    /// The folder of VSI scripts; the same as the parameter v_path
    #[arg(short = 'V', value_name = "DIRECTORY")]
    v_path: Option<String>,
    /// As for `emu run`
    #[arg(long, value_enum, default_value_t)]
    pub engine: EngineName,
    /// As for `emu run`
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// As for `emu run`
    #[arg(long, value_name = "FILE")]
    pub screenshot: Option<PathBuf>,
    #[command(flatten)]
    pub probe: ProbeOptions,
    #[command(flatten)]
    _without_effect: WithoutEffect,
}

/// Flags that change nothing that firmware or a script can see here.
#[derive(clap::Args)]
struct WithoutEffect {
    #[arg(short = 'D', long, hide = true)]
    allow_debug_plugin: bool,
    #[arg(short = 'R', long, hide = true)]
    run: bool,
    #[arg(short = 'K', long, hide = true)]
    keep_console: bool,
    #[arg(short = 'p', long, hide = true)]
    print_port_number: bool,
    #[arg(long, hide = true)]
    disable_analytics: bool,
    #[arg(short = 'Q', long, hide = true)]
    quantum: Option<String>,
    #[arg(short = 'M', long, hide = true)]
    min_sync_latency: Option<String>,
}

impl FvpArguments {
    /// To an FVP, a limit of zero is none.
    pub fn timeout(&self) -> Option<Duration> {
        self.timelimit.filter(|time| !time.is_zero())
    }

    pub fn outputs(&self) -> OutputOptions {
        OutputOptions { dump: self.dump.clone(), screenshot: self.screenshot.clone(), report: self.report.clone() }
    }
}

/// One `NAME=VALUE`.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub name: String,
    pub value: String,
    /// `-C`, or a file and a line.
    pub origin: String,
    /// The line is from an FVP's own listing, and repeats the default that its comment gives.
    pub is_listed_default: bool,
}

/// What was parsed, with the order that clap's struct forgets.
pub struct FvpCommandLine {
    pub arguments: FvpArguments,
    matches: ArgMatches,
}

impl FvpCommandLine {
    pub fn parse(name: &str, words: Vec<OsString>) -> Result<Self, clap::Error> {
        let matches = FvpArguments::command().bin_name(name).try_get_matches_from(words)?;
        Ok(Self { arguments: FvpArguments::from_arg_matches(&matches)?, matches })
    }

    fn positions(&self, id: &str) -> impl Iterator<Item = usize> {
        self.matches.indices_of(id).into_iter().flatten()
    }

    /// In the order given, since a later image overwrites an earlier one.
    pub fn images(&self) -> Vec<&Path> {
        let mut images: Vec<_> = self.positions("application").zip(&self.arguments.application).collect();
        images.extend(self.positions("bare_images").zip(&self.arguments.bare_images));
        images.sort();
        images.into_iter().map(|(_, image)| Path::new(file_name(image))).collect()
    }

    /// All but those that parameters name.
    pub fn named_files(&self) -> NamedFiles {
        let FvpArguments { config_file, data, array, .. } = &self.arguments;
        let files = NamedFiles::default().with(Use::Read, self.images()).with(Use::Read, config_file);
        let files = files.with(Use::Read, array.iter().map(|array| &array.path));
        self.arguments.outputs().name_files(files.with(Use::Given, data.iter().map(|data| &data.path)))
    }

    /// Those of `-C` and `-f` in the order given, since a later one wins.
    pub fn assignments(&self) -> Result<Vec<Assignment>, Error> {
        let mut found = Vec::new();
        for (position, text) in self.positions("parameter").zip(&self.arguments.parameter) {
            found.push((position, assignment(text, "-C".to_owned())?));
        }
        for (position, path) in self.positions("config_file").zip(&self.arguments.config_file) {
            let lines = parse_config(&files::read_format_1_text(path)?, path)?;
            found.extend(lines.into_iter().map(|line| (position, line)));
        }
        if let Some(directory) = &self.arguments.v_path {
            found.push((0, assignment(&format!("mps3_board.v_path={directory}"), "-V".to_owned())?));
        }
        found.sort_by_key(|(position, _)| *position);
        Ok(found.into_iter().map(|(_, assignment)| assignment).collect())
    }
}

/// Callers that use no shell pass their quotes along.
fn unquote(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

/// Drops the `cpu0=` or `mps4_board.subsystem.cpu0*=` before a file's name.
fn file_name(text: &str) -> &str {
    let is_in_instance = |c: char| c.is_ascii_alphanumeric() || "._-*[]".contains(c);
    let is_instance = |prefix: &str| (prefix.contains("cpu") || prefix == "*") && prefix.chars().all(is_in_instance);
    match text.split_once('=') {
        Some((prefix, file)) if is_instance(prefix) && !Path::new(text).exists() => unquote(file),
        _ => unquote(text),
    }
}

fn parse_transfer(text: &str) -> Result<FileAt, String> {
    let FileAt { path, place } = parse_file_at(unquote(text))?;
    let address = place.rsplit(':').next().unwrap_or_default();
    Ok(FileAt { path: file_name(&path.to_string_lossy()).into(), place: address.to_owned() })
}

fn assignment(text: &str, origin: String) -> Result<Assignment, Error> {
    let Some((name, value)) = text.split_once('=').filter(|(name, _)| !name.trim().is_empty()) else {
        let shown: String = text.chars().take(100).collect();
        return Err(Error::new(
            ErrorKind::Usage,
            format!("{origin}: `{}` is not of the form NAME=VALUE", shown.escape_debug()),
        ));
    };
    let name = name.trim().to_owned();
    let value = unquote(value.trim()).to_owned();
    Ok(Assignment { name, value, origin, is_listed_default: false })
}

fn parse_config(text: &str, path: &Path) -> Result<Vec<Assignment>, Error> {
    let mut assignments = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let (code, comment) = line.split_at(comment_start(line));
        if !code.trim().is_empty() {
            let found = assignment(code, format!("{}, line {}", path.display(), index + 1))?;
            let default = comment.split_once("default = '").and_then(|(_, rest)| rest.split('\'').next());
            let is_listed_default = default.is_some_and(|default| same_value(default, &found.value));
            assignments.push(Assignment { is_listed_default, ..found });
        }
    }
    Ok(assignments)
}

/// The first `#` that is not inside a quoted value.
fn comment_start(line: &str) -> usize {
    let first = line.find('#').unwrap_or(line.len());
    let after_quotes = || {
        let value = line[..first].split_once('=')?.1.trim_start();
        let quote = value.chars().next().filter(|first| matches!(first, '"' | '\''))?;
        let inside = first - value.len() + 1;
        let end = inside + line[inside..].find(quote)?;
        Some(line[end..].find('#').map_or(line.len(), |hash| end + hash))
    };
    after_quotes().unwrap_or(first)
}

/// Whether two spellings mean one value, as `0x10` and `16` do, or `true` and `1`.
pub fn same_value(left: &str, right: &str) -> bool {
    let number = |text| units::parse_number(text).or_else(|_| units::parse_switch(text).map(u64::from)).ok();
    left == right || number(left).is_some() && number(left) == number(right)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_file_keeps_what_is_quoted_and_drops_comments() {
        let text =
            "# head\n\n\ta.b = 1\t# note\nline=\"run -x #1 k=v\" # note\nc=16  # (int) default = '0x10' : x=y\nd=\n";
        let parsed = parse_config(text, Path::new("f")).unwrap();
        let found: Vec<_> = parsed.iter().map(|a| (a.name.as_str(), a.value.as_str(), a.is_listed_default)).collect();
        assert_eq!(found, [("a.b", "1", false), ("line", "run -x #1 k=v", false), ("c", "16", true), ("d", "", false)]);
        assert_eq!(parsed[1].origin, "f, line 4");
    }

    #[test]
    fn a_transfer_loses_its_instance_and_address_space() {
        let dump = parse_transfer("mps4_board.subsystem.cpu0=\"a@b c.bin\"@Memory:0x93000000,1024").unwrap();
        assert_eq!((dump.path.to_str(), dump.place.as_str()), (Some("a@b c.bin"), "0x93000000,1024"));
        assert_eq!(file_name("build/cpu=m55/app.elf"), "build/cpu=m55/app.elf");
    }
}
