//! Tells a long computation from a spin, which look alike in every counter that the kernel keeps.
//!
//! A spin comes back to the same few states. A computation has some word of memory, such as a loop's counter, that is
//! different nearly every time that we look.

use super::pause;
use crate::os;
use latchrig_reader::target::{Process, Target};
use std::collections::HashSet;
use std::time::{Duration, Instant};

const PAGE: usize = 4096;
/// Of a larger process, the smallest mappings are read: stacks and the interpreter's own pools are among them.
const MAX_BYTES: u64 = 128 << 20;
const MAX_PAGES: usize = 512;
const SAMPLES: usize = 16;
const DISTINCT: usize = 12;
/// For a thread that the machine does not let run.
const PATIENCE: Duration = Duration::from_secs(20);

/// Whether some word keeps taking new values while the thread runs. `None` if that cannot be seen.
pub fn counts(pid: u32, tid: u32) -> Option<bool> {
    let (process, deadline) = (Process::open(pid).ok()?, Instant::now() + PATIENCE);
    let let_run = || {
        let before = os::thread(pid, tid)?.computed;
        while os::thread(pid, tid)?.computed == before {
            pause(Duration::from_millis(2));
            (Instant::now() < deadline).then_some(())?;
        }
        Some(())
    };
    let read = |address: u64, length: usize| {
        let mut bytes = vec![0; length];
        process.read(address, &mut bytes).ok().map(|()| bytes)
    };
    let mut regions = process.regions().ok()?;
    regions.retain(|region| region.readable && region.writable && !region.shared);
    regions.sort_by_key(|region| region.end - region.start);
    let mut room = MAX_BYTES;
    let mut copies = Vec::new();
    for region in regions {
        let Some(left) = room.checked_sub(region.end - region.start) else { break };
        room = left;
        copies.extend(read(region.start, (region.end - region.start) as usize).map(|bytes| (region.start, bytes)));
    }
    let_run()?;
    let mut changed = Vec::new();
    for (start, old) in &copies {
        let new = read(*start, old.len()).unwrap_or_default();
        let pages = old.chunks(PAGE).zip(new.chunks(PAGE)).enumerate();
        changed.extend(pages.filter(|(_, (old, new))| old != new).map(|(index, _)| start + (index * PAGE) as u64));
    }
    if changed.is_empty() || changed.len() > MAX_PAGES {
        return (!copies.is_empty()).then_some(!changed.is_empty());
    }
    let mut samples = Vec::new();
    for _ in 0..SAMPLES {
        let_run()?;
        let pages = changed.iter().map(|&address| read(address, PAGE).unwrap_or(vec![0; PAGE]));
        samples.push(Vec::from_iter(pages).concat());
    }
    let is_counter = |at: usize| {
        let word = |sample: usize| &samples[sample][at..at + 8];
        (word(0) != word(1) || word(1) != word(2)) && HashSet::<_>::from_iter((0..SAMPLES).map(word)).len() >= DISTINCT
    };
    Some((0..changed.len() * PAGE).step_by(8).any(is_counter))
}
