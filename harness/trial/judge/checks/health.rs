//! The target answers after the attach, and its own health checks find nothing amiss, such as a lost signal.

use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::Fault;
use crate::trial::recording::{Attach, JudgeConfig, Window};

pub fn check(_: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    let mut reports = attach.windows.iter().filter_map(Window::truth_after).peekable();
    reports.peek()?;
    Some(reports.find_map(|truth| truth.harm.clone()).map(Fault::Reported).map(Objection::harm).into())
}
