//! Compares what a subject reported with the truth. It is a pure function of the two.
//!
//! It is fair: threads may come in any order, a name may be qualified, and a path may be cut at a folder.

use super::truth::{self, Kind, Possible, Truth};
use crate::subject::{Frame, Stack};
use std::collections::HashSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub message: &'static str,
    pub detail: String,
    /// Whether a thread that the rig does not control could explain it, by moving or by starting.
    pub doubtful: bool,
}

impl Mismatch {
    pub fn new(message: &'static str, detail: impl Into<String>) -> Self {
        Self { message, detail: detail.into(), doubtful: false }
    }
}

/// Which threads must be given a name. A name that is given must always be the right one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    None,
    /// Whether the main thread has one depends only on whether `threading` happens to be imported.
    AllButMain,
    All,
}

pub fn is_same_function(true_frame: &truth::Frame, frame: &Frame) -> bool {
    let is_name = |name: &String| *name == true_frame.function || *name == true_frame.qualname;
    is_name(&frame.function) && frame.qualname.as_ref().is_none_or(is_name)
}

pub fn is_same_file(true_file: &str, frame: &Frame) -> bool {
    let folder = |file: &String| {
        true_file.strip_suffix(file.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
    };
    frame.file.as_ref().is_none_or(folder)
}

/// Tools spell the want of a line as nothing, 0 or -1.
fn line_of(line: Option<i64>) -> Option<i64> {
    line.filter(|&line| line > 0)
}

fn difference(true_frame: &truth::Frame, frame: &Frame) -> Option<&'static str> {
    if !is_same_function(true_frame, frame) {
        Some("a frame has the wrong function")
    } else if !is_same_file(&true_frame.file, frame) {
        Some("a frame has the wrong file")
    } else {
        (frame.speaks_of_line && line_of(frame.line) != line_of(true_frame.line))
            .then_some("a frame has the wrong line")
    }
}

pub fn are_same(true_frames: &[truth::Frame], frames: &[Frame]) -> bool {
    true_frames.len() == frames.len() && true_frames.iter().zip(frames).all(|(a, b)| difference(a, b).is_none())
}

impl Possible {
    pub fn allows(&self, frames: &[Frame]) -> bool {
        let (Some((true_leaf, true_callers)), Some((leaf, callers))) =
            (self.frames.split_first(), frames.split_first())
        else {
            return false;
        };
        are_same(true_callers, callers)
            && is_same_function(true_leaf, leaf)
            && is_same_file(&true_leaf.file, leaf)
            && line_of(leaf.line).is_none_or(|line| self.lines.contains(&line))
    }
}

impl Truth {
    pub fn is_possible(&self, frames: &[Frame]) -> bool {
        self.possible.iter().any(|possible| possible.allows(frames))
    }

    /// The whole stack of a thread that is inside a subinterpreter. A tool may show it as one, or as its two parts.
    pub fn joined(&self, ident: u64) -> Vec<truth::Frame> {
        self.threads.iter().filter(|thread| thread.ident == ident).flat_map(|thread| thread.frames.clone()).collect()
    }
}

pub fn summary(frames: &[Frame]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<_> = frames.iter().take(SHOWN).map(Frame::to_string).collect();
    shown.join(" < ") + if frames.len() > SHOWN { " < ..." } else { "" }
}

/// The gravest mismatch, if there is any.
pub fn stacks(truth: &Truth, reported: &[Stack], restless: &HashSet<u64>, names: Names) -> Option<Mismatch> {
    if reported.is_empty() {
        return Some(Mismatch::new("no stack was reported", ""));
    }
    let mut pairing = Pairing { truth, restless, left: reported.iter().collect(), pairs: Vec::new() };
    let mut unpaired = pairing.pair_exactly();
    // A thread whose stack is known can take its own best match before a restless one takes any.
    unpaired.sort_by_key(|thread| restless.contains(&thread.ident));
    let mut found: Vec<_> = unpaired.into_iter().filter_map(|thread| pairing.explain(thread)).collect();
    found.extend(pairing.invented());
    found.extend(pairing.pairs.iter().filter_map(|(thread, stack)| name_mismatch(thread, stack, names)));
    found.into_iter().min_by_key(|mismatch| mismatch.doubtful)
}

struct Pairing<'a> {
    truth: &'a Truth,
    restless: &'a HashSet<u64>,
    left: Vec<&'a Stack>,
    pairs: Vec<(&'a truth::Thread, &'a Stack)>,
}

fn has_id_of(stack: &Stack, thread: &truth::Thread) -> bool {
    thread.tids.iter().any(|&tid| stack.tid == Some(tid.into()))
}

fn may_be(stack: &Stack, thread: &truth::Thread) -> bool {
    stack.tid.is_none() || thread.tids.is_empty() || has_id_of(stack, thread)
}

