//! asyncio's tasks: where they are listed, their stacks, and what each awaits.
//!
//! The C structure of a task is private to its module, and changes in patch releases. So its fields are found by the
//! types of what they point to.

use super::frames::{LiveFrame, LiveStrand};
use super::objects::{Heap, MAX_TASKS};
use crate::Thread;
use crate::cpython::loop_guard::LoopGuard;
use crate::strands::{Awaited, Hold, Kind, Strand, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) const C_TASK: &str = "_asyncio.Task";
const C_FUTURE: &str = "_asyncio.Future";
/// The sets of tasks in `asyncio.tasks`. From 3.14 they hold only those that are written in Python.
const REGISTRIES: [&str; 3] = ["_all_tasks", "_scheduled_tasks", "_eager_tasks"];
/// How far into a thread state the head of its list of tasks may lie.
const THREAD_STATE_BYTES: u64 = 1536;
/// How far after an interpreter's count of code objects the head of its own list may lie. It is 2,880 bytes in 3.14, and
/// 9,608 in a free-threaded build.
const INTERPRETER_STATE_BYTES: u64 = 12 << 10;
/// A thread state has the loop that it runs this far before the head of its list.
const RUNNING_LOOP_BEFORE_HEAD: u64 = 16;

/// The members that both implementations of a task have. `waiter` is the future that it awaits, or 0.
struct TaskFields {
    event_loop: u64,
    waiter: u64,
    coroutine: u64,
    name: u64,
}

impl Heap {
    /// `running` has a strand for each of `threads`.
    pub(super) fn tasks(
        &mut self,
        threads: &[Thread],
        running: &[LiveStrand],
        warnings: &mut Vec<String>,
    ) -> Vec<LiveStrand> {
        let Some(module) = self.module("asyncio.tasks") else { return Vec::new() };
        let mut listed = Vec::new();
        for registry in REGISTRIES {
            listed.extend(self.registered(module, registry).into_iter().flatten());
        }
        // A set has no order. Addresses at least keep one from one read to the next.
        listed.sort_unstable();
        // The thread that runs each loop, for loops such as uvloop's that do not record it.
        let mut loop_threads = FxHashMap::default();
        if let Some(link_offset) = self.task_link_offset() {
            for thread in threads {
                let head = self.list_head(thread.state, THREAD_STATE_BYTES, link_offset);
                let Some(head) = head.filter(|&head| self.is_first_list_of(thread.state, head)) else { continue };
                listed.extend(self.linked_tasks(head, link_offset, warnings));
                loop_threads.extend(self.word(head.wrapping_sub(RUNNING_LOOP_BEFORE_HEAD), 0).zip(thread.tid));
            }
            let start = self.interpreter.wrapping_add(self.layout.interpreter.code_generation.unwrap_or(0));
            if let Some(head) = self.list_head(start, INTERPRETER_STATE_BYTES, link_offset) {
                listed.extend(self.linked_tasks(head, link_offset, warnings));
            }
        }
        if listed.len() > MAX_TASKS {
            warnings.push(format!("only {MAX_TASKS} of {} tasks were read", listed.len()));
            listed.truncate(MAX_TASKS);
        }
        let mut tasks: Vec<_> = listed.into_iter().filter_map(|task| self.task(task, &loop_threads, running)).collect();
        self.pass_on_deadlines(&mut tasks);
        tasks
    }

    fn registered(&mut self, module: u64, registry: &str) -> Option<Vec<u64>> {
        let set = self.attribute(module, registry)?;
        let Some(references) = self.attribute(set, "data") else { return self.items(set) };
        // It is a `WeakSet`.
        Some(self.items(references)?.into_iter().filter_map(|reference| self.field(reference, 0)).collect())
    }

    /// From 3.14, a task is in a circular list that the state of the thread which made it heads, or the interpreter's once
    /// that thread has ended. This finds the first such head within `len` bytes, unless its list is empty.
    fn list_head(&mut self, start: u64, len: u64, link_offset: u64) -> Option<u64> {
        (0..len).step_by(8).map(|offset| start.wrapping_add(offset)).find(|&head| {
            let first = self.word(head, 0).unwrap_or(0);
            // The first task links back to a head, and no task lies inside a state.
            first != head && self.word(first, 8) == Some(head) && self.is_a(first.wrapping_sub(link_offset), C_TASK)
        })
    }

    fn linked_tasks(&mut self, head: u64, link_offset: u64, warnings: &mut Vec<String>) -> Vec<u64> {
        let mut tasks = Vec::new();
        let mut guard = LoopGuard::new("list of tasks");
        let mut link = self.word(head, 0).unwrap_or(0);
        while link != head && tasks.len() <= MAX_TASKS {
            let task = link.wrapping_sub(link_offset);
            if guard.visit(link).is_err() || !self.is_a(task, C_TASK) {
                self.is_torn = true;
                warnings.push("some tasks are missing: their list changed while it was read".into());
                break;
            }
            tasks.push(task);
            link = self.word(link, 0).unwrap_or(0);
        }
        tasks
    }

