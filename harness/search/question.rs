//! Whether a trial shows the failure that a search is after.

use crate::model::{Outcome, Phase, Signature};
use crate::trial::Trial;

/// The failure that a search is after.
#[derive(Clone, Copy)]
pub enum Sought<'a> {
    /// The one that a bundle recorded.
    Recorded(&'a Signature),
    /// One whose signature holds this text, in any case.
    Matching(&'a str),
    AnyFailure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    /// The trial was judged, and passed.
    No,
    /// It was not judged, did not get going, or failed in another way, which may have hidden the one that is sought.
    Unknown,
}

impl Sought<'_> {
    pub fn is(self, signature: &Signature) -> bool {
        // Such a trial never came to what it was to try, so only a search for that very failure can count it.
        let never_got_going =
            matches!(signature.outcome, Outcome::Skip | Outcome::Unmet) || signature.phase == Phase::Start;
        match self {
            Self::Recorded(recorded) => signature.matches(recorded),
            Self::Matching(text) => {
                !never_got_going && signature.to_string().to_lowercase().contains(&text.to_lowercase())
            }
            Self::AnyFailure => !never_got_going,
        }
    }

    pub fn shows_in(self, trial: &Trial) -> Answer {
        match &trial.failure {
            Some(failure) if self.is(&failure.signature) => Answer::Yes,
            None if trial.findings.not_judged.is_none() => Answer::No,
            _ => Answer::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Failure;
    use rstest::rstest;

    fn failed(outcome: Outcome, phase: Phase, message: &str) -> Trial {
        Trial { failure: Some(Failure::new(outcome, phase, message)), ..Trial::default() }
    }

    fn not_judged() -> Trial {
        let mut trial = Trial::default();
        trial.findings.not_judged = Some("nothing was attached to".into());
        trial
    }

    #[rstest]
    #[case(failed(Outcome::Error, Phase::Attach, "Bug A"), [Answer::Yes; 3])]
    #[case(failed(Outcome::Crash, Phase::Attach, "bug B"), [Answer::Unknown, Answer::Unknown, Answer::Yes])]
    #[case(failed(Outcome::TargetCrash, Phase::Start, "Bug A"), [Answer::Unknown; 3])]
    #[case(not_judged(), [Answer::Unknown; 3])]
    #[case(Trial::default(), [Answer::No; 3])]
    fn only_a_judged_pass_is_a_no(#[case] trial: Trial, #[case] answers: [Answer; 3]) {
        let recorded = Failure::new(Outcome::Error, Phase::Attach, "Bug A").signature;
        let questions = [Sought::Recorded(&recorded), Sought::Matching("bug a"), Sought::AnyFailure];
        assert_eq!(questions.map(|sought| sought.shows_in(&trial)), answers);
    }
}
