//! The graph in sentences, and in the stable words that go into a signature.

use super::edges::reach;
use super::knots::{Knot, KnotKind, may_await_signal};
use super::{Activity, Graph, Node, NodeId, Wakers};
use crate::diagnosis::place::{Action, Place, WaitSite, most_telling};
use crate::os::{Blockage, Channel, Descriptor, Ending};
use latchrig_reader::Frame;
use latchrig_reader::strands::{Awaited, Kind, Wait};
use std::collections::BTreeSet;

/// Of a longer list, a sentence names only this many.
const NAMED: usize = 4;

impl Graph<'_> {
    /// Such as `thread "worker" of process 10`.
    pub fn who(&self, id: NodeId) -> String {
        let node = &self.nodes[id];
        let own = format!("{} \"{}\"", node.kind().noun(), node.name());
        match (self.by_process.len(), self.in_process(node.pid()).nth(1)) {
            (1, _) => own,
            (_, None) if node.strand.is_none() => format!("process {} ({})", node.pid(), node.name()),
            (_, None) => format!("process {}", node.pid()),
            _ => format!("{own} of process {}", node.pid()),
        }
    }

    /// Such as ``thread "a" waits for the lock `x` in take (app.py:6), which thread "b" holds``.
    pub fn clause(&self, id: NodeId) -> String {
        format!("{} {}{}{}", self.who(id), self.action(id), self.at(id), self.relation(id))
    }

    /// Such as ` in take (app.py:6)`, and then the package's function if it waits in one.
    pub fn at(&self, id: NodeId) -> String {
        let node = &self.nodes[id];
        let Some(own) = most_telling(program_frames(node, 0)).or(node.frames().first()) else { return String::new() };
        match program_frames(node, 0).next().filter(|&inner| inner != own) {
            Some(inner) => format!(" in {}, inside {}", short(own), short(inner)),
            None => format!(" in {}", short(own)),
        }
    }

    fn action(&self, id: NodeId) -> String {
        let node = &self.nodes[id];
        let has_gil = if self.gil_holder(node.pid()) == Some(id) { "holds the GIL and " } else { "" };
        let action = match node.activity {
            Activity::Child(_) if node.is_blocked => {
                let children = self.wakers(id).into_iter().map(|child| format!("process {}", self.nodes[child].pid()));
                format!("waits for {} to exit", list(children, "or").unwrap_or("a child".into()))
            }
            Activity::Object(Wait { awaited: Awaited::AllOf(_) | Awaited::AnyOf(_), .. }, _) if node.is_blocked => {
                let joined = self.joined(id).into_iter().map(|other| self.who(other));
                format!("waits for {} to finish", list(joined, "and").unwrap_or("others".into()))
            }
            Activity::Object(wait, futex) if wait.is_timed || futex.is_some_and(|futex| futex.is_timed) => {
                format!("waits, with a timeout, for {wait}")
            }
            Activity::Object(wait, _) => format!("waits for {wait}"),
            Activity::Descriptor(Descriptor { blockage: Blockage::LockedFile(path), .. }) => {
                format!("waits for a lock on {path}")
            }
            Activity::Outside if node.thread.is_none() => "is suspended".into(),
            _ => action_of(node).words().into(),
        };
        format!("{has_gil}{action}")
    }

    /// The wakers of the node's own wait, without repeats.
    fn wakers(&self, id: NodeId) -> BTreeSet<NodeId> {
        self.nodes[id].needs.first().and_then(Wakers::named).into_iter().flatten().copied().collect()
    }

    fn joined(&self, id: NodeId) -> BTreeSet<NodeId> {
        let node = &self.nodes[id];
        let own_needs = &node.needs[..node.needs.len() - usize::from(node.thread.is_none())];
        let all = own_needs.iter().filter_map(Wakers::named).flatten().copied();
        let (blocked, others): (BTreeSet<_>, _) = all.partition(|&other| self.nodes[other].is_blocked);
        if blocked.is_empty() { others } else { blocked }
    }

    /// Who could end the node's wait, as a relative clause.
    fn relation(&self, id: NodeId) -> String {
        let node = &self.nodes[id];
        let name = |other| if other == id { "it".into() } else { self.who(other) };
        let wakers = list(self.wakers(id).into_iter().map(name), "or");
        let is_known = matches!(node.needs.first(), Some(Wakers::Known(_)));
        match (node.activity, wakers) {
            (Activity::Descriptor(descriptor), _) => {
                let pids = BTreeSet::from_iter(descriptor.peers.iter().map(|&(pid, _)| pid));
                let peers = pids
                    .iter()
                    .map(|&pid| if pid == node.pid() { "its own process".into() } else { format!("process {pid}") });
                let peers = list(peers, "or").unwrap_or_default();
                match descriptor.blockage {
                    Blockage::Empty(_) => format!(", which only {peers} can write to"),
                    Blockage::Full(_) => format!(", which only {peers} can read"),
                    Blockage::LockedFile(_) => format!(", which {peers} holds"),
                }
            }
            (Activity::Gil, Some(holder)) => format!(", which {holder} holds"),
            (_, None) => String::new(),
            (_, Some(thread)) if !node.is_blocked && node.thread.is_none() => format!(", and needs {thread} to go on"),
            _ if !node.is_blocked => String::new(),
            (Activity::Futex(futex), Some(joined)) if futex.joins.is_some() => format!(", which is {joined}"),
            (Activity::Futex(_), Some(holder)) if !is_known => {
                format!(", which {holder}, in the same library, seems to hold")
            }
            (Activity::Futex(_), Some(holder)) => format!(", which {holder} holds"),
            (Activity::Object(wait, _), Some(wakers)) => match wait.awaited {
                Awaited::AllOf(_) | Awaited::AnyOf(_) => String::new(),
                Awaited::Import(_) => format!(", which {wakers} has begun"),
                Awaited::Lock { .. } if is_known => format!(", which {wakers} holds{}", self.where_held(id)),
                Awaited::Lock { .. } | Awaited::Semaphore => format!(", which only {wakers} could release"),
                _ if wakers == "it" => ", which depends on itself".into(),
                _ => format!(", which depends on {wakers}"),
            },
            _ => String::new(),
        }
    }

    /// For a node that holds the very lock that it waits for.
    fn where_held(&self, id: NodeId) -> String {
        let node = &self.nodes[id];
        let frames = node.frames();
        let Some(taken) = own_hold(node).filter(|&index| index < frames.len()) else { return String::new() };
        let caller = most_telling(program_frames(node, taken)).filter(|&caller| caller != &frames[taken]);
        let caller = caller.map(|caller| format!(", called from {}", short(caller))).unwrap_or_default();
        let in_finalizer = frames[..taken].iter().any(|frame| frame.function == "__del__");
        let cause = if in_finalizer { ", since `__del__` ran while the lock was held" } else { "" };
        format!(" already in {}{caller}{cause}", short(&frames[taken]))
    }

    /// One sentence that names each side of a knot.
    pub fn sentence(&self, knot: &Knot) -> String {
        let first = knot.nodes[0];
        let mut clauses: Vec<_> = knot.nodes.iter().take(NAMED).map(|&id| self.clause(id)).collect();
        clauses.extend(
            knot.nodes.len().checked_sub(NAMED + 1).map(|rest| format!("and {} more wait with them", rest + 1)),
        );
        let clauses = clauses.join("; ");
        match knot.kind {
            KnotKind::Cycle if knot.nodes.len() == 1 => {
                let action = self.action(first);
                format!(
                    "{} deadlocks with itself: it {action}{}{}",
                    self.who(first),
                    self.at(first),
                    self.relation(first)
                )
            }
            KnotKind::Cycle => format!("a deadlock: {clauses}"),
            KnotKind::Abandoned => format!("{clauses}, {}", self.why_abandoned(first)),
            KnotKind::LostResult => {
                let cause = match self.killed() {
                    Some(killed) => format!("{killed} with the job in hand"),
                    None => "the worker that took the job must have died, or its result could not be read".into(),
                };
                let waiter = format!("{} waits for a pool's result{}", self.who(first), self.at(first));
                format!("{waiter}, but the result is lost: every worker is idle, and {cause}")
            }
            KnotKind::Standstill => {
                let is_lock = matches!(self.nodes[first].activity, Activity::Futex(_));
                let fork = self.fork_note(first).filter(|_| is_lock).map(|note| format!(": {note}"));
                let cause = fork.or_else(|| self.killed().map(|killed| format!(": {killed}"))).unwrap_or_default();
                format!("{clauses}, and no thread is left that could end the wait{cause}")
            }
        }
    }

    fn why_abandoned(&self, id: NodeId) -> String {
        let node = &self.nodes[id];
        let killed = self.killed().map(|killed| format!(": {killed}"));
        match node.activity {
            Activity::Object(_, Some(futex)) if !futex.sharers.is_empty() => {
                format!("but no living process holds it{}", killed.unwrap_or_default())
            }
            Activity::Object(wait, _) => match (self.fork_note(id), &wait.awaited) {
                (Some(note), _) => format!("but nobody in its process holds it: {note}"),
                (None, Awaited::Lock { owner: None, .. }) => {
                    "but it was left locked, and nobody else can release it".into()
                }
                (None, _) => "but the thread that holds it has ended".into(),
            },
            _ => format!("and nobody else there will{}", killed.unwrap_or_default()),
        }
    }

    /// Only the thread that calls `fork` lives on in the child, but every lock is copied as it was.
    fn fork_note(&self, id: NodeId) -> Option<String> {
        let node = &self.nodes[id];
        let parent = node.member.parent;
        let is_thread = node.thread.is_some();
        (is_thread && node.member.details.is_fork).then_some(())?;
        let forker = self.threads_of(node.pid()).find(|&own| self.nodes[own].is_main_thread());
        let forker = forker.and_then(|forker| self.nodes[forker].strand).map(|strand| strand.id);
        let uses_lock = |other: &Node| match node.activity {
            Activity::Object(
                Wait { awaited: Awaited::Lock { owner: Some(owner), .. } | Awaited::Import(owner), .. },
                _,
            ) => other.strand.is_some_and(|strand| strand.id == *owner),
            Activity::Object(wait, _) => reach(other).is_some_and(|reach| reach.objects.contains(&wait.object)),
            _ => false,
        };
        let left_behind =
            self.threads_of(parent).filter(|&other| self.nodes[other].strand.map(|strand| strand.id) != forker);
        let suspects = left_behind.filter(|&other| uses_lock(&self.nodes[other])).map(|other| self.who(other));
        Some(match list(suspects, "or") {
            Some(holder) => format!("{holder} held it at the fork, and that thread does not exist in the child"),
            None => format!(
                "it was forked from process {parent}, so a thread that does not exist in the child may have held the lock at the fork"
            ),
        })
    }

    fn killed(&self) -> Option<String> {
        list(self.deaths.iter().map(|death| format!("process {} {}", death.pid, Ending::Signal(death.signal))), "and")
    }

    /// What tells this node's wait from another. Only the outermost `stable_depth` frames count.
    pub fn site(&self, id: NodeId, stable_depth: usize) -> WaitSite {
        let node = &self.nodes[id];
        let taken_in = own_hold(node).and_then(|taken| Place::of(program_frames(node, taken)));
        WaitSite { action: action_of(node), place: self.stable_place(id, stable_depth), taken_in }
    }

    pub fn stable_place(&self, id: NodeId, stable_depth: usize) -> Option<Place> {
        let node = &self.nodes[id];
        let innermost = node.frames().len().saturating_sub(stable_depth);
        Place::of(program_frames(node, innermost)).or_else(|| Place::of(node.frames().get(innermost).into_iter()))
    }

    /// The nodes that say most about a program that waits: the chain from its main thread, or from a wait that looks wrong.
    pub fn telling_waits(&self) -> Vec<NodeId> {
        let is_suspicious = |node: &Node| match node.activity {
            // A pool's idle workers take turns at the lock of their queue.
            Activity::Object(Wait { awaited: Awaited::Lock { .. } | Awaited::Import(_), .. }, _) => {
                !node.is_in("/multiprocessing/queues.py", "get")
            }
            Activity::Descriptor(descriptor) => !matches!(descriptor.blockage, Blockage::Empty(_)),
            _ => false,
        };
        let suspicious = (0..self.nodes.len()).find(|&id| self.nodes[id].is_blocked && is_suspicious(&self.nodes[id]));
        let mut chain = suspicious.or(self.top()).map(|start| self.chain_from(start)).unwrap_or_default();
        // An event loop says little about itself. Its tasks say what it is there for.
        if let Some(runner) =
            chain.last().map(|&last| &self.nodes[last]).filter(|last| last.thread.is_some() && !last.is_blocked)
        {
            let is_telling = |task: &Node| {
                let is_join = matches!(task.awaited(), Some(Awaited::AllOf(_) | Awaited::AnyOf(_)));
                task.kind() != Kind::Thread && task.tid() == runner.tid() && task.is_blocked && !is_join
            };
            chain.extend(self.in_process(runner.pid()).filter(|&id| is_telling(&self.nodes[id])).take(NAMED));
        }
        chain
    }

    /// Why the waits of these nodes are not called a deadlock.
    pub fn doubt(&self, nodes: &[NodeId]) -> &'static str {
        match nodes.last().map(|&id| &self.nodes[id]) {
            Some(last) if last.is_blocked && may_await_signal(last) => "the handler of a signal may still end the wait",
            Some(last) if matches!(last.activity, Activity::Timer) && nodes.len() == 1 => {
                "it may be slow, idle or polling"
            }
            _ => "no deadlock was found, and whether the wait will end cannot be told from outside",
        }
    }
}

