//! What a confinement is asked to allow.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// What a confined process finds and may do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Confinement {
    /// A folder that it must be able to write in, beside its working folder and the usual places.
    pub project: Option<PathBuf>,
    /// Files and folders that it gets as they are, read-only. The kernel aligns a large mapping of a file differently
    /// through an overlay, which moves the holes in the address space that a fault may depend on.
    pub without_overlay: Vec<PathBuf>,
    /// Files that it finds with other contents, or with `None` does not find. The paths are absolute.
    pub edits: BTreeMap<PathBuf, Option<Vec<u8>>>,
    /// Whether it may reach servers outside its launch, by the network or by Unix sockets.
    pub allows_network: bool,
    /// Whether it mounts file systems in a namespace of its own.
    pub allows_mounts: bool,
}
