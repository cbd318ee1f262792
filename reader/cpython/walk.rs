//! From a runtime through its interpreters to their threads.

use super::code::{Codes, Functions, Location};
use super::frames::{Calls, Frames, LoopGuard, Recall, Route, StackTop};
use super::layout::Layout;
use super::objects::Objects;
use crate::error::unless_torn;
use crate::target::memory::Memory;
use crate::{Error, Result, Runtime};
use rustc_hash::FxHashMap;
use std::ops::Range;

const MAX_THREADS: usize = 1 << 20;
/// How many ended threads may be remembered.
const FORGOTTEN_THREADS: usize = 64;
/// The bit of a thread state's `_status` that says it is attached, and so may run Python code.
const ACTIVE: i32 = 1 << 4;

/// One `PyThreadState`, as one pass saw it.
#[derive(Clone, Debug)]
pub(crate) struct ThreadState {
    pub address: u64,
    pub runtime: usize,
    pub interpreter: u64,
    pub ident: u64,
    /// The id that the thread has in its own PID namespace. CPython stores it from 3.11.
    pub native_id: Option<u32>,
    pub gil: bool,
    /// Its part of the pass's list of locations.
    pub frames: Range<usize>,
    /// Whether inner frames were left out because they changed too fast to be confirmed.
    pub shortened: bool,
    /// Why its outer frames are missing, if they are.
    pub broken: Option<String>,
}

/// What may be assumed during one pass.
#[derive(Clone, Copy)]
pub(crate) struct Conditions {
    /// No thread can be running.
    pub still: bool,
    /// There will be no other pass, so a broken stack of an idle thread is reported and does not fail the rest.
    pub last_attempt: bool,
}

/// Reads one live runtime.
pub(crate) struct Walker {
    address: u64,
    layout: Layout,
    path: String,
    codes: Codes,
    calls: Calls,
    route: Route,
    interpreters: Vec<u64>,
    /// The main interpreter and its GIL, which is a part of it.
    main_gil: (u64, u64),
    /// By thread state.
    pasts: FxHashMap<u64, Past>,
}

/// What earlier passes saw of one thread.
#[derive(Default)]
struct Past {
    recall: Recall,
    stack: Option<Vec<Location>>,
    /// The last walk that met it.
    walk: u64,
}

impl Walker {
    pub(super) fn new(address: u64, layout: Layout, path: String) -> Self {
        let (codes, calls, route, interpreters, main_gil, pasts) = Default::default();
        Self { address, layout, path, codes, calls, route, interpreters, main_gil, pasts }
    }

    pub fn is_same_runtime(&self, other: &Self) -> bool {
        (self.address, self.layout.version) == (other.address, other.layout.version)
    }

    pub fn describe(&self, memory: &mut Memory) -> Result<Runtime> {
        Ok(Runtime {
            python: self.layout.version.to_string(),
            free_threaded: self.layout.free_threaded,
            finalizing: memory.peek_word(self.address, self.layout.runtime.finalizing)? != 0,
            path: self.path.clone(),
        })
    }

    pub fn interpreter_id(&self, memory: &mut Memory, interpreter: u64) -> Result<i64> {
        Ok(memory.peek_word(interpreter, self.layout.interpreter.id)? as i64)
    }

    pub fn objects<'a>(&'a self, memory: &'a mut Memory) -> Objects<'a> {
        Objects { memory, layout: &self.layout }
    }

    pub fn thread_names(&self, memory: &mut Memory, interpreter: u64) -> Result<FxHashMap<u64, String>> {
        super::names::thread_names(&mut Objects { memory, layout: &self.layout }, interpreter)
    }

