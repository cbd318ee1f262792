//! The layouts that an address space can be given.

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
