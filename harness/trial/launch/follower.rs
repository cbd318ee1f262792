//! Following a program from one opportunity to attach to the next. This is all that differs between kinds of program.

use super::channel::Mode;
use super::flow::Flow;
use super::target::Launch;
use crate::trial::recording::TruthSource;
use std::time::Duration;

pub enum Opportunity {
    /// The target and its workers have reported their threads, and wait.
    Checkpoint { mode: Mode, is_final: bool },
    /// This process is running, and does not wait for the subject.
    InPassing { pid: u32, truth_source: TruthSource },
}

pub trait Follower {
    /// Lets the program run until the subject can attach. `None` once the program has come to a good end.
    fn next(&mut self, launch: &mut Launch) -> Flow<Option<Opportunity>>;

    /// Whether the process of the last opportunity in passing ends within `patience`, or goes on to another program.
    fn is_ending(&mut self, launch: &mut Launch, patience: Duration) -> Flow<bool>;
}
