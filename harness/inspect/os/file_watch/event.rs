//! What a watch reports, on every system.

use std::path::PathBuf;

#[derive(Clone)]
pub enum FileEvent {
    Read(PathBuf),
    /// Closed after it was open for reading only. A file that is empty, or only mapped, has no other event.
    Closed(PathBuf),
    Written(PathBuf),
    /// Closed after it was open for writing. A write through a mapping has no other event.
    ClosedWritable(PathBuf),
    /// Made, or renamed to this path.
    Created(PathBuf),
    Renamed(PathBuf),
    Deleted(PathBuf),
    /// The kernel's queue was full, and some events are lost.
    Overflow,
}

/// How many system calls a process has made, with the children that it has reaped.
#[derive(Clone, Copy, PartialEq)]
pub struct IoCalls {
    pub reads: u64,
    pub writes: u64,
}
