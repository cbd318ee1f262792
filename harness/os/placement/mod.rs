//! Which cores a new process runs on, and how its address space is laid out. Its descendants inherit both.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

pub use native::{Cores, can_choose_layout, cores_to_choose_from, set_layout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// The same addresses in every launch.
    Fixed,
    /// Each new mapping lies above the earlier ones, and not below them.
    BottomUp,
}

impl Layout {
    /// Its flag for Linux's `personality`.
    pub fn personality(self) -> u32 {
        const ADDR_NO_RANDOMIZE: u32 = 0x4_0000;
        const ADDR_COMPAT_LAYOUT: u32 = 0x20_0000;
        match self {
            Self::Fixed => ADDR_NO_RANDOMIZE,
            Self::BottomUp => ADDR_COMPAT_LAYOUT,
        }
    }
}
