//! The true stacks beside the reported ones.

use latchrig_base::text::{count, excerpt};
use serde::Deserialize;

const MAX_THREADS: usize = 6;
const MAX_FRAMES: usize = 30;

/// What `truth.json` and `reported.json` have in common.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Thread {
    tid: Option<u64>,
    tids: Vec<u64>,
    name: Option<String>,
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    function: String,
    qualname: Option<String>,
    file: Option<String>,
    line: Option<i64>,
}

#[derive(Deserialize)]
struct Truth {
    threads: Vec<Thread>,
}

impl Frame {
    fn looks_like(&self, other: &Self) -> bool {
        let is_named =
            |one: &Self, other: &Self| one.function == other.function || one.qualname.as_ref() == Some(&other.function);
        (is_named(self, other) || is_named(other, self)) && self.line == other.line
    }
}

fn agreement(one: &Thread, other: &Thread) -> usize {
    one.frames.iter().zip(&other.frames).take_while(|(one, other)| one.looks_like(other)).count()
}

/// The pairs of stacks to show, each with the true one first. A side is `None` where nothing matches the other.
pub struct Stacks {
    pub pairs: Vec<[Option<Side>; 2]>,
    /// Such as `3 more stacks`.
    pub omitted: Option<String>,
}

pub struct Side {
    pub heading: String,
    pub size: String,
    pub frames: Vec<ShownFrame>,
}

pub struct ShownFrame {
    pub text: String,
    pub differs: bool,
}

pub fn compare(truth: &str, reported: &str) -> Option<Stacks> {
    let (truth, mut left): (Truth, Vec<Thread>) =
        (serde_json::from_str(truth).ok()?, serde_json::from_str(reported).ok()?);
    let mut pairs = Vec::new();
    for thread in truth.threads {
        let is_own = |stack: &Thread| stack.tid.is_none_or(|tid| thread.tids.contains(&tid));
        let best = left
            .iter()
            .enumerate()
            .filter(|(_, stack)| is_own(stack))
            .max_by_key(|(_, stack)| agreement(&thread, stack));
        let stack = best.map(|(index, _)| index).map(|index| left.remove(index));
        pairs.push((Some(thread), stack));
    }
    pairs.extend(left.into_iter().map(|stack| (None, Some(stack))));
    // Those that differ are the ones worth the room.
    pairs.sort_by_key(
        |pair| matches!(pair, (Some(a), Some(b)) if agreement(a, b) == a.frames.len().max(b.frames.len())),
    );
    let omitted = (pairs.len() > MAX_THREADS).then(|| count((pairs.len() - MAX_THREADS) as u64, "more stack"));
    let sides = |(truth, reported): &(Option<Thread>, Option<Thread>)| {
        [(truth, reported), (reported, truth)].map(|(one, other)| Some(side(one.as_ref()?, other.as_ref())))
    };
    (!pairs.is_empty()).then(|| Stacks { pairs: pairs.iter().take(MAX_THREADS).map(sides).collect(), omitted })
}

fn side(thread: &Thread, other: Option<&Thread>) -> Side {
    let frame = |(depth, frame): (usize, &Frame)| {
        let file = frame.file.as_deref().unwrap_or_default();
        let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
        let text = excerpt(&format!("{} ({}{line})", frame.function, file.rsplit('/').next().unwrap_or(file)), 1);
        let differs = other.is_some_and(|other| !other.frames.get(depth).is_some_and(|twin| twin.looks_like(frame)));
        ShownFrame { text, differs }
    };
    let tid = thread.tid.or(thread.tids.first().copied()).map(|tid| format!(" {tid}")).unwrap_or_default();
    let name = thread.name.as_ref().map(|name| format!(" “{name}”")).unwrap_or_default();
    Side {
        heading: format!("thread{tid}{name}"),
        size: if thread.frames.is_empty() {
            "busy or ended".into()
        } else {
            count(thread.frames.len() as u64, "frame")
        },
        frames: thread.frames.iter().enumerate().take(MAX_FRAMES).map(frame).collect(),
    }
}
