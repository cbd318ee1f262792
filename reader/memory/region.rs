//! Ranges of an address space.

use serde::{Deserialize, Serialize};

pub(crate) const PAGE: u64 = 4096;

/// One mapping of an address space.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "these are the columns of /proc/PID/maps")]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    pub offset: u64,
    /// Equal for mappings of one file, and 0 for anonymous memory.
    pub file_id: u64,
    pub path: String,
}

impl Region {
    /// The last part of the path, without the kernel's ` (deleted)`.
    pub fn file_name(&self) -> &str {
        let path = self.path.strip_suffix(" (deleted)").unwrap_or(&self.path);
        path.rsplit('/').next().unwrap_or(path)
    }

    /// Such as `r-xp`.
    pub fn permissions(&self) -> String {
        let flag = |set, letter| if set { letter } else { '-' };
        let sharing = if self.shared { 's' } else { 'p' };
        [flag(self.readable, 'r'), flag(self.writable, 'w'), flag(self.executable, 'x'), sharing].iter().collect()
    }

    pub(crate) fn len(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

/// The region that holds `address`, among regions in address order.
pub(crate) fn region_at(regions: &[Region], address: u64) -> Option<&Region> {
    regions.get(regions.partition_point(|region| region.end <= address)).filter(|region| region.start <= address)
}

/// Puts regions that came from a file in address order, without those that are empty or overlap an earlier one.
pub(crate) fn tidy(mut regions: Vec<Region>) -> Vec<Region> {
    regions.retain(|region| region.start < region.end);
    regions.sort_by_key(|region| region.start);
    regions.dedup_by(|next, kept| next.start < kept.end);
    regions
}

/// A range of the target's memory. It has the layout of `struct iovec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Span {
    pub address: u64,
    pub len: u64,
}

impl Span {
    pub(crate) fn end(self) -> u64 {
        self.address.saturating_add(self.len)
    }
}
