//! Python's objects as a graph to explore: tasks, greenlets, locks, and the frames that refer to them.
//!
//! Many addresses here are guesses, such as a stale operand or a word of a private structure. So a read that fails
//! gives `None`, and an address counts as an object only if it leads to a type.

mod asyncio;
mod frames;
mod greenlets;
mod locks;
mod objects;
mod reach;
mod threads;

pub(crate) use greenlets::GreenletSearch;

use super::code::{Codes, Functions};
use super::layout::Layout;
use crate::Thread;
use crate::strands::{Request, Strand};
use crate::target::Target;
use crate::target::memory::Memory;
use frames::{CodeFacts, LiveFrame, own_depth};
use objects::{Attributes, Class};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Of a larger interpreter, the tasks and greenlets beyond this many are left out.
const MAX_TASKS: usize = 200_000;
/// How many frames one read may hold. Damaged tasks could otherwise all lead to one very long chain.
const MAX_FRAMES: usize = 2_000_000;

/// The objects of one interpreter. Each byte is read once, so it is good for one look only.
pub(crate) struct Heap {
    target: Arc<dyn Target>,
    memory: Memory,
    layout: Layout,
    runtime: u64,
    interpreter: u64,
    /// The folder of the standard library, with its last slash.
    library: Option<String>,
    frames_left: usize,
    /// Whether a list was met halfway through a change.
    pub is_torn: bool,
    codes: Codes,
    functions: Functions,
    classes: FxHashMap<u64, Option<Arc<Class>>>,
    strings: FxHashMap<u64, Option<Arc<str>>>,
    attributes: FxHashMap<u64, Attributes>,
    code_facts: FxHashMap<u64, Arc<CodeFacts>>,
}

/// A strand, with its frames as they lie in memory.
struct LiveStrand {
    strand: Strand,
    frames: Vec<LiveFrame>,
}

impl Heap {
    pub fn new(target: Arc<dyn Target>, layout: Layout, runtime: u64) -> Self {
        let mut codes = Codes::default();
        codes.begin(None);
        Self {
            memory: Memory::new(target.clone()),
            target,
            layout,
            runtime,
            interpreter: 0,
            library: None,
            frames_left: MAX_FRAMES,
            is_torn: false,
            codes,
            functions: Functions::default(),
            classes: FxHashMap::default(),
            strings: FxHashMap::default(),
            attributes: FxHashMap::default(),
            code_facts: FxHashMap::default(),
        }
    }

    /// `threads` are those of one interpreter. They come first in the answer.
    pub fn strands(
        &mut self,
        threads: &[Thread],
        request: &Request,
        search: Option<&GreenletSearch>,
        warnings: &mut Vec<String>,
    ) -> Vec<Strand> {
        let interpreter = threads.iter().find_map(|thread| self.word(thread.state, self.layout.thread.interpreter));
        self.interpreter = interpreter.unwrap_or(0);
        self.library = self.library_folder();
        let mut live: Vec<_> = threads.iter().map(|thread| self.thread(thread, request)).collect();
        let tasks = self.tasks(threads, &live, warnings);
        let greenlets = self.greenlets(&live, search, warnings);
        live.extend(tasks.into_iter().chain(greenlets));
        if self.frames_left == 0 {
            warnings.push(format!("some tasks are left out: one read holds at most {MAX_FRAMES} frames"));
        }
        for one in &mut live {
            self.describe(one);
        }
        if request.with_reach {
            self.find_reaches(&mut live);
        }
        live.into_iter().map(|one| one.strand).collect()
    }

    fn describe(&mut self, LiveStrand { strand, frames }: &mut LiveStrand) {
        strand.frames = frames.iter().map(|live| live.frame.clone()).collect();
        strand.program_frames =
            (0..own_depth(frames)).filter(|&index| !self.is_library(&frames[index].frame.file)).collect();
        if !strand.is_running {
            strand.holds.extend(self.holds(frames));
        }
        if let Some(wait) = strand.wait.as_mut().filter(|wait| wait.name.is_none() && wait.object != 0) {
            wait.name = self.name_of(wait.object, frames);
        }
    }

    fn module(&mut self, name: &str) -> Option<u64> {
        let modules = self.word(self.interpreter, self.layout.interpreter.modules)?;
        let modules = self.string_keyed(modules);
        modules.iter().find(|(key, _)| **key == *name).map(|&(_, module)| module)
    }

    fn library_folder(&mut self) -> Option<String> {
        // The interpreter cannot start without this package.
        let encodings = self.module("encodings")?;
        let file = self.attribute(encodings, "__file__")?;
        Some(self.string(file)?.rsplit_once("encodings/")?.0.into())
    }

    /// Whether a file belongs to the standard library, or to gevent, which stands in for parts of it.
    fn is_library(&self, file: &str) -> bool {
        let inside = self.library.as_ref().and_then(|library| file.strip_prefix(library.as_str()));
        let is_standard = inside.is_some_and(|path| !path.starts_with("site-packages/"));
        is_standard || file.starts_with("<frozen ") || file.contains("/gevent/")
    }
}
