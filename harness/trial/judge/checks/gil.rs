//! The thread that holds the GIL is marked, and no other.

use crate::trial::judge::claims::{self, Flag};
use crate::trial::judge::verdict::Verdict;
use crate::trial::model::{Claim, Defect};
use crate::trial::recording::{Attach, JudgeConfig};

const HOLDS_GIL: Flag =
    Flag { is_set: |details| details.holds_gil, invented: Defect::InventedGil, missed: Defect::MissingGil };

pub fn check(config: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::Gil, config, attach, |_, threads| HOLDS_GIL.judge(threads))
}
