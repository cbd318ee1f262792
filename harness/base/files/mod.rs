//! Writing files without losing one.

pub mod outputs;
mod writing;

pub use writing::{PendingFile, is_stream, lock_for_update, write_atomically};
