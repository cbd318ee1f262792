//! What is specific to CPython: finding the runtime, its layouts, and walking threads, frames and code.

mod activations;
mod code;
mod compiled;
mod frames;
mod heap;
mod layout;
mod lines;
mod locals;
mod loop_guard;
mod names;
mod objects;
mod offsets;
mod opcodes;
mod scan;
mod survey;
mod values;
mod version;
mod walk;

pub(crate) use activations::Evaluations;
pub(crate) use code::{Functions, Location};
pub(crate) use compiled::restore_compiled_lines;
pub(crate) use frames::{MAX_FRAMES, RawFrame};
pub(crate) use heap::{GreenletSearch, Heap};
pub(crate) use locals::{MAX_OBJECTS, read_locals};
pub(crate) use objects::Objects;
pub(crate) use survey::live_runtimes;
pub use survey::{Candidate, Role, survey};
pub use version::Version;
pub(crate) use walk::{ListCheck, ThreadState, Walker};
