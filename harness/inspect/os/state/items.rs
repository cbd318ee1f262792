//! The text of an aspect: a line for each item, with its name, a tab, and its value.

use crate::os::Thread;

/// The value for a thread that ended before it could be asked.
pub const UNKNOWN: &str = "unknown";

pub fn per_thread(threads: &[Thread], value: impl Fn(&Thread) -> String) -> String {
    threads.iter().map(|thread| format!("thread {}\t{}\n", thread.tid, value(thread))).collect()
}
