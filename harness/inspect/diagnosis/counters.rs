//! Finds a slow loop's counter: a Python integer or iterator that keeps moving in one direction.
//!
//! That tells a loop which gets on, a step now and then, from one which only repeats itself. Other words do not count,
//! since the interpreter has counters of its own, such as the version of a dictionary or a deque.

use latchrig_reader::target::{Process, Target};

/// Of a larger process, the smallest mappings are read: stacks and the interpreter's own pools are among them.
const MAX_BYTES: u64 = 128 << 20;
/// Of a larger mapping, only the start is read. A free-threaded build keeps its objects there, in a huge arena.
const MAX_MAPPING_BYTES: u64 = 40 << 20;
/// A word that wanders at random goes one way this often with a chance of 2 in 6!, or 1 in 360.
pub const STEPS: u32 = 5;
/// A clock in microseconds or finer, and a float, move further than this between two looks. A loop that sleeps does not.
const MAX_STEP: i64 = 1 << 16;
const MAX_CANDIDATES: usize = 1000;
const WORD: usize = size_of::<u64>();

/// A copy of the start of a mapping.
pub struct MappingCopy {
    pub start: u64,
    pub bytes: Vec<u8>,
}

pub struct CounterSearch {
    process: Process,
    /// Until the first step.
    copies: Vec<MappingCopy>,
    candidates: Vec<Candidate>,
    steps: u32,
}

struct Candidate {
    address: u64,
    value: u64,
    /// 1 or -1.
    direction: i64,
}

/// What a step of the search shows.
#[derive(PartialEq, Eq)]
pub enum Progress {
    Found,
    NotYet,
    NoCounter,
}

impl CounterSearch {
    pub fn start(pid: u32) -> Option<Self> {
        let process = Process::open(pid).ok()?;
        let copies = copy_private_memory(&process)?;
        Some(Self { process, copies, candidates: Vec::new(), steps: 0 })
    }

    /// Whether some word has moved one way at each of two steps or more.
    pub fn has_candidates(&self) -> bool {
        self.steps > 1 && !self.candidates.is_empty()
    }

    /// Compares the memory with that of the step before.
    pub fn step(&mut self) -> Progress {
        if self.steps == 0 {
            self.candidates = self.moved_words();
        } else {
            let process = &self.process;
            self.candidates.retain_mut(|candidate| {
                let before = candidate.value;
                candidate.value = read_word(process, candidate.address).unwrap_or(before);
                direction(before, candidate.value) == Some(candidate.direction)
            });
        }
        self.steps += 1;
        match self.candidates.first() {
            None => Progress::NoCounter,
            Some(_) if self.steps < STEPS => Progress::NotYet,
            Some(counter) => {
                log::debug!("process {} gets on: the word at {:#x} counts", self.process.pid(), counter.address);
                Progress::Found
            }
        }
    }

    fn moved_words(&mut self) -> Vec<Candidate> {
        let mut moved = Vec::new();
        for old in std::mem::take(&mut self.copies) {
            let new = read(&self.process, old.start, old.bytes.len()).unwrap_or_default();
            let pairs = old.bytes.as_chunks::<WORD>().0.iter().zip(new.as_chunks::<WORD>().0).enumerate();
            let candidates = pairs.filter(|(_, (old, new))| old != new).filter_map(|(index, (&before, &now))| {
                let value = u64::from_ne_bytes(now);
                let direction = direction(u64::from_ne_bytes(before), value)?;
                Some(Candidate { address: old.start + (index * WORD) as u64, value, direction })
            });
            moved.extend(candidates.take(MAX_CANDIDATES));
        }
        moved.retain(|word| is_python_counter(&self.process, word));
        moved
    }
}

fn direction(before: u64, now: u64) -> Option<i64> {
    let step = now.wrapping_sub(before) as i64;
    (step != 0 && (-MAX_STEP..=MAX_STEP).contains(&step)).then_some(step.signum())
}

/// Whether the word is the digit of an integer, the position of an iterator, or a reference to one of the small
/// integers, which lie in order in one array.
fn is_python_counter(process: &Process, word: &Candidate) -> bool {
    /// Where an object has its type, with the GIL and without.
    const TYPE_OFFSETS: [u64; 2] = [8, 24];
    /// The value is among the first three words after the type.
    const TYPE_DISTANCES: [u64; 3] = [8, 16, 24];
    let is_counter =
        |name: &str| matches!(name, "int" | "enumerate" | "itertools.count") || name.ends_with("_iterator");
    let own_types = TYPE_DISTANCES.map(|distance| word.address.wrapping_sub(distance));
    let referent_types = TYPE_OFFSETS.map(|offset| word.value.wrapping_add(offset));
    let mut classes = own_types.into_iter().chain(referent_types).filter_map(|place| read_word(process, place));
    classes.any(|class| {
        TYPE_OFFSETS.iter().filter_map(|&offset| name_of(process, class, offset)).any(|name| is_counter(&name))
    })
}

/// `tp_name` lies two words after a type's own type.
fn name_of(process: &Process, class: u64, type_offset: u64) -> Option<String> {
    const MAX_NAME: usize = 32;
    let bytes = read(process, read_word(process, class.wrapping_add(type_offset + 16))?, MAX_NAME)?;
    Some(std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy().into_owned())
}

/// The writable, private mappings, within the limits above.
pub fn copy_private_memory(process: &Process) -> Option<Vec<MappingCopy>> {
    let mut regions = process.regions().ok()?;
    regions.retain(|region| region.readable && region.writable && !region.shared);
    regions.sort_by_key(|region| region.end - region.start);
    let mut room = MAX_BYTES;
    let mut copies = Vec::new();
    for region in regions {
        let length = MAX_MAPPING_BYTES.min(region.end - region.start);
        let Some(left) = room.checked_sub(length) else { break };
        room = left;
        let bytes = read(process, region.start, length as usize);
        copies.extend(bytes.map(|bytes| MappingCopy { start: region.start, bytes }));
    }
    (!copies.is_empty()).then_some(copies)
}

pub fn read(process: &Process, address: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    process.read(address, &mut bytes).ok().map(|()| bytes)
}

fn read_word(process: &Process, address: u64) -> Option<u64> {
    Some(u64::from_ne_bytes(*read(process, address, WORD)?.first_chunk()?))
}
