//! Chooses the one assertion that shows a subject's failure, from what the trial recorded.

use super::python;
use super::situation::{Situation, Unassertable};
use super::tool::Field;
use crate::model::{Answer, Aspect, Frame, Mismatch, Outcome, Phase, Stacks, ThreadKind};
use crate::os::{Ending, OS, Os, State};
use crate::recording::{Attach, Knowledge, Reply, TargetEvent, Window};
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;

const ONLY_A_RATE: &str = "It is a rate over many answers, each of which must be decoded and judged.";
const NO_SHORT_FORM: &str = "What was compared takes more than one assertion to check.";

pub enum Assertion {
    /// The tool ends with this status, which is negative for a signal, having printed each phrase.
    ToolEnds {
        status: i32,
        phrases: Vec<String>,
    },
    ToolHangs,
    /// The values of one field of all frames differ from the target's own. `shows` is a condition on the differences.
    Frames {
        field: Field,
        shows: String,
        fails_otherwise: Option<&'static str>,
    },
    /// The tool claims success, and its answer has, or lacks, a match of the pattern.
    Output {
        lacks: bool,
        pattern: String,
    },
    ScriptDoesNotRun,
    /// Afterwards the status files of the target's threads have, or lack, a match of the pattern.
    ThreadState {
        lacks: bool,
        pattern: String,
    },
    /// The matches of a pattern in some files of /proc/PID differ afterwards. Both are expressions.
    Changed {
        files: String,
        pattern: String,
    },
    TargetEnds {
        status: i32,
    },
    /// One of the scenario's own health checks says this.
    Complaint {
        phrases: Vec<String>,
    },
}

/// The status that Python's `subprocess` gives.
pub fn status_of(ending: Ending) -> i32 {
    match ending {
        Ending::Status(status) => status,
        Ending::Signal(signal) => -signal,
    }
}

/// The parts of a signature's message that the program printed word for word, whatever the launch.
pub fn phrases(message: &str) -> Vec<String> {
    // A message joins an error with its causes, and has placeholders for ids, addresses, folders and secrets.
    // A long one may be cut in the middle of the last kind. A file's name goes with its folder: it may be random.
    static JOINTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\.?: |\bN\b|\bADDRESS\b|\.\.\./[\w.-]*(?::\d+)?|\[redacted\]|\[[a-z]*$|\\\S*|\u{fffd}")
            .expect("the pattern is fixed")
    });
    let mut phrases: Vec<String> = Vec::new();
    for part in JOINTS.split(message) {
        let phrase = Vec::from_iter(part.split_whitespace()).join(" ");
        if phrase.contains(char::is_alphanumeric) && !phrases.contains(&phrase) {
            phrases.push(phrase);
        }
    }
    phrases
}

/// `condition`, and that `text` has each phrase. A program may break a long message into lines.
pub fn and_says(condition: String, text: &str, phrases: &[String]) -> String {
    let joined = format!("\" \".join({text}.split())");
    match phrases {
        [] => condition,
        [only] => format!("{condition} and {} in {joined}", python::string(only)),
        _ => {
            let parts = python::list(phrases.iter().map(|phrase| python::string(phrase)));
            format!("{condition} and all(part in {joined} for part in {parts})")
        }
    }
}

impl Assertion {
    pub fn choose(situation: Situation, attach: &Attach) -> Result<Self, Unassertable> {
        let failure = situation.failure();
        if failure.outcome() == Outcome::Harm {
            return Self::of_harm(situation, attach);
        }
        let run = attach.run.as_ref().ok_or(NO_SHORT_FORM)?;
        let is_racy = situation.scenario().racy.is_some();
        match (failure.outcome(), run.ending) {
            (Outcome::Hang, None) => Ok(Self::ToolHangs),
            (Outcome::Crash, Some(ending)) => Ok(Self::ToolEnds { status: status_of(ending), phrases: Vec::new() }),
            _ if run.overflowed => Err("The tool prints without end, and a script would keep it all.".into()),
            _ if is_racy && attach.sampling().is_none() => Err(ONLY_A_RATE.into()),
            (Outcome::Error, Some(ending)) if !run.claims_success() => {
                let said = run.admitted_failure.as_ref().or(run.complaint.as_ref());
                let phrases = said.map(|_| phrases(&failure.signature.message));
                Ok(Self::ToolEnds { status: status_of(ending), phrases: phrases.unwrap_or_default() })
            }
            (Outcome::Wrong, _) => Self::of_answer(situation, attach, &run.answer),
            (Outcome::Error, _) if attach.sampling().is_some() => Err(ONLY_A_RATE.into()),
            _ => Err(NO_SHORT_FORM.into()),
        }
    }

