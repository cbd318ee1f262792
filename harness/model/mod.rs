//! Plain data that the other modules share. Nothing here starts a process or reads a file.

mod program;
pub mod step;

pub use program::{CommandProgram, PYTHON, Program, Script, ScriptProgram};
pub use step::{Effect, Need, Step};
