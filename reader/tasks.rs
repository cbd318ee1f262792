//! Suspended work: asyncio tasks and greenlets.

use crate::strands::{Awaited, Kind, Request, Strand};
use crate::{Frame, Reader, Result};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// The asyncio tasks and greenlets of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tasks {
    /// Those that have not finished.
    pub tasks: Vec<Task>,
    /// What is missing from the list, and why.
    pub warnings: Vec<String>,
}

/// An asyncio task or a greenlet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Task {
    /// A greenlet that was given no name is called by its class and address.
    pub name: String,
    /// `task` or `greenlet`.
    pub kind: &'static str,
    /// What `id()` gives for it.
    pub id: u64,
    /// The thread that runs it, where that is known.
    pub tid: Option<u32>,
    /// Whether it is running, and so not suspended.
    pub running: bool,
    /// Leaf first.
    pub frames: Vec<Frame>,
    /// What it waits for, in words, such as ``the lock `a` ``.
    pub awaits: Option<String>,
    /// The names of the tasks that wait for it to finish.
    pub awaited_by: Vec<String>,
}

impl Reader {
    /// Every asyncio task and suspended greenlet. Those of a busy process are of one instant only with a pause.
    pub fn tasks(&mut self) -> Result<Tasks> {
        let (strands, warnings) = self.read_strands(&Request::default())?;
        let strands: Vec<_> = strands.into_iter().filter(|strand| strand.kind != Kind::Thread).collect();
        let names: FxHashMap<_, _> = strands.iter().map(|strand| (strand.id, &strand.name)).collect();
        let mut awaiters: FxHashMap<u64, Vec<String>> = FxHashMap::default();
        for strand in &strands {
            for &id in joined(strand) {
                awaiters.entry(id).or_default().push(strand.name.clone());
            }
        }
        let task = |strand: &Strand| Task {
            name: strand.name.clone(),
            kind: strand.kind.noun(),
            id: strand.id,
            tid: strand.tid,
            running: strand.is_running,
            frames: strand.frames.clone(),
            awaits: awaits(strand, &names),
            awaited_by: awaiters.remove(&strand.id).unwrap_or_default(),
        };
        Ok(Tasks { tasks: strands.iter().map(task).collect(), warnings })
    }

    /// Every thread, task and greenlet, with what it holds and what it waits for.
    #[doc(hidden)]
    pub fn strands(&mut self, request: &Request) -> Result<Vec<Strand>> {
        Ok(self.read_strands(request)?.0)
    }

    /// Where the bytecode of the functions that this reader has seen lies. The interpreter keeps counters in it.
    #[doc(hidden)]
    pub fn bytecode_ranges(&self) -> Vec<std::ops::Range<u64>> {
        self.sampler.runtimes.walkers.iter().flat_map(|walker| walker.bytecode_ranges()).collect()
    }

    fn read_strands(&mut self, request: &Request) -> Result<(Vec<Strand>, Vec<String>)> {
        let dump = self.dump()?;
        let target = self.target();
        let (mut strands, mut warnings) = (Vec::new(), Vec::new());
        for threads in
            dump.threads.chunk_by(|one, next| (one.runtime, one.interpreter) == (next.runtime, next.interpreter))
        {
            let mut heap = self.sampler.runtimes.walkers[threads[0].runtime].heap(target.clone());
            let mut read = || strands.extend(heap.strands(threads, request, &mut warnings));
            if self.sampler.pause {
                target.paused(&mut read)?;
            } else {
                read();
            }
        }
        // A heap passes over what it cannot read, which is everything once the process has gone.
        target.check_identity()?;
        Ok((strands, warnings))
    }
}

fn joined(strand: &Strand) -> &[u64] {
    match strand.wait.as_ref().map(|wait| &wait.awaited) {
        Some(Awaited::AllOf(ids) | Awaited::AnyOf(ids)) => ids,
        _ => &[],
    }
}

fn awaits(strand: &Strand, names: &FxHashMap<u64, &String>) -> Option<String> {
    const LISTED: usize = 5;
    let mut listed: Vec<_> =
        joined(strand).iter().filter_map(|id| names.get(id)).map(|name| format!("\"{name}\"")).collect();
    if listed.is_empty() {
        return strand.wait.as_ref().map(ToString::to_string);
    }
    if listed.len() > LISTED {
        let rest = listed.split_off(LISTED).len();
        listed.push(format!("and {rest} more"));
    }
    Some(listed.join(", "))
}
