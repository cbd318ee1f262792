//! What was seen of a target that did not get to its end.

use crate::model::Phase;
use crate::os::Ending;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TargetFailure {
    pub phase: Phase,
    pub event: TargetEvent,
    /// The crash that led to it, if one was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crash: Option<CrashSummary>,
    /// Why no crash was seen, or how watching for one may have changed the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watch_notes: Vec<String>,
    /// Whether the watch was seen to change something that a program can notice.
    #[serde(default)]
    pub watch_interfered: bool,
}

/// A crash, in words.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct CrashSummary {
    /// One sentence that says what crashed and where, and then a line for each further fact.
    pub lines: Vec<String>,
    /// For a signature.
    pub place: Option<String>,
    /// The program's own innermost Python function, where faulthandler could show it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub python_function: Option<String>,
    /// Whether a signal handler of the process saw the fault first.
    #[serde(default)]
    pub was_handled: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TargetEvent {
    /// The process that we started ended, with a failure or before its last checkpoint.
    Ended {
        ending: Ending,
        /// A test runner names the tests that failed here.
        #[serde(default)]
        stdout: String,
        stderr: String,
        /// A line for each time that the handler of a fatal signal was replaced.
        handler_takeovers: Vec<String>,
    },
    /// A worker that was at a checkpoint closed its channel.
    WorkerVanished { pid: u32 },
    /// A process of a command was killed by a fault.
    WorkerCrashed {
        pid: u32,
        signal: i32,
        command: String,
        /// How the command itself ended, if it had.
        command_ending: Option<Ending>,
    },
    /// It used up its time. This is the diagnosis.
    Hung { message: String, place: Option<String>, findings: Vec<String> },
    /// A line that a command printed matches the scenario's `fail_on`.
    OutputMatched { pattern: String, line: String },
    /// What came over the channel is no message.
    Garbled { problem: String },
    /// The scenario's precondition did not come about.
    Unmet { reason: String },
    /// The case turned out to need something that this machine lacks.
    Skipped { reason: String },
}
