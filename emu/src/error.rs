//! Why something could not be done.

use std::fmt;

use emu_base::ErrorKind;

/// Why something could not be done, in words for the person who reads the test's failure.
#[derive(Clone)]
pub struct Error(emu_base::Error);

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(emu_base::Error::new(kind, message))
    }

    /// A `From` would make the inner type part of the interface.
    pub(crate) fn wrap(error: emu_base::Error) -> Self {
        Self(error)
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// What went wrong, without the advice.
    pub fn message(&self) -> &str {
        &self.0.finding().message
    }

    /// What to do about it, if that is known.
    pub fn help(&self) -> Option<&str> {
        self.0.finding().help.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `unwrap` and `?` in a test show this form, so it keeps the message's lines.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
