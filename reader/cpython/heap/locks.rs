//! Which locks a strand holds, what the program calls them, and the waits that the standard library builds on them.

use super::frames::{LiveFrame, own_depth};
use super::objects::Heap;
use crate::strands::{Awaited, Hold, Wait};

pub(super) const SEMLOCK: &str = "_multiprocessing.SemLock";
/// The standard library's classes that wrap a lock, each with the attribute that holds it.
const WRAPPERS: [(&str, &str); 3] = [("Condition", "_lock"), ("SemLock", "_semlock"), ("_RLock", "_block")];
/// How many frames are searched for a lock's name.
const NAMING_FRAMES: usize = 8;
const MAX_NESTED_GENERATORS: usize = 4;

/// The methods that block, by the end of their file's path. Where one calls another, the outer one says more.
const BLOCKING_METHODS: [(&str, &str, &str, Awaited); 16] = [
    ("/threading.py", "Condition", "wait", Awaited::Condition),
    ("/threading.py", "Condition", "wait_for", Awaited::Condition),
    ("/threading.py", "Event", "wait", Awaited::Event),
    ("/threading.py", "Semaphore", "acquire", Awaited::Semaphore),
    ("/threading.py", "Barrier", "wait", Awaited::Barrier),
    ("/queue.py", "Queue", "get", Awaited::QueueItem),
    ("/queue.py", "Queue", "put", Awaited::QueueRoom),
    ("/queue.py", "Queue", "join", Awaited::QueueDone),
    ("/concurrent/futures/_base.py", "Future", "result", Awaited::Future),
    ("/asyncio/locks.py", "Condition", "wait", Awaited::Condition),
    ("/asyncio/locks.py", "Event", "wait", Awaited::Event),
    ("/asyncio/locks.py", "Semaphore", "acquire", Awaited::Semaphore),
    ("/asyncio/locks.py", "Barrier", "wait", Awaited::Barrier),
    ("/asyncio/queues.py", "Queue", "get", Awaited::QueueItem),
    ("/asyncio/queues.py", "Queue", "put", Awaited::QueueRoom),
    ("/asyncio/queues.py", "Queue", "join", Awaited::QueueDone),
];

impl Heap {
    /// The address that stands for a lock, whichever wrapper it is used through.
    pub(super) fn lock_identity(&mut self, object: u64) -> u64 {
        let mut lock = object;
        for (class, attribute) in WRAPPERS {
            if self.is_a(lock, class) {
                lock = self.attribute(lock, attribute).unwrap_or(lock);
            }
        }
        if self.is_a(lock, SEMLOCK) { self.field(lock, 0).unwrap_or(lock) } else { lock }
    }

    pub(super) fn holds(&mut self, frames: &[LiveFrame]) -> Vec<Hold> {
        let mut holds = Vec::new();
        for (index, frame) in frames.iter().enumerate() {
            self.add_holds(frame, index, MAX_NESTED_GENERATORS, &mut holds);
        }
        // A lock that processes share is still the parent's after a fork. It is known by a semaphore, not an object.
        let depth = own_depth(frames);
        holds.retain(|hold| hold.frame < depth || self.class_of(hold.object).is_some());
        // A condition lets go of its lock for as long as it is waited for.
        for frame in frames.iter().filter(|frame| frame.frame.function == "wait") {
            if let Some(condition) = self.variable(frame, "self").filter(|&object| self.is_a(object, "Condition")) {
                let lock = self.lock_identity(condition);
                holds.retain(|hold| hold.object != lock);
            }
        }
        holds
    }

    fn add_holds(&mut self, frame: &LiveFrame, index: usize, depth_left: usize, holds: &mut Vec<Hold>) {
        let may_have_released = self.code_facts(frame.code).uses("release");
        for context in self.contexts(frame) {
            holds.push(Hold { object: self.lock_identity(context), frame: index, may_have_released });
            if let Some(inner) = self.context_manager_frame(context).filter(|_| depth_left > 0) {
                self.add_holds(&inner, index, depth_left - 1, holds);
            }
        }
    }

    /// The suspended frame behind an object that `contextlib` made from a generator.
    fn context_manager_frame(&mut self, context: u64) -> Option<LiveFrame> {
        self.base_named(context, &["_GeneratorContextManagerBase"])?;
        let generator = self.attribute(context, "gen")?;
        let generator = self.generator(generator).filter(|generator| !generator.is_running)?;
        self.shown_frame(generator.frame)?
    }

    /// The outermost blocking method among the library's frames at the leaf of a stack.
    pub(super) fn blocking_method(&mut self, frames: &[LiveFrame]) -> Option<Wait> {
        let in_library = frames.iter().take_while(|frame| self.is_library(&frame.frame.file)).count();
        frames[..in_library].iter().rev().find_map(|frame| {
            let mut methods = BLOCKING_METHODS.iter().filter(|(file, _, method, _)| frame.is(file, method)).peekable();
            methods.peek()?;
            let object = self.variable(frame, "self")?;
            let (.., awaited) = methods.find(|(_, class, ..)| self.is_a(object, class))?;
            Some(Wait::new(awaited.clone(), object))
        })
    }

    /// It is taken to be awaited by `with` if the calling code has no `acquire` in it.
    pub(super) fn lock_wait(&mut self, lock: u64, owner: Option<u64>, frames: &[LiveFrame]) -> Wait {
        let caller =
            frames.iter().find(|frame| !matches!(&*frame.frame.function, "acquire" | "__enter__" | "__aenter__"));
        let by_with = caller.is_some_and(|caller| !self.code_facts(caller.code).uses("acquire"));
        Wait::new(Awaited::Lock { owner, by_with }, self.lock_identity(lock))
    }

    /// A global is preferred, since every strand knows the object by that name.
    pub(super) fn name_of(&mut self, object: u64, frames: &[LiveFrame]) -> Option<String> {
        let own: Vec<_> =
            frames.iter().filter(|frame| !self.is_library(&frame.frame.file)).take(NAMING_FRAMES).collect();
        let globals = own.first().and_then(|frame| self.globals(frame)).map(|dict| self.string_keyed(dict));
        let globals = globals.as_deref().unwrap_or_default();
        // Only a lock has an identity other than its address, and looking that up for every global would be slow.
        if let Some((name, _)) = globals.iter().find(|(_, value)| *value == object) {
            return Some(name.to_string());
        }
        let mut variables: Vec<_> = own.iter().flat_map(|frame| self.variables(frame)).collect();
        let is_known_locally = |(_, value): &&(_, u64)| variables.iter().any(|(_, local)| local == value);
        let mut named: Vec<_> = globals.iter().filter(is_known_locally).cloned().collect();
        for frame in &own {
            let facts = self.code_facts(frame.code);
            named.extend(globals.iter().filter(|(name, _)| facts.uses(name)).cloned());
        }
        variables.splice(..0, named);
        if let Some((name, _)) = variables.iter().find(|(_, value)| self.lock_identity(*value) == object) {
            return Some(name.to_string());
        }
        variables.iter().find_map(|(name, value)| {
            let attributes = self.attributes(*value);
            let (attribute, _) = attributes.iter().find(|(_, value)| *value == object)?;
            Some(format!("{name}.{attribute}"))
        })
    }
}
