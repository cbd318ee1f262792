//! macOS has no affinity masks and no personalities, so there is nothing to choose.

use super::Layout;
use std::process::Command;

pub struct Cores;

pub fn cores_to_choose_from() -> usize {
    0
}

pub fn can_choose_layout() -> bool {
    false
}

pub fn set_layout(_: &mut Command, _: Layout) {}

impl Cores {
    pub fn restrict(_: &mut Command, _number: usize, _seed: u64) -> Self {
        Self
    }

    pub fn lift(&self, _root: u32) {}
}

/// macOS lets no thread choose its core, so this does nothing.
pub struct CoreRotation;

impl CoreRotation {
    pub fn of_this_thread() -> Self {
        Self
    }

    pub fn move_to_next_core(&mut self) {}
}
