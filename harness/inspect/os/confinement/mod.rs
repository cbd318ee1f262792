//! Confinement: a process sees the user's files as they are, and whatever it writes is thrown away when it ends. It
//! reaches no server and no process outside its own launch.
//!
//! It guards against accidents, such as a program with a line missing. It is no barrier to a program that means harm.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;
mod settings;

pub use native::join_network_of;
pub(super) use native::{NEEDS, Sandbox};
pub use settings::Confinement;
