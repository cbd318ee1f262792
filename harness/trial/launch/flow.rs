//! How a trial ends early.

use crate::trial::recording::TargetEvent;
use latchrig_base::error::Error;

pub enum Stop {
    /// The target failed, and that is yet to be recorded.
    Target(Box<TargetEvent>),
    /// The judge has found a failure in what was recorded.
    Judged,
    Error(Error),
}

pub type Flow<T> = std::result::Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<TargetEvent> for Stop {
    fn from(event: TargetEvent) -> Self {
        Self::Target(Box::new(event))
    }
}
