//! How a trial can end.

use super::{Aspect, Frame};
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Pass,
    Wrong,
    Error,
    Crash,
    Hang,
    Harm,
    TargetCrash,
    TargetHang,
    Unmet,
    Skip,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Pass | Self::Skip)
    }

    /// Whether it is the target that failed, through the subject's fault or its own.
    pub fn is_of_the_target(self) -> bool {
        matches!(self, Self::Harm | Self::TargetCrash | Self::TargetHang)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&crate::values::word(self))
    }
}

/// What was going on. It leaves out the step's number, which changes as a scenario is minimized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Before the target's first message.
    Start,
    /// The target was running its steps or its script.
    Run,
    /// The subject was attaching once.
    Attach,
    /// The subject's sampler was attached.
    Sample,
}

/// What makes two failures the same one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Signature {
    pub outcome: Outcome,
    pub phase: Phase,
    /// The class of the failure. Expectations files match it, so its wording stays the same between releases.
    pub message: String,
    /// Which fault of that class it is: where it crashed, who waits for what, or which test failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

impl Signature {
    /// Whether this is the failure that `recorded` stands for. One that was recorded without a place stands for any.
    pub fn matches(&self, recorded: &Self) -> bool {
        let is_same_fault = match recorded.place {
            Some(_) => self.message == recorded.message && self.place == recorded.place,
            None => self.wordings().any(|message| message == recorded.message),
        };
        self.outcome == recorded.outcome && self.phase == recorded.phase && is_same_fault
    }

    /// Its message, and those that the first release may have stored for the same failure: it saw fewer deadlocks.
    pub fn wordings(&self) -> impl Iterator<Item = &str> {
        const MISSED_DEADLOCK: [&str; 3] = [
            "the target stopped making progress: it is waiting",
            "the target stopped making progress: it is spinning",
            "the target is still working, and ran out of time",
        ];
        let is_deadlock = self.outcome == Outcome::TargetHang && self.message.ends_with("it is deadlocked");
        std::iter::once(self.message.as_str()).chain(MISSED_DEADLOCK.into_iter().filter(move |_| is_deadlock))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({}): {}", self.outcome, crate::values::word(&self.phase), self.message)?;
        match &self.place {
            Some(place) => write!(f, " [{place}]"),
            None => Ok(()),
        }
    }
}

/// What was expected and what was got, for a reproducer to assert. Frames are leaf first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// A thread's stack is reported wrongly, or not at all. `expected` is empty for a thread that never stands still.
    Stack {
        thread_name: Option<String>,
        expected: Vec<Frame>,
        got: Option<Vec<Frame>>,
    },
    /// No thread can have had this stack.
    InventedStack {
        got: Vec<Frame>,
    },
    ThreadId {
        expected: u32,
        got: Option<u64>,
    },
    ThreadName {
        expected: String,
        got: Option<String>,
    },
    MissingTask {
        name: String,
    },
    /// The answer should have this word, such as the name of a native function.
    MissingWord {
        word: String,
    },
    /// This part of the output fits no rule of the manifest.
    UnmatchedText {
        text: String,
    },
    /// The attach left this aspect of the target changed.
    Changed {
        aspect: Aspect,
    },
}

/// Any end other than `pass`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Failure {
    #[serde(flatten)]
    pub signature: Signature,
    /// The particulars of this one, which may differ from launch to launch.
    pub detail: String,
    /// The last step that the target had begun, counted from 1.
    pub step: Option<usize>,
    /// The name of the check that found it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The limit of the subject's design that explains it. Such a failure is no bug.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    /// It is not stored, since a stack may have thousands of frames.
    #[serde(skip)]
    pub mismatch: Option<Box<Mismatch>>,
}

impl Failure {
    pub fn new(outcome: Outcome, phase: Phase, message: impl Into<String>) -> Self {
        let signature = Signature { outcome, phase, message: message.into(), place: None };
        Self { signature, detail: String::new(), step: None, check: None, limit: None, mismatch: None }
    }

    #[must_use]
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    pub fn outcome(&self) -> Outcome {
        self.signature.outcome
    }
}

/// Takes out of a message whatever differs between two launches that fail alike.
pub fn generalize(message: &str, pids: &[u32]) -> String {
    static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
        let path = r#"(?<before>^|[\s'"`(\[=])/(?:[^\s'"`/]+/)+"#;
        let address = r"(?<address>\b0[xX][0-9a-fA-F]+\b|\b[0-9a-f]{12,16}\b)";
        Regex::new(&format!(r"{path}|{address}|\d+(?:\.\d+)+|(?<number>\b\d+\b)")).expect("the pattern is fixed")
    });
    let is_particular = |number: &str| number.len() > 3 || number.parse().is_ok_and(|pid| pids.contains(&pid));
    let replace = |found: &Captures| match (found.name("before"), found.name("address"), found.name("number")) {
        (Some(before), ..) => format!("{}.../", before.as_str()),
        (_, Some(_), _) => "ADDRESS".into(),
        (.., Some(number)) if is_particular(number.as_str()) => "N".into(),
        _ => found[0].to_owned(),
    };
    PARTICULARS.replace_all(message, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("failed for PID 412 at 0x7f3a2c000000", "failed for PID N at ADDRESS")]
    #[case("thread 90210 of Python 3.14.3: errno 14", "thread N of Python 3.14.3: errno 14")]
    #[case("cannot open '/tmp/latchrig-a1B2c3/private/bin/python3.14'", "cannot open '.../python3.14'")]
    #[case("read/write /proc/412/mem", "read/write .../mem")]
    fn a_message_loses_addresses_pids_and_folders(#[case] message: &str, #[case] general: &str) {
        assert_eq!(generalize(message, &[412]), general);
    }
}
