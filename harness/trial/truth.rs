//! What the target says of its own threads. It never comes from our reader.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Truth {
    pub threads: Vec<Thread>,
    /// The stacks that busy and short-lived threads can have.
    pub possible: Vec<Possible>,
    /// Whether threads come and go.
    pub transient: bool,
    pub tasks: Vec<String>,
    pub harm: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The rig holds it at `frames`.
    Parked,
    /// Its stack is any of the possible ones.
    Busy,
    /// The scenario's own code started it. It was at `frames`, and may have moved on.
    Other,
    /// It ended without telling Python.
    Gone,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Thread {
    pub kind: Kind,
    pub name: Option<String>,
    pub ident: u64,
    /// As seen from outside its PID namespace, and from inside.
    pub tids: Vec<u32>,
    /// Leaf first.
    pub frames: Vec<Frame>,
}

/// The target sends it as a list of these four.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Frame {
    pub function: String,
    pub qualname: String,
    pub file: String,
    pub line: Option<i64>,
}

/// A stack whose leaf may be at any of `lines`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Possible {
    pub frames: Vec<Frame>,
    pub lines: Vec<i64>,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{} ({}{line})", self.function, self.file)
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let tid = self.tids.first().map(|tid| format!(" {tid}")).unwrap_or_default();
        let name = self.name.as_ref().map(|name| format!(" \"{name}\"")).unwrap_or_default();
        write!(f, "thread{tid}{name}")
    }
}
