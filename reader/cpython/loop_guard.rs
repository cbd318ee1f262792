//! Notices a loop in a linked list.

use crate::{Error, Result};

/// It does not remember the list (Brent's method).
pub(super) struct LoopGuard {
    what: &'static str,
    marker: u64,
    steps: u64,
}

impl LoopGuard {
    pub fn new(what: &'static str) -> Self {
        Self { what, marker: 0, steps: 0 }
    }

    #[inline]
    pub fn visit(&mut self, address: u64) -> Result<()> {
        if address == self.marker {
            return Err(Error::Inconsistent { what: self.what, address });
        }
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.marker = address;
        }
        Ok(())
    }
}
