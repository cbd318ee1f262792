//! What a survey says of one mapping.

use crate::cpython::Version;
use crate::memory::Region;
use serde::Serialize;
use std::fmt;

/// What a candidate mapping turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// A runtime that is initialized and owns its interpreters.
    Live,
    /// A loaded runtime that has not been started, runs no Python code yet, or has been finalized.
    Dormant,
    /// Part or all of a Python binary, mapped as a file and not loaded.
    Fragment,
    /// Something that only has the name or the marks of Python.
    Decoy,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Live => "live",
            Self::Dormant => "dormant",
            Self::Fragment => "fragment",
            Self::Decoy => "decoy",
        })
    }
}

/// A mapping that some reader could take for the Python runtime.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// What it is.
    pub role: Role,
    /// Why, in words that hold no address.
    pub evidence: String,
    /// Its first mapping.
    pub region: Region,
    /// The end of its last mapping.
    pub end: u64,
    /// Where its runtime is, or where a reader that took it for an image would look for one.
    pub runtime: Option<u64>,
    /// What lies there, in words that hold no address.
    pub found_there: Option<String>,
    /// Its version, if its memory shows one.
    pub python: Option<Version>,
    /// The offsets of its structures, by name.
    #[serde(skip)]
    pub offsets: Vec<(String, u64)>,
}