    fn of_answer(situation: Situation, attach: &Attach, answer: &Answer) -> Result<Self, Unassertable> {
        let lacks_word = |word: &str| {
            let pattern = format!(r"(?<![\w-]){}(?![\w-])", regex::escape(word));
            Self::Output { lacks: true, pattern }
        };
        let printed = situation.trial.evidence.exchange.as_ref().map_or("", |exchange| &exchange.finished.stdout);
        let is_sampled = attach.sampling().is_some();
        let is_at_checkpoint = matches!(attach.knowledge, Knowledge::Checkpoint);
        let is_injected = situation.plan.tool.manifest().injects.is_some();
        match (situation.mismatch(), answer) {
            (_, Answer::Script(_)) => Ok(Self::ScriptDoesNotRun),
            (Some(Mismatch::MissingTask { name: word } | Mismatch::MissingWord { word }), _)
                if !printed.contains(word) =>
            {
                Ok(lacks_word(word))
            }
            // JSON may spell other characters as escapes.
            (Some(Mismatch::ThreadName { expected, .. }), _) if expected.is_ascii() && !printed.contains(expected) => {
                Ok(lacks_word(expected))
            }
            (Some(Mismatch::Stack { expected, .. }), Answer::Stacks(answer)) if is_sampled => {
                let reported: Vec<_> = answer.stacks.iter().flat_map(|stack| &stack.frames).collect();
                unsampled_word(expected, &reported).map(|word| lacks_word(&word)).ok_or(NO_SHORT_FORM.into())
            }
            (_, Answer::Stacks(answer)) if answer.stacks.is_empty() && is_at_checkpoint => Ok(lacks_word("park")),
            _ if is_sampled => Err(ONLY_A_RATE.into()),
            (_, Answer::Unreadable(_)) => Self::of_unreadable(printed),
            (Some(Mismatch::Stack { expected, got: Some(got), .. }), _) if is_at_checkpoint && is_injected => {
                Self::of_invented_function(expected, got)
            }
            _ if !is_at_checkpoint || is_injected => Err(NO_SHORT_FORM.into()),
            (Some(Mismatch::Stack { got: None, .. }), Answer::Stacks(answer)) if has_every_function(attach, answer) => {
                Err("The thread's frames are reported under another id, which only a decoder can tell.".into())
            }
            (Some(Mismatch::Stack { expected, got, .. }), _) if !expected.is_empty() => {
                Self::of_frames(attach, expected, got.as_deref().unwrap_or_default())
            }
            (Some(Mismatch::InventedStack { got }), _) => Self::of_frames(attach, &[], got),
            _ => Err(NO_SHORT_FORM.into()),
        }
    }

    /// An answer that is empty, or that has a line of prose before it.
    fn of_unreadable(printed: &str) -> Result<Self, Unassertable> {
        let Some(first_line) = printed.trim().lines().next() else {
            return Ok(Self::Output { lacks: true, pattern: r"\S".into() });
        };
        // Numbers differ between launches, and a document that starts well goes wrong somewhere that we do not know.
        if first_line.starts_with(['{', '[']) || first_line.contains(|character: char| character.is_ascii_digit()) {
            return Err(NO_SHORT_FORM.into());
        }
        Ok(Self::Output { lacks: false, pattern: regex::escape(first_line) })
    }

    /// A tool that injects may show frames of its own, and only one thread, so no other difference counts.
    fn of_invented_function(expected: &[Frame], got: &[Frame]) -> Result<Self, Unassertable> {
        let field = Field::Function;
        let invented = surplus(field, got, expected).into_iter().find(|frame| !is_of_the_rig(frame));
        let name = python::string(&value_of(field, invented.ok_or(NO_SHORT_FORM)?));
        Ok(Self::Frames { field, shows: format!("{name} in extra"), fails_otherwise: None })
    }

