//! The answer is in the manifest's format, and nothing in it that looks like a frame was passed over.

use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::{Answer, Defect, Mismatch, Outcome, Stacks, summary};
use crate::trial::recording::{Attach, JudgeConfig};
use latchrig_base::stats::Rate;
use latchrig_base::text::excerpt;

pub fn check(config: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    let objection = match attach.answer()? {
        Answer::Unreadable(problem) => Some(Objection::wrong(Defect::UnreadableAnswer).detail(problem)),
        Answer::Stacks(answer) if attach.sampling().is_some() => {
            // A torn read can give a name that breaks the format. A racy scenario allows as many as it does false stacks.
            let share =
                Rate { count: answer.unmatched.as_ref().map_or(0, |unmatched| unmatched.count), of: answer.samples() };
            let is_tolerated = config.ceilings.is_some_and(|ceilings| share.of > 0 && !share.exceeds(ceilings.wrong));
            unmatched(answer).filter(|_| !is_tolerated)
        }
        Answer::Stacks(answer) => unmatched(answer).or_else(|| cut(answer)),
        Answer::Tasks(_) | Answer::Script(_) => None,
    };
    Some(objection.into())
}

fn unmatched(answer: &Stacks) -> Option<Objection> {
    let text = &answer.unmatched.as_ref()?.text;
    let help = "If it is a frame, change the manifest's `frame` to match it. If it is not, list it under `skip`.";
    let objection = Objection::wrong(Defect::UnmatchedFrame);
    Some(
        objection
            .detail(format!("{}\n{help}", excerpt(text, 1)))
            .mismatch(Mismatch::UnmatchedText { text: text.clone() }),
    )
}

/// To say that a stack is incomplete is honest, so it is an error and not a wrong answer.
fn cut(answer: &Stacks) -> Option<Objection> {
    let stack = answer.stacks.iter().find(|stack| stack.is_cut)?;
    Some(Objection::new(Outcome::Error, Defect::IncompleteStack).detail(summary(&stack.frames)))
}
