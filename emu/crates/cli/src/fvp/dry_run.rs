//! For the fuzzer: all that is done with an FVP's command line before an image, a port or an output file is opened.

use emu_base::{Error, ErrorKind};
use emu_session::Config;

use super::{FvpCommandLine, FvpModel, configure};

pub fn listing(name: &str) -> Result<String, Error> {
    FvpModel::named(name).map(configure::listing)
}

pub fn config(name: &str, words: &[String]) -> Result<Config, Error> {
    let command_line = FvpCommandLine::parse(name, words.iter().map(Into::into).collect());
    let command_line = command_line.map_err(|error| Error::new(ErrorKind::Usage, error))?;
    let (settings, _) = configure::configure(FvpModel::named(name)?, &command_line.assignments()?)?;
    Ok(settings.config(&command_line))
}
