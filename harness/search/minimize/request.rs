//! What the user asks of a reduction.

use crate::trial::interpreter::{Spec, Supplier};
use std::path::Path;
use std::time::Duration;

pub struct Request<'a> {
    pub bundle: &'a Path,
    pub out: Option<&'a Path>,
    /// In place of the bundle's.
    pub python: Option<&'a Spec>,
    pub subject: Option<&'a str>,
    pub timeout: Option<Duration>,
    /// The command with its secrets, which the bundle has redacted.
    pub command: Option<&'a [String]>,
    pub budget: Duration,
    pub jobs: usize,
    /// Whether the user lets reduced programs reach servers outside their launch.
    pub allow_network: bool,
    /// Whether the user lets reduced programs run without confinement.
    pub unconfined: bool,
    pub supplier: &'a Supplier,
    pub note: &'a dyn Fn(&str),
}

impl Request<'_> {
    /// Whether its launches reach no server but their own.
    pub fn is_offline(&self) -> bool {
        !self.allow_network && !self.unconfined
    }
}
