//! Which files are read and written, seen from outside the processes that do it.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

pub use native::FileWatch;

use std::path::PathBuf;

#[cfg_attr(target_os = "macos", expect(dead_code, reason = "macOS reports no events"))]
pub enum FileEvent {
    Read(PathBuf),
    Written(PathBuf),
    Created(PathBuf),
    /// The kernel's queue was full, and some events are lost.
    Overflow,
}
