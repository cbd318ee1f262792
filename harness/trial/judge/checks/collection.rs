//! A garbage collection is shown while one is under way, and only then. A tool need not say which thread runs it.

use crate::trial::judge::claims;
use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::{Claim, Defect};
use crate::trial::recording::{Attach, JudgeConfig};

pub fn check(config: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    let is_process_marked = attach.stacks().is_some_and(|answer| answer.is_collecting);
    claims::check(Claim::Collection, config, attach, |_, threads| {
        if let Some((thread, _)) =
            threads.iter().find(|(thread, said)| said.is_collecting && !thread.details.is_collecting)
        {
            let objection = Objection::wrong(Defect::WrongCollector);
            return Verdict::Fail(objection.detail(thread.to_string()));
        }
        let collector = threads.iter().find(|(thread, _)| thread.details.is_collecting);
        match collector {
            None if is_process_marked => Verdict::Fail(Objection::wrong(Defect::InventedCollection)),
            Some((thread, said)) if !is_process_marked && !said.is_collecting => {
                Verdict::Fail(Objection::wrong(Defect::MissingCollection).detail(format!("{thread} runs it")))
            }
            _ => Verdict::Pass,
        }
    })
}
