//! Results, for people.

mod progress;
pub mod terminal;

pub use progress::Progress;