    fn of_frames(attach: &Attach, expected: &[Frame], got: &[Frame]) -> Result<Self, Unassertable> {
        let truth = attach.truths().next().ok_or(NO_SHORT_FORM)?;
        let is_moving = truth.transient || truth.threads.iter().any(|thread| thread.kind == ThreadKind::Busy);
        // `sys._current_frames` need not show the frames of another interpreter.
        let has_two_interpreters = truth.threads.iter().any(|thread| truth.joined(thread.ident) != thread.frames);
        let fails_otherwise = match (is_moving, has_two_interpreters) {
            (true, _) => None,
            (false, true) => Some("missing"),
            (false, false) => Some("missing or extra"),
        };
        for field in [Field::Function, Field::File, Field::Line] {
            let missing = surplus(field, expected, got);
            let extra = surplus(field, got, expected);
            // The script's own rig has other frames than the harness's, and its lines have other numbers.
            let witness = |frames: &[&Frame]| {
                let own = frames.iter().find(|frame| !is_of_the_rig(frame))?;
                Some(python::string(&value_of(field, own)))
            };
            let shows = match (witness(&missing), witness(&extra)) {
                _ if missing.is_empty() && extra.is_empty() => continue,
                _ if is_moving && (field == Field::Line || missing.is_empty()) => break,
                _ if field == Field::Line => "missing and extra".to_owned(),
                _ if got.is_empty() && expected.iter().any(|frame| frame.function == "park") => {
                    "\"park\" in missing".into()
                }
                (Some(value), _) => format!("{value} in missing"),
                (None, Some(value)) if missing.is_empty() => format!("{value} in extra"),
                _ if is_moving => break,
                _ if missing.is_empty() => "extra and not missing".into(),
                _ if extra.is_empty() => "missing and not extra".into(),
                _ => "missing and extra".into(),
            };
            return Ok(Self::Frames { field, shows, fails_otherwise });
        }
        Err(NO_SHORT_FORM.into())
    }

    fn of_harm(situation: Situation, attach: &Attach) -> Result<Self, Unassertable> {
        if let Some(failure) = situation.target_failure() {
            return match failure.event {
                TargetEvent::Ended { ending, .. } if failure.phase == Phase::Attach => {
                    Ok(Self::TargetEnds { status: status_of(ending) })
                }
                _ => {
                    Err("The target failed some time after the attach, which only a control can pin on the tool."
                        .into())
                }
            };
        }
        let complains = attach.windows.iter().filter_map(Window::truth_after).any(|truth| truth.harm.is_some());
        let is_stopped = |window: &Window| {
            matches!(window.reply, Reply::StayedStopped)
                || window.threads_after.iter().any(|thread| thread.state == State::Stopped)
        };
        let state = |lacks, pattern: &str| Ok(Self::ThreadState { lacks, pattern: pattern.into() });
        match (situation.failure().check.as_deref(), situation.mismatch()) {
            (Some("health"), _) if complains && !attach.truths().any(has_busy_thread) => {
                Ok(Self::Complaint { phrases: phrases(&situation.failure().signature.message) })
            }
            _ if OS != Os::Linux => Err("A short script can see this harm only in Linux's /proc.".into()),
            (Some("release"), _) if attach.windows.iter().any(|window| window.was_resumed) => {
                if attach.sampling().is_some() { Err(NO_SHORT_FORM.into()) } else { state(true, r"State:\t[Tt]") }
            }
            (Some("release"), _) if attach.windows.iter().any(is_stopped) => state(false, r"State:\t[Tt]"),
            (Some("release"), _) => state(false, r"TracerPid:\t[1-9]"),
            (_, Some(Mismatch::Changed { aspect })) if attach.sampling().is_none() => {
                let (files, pattern) = shown_in_proc(*aspect, &situation.failure().detail).ok_or(NO_SHORT_FORM)?;
                let files = python::list(files.iter().map(|name| python::string(name)));
                Ok(Self::Changed { files, pattern: python::pattern(pattern) })
            }
            _ => Err(NO_SHORT_FORM.into()),
        }
    }

    /// Whether it is about what the tool prints, and not about what it does to the target.
    pub fn reads_output(&self) -> bool {
        matches!(self, Self::ToolEnds { .. } | Self::Frames { .. } | Self::Output { .. })
    }
}

/// The harness's rig checks that such a thread makes progress, and the script's does not.
fn has_busy_thread(truth: &crate::model::Truth) -> bool {
    truth.of_kind(ThreadKind::Busy).next().is_some()
}

