//! Tells a long computation from a spin, which look alike in every counter that the kernel keeps.
//!
//! A spin comes back to the same few states. A computation has some word of memory, such as a loop's counter, that is
//! different nearly every time that we look.

use super::pause;
use crate::os::{self, State};
use latchrig_reader::Reader;
use latchrig_reader::target::{Process, Target};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

const PAGE: usize = 4096;
/// Of a larger process, the smallest mappings are read: stacks and the interpreter's own pools are among them.
const MAX_BYTES: u64 = 128 << 20;
/// Of a larger mapping, only the start is read. A free-threaded build keeps its objects there, in a huge arena.
const MAX_MAPPING_BYTES: u64 = 40 << 20;
const MAX_PAGES: usize = 512;
/// A word that takes this many values is a counter.
const DISTINCT: usize = 12;
/// A counter would have shown among this many states.
const ENOUGH_STATES: usize = 2 * DISTINCT;
/// How much of the thread's own running time is watched, and the pause between two samples of it.
const WATCHED: Duration = Duration::from_millis(100);
const INTERVAL: Duration = Duration::from_millis(1);
/// On a busy machine the thread runs in a few long turns, and we see few of its states. It is then watched for longer.
const MOST_WATCHED: Duration = Duration::from_secs(2);
/// For a thread that the machine does not let run.
const PATIENCE: Duration = Duration::from_secs(20);

/// Whether a thread that never rests is getting anywhere. `hot` are all such threads.
pub fn is_computing(pid: u32, tid: u32, hot: &[u32]) -> bool {
    let Samples { stacks, bytecode } = sample_functions(pid, tid);
    has_counter(pid, tid, hot, &bytecode).unwrap_or_else(|| stacks.windows(2).any(|pair| pair[0] != pair[1]))
}

/// How many of a spinning thread's outermost Python frames stay the same.
pub fn stable_depth(pid: u32, tid: u32) -> Option<usize> {
    let stacks = sample_functions(pid, tid).stacks;
    let first = stacks.first()?;
    stacks.iter().map(|stack| stack.iter().zip(first).take_while(|(one, other)| one == other).count()).min()
}

/// Calls `sample` at intervals until the thread has run for `duration`, or `sample` gives false. `None` if the thread
/// ends or is not let run.
fn watch(pid: u32, tid: u32, duration: Duration, mut sample: impl FnMut() -> bool) -> Option<()> {
    let deadline = Instant::now() + PATIENCE;
    let start = os::thread(pid, tid)?.computed;
    loop {
        pause(INTERVAL);
        let now = os::thread(pid, tid)?;
        if !sample() || now.computed >= start + duration {
            return Some(());
        }
        (Instant::now() < deadline && now.state != State::Stopped && !os::interrupt::requested()).then_some(())?;
    }
}

/// A thread at many moments.
#[derive(Default)]
struct Samples {
    /// The names of its functions, root first.
    stacks: Vec<Vec<String>>,
    /// Where the instructions of those functions lie.
    bytecode: Vec<Range<u64>>,
}

fn sample_functions(pid: u32, tid: u32) -> Samples {
    let Ok(mut reader) = Reader::attach(pid) else { return Samples::default() };
    let mut stacks = Vec::new();
    watch(pid, tid, WATCHED, || {
        let threads = reader.dump().into_iter().flat_map(|dump| dump.threads);
        let own = threads.filter(|thread| thread.tid == Some(tid) && !thread.frames.is_empty());
        stacks.extend(own.take(1).map(|thread| thread.frames.into_iter().rev().map(|frame| frame.function).collect()));
        true
    });
    Samples { stacks, bytecode: reader.bytecode_ranges() }
}

/// The process at one moment.
struct Glimpse {
    /// How often its threads have gone to sleep. `None` if one that is not hot is running.
    sleeps: Option<u64>,
    /// The watched thread's running time.
    computed: Duration,
    pages: Vec<Vec<u8>>,
}