fn action_of(node: &Node) -> Action {
    match node.activity {
        Activity::Running => Action::Run,
        Activity::Stopped => Action::Stop,
        Activity::Device => Action::Device,
        Activity::Timer => Action::Sleep,
        Activity::IdleLoop => Action::IdleLoop,
        Activity::Outside => Action::Input,
        Activity::Gil => Action::Gil,
        Activity::Object(wait, _) => match wait.awaited {
            Awaited::Gil => Action::Gil,
            Awaited::Lock { .. } => Action::Lock,
            Awaited::Import(_) => Action::Import,
            Awaited::Semaphore => Action::Semaphore,
            Awaited::Event => Action::Event,
            Awaited::Condition => Action::Condition,
            Awaited::Barrier => Action::Barrier,
            Awaited::QueueItem => Action::QueueItem,
            Awaited::QueueRoom => Action::QueueRoom,
            Awaited::QueueDone => Action::QueueDone,
            Awaited::Future => Action::Future,
            Awaited::AllOf(_) | Awaited::AnyOf(_) => Action::Join,
            Awaited::Timer => Action::Timer,
        },
        Activity::Futex(futex) if futex.joins.is_some() => Action::NativeJoin,
        Activity::Futex(_) => Action::NativeLock,
        Activity::Child(_) => Action::Child,
        Activity::Descriptor(descriptor) => match descriptor.blockage {
            Blockage::Empty(Channel::Pipe) => Action::ReadPipe,
            Blockage::Empty(Channel::Socket) => Action::ReadSocket,
            Blockage::Full(Channel::Pipe) => Action::WritePipe,
            Blockage::Full(Channel::Socket) => Action::WriteSocket,
            Blockage::LockedFile(_) => Action::FileLock,
        },
    }
}

