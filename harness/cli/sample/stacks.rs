//! The stacks of a finished run, which every format is written from, and their collapsed form.

use latchrig_base::text::one_line;
use latchrig_reader::{Frame, Profile};
use std::collections::BTreeMap;
use std::time::Duration;

/// Which threads count.
#[derive(Clone, Copy)]
pub(super) struct Filter {
    pub gil: bool,
    pub active: bool,
}

/// Whose a stack is, as far as that is kept apart.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub thread_name: Option<String>,
}

impl Owner {
    /// Such as `process 4120` and `thread 4121: MainThread`.
    pub fn labels(&self) -> Vec<String> {
        let process = self.pid.map(|pid| format!("process {pid}"));
        let thread = self.tid.map(|tid| match &self.thread_name {
            Some(name) => format!("thread {tid}: {name}"),
            None => format!("thread {tid}"),
        });
        process.into_iter().chain(thread).collect()
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub samples: u64,
    /// The time that these samples stand for.
    pub seconds: f64,
}

/// For each owner, its stacks, root first.
#[derive(Default)]
pub(super) struct Stacks(pub BTreeMap<Owner, BTreeMap<Vec<Frame>, Weight>>);

impl Stacks {
    /// Adds a profile that was recorded over `duration`.
    pub fn add(&mut self, pid: Option<u32>, profile: &Profile, duration: Duration, filter: Filter) {
        let seconds_a_sample = duration.as_secs_f64() / (profile.samples() + profile.dropped()).max(1) as f64;
        for mut stack in profile.counts() {
            if (filter.gil && !stack.gil) || (filter.active && !stack.active) {
                continue;
            }
            stack.frames.reverse();
            let owner = Owner { pid, tid: stack.tid, thread_name: stack.thread_name };
            let weight = self.0.entry(owner).or_default().entry(stack.frames).or_default();
            weight.samples += stack.count;
            weight.seconds += stack.count as f64 * seconds_a_sample;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Owner, &[Frame], Weight)> {
        self.0
            .iter()
            .flat_map(|(owner, stacks)| stacks.iter().map(move |(frames, weight)| (owner, &frames[..], *weight)))
    }

    /// Each stack as one line of text, with its count.
    pub fn collapsed(&self) -> BTreeMap<String, u64> {
        let mut lines = BTreeMap::new();
        for (owner, frames, weight) in self.iter() {
            let parts = owner.labels().into_iter().chain(frames.iter().map(Frame::to_string));
            let parts: Vec<_> = parts.map(|part| one_line(&part).replace(';', "\\u{3b}")).collect();
            *lines.entry(parts.join(";")).or_default() += weight.samples;
        }
        lines
    }

    pub fn collapsed_text(&self) -> String {
        self.collapsed().iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
    }
}