    /// Whether no empty list comes before `head`. One that does is this state's own, and `head` is a neighbour's.
    fn is_first_list_of(&mut self, state: u64, head: u64) -> bool {
        (state..head).step_by(8).all(|place| self.word(place, 0) != Some(place) || self.word(place, 8) != Some(place))
    }

    /// The links lie at the end of each task. `None` before 3.14.
    fn task_link_offset(&mut self) -> Option<u64> {
        let module = self.module("_asyncio").filter(|_| self.layout.minor >= 14)?;
        let class = self.attribute(module, "Task")?;
        // A free-threaded build keeps a thread's id after the links.
        self.class(class)?.size.checked_sub(if self.layout.free_threaded { 24 } else { 16 })
    }

    fn task_fields(&mut self, task: u64) -> Option<TaskFields> {
        let Some(class) = self.base_named(task, &[C_TASK]) else {
            return Some(TaskFields {
                event_loop: self.attribute(task, "_loop")?,
                waiter: self.attribute(task, "_fut_waiter").filter(|&waiter| self.is_set(Some(waiter))).unwrap_or(0),
                coroutine: self.attribute(task, "_coro")?,
                name: self.attribute(task, "_name")?,
            });
        };
        let mut words = self.fields(task);
        words.truncate(class.size.saturating_sub(self.layout.object.header) as usize / 8);
        // In every version, the task's own context is its last, and follows these three.
        let context =
            words.iter().rposition(|&word| self.base_named(word, &["_contextvars.Context", "Context"]).is_some())?;
        let &[waiter, coroutine, name] = words[..context].last_chunk()?;
        Some(TaskFields { event_loop: words[0], waiter, coroutine, name })
    }

    /// `None` for a task that has finished.
    fn task(&mut self, task: u64, loop_threads: &FxHashMap<u64, u32>, threads: &[LiveStrand]) -> Option<LiveStrand> {
        let fields = self.task_fields(task)?;
        let tid = loop_threads.get(&fields.event_loop).copied();
        let loop_thread = self.integer_attribute(fields.event_loop, "_thread_id");
        let mut strand = Strand {
            kind: Kind::Task,
            id: task,
            name: self.task_name(fields.name),
            tid: tid.or_else(|| threads.iter().find(|thread| Some(thread.strand.id) == loop_thread)?.strand.tid),
            ..Strand::default()
        };
        let frames = match self.generator(fields.coroutine) {
            Some(coroutine) if coroutine.is_running => {
                strand.is_running = true;
                running_frames(coroutine.frame, threads).unwrap_or_default()
            }
            Some(coroutine) => self.suspended_frames(coroutine.frame),
            // A compiled coroutine has no frames.
            None if fields.waiter != 0 => Vec::new(),
            None => return None,
        };
        if !strand.is_running && self.is_pending(fields.waiter) && !frames.iter().any(|frame| self.has_moved(frame)) {
            strand.wait = self.task_wait(fields.waiter, &frames);
            if let Some(Wait { awaited: Awaited::AllOf(futures), .. }) = &mut strand.wait {
                self.open_gatherings(futures);
            }
        } else if let Some(leaf) = frames.first().filter(|leaf| leaf.is("/asyncio/locks.py", "acquire")) {
            // The lock has been handed to it, and it has yet to wake.
            let lock = self.variable(leaf, "self");
            strand.holds.extend(lock.map(|object| Hold { object, frame: 0, may_have_released: true }));
        }
        Some(LiveStrand { strand, frames })
    }

    /// From 3.12, a default name is kept as its number.
    fn task_name(&mut self, name: u64) -> String {
        match self.string(name) {
            Some(name) => name.to_string(),
            None => format!("Task-{}", self.integer(name).unwrap_or(0)),
        }
    }

    /// Leaf first.
    fn suspended_frames(&mut self, root: u64) -> Vec<LiveFrame> {
        let mut frames = Vec::new();
        let mut guard = LoopGuard::new("chain of coroutines");
        let mut next = Some(root);
        while let Some(address) = next.filter(|&address| guard.visit(address).is_ok()) {
            let Some(frame) = self.shown_frame(address).flatten() else { break };
            next = self.delegate(&frame).filter(|inner| !inner.is_running).map(|inner| inner.frame);
            frames.push(frame);
        }
        frames.reverse();
        frames
    }

