//! Scenarios: what a target does before a subject attaches to it.

pub mod catalog;
mod command;
mod definition;
mod file;
mod matrix;
mod reading;
mod script;
pub mod source;
mod step_syntax;
#[cfg(test)]
mod tests;
mod validation;

pub use definition::{Expect, Racy, Scenario};
pub use file::ScenarioFile;