    /// Appends every thread, oldest first, and its stack.
    pub fn walk(
        &mut self,
        memory: &mut Memory,
        functions: &mut Functions,
        runtime: usize,
        Conditions { still, last_attempt }: Conditions,
        (threads, locations): (&mut Vec<ThreadState>, &mut Vec<Location>),
    ) -> Result<()> {
        let main = self.list_interpreters(memory)?;
        let (layout, first) = (&self.layout, threads.len());
        let at = &layout.thread;
        let (codes, calls, route) = (&mut self.codes, &mut self.calls, &mut self.route);
        calls.begin();
        for &interpreter in &self.interpreters {
            let gil = match layout.runtime.gil {
                Some(offset) => self.address.wrapping_add(offset),
                None if self.main_gil.0 == interpreter => self.main_gil.1,
                None => memory.word(interpreter, layout.interpreter.gil)?,
            };
            if gil != 0 && interpreter == main {
                self.main_gil = (main, gil);
            }
            let holder = gil_holder(memory, layout, gil)?;
            let mut guard = LoopGuard::new("list of threads");
            let (mut before, mut address) = (0, memory.word(interpreter, layout.interpreter.threads)?);
            while address != 0 {
                guard.visit(address)?;
                if threads.len() >= MAX_THREADS {
                    return Err(Error::Limit { what: "threads", limit: MAX_THREADS as u64 });
                }
                let state = memory.fields(address, at.len)?;
                // A paused thread may be halfway through linking itself in, with only the forward links right.
                if state.word(at.interpreter) != interpreter || (!still && state.word(at.prev) != before) {
                    return Err(Error::Inconsistent { what: "thread state", address });
                }
                let (ident, next, gil) = (state.word(at.ident), state.word(at.next), holder == address);
                let native_id = at.native_id.map(|offset| state.word(offset) as u32);
                let active = gil || (layout.free_threaded && state.int(at.status) & ACTIVE != 0);
                let top = StackTop {
                    frame: state.word(at.frame),
                    frame_field: address.wrapping_add(at.frame),
                    cframe: None,
                    chunk: state.word(at.chunk),
                    chunk_top: state.word(at.chunk + 8),
                    tracing: state.int(at.tracing) > 0,
                    active,
                    running: active && !still,
                };
                if top.running {
                    let chunk = (layout.minor >= 11).then_some(top.chunk);
                    chunk.into_iter().chain([address]).for_each(|lead| memory.lead_with(lead));
                }
                let Past { recall, stack, walk } = self.pasts.entry(address).or_default();
                *walk = memory.walk();
                let (start, out) = (locations.len(), &mut *locations);
                let mut frames =
                    Frames { memory, layout, codes, functions, calls, recall, route, shortened: false, out };
                let broken = match walk_thread(&mut frames, top, stack, still) {
                    // A thread that left through `pthread_exit` keeps its state, but not the C stack that it points to.
                    Err(error) if error.is_torn() && last_attempt && !top.running => Some(error.to_string()),
                    outcome => outcome.map(|()| None)?,
                };
                // A state that no thread has taken yet has no identifier.
                if ident != 0 || frames.out.len() > start {
                    threads.push(ThreadState {
                        address,
                        runtime,
                        interpreter,
                        ident,
                        native_id,
                        gil,
                        frames: start..frames.out.len(),
                        shortened: frames.shortened,
                        broken,
                    });
                }
                (before, address) = (address, next);
            }
        }
        if self.pasts.len() > threads.len() + FORGOTTEN_THREADS {
            self.pasts.retain(|_, past| past.walk == memory.walk());
        }
        threads[first..].reverse();
        Ok(())
    }

    /// Returns the main one.
    fn list_interpreters(&mut self, memory: &mut Memory) -> Result<u64> {
        let at = &self.layout.interpreter;
        let mut generation = at.code_generation.map(|_| 0u64);
        let mut guard = LoopGuard::new("list of interpreters");
        let list = memory.fields(self.address.wrapping_add(self.layout.runtime.head), 16)?;
        let (mut address, main) = (list.word(0), list.word(8));
        if address == 0 {
            return Err(Error::Inconsistent { what: "runtime", address: self.address });
        }
        self.interpreters.clear();
        while address != 0 {
            guard.visit(address)?;
            if self.interpreters.len() >= MAX_THREADS {
                return Err(Error::Limit { what: "interpreters", limit: MAX_THREADS as u64 });
            }
            self.interpreters.push(address);
            for offset in [at.code_generation, at.tlbc_generation].into_iter().flatten() {
                let count = memory.word(address, offset)?;
                generation = generation.map(|mixed| mixed.rotate_left(21) ^ count ^ address);
            }
            // New interpreters go in front, so the main one is the last.
            address = if address == main { 0 } else { memory.word(address, at.next)? };
        }
        self.codes.begin(generation);
        Ok(main)
    }
}

/// The GIL changes hands while we read, so a thread whose stack is not the last one is taken to be running too.
fn walk_thread(frames: &mut Frames, top: StackTop, last_stack: &mut Option<Vec<Location>>, still: bool) -> Result<()> {
    let start = frames.out.len();
    frames.walk(top)?;
    if still || top.running || last_stack.as_deref() == Some(&frames.out[start..]) {
        frames.recall.follow(frames.route);
        if !still && !top.running {
            return Ok(());
        }
    } else if let Some(last_stack) = last_stack {
        last_stack.splice(.., frames.out.drain(start..));
        frames.walk(StackTop { running: true, ..top })?;
        frames.recall.follow(frames.route);
    }
    frames.out[start..].clone_into(last_stack.get_or_insert_default());
    Ok(())
}

/// The thread state that holds the GIL at this address, or 0.
fn gil_holder(memory: &mut Memory, layout: &Layout, gil: u64) -> Result<u64> {
    let at = &layout.runtime;
    // An interpreter that is being made has no GIL yet.
    let fields = unless_torn(memory.fields(gil, at.gil_locked.max(at.gil_holder) + 8))?;
    Ok(fields.filter(|gil| gil.int(at.gil_locked) == 1).map_or(0, |gil| gil.word(at.gil_holder)))
}
