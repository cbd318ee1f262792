//! Reading an address space: the interface, its plain data, and the batching of reads.

mod batch;
mod fields;
mod passes;
mod region;
mod registers;
mod target;

pub(crate) use fields::{Fields, TAG_BITS};
pub(crate) use passes::{Memory, View};
pub(crate) use region::{PAGE, region_at, tidy};
pub use region::{Region, Span};
pub(crate) use registers::Architecture;
pub use registers::Registers;
#[cfg(target_os = "linux")]
pub(crate) use target::read_each;
pub use target::{OsThread, Target};
pub(crate) use target::{downcast, open_regular, read_array, read_in_parts, read_vec};
