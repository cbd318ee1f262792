//! The steps of a scenario.
//!
//! To add one, give it a variant in `definition.rs` and a row in `kinds.rs`, and write the function of the same name in
//! `fixtures/target/latchrig_target/steps/`. Parsing, the schema, `list --steps`, the generated program and its
//! reproducer follow from those.

mod definition;
mod kinds;

pub use definition::{Effect, Need, RelaunchMethod, Step};
pub use kinds::{KINDS, Kind, Otherwise, Parameter, Type};
