//! Waiting for one of several descriptors.

use super::interrupt;
use latchrig_base::error::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::BorrowedFd;
use std::time::Instant;

/// The index of the first of `sources` that has something to read, or `None` at the deadline. It stops at Ctrl-C.
pub fn first_readable(sources: &[BorrowedFd], deadline: Instant) -> Result<Option<usize>> {
    let mut polled: Vec<_> = sources.iter().map(|&source| PollFd::new(source, PollFlags::POLLIN)).collect();
    loop {
        interrupt::check()?;
        let left = deadline.saturating_duration_since(Instant::now());
        let millis = left.min(interrupt::POLL).as_micros().div_ceil(1000) as u16;
        match poll(&mut polled, PollTimeout::from(millis)) {
            Ok(0) if left.is_zero() => return Ok(None),
            Ok(0) | Err(Errno::EINTR) => {}
            ready => {
                return ready.map(|_| polled.iter().position(|fd| fd.any() != Some(false))).doing("wait for a process");
            }
        }
    }
}
