//! The evidence that is taken from a failing tree before any of it is ended.

use super::{Diagnosis, Look, MAX_PROCESSES, native, pause, signal_names};
use crate::os::{Census, Member};
use crate::redaction::Secrets;
use crate::text::{excerpt, one_line, shell_line, table};
use std::fmt::Write;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

/// Between the two censuses of a failure that is no hang.
const WINDOW: Duration = Duration::from_millis(50);
/// For the native stacks of the whole tree.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_CRASH_LOG: u64 = 1 << 20;
const MAX_FRAMES: usize = 200;
const SUSPECTS: usize = 3;
const FRAMES_OF_A_SUSPECT: usize = 8;

#[derive(Debug, Default)]
pub struct FailureSnapshot {
    /// The processes that were alive, as a tree. Empty if there were none.
    pub tree: String,
    /// The innermost calls of the threads that the diagnosis names.
    pub suspects: String,
    /// Each file's name and text.
    pub files: Vec<(String, String)>,
}

impl FailureSnapshot {
    /// Of the descendants of `root`. Native stacks can take seconds, so only a `thorough` look has them.
    pub fn take(root: u32, diagnosis: Option<Diagnosis>, thorough: bool, secrets: &Secrets) -> Self {
        let (suspects, looks) = match diagnosis {
            Some(diagnosis) => (diagnosis.suspects, diagnosis.looks),
            None if !thorough => return Self::default(),
            None => {
                let first = Look::at(root);
                pause(if first.census.members.is_empty() { Duration::ZERO } else { WINDOW });
                (Vec::new(), [first, Look::at(root)])
            }
        };
        let last = &looks[usize::from(!looks[1].census.members.is_empty())];
        if last.census.members.is_empty() {
            return Self::default();
        }
        let mut members: Vec<_> = last.census.members.iter().filter(|_| thorough).collect();
        members.sort_by_key(|member| !member.threads.iter().any(|thread| suspects.contains(&thread.tid)));
        let deadline = Instant::now() + PATIENCE;
        let of_member =
            |member: &&Member| format!("process {}\n{}\n", member.pid, native::stacks(member.pid, deadline));
        let native: String = members.iter().take(MAX_PROCESSES).map(of_member).collect();
        let tree = tree(&last.census, root, secrets);
        let files = [
            ("processes.txt", tree.clone()),
            ("threads.txt", looks.iter().map(|look| threads(&look.census, looks[0].census.taken)).collect()),
            ("python-stacks.txt", python_stacks(last)),
            ("native-stacks.txt", native.clone()),
        ];
        let files = files.into_iter().filter(|(_, text)| !text.is_empty());
        Self {
            tree: secrets.hide(&tree),
            suspects: secrets.hide(&innermost_calls(last, &suspects, &native)),
            files: files.map(|(name, text)| (name.into(), secrets.hide(&text))).collect(),
        }
    }

    pub fn tree(root: u32, secrets: &Secrets) -> String {
        tree(&Census::take(root), root, secrets)
    }

    /// Adds the logs that a JVM in any of `pids` wrote as it crashed.
    pub fn add_crash_logs(&mut self, folders: &[&Path], pids: &[u32], since: std::time::SystemTime, secrets: &Secrets) {
        // A file's time comes from a coarser clock than ours.
        let is_new = |time| time + Duration::from_secs(2) >= since;
        for name in std::collections::BTreeSet::from_iter(pids).into_iter().map(|pid| format!("hs_err_pid{pid}.log")) {
            let read = |folder: &&Path| {
                let (path, mut bytes) = (folder.join(&name), Vec::new());
                path.metadata().ok().filter(|file| file.is_file() && file.modified().is_ok_and(is_new))?;
                std::fs::File::open(path).ok()?.take(MAX_CRASH_LOG).read_to_end(&mut bytes).ok()?;
                Some(secrets.hide(&without_environment(&String::from_utf8_lossy(&bytes))))
            };
            self.files.extend(folders.iter().find_map(read).map(|text| (name.clone(), text)));
        }
    }
}

pub(super) fn without_environment(log: &str) -> String {
    let kept = log.split_inclusive("\n\n").filter(|part| !part.trim_start().starts_with("Environment Variables:"));
    kept.collect()
}

fn tree(census: &Census, root: u32, secrets: &Secrets) -> String {
    const MAX_INDENT: usize = 20;
    let children = |parent, depth| {
        census.members.iter().rev().filter(move |member| member.parent == parent).map(move |member| (member, depth))
    };
    let (mut text, mut pending) = (String::new(), Vec::from_iter(children(root, 0)));
    for _ in &census.members {
        let Some((member, depth)) = pending.pop() else { break };
        // Before it is cut short, or half a secret would be left.
        let command = secrets.hide(&shell_line(&member.command));
        let _ = writeln!(text, "{}{} {}", "  ".repeat(depth), member.pid, excerpt(&one_line(&command), 1));
        pending.extend(children(member.pid, MAX_INDENT.min(depth + 1)));
    }
    text
}

fn threads(census: &Census, start: Instant) -> String {
    let heading = ["process", "thread", "name", "state", "computed", "queued", "sleeps", "blocked", "pending"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    rows.extend(census.threads().map(|(member, thread)| {
        let [computed, queued] = [thread.computed, thread.queued].map(|time| format!("{:.3} s", time.as_secs_f64()));
        let (state, waits) = (format!("{:?}", member.activity(thread)).to_lowercase(), thread.waits.to_string());
        let [blocked, pending] = [thread.blocked, thread.pending].map(signal_names);
        let name = thread.name.clone();
        vec![member.pid.to_string(), thread.tid.to_string(), name, state, computed, queued, waits, blocked, pending]
    }));
    format!("census at {:.3} s\n{}\n", (census.taken - start).as_secs_f64(), table(&rows))
}

fn indented(lines: impl Iterator<Item = impl ToString>) -> String {
    lines.map(|line| format!("    {}\n", excerpt(&one_line(&line.to_string()), 1))).collect()
}

fn python_stacks(look: &Look) -> String {
    let threads = look.census.threads().filter(|(_, thread)| !look.frames(thread.tid).is_empty());
    let stack = |(member, thread)| {
        let (who, frames) = (one_line(&look.who(member, thread)), look.frames(thread.tid));
        let rest = frames.len().checked_sub(MAX_FRAMES).map(|rest| format!("[{rest} more]"));
        format!("{who}\n{}{}\n", indented(frames.iter().take(MAX_FRAMES)), indented(rest.iter()))
    };
    threads.map(stack).collect()
}

fn innermost_calls(look: &Look, suspects: &[u32], native: &str) -> String {
    let found = suspects.iter().filter_map(|&tid| look.census.threads().find(|(_, thread)| thread.tid == tid));
    let calls = |(member, thread)| {
        let who = one_line(&look.who(member, thread));
        let python = indented(look.frames(thread.tid).iter().take(FRAMES_OF_A_SUSPECT));
        let native = indented(native::frames_of(native, thread.tid).take(FRAMES_OF_A_SUSPECT));
        let parts = [("Python", python), ("native", native)].into_iter().filter(|(_, lines)| !lines.is_empty());
        parts.map(|(kind, lines)| format!("{who}, {kind}:\n{lines}")).collect::<String>()
    };
    found.take(SUSPECTS).map(calls).collect()
}
