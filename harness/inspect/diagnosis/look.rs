//! A tree of processes at one time: the kernel's census, and Python's threads, tasks and greenlets.

use crate::os::{self, Census, Member, State, Wait};
use latchrig_reader::strands::{Kind, Request, Strand};
use latchrig_reader::target::Process;
use latchrig_reader::{Frame, MergedDump, MergedFrame, MergedThread, Provenance, Reader};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// The error says why a process has none.
pub type NativeStacks = Result<MergedDump, String>;

/// Which processes to look at.
#[derive(Clone, Copy)]
pub enum Tree {
    /// The descendants of a process, such as a keeper.
    Below(u32),
    /// A process and its descendants.
    From(u32),
}

impl Tree {
    pub fn pids(self) -> Vec<u32> {
        let mut pids = match self {
            Self::Below(root) => Process::descendants(root),
            Self::From(root) => [vec![root], Process::descendants(root)].concat(),
        };
        // We may be asked about our own ancestor.
        pids.retain(|&pid| pid != std::process::id());
        pids
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Look {
    pub(super) census: Census,
    /// By pid. A process is missing if it is not Python, or if our reader cannot read it.
    pub(super) strands: BTreeMap<u32, Vec<Strand>>,
    /// By pid. Only those that were asked for, since reading them stops a process for a moment.
    pub(super) native: BTreeMap<u32, NativeStacks>,
    /// By pid. Native stacks that were read without a pause: those of blocked threads, which may end early.
    pub(super) unpaused_native: BTreeMap<u32, MergedDump>,
}

impl Look {
    /// It disturbs nothing.
    pub(super) fn first(tree: Tree) -> Self {
        Self::take(tree, false)
    }

    /// With all that a wait-for graph needs. It may wake threads, so no census should be compared with a later one.
    pub(super) fn second(tree: Tree) -> Self {
        let mut look = Self::take(tree, true);
        let members = look.census.members.iter().filter(|member| look.has_blocked_gil_holder(member));
        for pid in Vec::from_iter(members.map(|member| member.pid)) {
            match tree {
                Tree::Below(_) => look.read_native(pid),
                // It is not ours, and may be healthy: only a verdict against it is a reason to pause it.
                Tree::From(_) => {
                    let dump = Reader::attach(pid).and_then(|mut reader| reader.dump_native_unpaused());
                    look.unpaused_native.extend(dump.map(|dump| (pid, dump)));
                }
            }
        }
        look
    }

    fn take(tree: Tree, with_reach: bool) -> Self {
        let census = Census::in_detail(&tree.pids());
        let mut strands = BTreeMap::new();
        for member in &census.members {
            let futex = |(&tid, wait): (&u32, &Wait)| match wait {
                Wait::Futex(futex) => Some((tid, futex.address)),
                _ => None,
            };
            let request = Request {
                futexes: member.details.waits.iter().filter_map(futex).collect(),
                with_reach,
                own_code_only: false,
            };
            if let Ok(read) = Reader::attach(member.pid).and_then(|mut reader| reader.strands(&request)) {
                strands.insert(member.pid, read);
            }
        }
        prune_reaches(&mut strands, &census);
        Self { census, strands, native: BTreeMap::new(), unpaused_native: BTreeMap::new() }
    }

    fn has_blocked_gil_holder(&self, member: &Member) -> bool {
        let holders = self.strands_of(member.pid).iter().filter(|strand| strand.has_gil);
        holders.filter_map(|holder| holder.tid).any(|tid| member.details.waits.contains_key(&tid))
    }

    pub(super) fn read_native(&mut self, pid: u32) {
        self.native.entry(pid).or_insert_with(|| read_native(pid));
    }

    pub(super) fn strands_of(&self, pid: u32) -> &[Strand] {
        self.strands.get(&pid).map_or(&[], Vec::as_slice)
    }

    /// A thread that is inside a subinterpreter has a strand in each. The one that waits says most.
    pub(super) fn python_thread(&self, pid: u32, tid: u32) -> Option<&Strand> {
        let own = self.strands_of(pid).iter().filter(|strand| strand.kind == Kind::Thread && strand.tid == Some(tid));
        own.max_by_key(|strand| (strand.wait.is_some(), !strand.frames.is_empty()))
    }

    /// Its Python frames, leaf first.
    pub(super) fn frames(&self, pid: u32, tid: u32) -> &[Frame] {
        self.python_thread(pid, tid).map_or(&[], |strand| &strand.frames)
    }

    pub(super) fn merged_thread(&self, pid: u32, tid: u32) -> Option<&MergedThread> {
        self.native_dump(pid)?.threads.iter().find(|thread| thread.tid == Some(tid))
    }

    fn native_dump(&self, pid: u32) -> Option<&MergedDump> {
        self.native.get(&pid).and_then(|dump| dump.as_ref().ok()).or(self.unpaused_native.get(&pid))
    }

    /// The native calls that the thread's innermost Python frame has made, leaf first.
    pub(super) fn native_calls(&self, pid: u32, tid: u32) -> impl Iterator<Item = &latchrig_reader::NativeFrame> {
        let frames = self.merged_thread(pid, tid).map_or(&[][..], |thread| &thread.frames);
        frames.iter().map_while(|frame| match frame {
            MergedFrame::Native(native) => Some(&**native),
            MergedFrame::Python(_) => None,
        })
    }

    /// Whether a library is neither the system's nor the interpreter itself.
    pub(super) fn is_extension(&self, pid: u32, library: &str) -> bool {
        let dump = self.native_dump(pid);
        let is_interpreter = dump.is_some_and(|dump| dump.runtimes.iter().any(|runtime| runtime.path == library));
        !is_interpreter && !Provenance::is_system_library(library)
    }
}

/// It pauses the process for a moment.
pub(super) fn read_native(pid: u32) -> NativeStacks {
    let without_python = || MergedDump::without_python(Arc::new(Process::open(pid)?));
    // An exec waits like this for the threads that a tracer holds. Until it ends, `ptrace` blocks for good.
    let stacks = match os::threads(pid).iter().find(|thread| thread.state == State::Uninterruptible) {
        Some(thread) => Err(latchrig_reader::Error::Unstoppable { pid, tid: thread.tid }),
        None => Reader::attach(pid).map_or_else(|_| without_python(), |mut reader| reader.dump_native()),
    };
    stacks.map_err(|error| error.to_string())
}

/// Of the up to 100,000 objects that strands can reach, a diagnosis asks only about those that are waited for.
fn prune_reaches(strands: &mut BTreeMap<u32, Vec<Strand>>, census: &Census) {
    let mut awaited = HashSet::new();
    awaited.extend(strands.values().flatten().filter_map(|strand| strand.wait.as_ref()).map(|wait| wait.object));
    for wait in census.members.iter().flat_map(|member| member.details.waits.values()) {
        if let Wait::Futex(futex) = wait {
            awaited.extend(futex.sharers.iter().map(|&(_, address)| address));
        }
    }
    for reach in strands.values_mut().flatten().filter_map(|strand| strand.reach.as_mut()) {
        for objects in [&mut reach.objects, &mut reach.handled, &mut reach.used_by_library] {
            objects.retain(|object| awaited.contains(object));
        }
    }
}
