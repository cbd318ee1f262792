//! Chaos: changes to the scheduling, hashing and memory layout of a launch that make rare races frequent.
//!
//! `choices` is what a launch does, `active` does it, and `tally` says which choices went with failures. The part that
//! runs inside each Python is in `fixtures/chaos/`.

mod active;
mod choices;
mod tally;

pub use active::{ActiveChaos, Applied, CHOICES_VARIABLE, FOLDER_VARIABLE, HOOK};
pub use choices::{Chaos, Choices};
pub use tally::Tally;
