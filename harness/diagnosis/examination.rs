//! A diagnosis: two looks at a tree, and what they amount to.

use super::document::{Culprit, Document};
use super::look::Look;
use super::spin;
use super::verdict::{Conclusion, Party, Verdict, Watch, conclude};
use crate::os::Death;
use latchrig_reader::MergedFrame;
use latchrig_reader::strands::Kind;
use std::collections::BTreeSet;

/// Of those at fault, this many are in the document.
const MAX_BLAMED: usize = 200;

pub struct Diagnosis {
    pub verdict: Verdict,
    /// The summary, and then one line for each further thing that the verdict rests on.
    pub findings: Vec<String>,
    /// Whether the program as a whole may still get to its end.
    pub(super) may_finish: bool,
    pub(super) has_progress: bool,
    /// The processes in which a thread has run.
    pub(super) woken: BTreeSet<u32>,
    /// Whether it stands even if the program has printed since.
    pub stands_despite_output: bool,
    pub(super) parties: Vec<Party>,
    pub(super) looks: [Look; 2],
}

impl Diagnosis {
    pub(super) fn of(before: Look, mut after: Look, deaths: &[Death]) -> Self {
        let watch = Watch { is_computing: &spin::is_computing, stable_depth: &spin::stable_depth };
        let mut conclusion = conclude(&before, &after, deaths, &watch);
        if conclusion.verdict == Verdict::Spinning {
            // The summary names the native function that spins, and only now is that worth a pause.
            conclusion.parties.iter().for_each(|party| after.read_native(party.pid));
            let settled = Watch { is_computing: &|_, _, _| false, stable_depth: &|_, _| None };
            conclusion = Conclusion { parties: conclusion.parties, ..conclude(&before, &after, deaths, &settled) };
        }
        let Conclusion { verdict, summary, notes, parties, may_finish, has_progress, woken } = conclusion;
        let findings = std::iter::once(summary).chain(notes).collect();
        let looks = [before, after];
        Self { verdict, findings, may_finish, has_progress, woken, stands_despite_output: false, parties, looks }
    }

    /// For a cause that the caller has seen, and the two looks could not. The first of `findings` is the new summary.
    pub fn overrule(&mut self, verdict: Verdict, findings: Vec<String>) {
        if self.verdict != verdict {
            self.parties.clear();
        }
        self.verdict = verdict;
        self.findings.splice(..0, findings);
    }

    /// What tells this hang from another of its class, for a signature.
    pub fn place(&self) -> Option<String> {
        let places = BTreeSet::from_iter(self.parties.iter().map(|party| party.place.as_str()));
        match self.verdict {
            Verdict::Deadlocked | Verdict::Spinning | Verdict::Waiting => Some(Vec::from_iter(places).join("; ")),
            // Without a place, it would be taken for a record of the first release, which also stands for a deadlock.
            Verdict::Progressing => Some("no cause found".into()),
            // Where a signal or a debugger stops a process is chance.
            Verdict::Stopped | Verdict::AwaitingDebugger | Verdict::Unknown => None,
        }
    }

    /// For native frames, it pauses the processes that it names for a moment.
    pub fn document(&mut self, with_native: bool) -> Document {
        let look = &mut self.looks[1];
        let culprit = |party: &Party| {
            let thread = party.tid.filter(|_| with_native && party.kind == Kind::Thread);
            let merged = thread.and_then(|tid| {
                look.read_native(party.pid);
                Some(look.merged_thread(party.pid, tid)?.frames.clone())
            });
            let frames = merged.unwrap_or_else(|| party.frames.iter().cloned().map(MergedFrame::Python).collect());
            Culprit { pid: party.pid, tid: party.tid, name: party.name.clone(), kind: party.kind.noun(), frames }
        };
        let named = self.parties.iter().take(MAX_BLAMED).map(culprit).collect();
        let (blamed, waiting) = if self.verdict.is_stuck() { (named, Vec::new()) } else { (Vec::new(), named) };
        let (summary, notes) = (self.findings[0].clone(), self.findings[1..].to_vec());
        Document { state: self.verdict.into(), summary, blamed, waiting, notes, crash: None }
    }
}
