//! The answer is in the manifest's format, and nothing in it that looks like a frame was passed over.

use crate::judge::verdict::{Fault, Verdict};
use crate::model::{Answer, Mismatch, Outcome, Stacks, summary};
use crate::recording::{Attach, Terms};
use crate::stats::Rate;
use crate::text::excerpt;

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    let fault = match attach.answer()? {
        Answer::Unreadable(problem) => Some(Fault::wrong("the answer cannot be read").detail(problem)),
        Answer::Stacks(answer) if attach.sampling().is_some() => {
            // A torn read can give a name that breaks the format. A racy scenario allows as many as it does false stacks.
            let share =
                Rate { count: answer.unmatched.as_ref().map_or(0, |unmatched| unmatched.count), of: answer.samples() };
            let is_tolerated = terms.ceilings.is_some_and(|ceilings| share.of > 0 && !share.exceeds(ceilings.wrong));
            unmatched(answer).filter(|_| !is_tolerated)
        }
        Answer::Stacks(answer) => unmatched(answer).or_else(|| cut(answer)),
        Answer::Tasks(_) | Answer::Script(_) => None,
    };
    Some(fault.into())
}

fn unmatched(answer: &Stacks) -> Option<Fault> {
    let text = &answer.unmatched.as_ref()?.text;
    let help = "If it is a frame, change the manifest's `frame` to match it. If it is not, list it under `skip`.";
    let fault = Fault::wrong("a part of the output looks like a frame, and fits no rule of the manifest");
    Some(fault.detail(format!("{}\n{help}", excerpt(text, 1))).mismatch(Mismatch::UnmatchedText { text: text.clone() }))
}

/// To say that a stack is incomplete is honest, so it is an error and not a wrong answer.
fn cut(answer: &Stacks) -> Option<Fault> {
    let stack = answer.stacks.iter().find(|stack| stack.is_cut)?;
    Some(Fault::new(Outcome::Error, "the subject marks a stack as incomplete").detail(summary(&stack.frames)))
}
