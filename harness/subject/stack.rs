//! What a subject says that it saw.

use serde::Serialize;
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stack {
    pub tid: Option<u64>,
    pub name: Option<String>,
    /// Leaf first.
    pub frames: Vec<Frame>,
    /// In how many samples.
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Frame {
    /// The plain name or the qualified one.
    pub function: String,
    pub qualname: Option<String>,
    /// `None` if the format has no place for it.
    pub file: Option<String>,
    pub line: Option<i64>,
    /// Whether the format has a place for a line, so that to give none is to say that there is none.
    #[serde(skip)]
    pub speaks_of_line: bool,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{} ({}{line})", self.function, self.file.as_deref().unwrap_or_default())
    }
}
