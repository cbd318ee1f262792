//! The thread that holds the GIL is marked, and no other.

use crate::judge::claims::{self, Flag};
use crate::judge::verdict::Verdict;
use crate::model::{Claim, Defect};
use crate::recording::{Attach, Terms};

const HOLDS_GIL: Flag =
    Flag { is_set: |details| details.holds_gil, invented: Defect::InventedGil, missed: Defect::MissingGil };

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::Gil, terms, attach, |_, threads| HOLDS_GIL.judge(threads))
}
