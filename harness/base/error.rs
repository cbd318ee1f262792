//! Why a command could not do its work. A failure of a subject or a target is an outcome, never an error.

use std::fmt::Display;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

pub const NOT_INSTALLED: &str = "not-installed";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The user's arguments or files are at fault.
    Input,
    /// The machine lacks or refuses something.
    Unable,
    Interrupted,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub cause: Cause,
    /// A stable name for scripts.
    pub kind: &'static str,
    pub message: String,
    pub help: Option<String>,
}

impl Error {
    pub fn input(message: impl Display) -> Self {
        Self { cause: Cause::Input, kind: "input", message: message.to_string(), help: None }
    }

    pub fn unable(message: impl Display) -> Self {
        Self { cause: Cause::Unable, kind: "unable", message: message.to_string(), help: None }
    }

    /// Something that `--install` would supply.
    pub fn not_installed(what: &str) -> Self {
        Self { kind: NOT_INSTALLED, ..Self::unable(format!("needs {what}")).help("add `--install`".to_owned()) }
    }

    pub fn interrupted() -> Self {
        Self { cause: Cause::Interrupted, kind: "interrupted", message: "interrupted".into(), help: None }
    }

    /// The same error, as the machine's fault.
    pub fn into_unable(self) -> Self {
        Self { cause: if self.cause == Cause::Input { Cause::Unable } else { self.cause }, ..self }
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<Option<String>>) -> Self {
        self.help = help.into().or(self.help);
        self
    }

    /// The message and its remedy on one line.
    pub fn with_remedy(&self) -> String {
        self.help.as_ref().map_or_else(|| self.message.clone(), |help| format!("{}; {help}", self.message))
    }
}

impl From<latchrig_reader::Error> for Error {
    fn from(error: latchrig_reader::Error) -> Self {
        let cause = if matches!(error, latchrig_reader::Error::File { .. }) { Cause::Input } else { Cause::Unable };
        Self { cause, kind: error.kind(), message: error.to_string(), help: error.help().map(String::from) }
    }
}

/// Says what we were doing when the system refused.
pub trait Context<T> {
    fn doing(self, action: &str) -> Result<T>;
    fn on(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn doing(self, action: &str) -> Result<T> {
        self.map_err(|error| Error::unable(format!("cannot {action}: {error}")))
    }

    fn on(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::unable(format!("cannot {action} {}: {error}", path.display())))
    }
}
