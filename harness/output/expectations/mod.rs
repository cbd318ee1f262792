//! The file that a gate compares a run with: the known failures, and the cases that ran when it was written.

mod coverage;
mod entry;
mod file;
mod gate;
mod update;
mod verdict;

pub use entry::Kind;
pub use file::Expectations;
pub use gate::subject_problem;
pub use update::{Attempt, update};
