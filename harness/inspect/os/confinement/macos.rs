//! macOS has no namespaces, so nothing is confined there.

use super::Confinement;
use latchrig_base::error::{Error, Result};
use std::path::Path;
use std::process::Command;

pub const NEEDS: &str = "that needs Linux";

pub enum Sandbox {}

impl Sandbox {
    pub fn plan(_: &Confinement, _own_folder: &Path, _working_folder: &Path) -> Result<Self> {
        Err(Error::unable("macOS has no namespaces"))
    }

    pub fn enter(&mut self) -> std::io::Result<()> {
        match *self {}
    }
}

pub fn join_network_of(_pid: u32, _: &mut Command) {}
