//! A sampler does not lose too many samples. Tools exit 0 with most of them lost, and say so only in a line of text.

use crate::trial::judge::verdict::{Objection, Verdict, too_many_errors};
use crate::trial::model::{Defect, Outcome, Rates, count_samples};
use crate::trial::recording::{Attach, JudgeConfig, LostSamples};
use latchrig_base::stats::Rate;

pub fn check(config: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    let sampling = attach.sampling()?;
    let answer = attach.stacks()?;
    // A stack that the subject marks as incomplete is a lost sample too.
    let cut = count_samples(answer.stacks.iter().filter(|stack| stack.is_cut));
    let error = match &attach.run.as_ref()?.lost_samples {
        LostSamples::NotFound { pattern } => {
            let objection = Objection::new(Outcome::Error, Defect::UncountedErrors);
            return Some(Verdict::Fail(
                objection.detail(format!("so its lost samples cannot be counted; the pattern is {pattern}")),
            ));
        }
        _ if sampling.spans_steps => {
            return Some(Verdict::not_judged("samples may rightly fail while the target runs steps, as in an exec"));
        }
        LostSamples::NotDeclared if cut == 0 => {
            return Some(Verdict::not_judged("the manifest has no `errors` pattern to count them with"));
        }
        LostSamples::NotDeclared => Rate { count: cut, of: answer.samples() },
        LostSamples::Counted(own) => {
            Rate { count: own.count.saturating_add(cut).min(own.of.max(own.count)), of: own.of }
        }
    };
    let objection = too_many_errors(error, config.ceilings.unwrap_or_default().error);
    Some(Verdict::Measured { rates: Rates { error, ..Rates::default() }, objection })
}