    /// A future hands its callbacks to the loop as it finishes, and the task that awaits it is then about to run.
    fn is_pending(&mut self, future: u64) -> bool {
        let callbacks = if self.is_a(future, C_FUTURE) {
            if self.field(future, 1).is_some_and(|first_callback| first_callback != 0) {
                return true;
            }
            self.field(future, 3)
        } else {
            self.attribute(future, "_callbacks")
        };
        callbacks.and_then(|list| self.items(list)).is_some_and(|callbacks| !callbacks.is_empty())
    }

    fn task_wait(&mut self, waiter: u64, frames: &[LiveFrame]) -> Option<Wait> {
        // A future that is written in Python adds a frame of its own.
        let frames =
            &frames[usize::from(frames.first().is_some_and(|leaf| leaf.is("/asyncio/futures.py", "__await__")))..];
        let joined = |tasks| Some(Wait::new(Awaited::AllOf(tasks), 0));
        if self.base_named(waiter, &[C_TASK, "Task", "_GatheringFuture"]).is_some() {
            return joined(vec![waiter]);
        }
        let Some(leaf) = frames.first() else { return Some(Wait::new(Awaited::Future, waiter)) };
        if leaf.is("/asyncio/tasks.py", "sleep") {
            return Some(Wait::new(Awaited::Timer, 0));
        }
        if leaf.is("/asyncio/tasks.py", "wait_for") {
            return joined(vec![self.variable(leaf, "fut")?]);
        }
        if leaf.is("/asyncio/tasks.py", "_wait") {
            return self.wait_for_several(leaf);
        }
        if leaf.frame.file.ends_with("/asyncio/taskgroups.py") {
            let group = self.variable(leaf, "self")?;
            let tasks = self.attribute(group, "_tasks")?;
            return joined(self.items(tasks)?);
        }
        if leaf.is("/asyncio/locks.py", "acquire")
            && let Some(lock) = self.variable(leaf, "self").filter(|&lock| self.is_a(lock, "Lock"))
        {
            return Some(self.lock_wait(lock, None, frames));
        }
        self.blocking_method(frames).or(Some(Wait::new(Awaited::Future, waiter)))
    }

    /// Replaces each future of `gather` with those that it gathers.
    fn open_gatherings(&mut self, futures: &mut Vec<u64>) {
        let mut pending = std::mem::take(futures);
        let mut seen = FxHashSet::default();
        while let Some(future) = pending.pop() {
            if !seen.insert(future) {
                continue;
            }
            match self.attribute(future, "_children").and_then(|children| self.items(children)) {
                Some(children) => pending.extend(children),
                None => futures.push(future),
            }
        }
        futures.reverse();
    }

    /// `asyncio.wait`.
    fn wait_for_several(&mut self, frame: &LiveFrame) -> Option<Wait> {
        let futures = self.variable(frame, "fs")?;
        let futures = self.items(futures)?;
        let until = self.variable(frame, "return_when")?;
        let awaited =
            if *self.string(until)? == *"FIRST_COMPLETED" { Awaited::AnyOf(futures) } else { Awaited::AllOf(futures) };
        let timeout = self.variable(frame, "timeout");
        Some(Wait { is_timed: self.is_set(timeout), ..Wait::new(awaited, 0) })
    }

    /// A timeout cancels its task, and with it the tasks that this one awaits.
    fn pass_on_deadlines(&mut self, tasks: &mut [LiveStrand]) {
        let index: FxHashMap<_, _> = tasks.iter().enumerate().map(|(index, task)| (task.strand.id, index)).collect();
        let mut pending: Vec<_> = (0..tasks.len()).filter(|&index| self.has_deadline(&tasks[index].frames)).collect();
        let mut seen = FxHashSet::default();
        while let Some(next) = pending.pop() {
            let Some(wait) = tasks[next].strand.wait.as_mut().filter(|_| seen.insert(next)) else { continue };
            wait.is_timed = true;
            if let Awaited::AllOf(awaited) | Awaited::AnyOf(awaited) = &wait.awaited {
                pending.extend(awaited.iter().filter_map(|id| index.get(id)));
            }
        }
    }

    /// Whether a stack is inside `wait_for`, or a block such as `asyncio.timeout`, `gevent.Timeout` or anyio's scopes.
    pub(super) fn has_deadline(&mut self, frames: &[LiveFrame]) -> bool {
        frames.iter().any(|frame| {
            if frame.is("/asyncio/tasks.py", "wait_for") {
                let timeout = self.variable(frame, "timeout");
                return self.is_set(timeout);
            }
            self.contexts(frame)
                .into_iter()
                .any(|context| self.base_named(context, &["Timeout", "CancelScope"]).is_some())
        })
    }
}

/// The part of a thread's stack that a running coroutine is the root of.
fn running_frames(root: u64, threads: &[LiveStrand]) -> Option<Vec<LiveFrame>> {
    threads.iter().find_map(|thread| {
        let depth = thread.frames.iter().position(|frame| frame.address == root)?;
        Some(thread.frames[..=depth].to_vec())
    })
}
