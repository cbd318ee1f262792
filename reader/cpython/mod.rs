//! What is specific to CPython: finding the runtime, its layouts, and walking threads, frames and code.

mod code;
mod frames;
mod layout;
mod lines;
mod names;
mod objects;
mod offsets;
mod opcodes;
mod scan;
mod survey;
mod version;
mod walk;

pub(crate) use code::{Functions, Location};
pub(crate) use survey::live_runtimes;
pub use survey::{Candidate, Role, survey};
pub use version::Version;
pub(crate) use walk::{Conditions, ThreadState, Walker};