/// Whether some word keeps taking new values while only hot threads run. `None` if its memory cannot be read. Where
/// too few of its states were seen, it gets the benefit of the doubt.
///
/// Words in `bytecode` do not count: there the interpreter counts down to its next attempt at optimizing an instruction.
/// Nor does a pointer into it, which only says where in its loop the thread is.
fn has_counter(pid: u32, tid: u32, hot: &[u32], bytecode: &[Range<u64>]) -> Option<bool> {
    let process = Process::open(pid).ok()?;
    let pages = changing_pages(&process, tid)?;
    if pages.is_empty() || pages.len() > MAX_PAGES {
        return Some(!pages.is_empty());
    }
    // A heartbeat has counters too, and so has the GIL as it changes hands. Both show as a thread going to sleep.
    let sleeps = || {
        let threads = os::threads(pid);
        let is_calm = threads.iter().all(|thread| thread.state != State::Running || hot.contains(&thread.tid));
        is_calm.then(|| threads.iter().map(|thread| thread.waits).sum::<u64>())
    };
    let is_in_bytecode =
        |address: u64| bytecode.iter().any(|range| range.start < address.saturating_add(8) && address < range.end);
    let copy = || Vec::from_iter(pages.iter().map(|&page| read(&process, page, PAGE).unwrap_or_default()));
    let mut values: HashMap<u64, HashSet<[u8; 8]>> = HashMap::new();
    let (mut states_seen, mut is_found) = (0, false);
    let computed = || os::thread(pid, tid).map(|thread| thread.computed).unwrap_or_default();
    let start = computed();
    let mut earlier = Glimpse { sleeps: sleeps(), computed: start, pages: copy() };
    watch(pid, tid, MOST_WATCHED, || {
        let now = Glimpse { sleeps: sleeps(), computed: computed(), pages: copy() };
        if earlier.sleeps.is_some() && earlier.sleeps == sleeps() {
            // While the thread waits for a core, each look shows the same state again.
            states_seen += usize::from(now.computed > earlier.computed);
            for (page, (old, new)) in
                earlier.pages.iter().zip(&now.pages).enumerate().filter(|(_, (old, new))| old != new)
            {
                let words = old.as_chunks().0.iter().zip(new.as_chunks().0).enumerate();
                for (word, (_, &value)) in words.filter(|(_, (old, new))| old != new) {
                    let address = pages[page] + (word * value.len()) as u64;
                    if is_in_bytecode(address) || is_in_bytecode(u64::from_ne_bytes(value)) {
                        continue;
                    }
                    let seen = values.entry(address).or_default();
                    seen.insert(value);
                    is_found |= seen.len() >= DISTINCT;
                }
            }
        }
        let has_seen_enough = states_seen >= ENOUGH_STATES && now.computed >= start + WATCHED;
        earlier = now;
        !is_found && !has_seen_enough
    });
    Some(is_found || states_seen < ENOUGH_STATES)
}

/// The private pages that change while the thread runs for a moment.
fn changing_pages(process: &Process, tid: u32) -> Option<Vec<u64>> {
    let mut regions = process.regions().ok()?;
    regions.retain(|region| region.readable && region.writable && !region.shared);
    regions.sort_by_key(|region| region.end - region.start);
    let mut room = MAX_BYTES;
    let mut copies = Vec::new();
    for region in regions {
        let length = MAX_MAPPING_BYTES.min(region.end - region.start);
        let Some(left) = room.checked_sub(length) else { break };
        room = left;
        copies.extend(read(process, region.start, length as usize).map(|bytes| (region.start, bytes)));
    }
    (!copies.is_empty()).then_some(())?;
    watch(process.pid(), tid, 5 * INTERVAL, || true)?;
    let mut changed = Vec::new();
    for (start, old) in &copies {
        let new = read(process, *start, old.len()).unwrap_or_default();
        let pages = old.chunks(PAGE).zip(new.chunks(PAGE)).enumerate();
        changed.extend(pages.filter(|(_, (old, new))| old != new).map(|(index, _)| start + (index * PAGE) as u64));
    }
    Some(changed)
}

fn read(process: &Process, address: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    process.read(address, &mut bytes).ok().map(|()| bytes)
}
