//! A thread that is on a core, or waits for one, is shown as running. One that sleeps is shown as idle.

use crate::trial::judge::claims::{self, Flag};
use crate::trial::judge::verdict::Verdict;
use crate::trial::model::{Claim, Defect};
use crate::trial::recording::{Attach, JudgeConfig};

const IS_RUNNING: Flag =
    Flag { is_set: |details| details.is_running, invented: Defect::IdleShownRunning, missed: Defect::RunningShownIdle };

pub fn check(config: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::Activity, config, attach, |_, threads| IS_RUNNING.judge(threads))
}
