//! What each strand's code can get at. It tells a thread that might release a lock from a heartbeat that cannot.
//!
//! The search starts at a strand's frames. It follows variables and the contents of containers, but of globals and
//! attributes only those whose names appear in code that it has met.

use super::asyncio::C_TASK;
use super::frames::{LiveFrame, LiveStrand};
use super::greenlets::GREENLET;
use super::locks::SEMLOCK;
use super::objects::Heap;
use crate::Provenance;
use crate::strands::Reach;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

const MAX_STRANDS: usize = 500;
/// How many objects may be visited for one strand, and for all of them.
const MAX_OBJECTS: usize = 20_000;
const MAX_OBJECTS_IN_ALL: usize = 100_000;
const MAX_DESCRIPTOR: u64 = 1 << 16;
/// Code that uses one of these may take any small integer for a descriptor.
const DESCRIPTOR_CALLS: [&str; 9] = ["read", "write", "close", "fdopen", "recv", "send", "_recv", "_send", "flock"];
/// These refer to nothing of interest, or are strands of their own.
const DEAD_ENDS: [&str; 9] = ["str", "bytes", "float", "code", "frame", "traceback", C_TASK, "Task", GREENLET];

/// What belongs to the strands themselves. To start a thread or a task is not to do what it does.
#[derive(Default)]
struct Boundaries {
    entry_points: FxHashSet<u64>,
    frames: FxHashSet<u64>,
}

struct Search<'a> {
    heap: &'a mut Heap,
    boundaries: &'a Boundaries,
    /// If set, no code is followed but the user's own and that of this file, which is the innermost of the program.
    scope: Option<String>,
    reach: Reach,
    library_names: FxHashSet<Arc<str>>,
    /// The attributes whose names have not been met yet.
    unnamed: FxHashMap<Arc<str>, Vec<u64>>,
    /// The attributes of instances, which the library's code may turn out to use.
    members: Vec<(Arc<str>, u64)>,
    integers: Vec<i32>,
    pending: Vec<u64>,
}

impl Heap {
    pub(super) fn find_reaches(&mut self, strands: &mut [LiveStrand], own_code_only: bool) {
        if strands.len() > MAX_STRANDS {
            return;
        }
        let mut boundaries = Boundaries::default();
        for LiveStrand { strand, frames } in &*strands {
            boundaries.entry_points.extend(strand.program_frames.last().map(|&index| frames[index].code));
            boundaries.frames.extend(frames.iter().map(|frame| frame.address));
        }
        let mut allowance = MAX_OBJECTS_IN_ALL;
        // A strand with no frames runs compiled code, of which nothing is known.
        for LiveStrand { strand, frames } in strands.iter_mut().filter(|one| !one.frames.is_empty()) {
            let mut search = Search::new(self, &boundaries);
            if own_code_only {
                let innermost = strand.program_frames.first().map(|&index| strand.frames[index].file.clone());
                search.scope = Some(innermost.unwrap_or_default());
            }
            // The code that started an event loop does nothing more until the loop ends.
            let in_loop = frames.iter().position(|frame| frame.is("/asyncio/base_events.py", "run_forever"));
            for frame in &frames[..in_loop.map_or(frames.len(), |index| index + 1)] {
                search.visit_frame(frame);
            }
            let is_complete = search.run(allowance.min(MAX_OBJECTS));
            allowance = allowance.saturating_sub(search.reach.objects.len());
            strand.reach = (is_complete || own_code_only).then(|| search.finish());
        }
    }
}

impl<'a> Search<'a> {
    fn new(heap: &'a mut Heap, boundaries: &'a Boundaries) -> Self {
        Self {
            heap,
            boundaries,
            scope: None,
            reach: Reach::default(),
            library_names: FxHashSet::default(),
            unnamed: FxHashMap::default(),
            members: Vec::new(),
            integers: Vec::new(),
            pending: Vec::new(),
        }
    }

    /// Returns whether everything was visited.
    fn run(&mut self, allowance: usize) -> bool {
        while let Some(object) = self.pending.pop() {
            if self.reach.objects.len() >= allowance || self.pending.len() > 10 * allowance {
                return false;
            }
            if self.reach.objects.insert(object) {
                self.visit(object);
            }
        }
        true
    }

    fn finish(mut self) -> Reach {
        for (name, value) in std::mem::take(&mut self.members) {
            if self.library_names.contains(&name) {
                self.reach.used_by_library.extend([value, self.heap.lock_identity(value)]);
            }
        }
        if DESCRIPTOR_CALLS.iter().any(|call| self.has_met(call)) {
            self.reach.descriptors.extend(&self.integers);
        }
        self.reach
    }

    fn has_met(&self, name: &str) -> bool {
        self.reach.names.contains(name) || self.library_names.contains(name)
    }

    fn is_in_scope(&self, file: &str) -> bool {
        self.scope.as_ref().is_none_or(|innermost| file == innermost || Provenance::of(file) == Provenance::Own)
    }

    fn handle(&mut self, object: u64) {
        self.reach.handled.extend([object, self.heap.lock_identity(object)]);
    }