/// The index of the frame that has taken the lock that the node waits for.
fn own_hold(node: &Node) -> Option<usize> {
    let Activity::Object(wait @ Wait { awaited: Awaited::Lock { .. }, .. }, _) = node.activity else { return None };
    Some(node.strand?.holds.iter().find(|hold| hold.object == wait.object)?.frame)
}

/// The frames that are not the standard library's, from the one at index `from` outwards.
fn program_frames<'a>(node: &Node<'a>, from: usize) -> impl Iterator<Item = &'a Frame> + Clone + use<'a> {
    let frames = node.frames();
    let indices = node.strand.into_iter().flat_map(|strand| &strand.program_frames);
    indices.filter(move |&&index| index >= from).filter_map(|&index| frames.get(index))
}

fn short(frame: &Frame) -> String {
    let file = frame.file.rsplit('/').next().unwrap_or_default();
    format!("{} ({file}{})", frame.function, frame.line.map(|line| format!(":{line}")).unwrap_or_default())
}

/// `None` for no items.
fn list(items: impl Iterator<Item = String>, conjunction: &str) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    if items.len() > NAMED {
        let rest = items.split_off(NAMED - 1).len();
        items.push(format!("{rest} others"));
    }
    let last = items.pop()?;
    Some(if items.is_empty() { last } else { format!("{} {conjunction} {last}", items.join(", ")) })
}
