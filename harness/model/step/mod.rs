//! The steps of a scenario.
//!
//! To add one, give it a variant in `definition.rs` and a row in `kinds.rs`, and write the function of the same name in
//! `fixtures/target/`, with its short form in `fixtures/repro/rig.py`. Parsing, the schema, `list --steps` and the generated program follow from those.

mod definition;
mod kinds;

pub use definition::{Effect, Launch, Need, Placement, Step};
pub use kinds::{KINDS, Kind, Otherwise, Parameter, Type};
