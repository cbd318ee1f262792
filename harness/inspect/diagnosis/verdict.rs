//! From two looks at a tree to a verdict, with the threads at fault and a sentence that says why.

use super::changes::{Change, changes};
use super::graph::{Activity, Graph, KnotKind, NodeId};
use super::look::Look;
use super::place::{Action, HangKind, WaitSite};
use super::spin::{BusyThread, Sign, WatchRequest};
use crate::os::signal_names;
use crate::os::{Census, Death};
use latchrig_reader::Frame;
use latchrig_reader::strands::Kind;
use std::collections::{BTreeMap, BTreeSet};

/// Of the threads that a verdict rests on, this many get a line each.
const NAMED: usize = 8;
/// Where debugpy holds a process until a client has set up its session.
const DEBUGGER_WAITS: [&str; 3] = ["wait_for_ready_to_run", "wait_for_client", "block_until_configuration_done"];

/// What the evidence of two looks amounts to.
#[derive(Debug)]
pub struct Diagnosis {
    pub kind: HangKind,
    pub summary: String,
    /// Further things that the verdict rests on, a line each.
    pub notes: Vec<String>,
    /// Those at fault. Where nothing is stuck, those that the summary speaks of.
    pub parties: Vec<Party>,
    /// Whether the program as a whole may still get to its end.
    pub may_finish: bool,
    /// Whether some part of it gets on.
    pub has_progress: bool,
    /// The processes in which a thread has run.
    pub woken: BTreeSet<u32>,
    /// A thread that is taken to compute, until a longer watch has shown whether it spins.
    pub(super) wants_a_watch: Option<WatchRequest>,
}

impl Diagnosis {
    /// For a cause that the two looks could not show. The first of `findings`, if there is one, is the new summary.
    pub(super) fn overrule(&mut self, kind: HangKind, findings: &[String]) {
        let Some((summary, notes)) = findings.split_first() else { return };
        if self.kind != kind {
            self.parties.clear();
        }
        self.kind = kind;
        let former = std::mem::replace(&mut self.summary, summary.clone());
        self.notes.splice(..0, notes.iter().cloned().chain([former]));
    }

    /// What tells this hang from another of its kind. Where a signal, a debugger or a deadline finds a program is chance.
    pub fn sites(&self) -> Option<BTreeSet<WaitSite>> {
        let is_telling = matches!(self.kind, HangKind::Deadlocked | HangKind::Spinning | HangKind::Waiting);
        is_telling.then(|| self.parties.iter().map(|party| party.site.clone()).collect())
    }
}

/// A thread, task or greenlet that a conclusion names.
#[derive(Clone, Debug)]
pub struct Party {
    pub pid: u32,
    pub tid: Option<u32>,
    pub kind: Kind,
    pub name: String,
    /// Its Python frames, leaf first.
    pub frames: Vec<Frame>,
    pub site: WaitSite,
}

struct Inquiry<'a> {
    before: &'a Look,
    after: &'a Look,
    /// Each has the index of its thread's node.
    changes: &'a [Change<'a>],
    graph: Graph<'a>,
    /// The threads that wanted a processor all the time.
    hot: Vec<NodeId>,
}

pub(super) fn diagnose(
    before: &Look,
    after: &Look,
    deaths: &[Death],
    watched: &BTreeMap<u32, BusyThread>,
) -> Diagnosis {
    let changes = changes(&before.census, &after.census);
    let window = after.census.taken.saturating_sub(before.census.taken);
    let hot = (0..changes.len()).filter(|&id| changes[id].is_hot(window)).collect();
    let inquiry = Inquiry { before, after, changes: &changes, graph: Graph::new(&changes, before, after, deaths), hot };
    if changes.is_empty() {
        return inquiry.conclusion(HangKind::Unknown, "no process is left to look at".into(), &[]);
    }
    // A debugger's own threads never rest, so what they do is no progress.
    if let Some(held) = inquiry.awaiting_debugger() {
        return held;
    }
    let progress = inquiry.progress();
    let stuck = inquiry.deadlocked(progress.is_some()).or_else(|| inquiry.stopped(progress.is_some()));
    let busy = || inquiry.spinning_or_computing(progress.is_some(), watched);
    let working = || progress.as_ref().map(|sign| inquiry.working(sign));
    let conclusion = stuck.or_else(busy).or_else(working).unwrap_or_else(|| inquiry.waiting());
    Diagnosis { has_progress: progress.is_some() || conclusion.kind == HangKind::Progressing, ..conclusion }
}

