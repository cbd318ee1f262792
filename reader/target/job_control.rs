//! Keeps Ctrl-Z from stopping the reader while it holds a target, which would stop the target for as long.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// While this lives, the terminal's stop signals wait, for this thread and for those that it starts.
pub(super) struct StopsDeferred(Option<SigSet>);

impl StopsDeferred {
    pub fn new() -> Self {
        let stops = Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU;
        Self(stops.thread_swap_mask(SigmaskHow::SIG_BLOCK).ok())
    }
}

impl Drop for StopsDeferred {
    fn drop(&mut self) {
        _ = self.0.map(|mask| mask.thread_set_mask());
    }
}