impl<'a> Pairing<'a> {
    fn take(&mut self, thread: &'a truth::Thread, fits: impl Fn(&Stack) -> bool) -> Option<&'a Stack> {
        // Without ids, threads that have equal stacks are told apart by name alone.
        let by_name = self.left.iter().position(|stack| stack.name == thread.name && fits(stack));
        let stack = self.left.remove(by_name.or_else(|| self.left.iter().position(|stack| fits(stack)))?);
        self.pairs.push((thread, stack));
        Some(stack)
    }

    /// Returns the threads that nothing matches.
    fn pair_exactly(&mut self) -> Vec<&'a truth::Thread> {
        let (truth, mut unpaired, mut whole) = (self.truth, Vec::new(), HashSet::new());
        for parts in truth.threads.chunk_by(|one, next| one.ident == next.ident).filter(|parts| parts.len() > 1) {
            let (outer, joined) = (&parts[parts.len() - 1], truth.joined(parts[0].ident));
            if self.take(outer, |stack| may_be(stack, outer) && are_same(&joined, &stack.frames)).is_some() {
                whole.insert(outer.ident);
            }
        }
        for thread in truth.threads.iter().filter(|thread| thread.kind != Kind::Gone && !whole.contains(&thread.ident))
        {
            let fits = |frames: &[Frame]| match thread.kind {
                Kind::Busy => truth.is_possible(frames),
                _ => are_same(&thread.frames, frames),
            };
            if self.take(thread, |stack| may_be(stack, thread) && fits(&stack.frames)).is_none() {
                unpaired.push(thread);
            }
        }
        unpaired
    }

    fn explain(&mut self, thread: &'a truth::Thread) -> Option<Mismatch> {
        let truth = self.truth;
        let counterpart = self.take(thread, |stack| has_id_of(stack, thread)).or_else(|| {
            self.take(thread, |stack| are_same(&thread.frames, &stack.frames))
                .or_else(|| self.take(thread, |stack| may_be(stack, thread) && !truth.is_possible(&stack.frames)))
        });
        let mismatch = match counterpart {
            None => Mismatch::new("a thread is missing", format!("{thread} is not reported")),
            Some(_) if self.restless.contains(&thread.ident) => return None,
            Some(stack) if thread.kind == Kind::Busy => Mismatch::new(
                "a thread has a stack that it cannot have",
                format!("{thread}: {}", summary(&stack.frames)),
            ),
            Some(stack) if are_same(&thread.frames, &stack.frames) => Mismatch::new(
                "a thread has the wrong id",
                format!("{thread} is reported as {}", stack.tid.unwrap_or_default()),
            ),
            Some(stack) => frame_mismatch(thread, &stack.frames),
        };
        Some(Mismatch { doubtful: thread.kind == Kind::Other, ..mismatch })
    }

    fn invented(&self) -> Option<Mismatch> {
        let truth = self.truth;
        // Its state lingers in the interpreter, and what that points to went with the thread.
        let gone = truth.threads.iter().filter(|thread| thread.kind == Kind::Gone).count();
        let mut strangers = self.left.iter().filter(|stack| !(truth.transient && truth.is_possible(&stack.frames)));
        let stack = strangers.nth(gone).filter(|_| self.restless.is_empty())?;
        let message = if truth.transient {
            "a thread has a stack that it cannot have"
        } else {
            "a thread that does not exist is reported"
        };
        Some(Mismatch { doubtful: !truth.transient, ..Mismatch::new(message, summary(&stack.frames)) })
    }
}

fn frame_mismatch(thread: &truth::Thread, frames: &[Frame]) -> Mismatch {
    let (true_frames, count) = (&thread.frames[..], frames.len());
    let counts = format!("{thread} has {} frames, and {count} are reported", true_frames.len());
    if let Some(lost) = true_frames.len().checked_sub(count).filter(|&lost| lost > 0) {
        let message = match () {
            () if are_same(&true_frames[..count], frames) => "a stack's outer frames are missing",
            () if are_same(&true_frames[lost..], frames) => "a stack's inner frames are missing",
            () => "a stack lacks frames",
        };
        return Mismatch::new(message, counts);
    }
    let mut pairs = true_frames.iter().zip(frames);
    let first = pairs.find_map(|(a, b)| Some((difference(a, b)?, format!("{thread} is in {a}, not in {b}"))));
    match first {
        Some((message, detail)) if true_frames.len() == count => Mismatch::new(message, detail),
        first => Mismatch::new("a stack has frames that are not there", first.map_or(counts, |(_, detail)| detail)),
    }
}

fn name_mismatch(thread: &truth::Thread, stack: &Stack, names: Names) -> Option<Mismatch> {
    let true_name = thread.name.as_ref()?;
    let is_due = names == Names::All || (names == Names::AllButMain && true_name != "MainThread");
    let mismatch = match stack.name.as_ref().filter(|name| !name.is_empty() || true_name.is_empty()) {
        Some(name) if name != true_name => {
            Mismatch::new("a thread has the wrong name", format!("{thread} is called \"{name}\""))
        }
        None if is_due => Mismatch::new("a thread's name is missing", format!("{thread} has no name")),
        _ => return None,
    };
    Some(Mismatch { doubtful: thread.kind == Kind::Other, ..mismatch })
}

#[cfg(test)]
mod tests;
