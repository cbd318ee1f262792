//! Standard output and standard error. A closed pipe is no error: its reader has seen enough.

use crate::error::{Context, Error, Result};
use crate::text::printable;
use serde::Serialize;
use std::io::{ErrorKind, Write};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// The command's answer, in the form that was asked for.
    pub fn answer(self, document: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.json {
            write(&(serde_json::to_string(document).doing("write JSON")? + "\n"))
        } else {
            write(&printable(&text()))
        }
    }

    /// A line for a person, never part of the answer.
    pub fn note(self, line: &str) {
        let _ = writeln!(std::io::stderr(), "{}", printable(line));
    }

    pub fn error(self, error: &Error) {
        self.note(&format!("error: {error}"));
        if let Some(help) = &error.help {
            self.note(&format!("help: {help}"));
        }
        if self.json {
            self.error_document(error);
        }
    }

    pub fn error_document(self, error: &Error) {
        let error = serde_json::json!({"kind": error.kind, "message": error.message, "help": error.help});
        let _ = self.answer(&serde_json::json!({ "error": error }), String::new);
    }
}

fn write(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.doing("write to standard output"),
    }
}
