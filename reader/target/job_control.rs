//! Keeps Ctrl-Z from stopping the reader while it holds a target, which would stop the target for as long.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

/// Each pause in this process holds it for reading.
static PAUSES: RwLock<()> = RwLock::new(());

/// While this lives, [`StopsDeferred::admit`] lets no signal in, on any thread.
pub(super) struct PauseInProgress {
    _guard: RwLockReadGuard<'static, ()>,
}

impl PauseInProgress {
    pub fn new() -> Self {
        Self { _guard: PAUSES.read().unwrap_or_else(PoisonError::into_inner) }
    }
}

/// While this lives, the terminal's stop signals wait, for this thread and for those that it starts.
pub(crate) struct StopsDeferred {
    earlier_mask: Option<SigSet>,
}

impl StopsDeferred {
    pub fn new() -> Self {
        Self { earlier_mask: stop_signals().thread_swap_mask(SigmaskHow::SIG_BLOCK).ok() }
    }

    /// Lets a waiting signal take effect, unless a target is paused at this moment.
    pub fn admit(&self) {
        if let (Ok(_no_pause), Some(mask)) = (PAUSES.try_write(), self.earlier_mask) {
            _ = mask.thread_set_mask();
            _ = stop_signals().thread_block();
        }
    }
}

impl Drop for StopsDeferred {
    fn drop(&mut self) {
        _ = self.earlier_mask.map(|mask| mask.thread_set_mask());
    }
}

fn stop_signals() -> SigSet {
    Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU
}
