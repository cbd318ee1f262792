//! A thread that is on a core, or waits for one, is shown as running. One that sleeps is shown as idle.

use crate::judge::claims::{self, Flag};
use crate::judge::verdict::Verdict;
use crate::model::{Claim, Defect};
use crate::recording::{Attach, Terms};

const IS_RUNNING: Flag =
    Flag { is_set: |details| details.is_running, invented: Defect::IdleShownRunning, missed: Defect::RunningShownIdle };

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::Activity, terms, attach, |_, threads| IS_RUNNING.judge(threads))
}
