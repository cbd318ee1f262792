//! Standard output and standard error. A closed pipe is no error: its reader has seen enough.

use crate::output::report::github;
use crate::trial::model::Outcome;
use anstream::{AutoStream, ColorChoice};
use latchrig_base::error::{Context, Error, Result};
use latchrig_base::text::printable;
use latchrig_base::values::from_word;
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
            write(&painted(shown(&text())))
        }
    }

    /// A line for a person, never part of the answer.
    pub fn note(self, line: &str) {
        let _ = writeln!(std::io::stderr(), "{}", shown(line));
    }

    /// A line that the CI system is meant to act on. It reads both streams.
    pub fn instruct_runner(self, line: &str) {
        let line = line.replace("##[", "##\\[") + "\n";
        let _ = if self.json { std::io::stderr().write_all(line.as_bytes()).is_ok() } else { write(&line).is_ok() };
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

fn shown(text: &str) -> String {
    github::disarm(&printable(text))
}

/// Colour only repeats what capitals already say: that an outcome is unexpected.
fn painted(text: String) -> String {
    if AutoStream::choice(&std::io::stdout()) == ColorChoice::Never {
        return text;
    }
    let paint = |piece: &str| match piece.trim_end() {
        word if (4..16).contains(&word.len())
            && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'-')
            && from_word::<Outcome>(&word.to_lowercase()).is_ok() =>
        {
            format!("\x1b[1;31m{word}\x1b[0m{}", &piece[word.len()..])
        }
        _ => piece.to_owned(),
    };
    text.split_inclusive([' ', '\n']).map(paint).collect()
}

fn write(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.doing("write to standard output"),
    }
}
