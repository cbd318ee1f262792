//! macOS has no mount namespaces, so nothing is confined there.

use super::Confinement;
use crate::error::{Error, Result};
use std::path::Path;

pub const NEEDS: &str = "that needs Linux";

pub enum Mounts {}

impl Mounts {
    pub fn plan(_: &Confinement, _own_folder: &Path, _working_folder: &Path) -> Result<Self> {
        Err(Error::unable("macOS has no mount namespaces"))
    }

    pub fn enter(&mut self) -> std::io::Result<()> {
        match *self {}
    }
}
