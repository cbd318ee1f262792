//! How a command ends.

use std::process::ExitCode;

/// The exit status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    AsExpected = 0,
    Unexpected = 1,
    BadInput = 2,
    CouldNotRun = 3,
    Interrupted = 130,
}

impl Exit {
    /// `git bisect run` reads every status from 1 to 127 as "bad", except 125.
    pub fn status(self, for_git_bisect: bool) -> ExitCode {
        ExitCode::from(match self {
            Self::CouldNotRun if for_git_bisect => 125,
            Self::BadInput if for_git_bisect => 128,
            _ => self as u8,
        })
    }
}