    fn visit(&mut self, object: u64) -> Option<()> {
        let class = self.heap.class_of(object)?;
        if self.heap.base_named(object, &DEAD_ENDS).is_some() {
            return None;
        }
        if let Some(integer) = self.heap.integer(object) {
            self.integers.extend((integer < MAX_DESCRIPTOR).then_some(integer as i32));
        } else if class.name == "function" {
            self.visit_function(object)?;
        } else if class.is_metaclass() {
            let visited = self.heap.class(object).filter(|class| class.is_heap_type())?;
            self.pending.push(visited.base);
            self.visit_attributes(object, false);
        } else if let Some(generator) = self.heap.generator(object) {
            (!self.boundaries.frames.contains(&generator.frame)).then_some(())?;
            let frame = self.heap.shown_frame(generator.frame)??;
            self.visit_frame(&frame);
        } else {
            self.visit_instance(object, &class.name);
            self.pending.push(class.address);
        }
        Some(())
    }

    fn visit_instance(&mut self, object: u64, class: &str) {
        if let Some(receiver) = self.heap.receiver(object) {
            self.handle(receiver);
        }
        if self.heap.base_named(object, &["_io.FileIO", "_socket.socket"]).is_some() {
            self.reach.descriptors.extend(self.heap.int(object, self.heap.layout.object.header));
        }
        if self.heap.base_named(object, &[SEMLOCK, "SemLock", "Condition"]).is_some() {
            self.reach.objects.insert(self.heap.lock_identity(object));
        }
        match self.heap.items(object) {
            Some(items) => self.pending.extend(items),
            None => self.pending.extend(self.heap.fields(object)),
        }
        self.visit_attributes(object, class != "module");
    }

    fn visit_attributes(&mut self, object: u64, is_instance: bool) {
        for (name, value) in self.heap.attributes(object).iter().cloned() {
            if is_instance {
                self.members.push((name.clone(), value));
            }
            if self.has_met(&name) || is_called_implicitly(&name) {
                self.pending.push(value);
            } else {
                self.unnamed.entry(name).or_default().push(value);
            }
        }
    }

    fn visit_frame(&mut self, frame: &LiveFrame) {
        if !self.is_in_scope(&frame.frame.file) {
            return;
        }
        self.pending.extend(self.heap.variables(frame).into_iter().map(|(_, value)| value));
        // The generator of a `for` loop is only among the operands, and may be suspended with a lock.
        let operands = self.heap.operands(frame).into_iter();
        self.pending.extend(operands.filter(|&operand| self.heap.is_a(operand, "generator")));
        for context in self.heap.contexts(frame) {
            self.handle(context);
            self.pending.push(context);
        }
        let globals = self.heap.globals(frame).unwrap_or(0);
        self.visit_code(frame.code, globals);
    }

    fn visit_function(&mut self, function: u64) -> Option<()> {
        // Its globals come first, or up to 3.9 just after its code. Its defaults and closure follow both.
        let (globals, code, defaults) = if self.heap.layout.minor <= 9 { (1, 0, 2) } else { (0, 4, 5) };
        let code = self.heap.field(function, code)?;
        // `threading` only passes calls on, and would lead from any thread to all that the others have.
        let file = self.file_of(code)?;
        if self.boundaries.entry_points.contains(&code) || file.ends_with("/threading.py") || !self.is_in_scope(&file) {
            return None;
        }
        for index in defaults..defaults + 3 {
            self.pending.extend(self.heap.field(function, index));
        }
        let globals = self.heap.field(function, globals)?;
        self.visit_code(code, globals)
    }

    fn file_of(&mut self, code: u64) -> Option<Arc<str>> {
        let file = self.heap.word(code, self.heap.layout.code.filename)?;
        self.heap.string(file)
    }

    fn name_of(&mut self, code: u64) -> Option<Arc<str>> {
        let name = self.heap.word(code, self.heap.layout.code.name)?;
        self.heap.string(name)
    }

    fn visit_code(&mut self, outermost: u64, globals: u64) -> Option<()> {
        let file = self.file_of(outermost)?;
        let is_library = self.heap.is_library(&file);
        // The library's globals hold none of the program's objects, but lead to every module.
        let globals = if is_library { Arc::default() } else { self.heap.string_keyed(globals) };
        let mut codes = vec![outermost];
        while let Some(code) = codes.pop() {
            // No object has an odd address, so this marks the code without hiding anything.
            if !self.reach.objects.insert(code | 1) {
                continue;
            }
            for name in &self.heap.code_facts(code).names {
                self.pending.extend(self.unnamed.remove(name).into_iter().flatten());
                self.pending.extend(globals.iter().find(|(key, _)| key == name).map(|&(_, value)| value));
                if is_library {
                    self.library_names.insert(name.clone());
                } else {
                    self.reach.names.insert(name.to_string());
                }
            }
            codes.extend(self.nested_code(code).into_iter().flatten());
        }
        Some(())
    }

    /// The functions and classes of a module are left out: those that it uses are found among its globals.
    fn nested_code(&mut self, code: u64) -> Option<Vec<u64>> {
        let is_module = *self.name_of(code)? == *"<module>";
        let constants = self.heap.word(code, self.heap.constants_offset())?;
        let mut nested = self.heap.items(constants)?;
        nested
            .retain(|&constant| self.heap.is_a(constant, "code") && !self.boundaries.entry_points.contains(&constant));
        nested.retain(|&inner| !is_module || self.name_of(inner).is_some_and(|name| name.starts_with('<')));
        Some(nested)
    }
}

/// The special methods through which code may act on a lock or a queue without naming anything.
fn is_called_implicitly(name: &str) -> bool {
    let inner = name.strip_prefix("__").and_then(|name| name.strip_suffix("__"));
    matches!(
        inner,
        Some("call" | "init" | "enter" | "exit" | "aenter" | "aexit" | "iter" | "next" | "setitem" | "getitem")
    )
}
