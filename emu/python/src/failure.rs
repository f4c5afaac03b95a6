//! An error on its way to becoming an exception. It can be made without the GIL.

use std::any::Any;

use pyo3::prelude::*;

pub struct Failure {
    /// As `ErrorKind` spells it, or `Internal`.
    kind: String,
    text: String,
    message: String,
    help: Option<String>,
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new("Usage", message.into())
    }

    pub fn internal(problem: &str) -> Self {
        Self::new("Internal", format!("internal error, which is a bug in emu: {problem}"))
    }

    pub fn of_panic(panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::internal(text.unwrap_or("a panic"))
    }

    fn new(kind: &str, message: String) -> Self {
        Self { kind: kind.to_owned(), text: message.clone(), message, help: None }
    }
}

impl From<emu::Error> for Failure {
    fn from(error: emu::Error) -> Self {
        Self {
            kind: format!("{:?}", error.kind()),
            text: error.to_string(),
            message: error.message().to_owned(),
            help: error.help().map(str::to_owned),
        }
    }
}

impl From<Failure> for PyErr {
    fn from(Failure { kind, text, message, help }: Failure) -> Self {
        Python::attach(|py| {
            let errors = py.import("corstone_emu._errors");
            let exception = errors.and_then(|errors| errors.call_method1("from_native", (kind, text, message, help)));
            exception.map_or_else(|error| error, PyErr::from_value)
        })
    }
}

pub fn parse_code(name: String) -> Result<emu::Code, Failure> {
    name.clone().try_into().map_err(|problem| Failure::usage(format!("cannot allow `{name}`: {problem}")))
}
