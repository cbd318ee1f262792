//! The nodes of the graph, and its indices.

use crate::diagnosis::changes::Change;
use crate::diagnosis::look::Look;
use crate::os::{self, Death, Descriptor, Futex, Member, State};
use latchrig_reader::Frame;
use latchrig_reader::strands::{self, Awaited, Kind, Strand};
use std::collections::{HashMap, HashSet};

/// The calls in which a thread takes the GIL. Even a stripped interpreter has the names of the last three.
const GIL_CALLS: [&str; 4] = ["take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread", "PyGILState_Ensure"];

/// An index into a graph's nodes.
pub type NodeId = usize;

pub struct Graph<'a> {
    pub look: &'a Look,
    /// The processes of the tree that signals have killed.
    pub(super) deaths: Vec<&'a Death>,
    /// The threads come first, in the order of the census.
    pub nodes: Vec<Node<'a>>,
    pub(super) by_process: HashMap<u32, Vec<NodeId>>,
    /// By pid and the strand's id.
    pub(super) by_strand: HashMap<(u32, u64), NodeId>,
    /// By pid and the object's address: those that are inside a `with` block of it.
    pub(super) holders: HashMap<(u32, u64), Vec<NodeId>>,
    /// The objects that had a holder at the first look, or a waiter that has woken since.
    pub(super) in_use: HashSet<(u32, u64)>,
}

pub struct Node<'a> {
    pub member: &'a Member,
    /// `None` for a task or a greenlet.
    pub thread: Option<&'a os::Thread>,
    /// `None` for a thread that Python does not know.
    pub strand: Option<&'a Strand>,
    pub activity: Activity<'a>,
    /// Whether it was in one wait for the whole time, and that wait has no timeout.
    pub is_blocked: bool,
    /// It can go on only once every one of these is met.
    pub(super) needs: Vec<Wakers>,
}

#[derive(Clone, Copy)]
pub enum Activity<'a> {
    Running,
    Stopped,
    Device,
    Timer,
    IdleLoop,
    Outside,
    Gil,
    /// For one of Python's objects. A thread also has the futex behind it.
    Object(&'a strands::Wait, Option<&'a Futex>),
    /// On a futex that belongs to native code.
    Futex(&'a Futex),
    Child(Option<u32>),
    Descriptor(&'a Descriptor),
}

/// Those that could end a wait. Any one of them is enough.
#[derive(Clone, Debug)]
pub(super) enum Wakers {
    /// No other can.
    Known(Vec<NodeId>),
    /// Anyone in these processes might, but only the code of these nodes can get at what is waited for.
    Likely(Vec<NodeId>, Vec<u32>),
    AnyoneIn(Vec<u32>),
}

impl Wakers {
    pub(super) fn named(&self) -> Option<&[NodeId]> {
        match self {
            Self::Known(nodes) | Self::Likely(nodes, _) => Some(nodes),
            Self::AnyoneIn(_) => None,
        }
    }
}

impl<'a> Node<'a> {
    pub fn pid(&self) -> u32 {
        self.member.pid
    }

    /// The thread that it is, or that runs it.
    pub fn tid(&self) -> Option<u32> {
        self.thread.map(|thread| thread.tid).or_else(|| self.strand?.tid)
    }

    pub fn kind(&self) -> Kind {
        self.strand.map_or(Kind::Thread, |strand| strand.kind)
    }

    pub fn is_main_thread(&self) -> bool {
        self.thread.is_some_and(|thread| thread.is_main)
    }

    /// Python's name for it, or else the system's.
    pub fn name(&self) -> &'a str {
        match (self.strand, self.thread) {
            (Some(strand), _) if !strand.name.is_empty() => &strand.name,
            (Some(_), Some(thread)) if thread.is_main => "MainThread",
            (_, thread) => thread.map_or("", |thread| &thread.name),
        }
    }

    /// Leaf first.
    pub fn frames(&self) -> &'a [Frame] {
        self.strand.map_or(&[], |strand| &strand.frames)
    }

    pub fn awaited(&self) -> Option<&'a Awaited> {
        match self.activity {
            Activity::Object(wait, _) => Some(&wait.awaited),
            _ => None,
        }
    }

    pub(super) fn is_in(&self, file: &str, function: &str) -> bool {
        self.frames().iter().any(|frame| frame.function == function && frame.file.ends_with(file))
    }

    fn of_thread(change: &Change<'a>, before: &'a Look, after: &'a Look) -> Self {
        let pid = change.member.pid;
        let tid = change.thread.tid;
        let strand = after.python_thread(pid, tid);
        let python_waits = [after, before].map(|look| look.python_thread(pid, tid)?.wait.as_ref());
        let is_taking_gil = python_waits[0].is_some_and(|wait| wait.awaited == Awaited::Gil)
            || after.native_calls(pid, tid).any(|call| GIL_CALLS.contains(&&*call.function));
        let activity = match change.wait() {
            _ if change.thread.state == State::Stopped => Activity::Stopped,
            _ if change.thread.state == State::Uninterruptible => Activity::Device,
            _ if is_taking_gil => Activity::Gil,
            Some(os::Wait::Futex(futex)) => match python_waits[0] {
                Some(wait) => Activity::Object(wait, Some(futex)),
                None if futex.is_timed => Activity::Timer,
                None => Activity::Futex(futex),
            },
            Some(os::Wait::Timer) => Activity::Timer,
            Some(os::Wait::Child(child)) => Activity::Child(*child),
            Some(os::Wait::Descriptor(descriptor)) => Activity::Descriptor(descriptor),
            Some(os::Wait::IdleLoop) => Activity::IdleLoop,
            None if change.thread.state == State::Running => Activity::Running,
            Some(os::Wait::Outside) | None => Activity::Outside,
        };
        let is_untimed = match activity {
            Activity::Object(_, futex) => {
                futex.is_some_and(|futex| !futex.is_timed) && python_waits[0] == python_waits[1]
            }
            Activity::Futex(_) | Activity::Child(_) | Activity::Descriptor(_) => true,
            _ => false,
        };
        let is_blocked = is_untimed && change.has_slept_through();
        Self { member: change.member, thread: Some(change.thread), strand, activity, is_blocked, needs: Vec::new() }
    }

    fn of_task(member: &'a Member, task: &'a Strand, earlier: Option<&Strand>) -> Self {
        let activity = match &task.wait {
            Some(wait) if wait.awaited == Awaited::Timer => Activity::Timer,
            Some(wait) => Activity::Object(wait, None),
            None if task.is_running => Activity::Running,
            None => Activity::Outside,
        };
        let is_unchanged = earlier.is_some_and(|earlier| earlier.wait == task.wait && earlier.frames == task.frames);
        let is_blocked = is_unchanged && matches!(activity, Activity::Object(wait, _) if !wait.is_timed);
        Self { member, thread: None, strand: Some(task), activity, is_blocked, needs: Vec::new() }
    }
}

