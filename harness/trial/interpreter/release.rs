//! A release of CPython as a spec names it, such as `conda:3.14.7t`.

use super::{Interpreter, Origin};
use latchrig_base::values::word;
use latchrig_base::version::Version;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    /// `uv` and `conda` install. The others, and none, look on the machine.
    pub origin: Option<Origin>,
    pub version: Version,
    pub flags: String,
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let origin = self.origin.map(|origin| word(&origin) + ":").unwrap_or_default();
        write!(f, "{origin}{}{}", self.version, self.flags)
    }
}

impl Release {
    pub fn describes(&self, interpreter: &Interpreter) -> bool {
        self.origin.is_none_or(|origin| origin == interpreter.origin)
            && interpreter.version.is_within(&self.version)
            && interpreter.flags() == self.flags
    }
}