impl Inquiry<'_> {
    fn conclusion(&self, kind: HangKind, summary: String, nodes: &[NodeId]) -> Diagnosis {
        let party = |&id: &NodeId| self.party(id, self.graph.site(id, self.stable_depth(id)));
        Diagnosis {
            kind,
            summary,
            notes: Vec::new(),
            parties: nodes.iter().map(party).collect(),
            may_finish: false,
            has_progress: false,
            wants_a_watch: None,
            woken: self.changes.iter().filter(|change| change.has_run()).map(|change| change.member.pid).collect(),
        }
    }

    fn party(&self, id: NodeId, site: WaitSite) -> Party {
        let node = &self.graph.nodes[id];
        Party {
            pid: node.pid(),
            tid: node.tid(),
            kind: node.kind(),
            name: node.name().into(),
            frames: node.frames().to_vec(),
            site,
        }
    }

    /// How many of a node's outermost frames are of the same functions in both looks.
    fn stable_depth(&self, id: NodeId) -> usize {
        let node = &self.graph.nodes[id];
        let Some(thread) = node.thread else { return node.frames().len() };
        let pairs = node.frames().iter().rev().zip(self.before.frames(node.pid(), thread.tid).iter().rev());
        pairs.take_while(|(now, earlier)| now.function == earlier.function).count()
    }

    fn threads(&self, holds: impl Fn(&Change) -> bool) -> Vec<NodeId> {
        (0..self.changes.len()).filter(|&id| holds(&self.changes[id])).collect()
    }

    /// The chain of waits that starts at the program's main thread.
    fn main_chain(&self) -> Vec<NodeId> {
        self.graph.top().map(|top| self.graph.chain_from(top)).unwrap_or_default()
    }

    fn clauses(&self, nodes: &[NodeId]) -> Vec<String> {
        let mut clauses: Vec<_> = nodes.iter().take(NAMED).map(|&id| self.graph.clause(id)).collect();
        clauses.extend((nodes.len() > NAMED).then(|| format!("and {} more", nodes.len() - NAMED)));
        clauses
    }

    fn awaiting_debugger(&self) -> Option<Diagnosis> {
        let is_wait = |frame: &Frame| DEBUGGER_WAITS.contains(&&*frame.function) && frame.file.contains("/debugpy/");
        let held = self.threads(|change| {
            [self.before, self.after]
                .iter()
                .all(|look| look.frames(change.member.pid, change.thread.tid).iter().any(is_wait))
        });
        let line = |&id: &NodeId| {
            format!("process {} is held by debugpy until a client attaches to it", self.graph.nodes[id].pid())
        };
        let summary = line(held.first()?);
        let notes = held[1..].iter().take(NAMED).map(line).collect();
        Some(Diagnosis { notes, ..self.conclusion(HangKind::AwaitingDebugger, summary, &held) })
    }

    /// The first sign of progress that the two looks show by themselves.
    fn progress(&self) -> Option<String> {
        let before = &self.before.census;
        let after = &self.after.census;
        let pids = |census: &Census| Vec::from_iter(census.members.iter().map(|member| member.pid));
        if pids(before) != pids(after) {
            return Some("processes start and end".into());
        }
        let mut members = after.members.iter();
        if let Some(member) = members.find(|now| before.member(now.pid).is_some_and(|old| old.traffic != now.traffic)) {
            return Some(format!("process {} reads or writes", member.pid));
        }
        if let Some(&id) = self.threads(|change| self.has_moved(change)).iter().find(|id| !self.hot.contains(id)) {
            return Some(format!("{} has moved on", self.graph.who(id)));
        }
        let starved = *self.threads(|change| change.is_starved()).first()?;
        Some(format!("{} is ready to run, and gets no processor", self.graph.who(starved)))
    }

    fn has_moved(&self, change: &Change) -> bool {
        let [old, new] = [self.before, self.after].map(|look| look.frames(change.member.pid, change.thread.tid));
        change.earlier.is_none() || (change.has_run() && !old.is_empty() && !new.is_empty() && old != new)
    }

    fn working(&self, sign: &str) -> Diagnosis {
        let summary = format!("the program is working: {sign}");
        Diagnosis { may_finish: true, ..self.conclusion(HangKind::Progressing, summary, &[]) }
    }

    fn deadlocked(&self, has_progress: bool) -> Option<Diagnosis> {
        let has_woken = self.changes.iter().any(Change::has_run);
        let has_timer = self.graph.nodes.iter().any(|node| matches!(node.activity, Activity::Timer));
        let (knots, is_top_stuck) = self.graph.knots(!has_woken && !has_timer);
        let summary = self.graph.sentence(knots.first()?);
        let blamed: Vec<_> = knots.iter().flat_map(|knot| &knot.nodes).copied().collect();
        let mut notes: Vec<_> = knots[1..].iter().take(NAMED).map(|knot| self.graph.sentence(knot)).collect();
        let behind =
            self.main_chain().into_iter().filter(|&id| !blamed.contains(&id) && self.graph.nodes[id].is_blocked);
        notes.extend(behind.filter(|_| is_top_stuck).map(|id| format!("behind it, {}", self.graph.clause(id))));
        if knots.iter().any(|knot| !knot.is_certain) {
            notes.push(
                "others still run or sleep, but nothing in their code was found that could end these waits".into(),
            );
        }
        // A lock that nobody will release holds up only those that want it.
        let is_cycle = knots.iter().any(|knot| knot.kind == KnotKind::Cycle);
        let may_finish = !is_top_stuck && (has_progress || (has_woken && !is_cycle));
        Some(Diagnosis { notes, may_finish, ..self.conclusion(HangKind::Deadlocked, summary, &blamed) })
    }

    fn stopped(&self, has_progress: bool) -> Option<Diagnosis> {
        let mut stopped = self.threads(|change| change.has_stayed_stopped());
        // A program may stop a child of its own, and get on with its work.
        if has_progress && !self.main_chain().iter().any(|id| stopped.contains(id)) {
            return None;
        }
        // A signal stops every thread of a process, and its first one stands for them.
        stopped.dedup_by_key(|id| self.graph.nodes[*id].pid());
        let tracer = self.changes[*stopped.first()?].thread.tracer;
        let cause = tracer.map_or("by a signal; SIGCONT lets it go on".into(), |tracer| {
            format!("by process {tracer}, which traces it")
        });
        let mut notes = self.clauses(&stopped);
        let summary = format!("{}, {cause}", notes.remove(0));
        Some(Diagnosis { notes, ..self.conclusion(HangKind::Stopped, summary, &stopped) })
    }

    /// `None` if no thread is hot, or if the hot ones may be busy-waiting for others that get somewhere.
    fn spinning_or_computing(&self, has_progress: bool, watched: &BTreeMap<u32, BusyThread>) -> Option<Diagnosis> {
        let is_same_tree = self.before.census.members.len() == self.after.census.members.len();
        let gets_on = |(id, change): (NodeId, &Change)| match self.hot.contains(&id) {
            true => change.has_traffic(),
            false => self.has_moved(change) || change.is_starved(),
        };
        if self.hot.is_empty() || !is_same_tree || self.changes.iter().enumerate().any(gets_on) {
            return None;
        }
        let tid = |id: NodeId| self.changes[id].thread.tid;
        let may_compute = |&id: &NodeId| watched.get(&tid(id)).is_none_or(|thread| thread.progress.is_some());
        if let Some(id) = self.hot.iter().copied().take(NAMED).find(may_compute) {
            let hot = self.hot.iter().map(|&id| tid(id)).collect();
            let request = WatchRequest { pid: self.changes[id].member.pid, tid: tid(id), hot };
            let sign = watched.get(&tid(id)).and_then(|thread| thread.progress).unwrap_or(Sign::NotWatched);
            let working =
                self.working(&format!("{} computes{}, and {}", self.graph.who(id), self.graph.at(id), sign.words()));
            return Some(Diagnosis { wants_a_watch: (!watched.contains_key(&tid(id))).then_some(request), ..working });
        }
        let mut lines: Vec<_> = self.hot.iter().take(NAMED).map(|&id| self.spin_clause(id)).collect();
        let mut summary = lines.remove(0);
        for note in self.undelivered_signals().take(1) {
            summary += &format!("; {note}");
        }
        lines.extend(self.undelivered_signals().skip(1).take(NAMED));
        let party = |&id: &NodeId| {
            let depth = watched.get(&tid(id)).map_or(0, |thread| thread.stable_depth);
            self.party(id, WaitSite { action: Action::Spin, place: self.graph.stable_place(id, depth), taken_in: None })
        };
        let parties = self.hot.iter().take(NAMED).map(party).collect();
        let holds_up_main = self.main_chain().iter().skip(1).any(|id| self.hot.contains(id));
        let may_finish = has_progress && !holds_up_main;
        Some(Diagnosis { notes: lines, parties, may_finish, ..self.conclusion(HangKind::Spinning, summary, &[]) })
    }

    fn spin_clause(&self, id: NodeId) -> String {
        let Change { member, thread, computed, .. } = &self.changes[id];
        let is_extension = |call: &&latchrig_reader::NativeFrame| {
            call.library.as_deref().is_some_and(|library| self.after.is_extension(member.pid, library))
        };
        let native = self.after.native_calls(member.pid, thread.tid).find(is_extension);
        let native = native.map(|call| format!(" in {call}, called")).unwrap_or_default();
        let who = self.graph.who(id);
        let at = self.graph.at(id);
        let place = if at.is_empty() { native.trim_end_matches(", called").into() } else { native + &at };
        format!("{who} spins{place}: it computed for {:.1} s without getting anywhere", computed.as_secs_f64())
    }

    /// A sampler in the process may be spinning until another thread answers a signal.
    fn undelivered_signals(&self) -> impl Iterator<Item = String> {
        let spinners = BTreeSet::from_iter(self.hot.iter().map(|&id| self.changes[id].member.pid));
        let near = self.threads(|change| spinners.contains(&change.member.pid));
        near.into_iter().filter_map(|id| {
            let undelivered = self.changes[id].thread.pending & self.changes[id].thread.blocked;
            (undelivered != 0)
                .then(|| format!("{} has {} pending and blocked", self.graph.who(id), signal_names(undelivered)))
        })
    }

    fn waiting(&self) -> Diagnosis {
        let telling = self.graph.telling_waits();
        let sees_waits = self.after.census.members.iter().any(|member| !member.details.waits.is_empty());
        let doubt = match sees_waits {
            true => self.graph.doubt(&telling),
            false => "this system does not show what a thread waits for, so a deadlock cannot be ruled out",
        };
        let summary = format!("{}; {doubt}", self.clauses(&telling).join("; "));
        let mut others = self.threads(|change| !self.after.frames(change.member.pid, change.thread.tid).is_empty());
        others.retain(|id| !telling.contains(id));
        Diagnosis { notes: self.clauses(&others), ..self.conclusion(HangKind::Waiting, summary, &telling) }
    }
}
