//! A bundle's `repro.py`: a short script, written for one failure, that needs only Python and the subject.
//!
//! It has the target's code, the tool's command and one assertion. It is not a second harness: where no single assertion
//! can show the failure, the script still runs both, prints what was expected, and exits with 2.

mod alone;
mod assertion;
mod attached;
mod chaos;
mod frames;
mod launch;
mod phrases;
mod process;
mod python;
mod rig;
mod script;
mod situation;
mod steps;
mod supplies;
mod target;
mod tool;

pub use assertion::expectation;
pub use script::write;
pub use situation::{Paths, Situation};