/// The files of /proc/PID that show an aspect, and the pattern of its values. `detail` lists what changed.
fn shown_in_proc(aspect: Aspect, detail: &str) -> Option<(&'static [&'static str], &'static str)> {
    const STATUS: &[&str] = &["task/*/status"];
    Some(match aspect {
        Aspect::SignalDispositions => (STATUS, "Sig(?:Ign|Cgt).*"),
        Aspect::SignalMasks => (STATUS, "(?:SigBlk|SigPnd|ShdPnd).*"),
        Aspect::Descriptors => (&["fdinfo/*"], "(?:flags|ino):.*"),
        Aspect::Threads | Aspect::ThreadNames => (STATUS, r"\b(?:Name|Pid):.*"),
        Aspect::Children => (&["task/*/children"], ".+"),
        Aspect::Mappings => (&["maps"], r".* /.*|.* ..x. .*"),
        Aspect::ProcessGroup => (&["status"], "NS(?:pgid|sid).*"),
        Aspect::Priority if detail.contains("nice") => (&["task/*/stat"], r"\)(?: \S+){16} (\S+)"),
        Aspect::Affinity => (STATUS, "Cpus_allowed_list.*"),
        Aspect::Limits => (&["limits", "oom_score_adj", "coredump_filter"], ".+"),
        Aspect::Credentials => (STATUS, "(?:Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp).*"),
        _ => return None,
    })
}

fn has_every_function(attach: &Attach, answer: &Stacks) -> bool {
    let threads = attach.truths().take(1).flat_map(|truth| &truth.threads);
    let expected: Vec<_> = threads.flat_map(|thread| &thread.frames).cloned().collect();
    let reported: Vec<_> = answer.stacks.iter().flat_map(|stack| &stack.frames).cloned().collect();
    surplus(Field::Function, &expected, &reported).is_empty()
}

fn is_of_the_rig(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(|file| file.contains("latchrig_target/"))
}

fn file_name(frame: &Frame) -> String {
    Path::new(frame.file.as_deref().unwrap_or_default()).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn value_of(field: Field, frame: &Frame) -> String {
    match field {
        Field::Function => frame.function.rsplit('.').next().unwrap_or_default().to_owned(),
        Field::File => file_name(frame),
        Field::Line => frame.line.unwrap_or(0).to_string(),
    }
}

/// The frames whose value is left over when each of `others` takes one away.
fn surplus<'a>(field: Field, frames: &'a [Frame], others: &[Frame]) -> Vec<&'a Frame> {
    let mut counts = std::collections::HashMap::<String, usize>::new();
    for other in others {
        *counts.entry(value_of(field, other)).or_default() += 1;
    }
    let is_left_over = |frame: &&Frame| match counts.get_mut(&value_of(field, frame)) {
        Some(count) if *count > 0 => {
            *count -= 1;
            false
        }
        _ => true,
    };
    frames.iter().filter(is_left_over).collect()
}

/// A name from a stack that the script's target will have too, and that is in no sample at all.
fn unsampled_word(expected: &[Frame], reported: &[&Frame]) -> Option<String> {
    let is_shared = |frame: &&Frame| !is_of_the_rig(frame) || frame.function == "_descend";
    let words = expected.iter().filter(is_shared).flat_map(|frame| {
        let file = (!is_of_the_rig(frame)).then(|| (Field::File, file_name(frame)));
        [Some((Field::Function, frame.function.clone())), file].into_iter().flatten()
    });
    let mut unsampled = words.filter(|(field, word)| reported.iter().all(|frame| value_of(*field, frame) != *word));
    unsampled.next().map(|(_, word)| word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_injecting_tool_is_held_only_to_a_function_that_it_invents() {
        let frames = |names: &[&str]| -> Vec<Frame> {
            names.iter().map(|&name| Frame { function: name.into(), qualname: None, file: None, line: None }).collect()
        };
        let truth = frames(&["wait", "main"]);
        let assertion = Assertion::of_invented_function(&truth, &frames(&["join", "wait", "main"]));
        assert!(matches!(assertion, Ok(Assertion::Frames { shows, .. }) if shows == "\"join\" in extra"));
        assert!(Assertion::of_invented_function(&truth, &frames(&["main"])).is_err());
    }

    #[test]
    fn a_redaction_that_was_cut_short_is_no_phrase() {
        assert_eq!(phrases("no access with [redacted] or [redac"), ["no access with", "or"]);
    }

    #[test]
    fn a_message_is_cut_at_its_placeholders_and_between_its_causes() {
        let message = "Error: cannot read process N at ADDRESS: no file '.../maps': Error";
        assert_eq!(phrases(message), ["Error", "cannot read process", "at", "no file '"]);
    }
}
