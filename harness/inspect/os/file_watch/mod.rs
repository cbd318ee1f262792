//! Which files are read and written, seen from outside the processes that do it.

mod event;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

pub use event::{FileEvent, IoCalls};
pub use native::{FileWatch, OpenWatch, io_calls};
