//! A thread that is on a core, or waits for one, is shown as running. One that sleeps is shown as idle.

use crate::judge::claims::{self, Flag};
use crate::judge::verdict::Verdict;
use crate::model::Claim;
use crate::recording::{Attach, Terms};

const IS_RUNNING: Flag = Flag {
    is_set: |details| details.is_running,
    invented: "an idle thread is shown as running",
    missed: "a running thread is shown as idle",
};

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::Activity, terms, attach, |_, threads| IS_RUNNING.judge(threads))
}
