//! Which cores a new process runs on, and how its address space is laid out. Its descendants inherit both.

mod layout;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

pub use layout::Layout;
#[cfg(target_os = "linux")]
pub(super) use native::affinity;
pub use native::{CoreRotation, Cores, can_choose_layout, cores_to_choose_from, set_layout};
