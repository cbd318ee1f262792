//! Which thread of the operating system runs a thread state.
//!
//! A state records the thread that made it. A host such as uWSGI makes all its states on the main thread, and runs them
//! on others. The thread that runs one is the thread on whose native stack its frames are being evaluated.

use crate::cpython::Evaluations;
use crate::memory::{Region, Span, Target, region_at};
use crate::{Result, Thread};
use rustc_hash::FxHashMap;

/// How much of a stack, from its top, is searched for a pointer to a frame object.
const MAX_SEARCHED_BYTES: u64 = 1 << 20;

/// The indices of the states that have frames, and whose maker has ended or has another state.
pub(crate) fn doubtful(threads: &[Thread]) -> Vec<usize> {
    let mut states_made: FxHashMap<u64, u32> = FxHashMap::default();
    for thread in threads {
        *states_made.entry(thread.ident).or_default() += 1;
    }
    let is_doubtful =
        |thread: &Thread| !thread.frames.is_empty() && (thread.tid.is_none() || states_made[&thread.ident] > 1);
    (0..threads.len()).filter(|&index| is_doubtful(&threads[index])).collect()
}

pub(crate) enum Owner {
    Thread(u32),
    /// Some thread other than the state's maker.
    Another,
    Unknown,
}

/// The part of each thread's native stack that is in use. A thread that is running has none that can be known.
pub(crate) struct Stacks(Vec<Stack>);

struct Stack {
    tid: u32,
    /// The start of its mapping.
    limit: u64,
    used: Span,
}

impl Stacks {
    pub fn read(target: &dyn Target) -> Result<Self> {
        let regions: Vec<Region> = target.regions()?;
        let stack = |tid| {
            let address = target.registers(tid)?.stack_pointer();
            let region = region_at(&regions, address)?;
            Some(Stack { tid, limit: region.start, used: Span { address, len: region.end - address } })
        };
        let mut stacks: Vec<_> = target.threads()?.iter().filter_map(|thread| stack(thread.tid)).collect();
        // Stacks without guard pages share a mapping. Each then ends where the next one's top is, at the latest.
        stacks.sort_by_key(|stack| std::cmp::Reverse(stack.used.address));
        Ok(Self(stacks))
    }

    pub fn owner(&self, target: &dyn Target, maker: Option<u32>, evaluations: Option<&Evaluations>) -> Owner {
        match evaluations {
            Some(Evaluations::OnStack(anchors)) => self.owner_by_address(maker, anchors),
            Some(Evaluations::OfFrameObjects(objects)) => self.owner_by_search(target, maker, objects),
            None => Owner::Unknown,
        }
    }

    fn of(&self, tid: Option<u32>) -> Option<&Stack> {
        self.0.iter().find(|stack| Some(stack.tid) == tid)
    }

    fn owner_by_address(&self, maker: Option<u32>, anchors: &[u64]) -> Owner {
        let Some(&anchor) = anchors.iter().rfind(|&&anchor| anchor != 0) else { return Owner::Unknown };
        let holds = |stack: &Stack, start: u64| (start..stack.used.end()).contains(&anchor);
        match self.0.iter().find(|stack| holds(stack, stack.used.address)) {
            Some(stack) => Owner::Thread(stack.tid),
            None if self.of(maker).is_some_and(|stack| !holds(stack, stack.limit)) => Owner::Another,
            None => Owner::Unknown,
        }
    }

    /// A stack may also hold stale pointers, so another thread is believed only if it alone points to the frames.
    fn owner_by_search(&self, target: &dyn Target, maker: Option<u32>, objects: &[u64]) -> Owner {
        let points_to_frames = |stack: &Span| {
            let mut bytes = vec![0; stack.len.min(MAX_SEARCHED_BYTES) as usize];
            let points_to = |bytes: &[u8], object: &u64| memchr::memmem::find(bytes, &object.to_le_bytes()).is_some();
            let mut ends = objects.first().into_iter().chain(objects.last());
            target.read(stack.address, &mut bytes).is_ok() && ends.all(|object| points_to(&bytes, object))
        };
        let holders: Vec<u32> =
            self.0.iter().filter(|stack| points_to_frames(&stack.used)).map(|stack| stack.tid).collect();
        let maker_was_searched = maker.is_none() || self.of(maker).is_some();
        match (maker, &holders[..]) {
            (Some(maker), holders) if holders.contains(&maker) => Owner::Thread(maker),
            (_, &[only]) if maker_was_searched => Owner::Thread(only),
            _ => Owner::Unknown,
        }
    }
}