impl<'a> Graph<'a> {
    pub fn new(changes: &[Change<'a>], before: &'a Look, after: &'a Look, deaths: &'a [Death]) -> Self {
        let mut nodes: Vec<_> = changes.iter().map(|change| Node::of_thread(change, before, after)).collect();
        for member in &after.census.members {
            let earlier: HashMap<_, _> = before.strands_of(member.pid).iter().map(|task| (task.id, task)).collect();
            let tasks = after.strands_of(member.pid).iter().filter(|strand| strand.kind != Kind::Thread);
            nodes.extend(tasks.map(|task| Node::of_task(member, task, earlier.get(&task.id).copied())));
        }
        let unreported =
            after.census.zombies.iter().filter(|zombie| deaths.iter().all(|death| death.pid != zombie.pid));
        let mut graph = Self {
            look: after,
            deaths: deaths.iter().chain(unreported).collect(),
            nodes,
            by_process: HashMap::new(),
            by_strand: HashMap::new(),
            holders: HashMap::new(),
            in_use: HashSet::new(),
        };
        graph.index();
        graph.note_use(before);
        for id in 0..graph.nodes.len() {
            let needs = graph.needs_of(id);
            if !needs.is_empty() {
                log::debug!(
                    "edge: node {id}, \"{}\" of process {}, needs {needs:?}",
                    graph.nodes[id].name(),
                    graph.nodes[id].pid()
                );
            }
            graph.nodes[id].needs = needs;
        }
        graph
    }

    fn index(&mut self) {
        for (id, node) in self.nodes.iter().enumerate() {
            self.by_process.entry(node.pid()).or_default().push(id);
            let Some(strand) = node.strand else { continue };
            self.by_strand.insert((node.pid(), strand.id), id);
            for hold in &strand.holds {
                self.holders.entry((node.pid(), hold.object)).or_default().push(id);
            }
        }
    }

    fn note_use(&mut self, before: &Look) {
        for (&pid, strands) in &before.strands {
            for strand in strands {
                let is_blocked = self.by_strand.get(&(pid, strand.id)).is_some_and(|&id| self.nodes[id].is_blocked);
                let given_up = strand.wait.as_ref().filter(|_| !is_blocked).map(|wait| wait.object);
                let objects = strand.holds.iter().map(|hold| hold.object).chain(given_up);
                self.in_use.extend(objects.map(|object| (pid, object)));
            }
        }
    }

    pub(super) fn in_process(&self, pid: u32) -> impl Iterator<Item = NodeId> + '_ {
        self.by_process.get(&pid).into_iter().flatten().copied()
    }

    pub(super) fn threads_of(&self, pid: u32) -> impl Iterator<Item = NodeId> + '_ {
        self.in_process(pid).take_while(|&id| self.nodes[id].thread.is_some())
    }

    pub(super) fn thread(&self, pid: u32, tid: u32) -> Option<NodeId> {
        self.threads_of(pid).find(|&id| self.nodes[id].tid() == Some(tid))
    }

    /// The main thread of the tree's first process. The program as a whole ends when this does.
    pub fn top(&self) -> Option<NodeId> {
        let mut threads = self.threads_of(self.nodes.first()?.pid());
        threads.find(|&id| self.nodes[id].is_main_thread()).or(Some(0))
    }

    /// `start`, the one that it waits for, the one that that waits for, and so on, for as long as that is known.
    pub fn chain_from(&self, start: NodeId) -> Vec<NodeId> {
        const MAX_LINKS: usize = 8;
        let mut chain = vec![start];
        while let Some(next) = chain.last().and_then(|&last| self.sole_waker(last)) {
            if chain.contains(&next) || chain.len() == MAX_LINKS {
                break;
            }
            chain.push(next);
        }
        chain
    }

    fn sole_waker(&self, id: NodeId) -> Option<NodeId> {
        let node = &self.nodes[id];
        match node.needs.first().filter(|_| node.is_blocked)?.named()? {
            &[only] => Some(only),
            _ => None,
        }
    }
}
