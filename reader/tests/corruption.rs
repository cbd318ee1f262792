//! Damaged memory and files get an answer or an error, in bounded time and space.
//!
//! The seed is fixed. For a longer search, set `PROPTEST_CASES`.

use crate::stored::kernel_core;
use crate::support::{Launch, Python, cases, scratch};
use latchrig_reader::target::{self, OsThread, Recorder, Region, Span, Target};
use latchrig_reader::{Error, Profile, Reader, Result, survey};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

cases! {
    damaged_memory: Each [],
    damaged_tasks: Each [],
    a_damaged_binary: Any [],
    a_damaged_core: Any [linux, kernel_cores],
    a_damaged_snapshot: Any [],
}

/// An undamaged target takes some 3,000 reads and 300 KiB.
const MAX_READS: u64 = 2_000_000;
const MAX_ALLOCATED: u64 = 64 << 20;

/// Passes reads on, with some words changed and some unreadable.
struct Damaged {
    inner: Arc<dyn Target>,
    words: Vec<(u64, u64)>,
    hole: Option<u64>,
    still: bool,
    reads: AtomicU64,
}

impl Damaged {
    fn counting(inner: Arc<dyn Target>) -> Self {
        Self { inner, words: Vec::new(), hole: None, still: true, reads: AtomicU64::new(0) }
    }

    fn overlay(&self, address: u64, buffer: &mut [u8]) {
        assert!(self.reads.fetch_add(1, Relaxed) < MAX_READS, "the reader does not stop");
        for (at, byte) in self.words.iter().flat_map(|&(at, word)| (at..).zip(word.to_le_bytes())) {
            if let Some(slot) = buffer.get_mut(at.wrapping_sub(address) as usize) {
                *slot = byte;
            }
        }
    }
}

impl Target for Damaged {
    fn pid(&self) -> u32 {
        self.inner.pid()
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let (outcome, len) = (self.inner.read(address, buffer), buffer.len() as u64);
        self.overlay(address, buffer);
        match self.hole {
            Some(hole) if hole.wrapping_sub(address) < len => Err(Error::Unreadable { address, len }),
            _ => outcome,
        }
    }

    fn skim(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.inner.skim(address, buffer).map(|()| self.overlay(address, buffer))
    }

    fn regions(&self) -> Result<Vec<Region>> {
        self.inner.regions()
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        self.inner.threads()
    }

    fn is_still(&self) -> bool {
        self.still
    }
}

/// What becomes of one word.
#[derive(Clone, Copy, Debug)]
enum Damage {
    Set(u64),
    FlipBit(u32),
    /// Points at or just before itself, which closes a linked list into a loop.
    Loop(u64),
    /// Takes the value of another word, which makes longer loops and objects of the wrong type.
    Copy(Index),
}

fn damages() -> impl Strategy<Value = Vec<(Index, Damage)>> {
    let extremes = vec![0, 1, 0xffff, 1 << 21, 0x7fff_ffff, 1 << 32, i64::MAX as u64, 1 << 63, u64::MAX - 7, u64::MAX];
    let damage = prop_oneof![
        select(extremes).prop_map(Damage::Set),
        (0..64u32).prop_map(Damage::FlipBit),
        select(vec![0, 8, 24, 48]).prop_map(Damage::Loop),
        any::<Index>().prop_map(Damage::Copy),
    ];
    prop::collection::vec((any::<Index>(), damage), 1..8)
}

/// The places and new values of the words that `damages` picks among `words`.
fn apply(words: &[(u64, u64)], damages: &[(Index, Damage)]) -> Vec<(u64, u64)> {
    let damaged = |&(place, damage): &(Index, Damage)| {
        let (at, word) = *place.get(words);
        match damage {
            Damage::Set(value) => (at, value),
            Damage::FlipBit(bit) => (at, word ^ 1 << bit),
            Damage::Loop(back) => (at, at.wrapping_sub(back)),
            Damage::Copy(other) => (at, other.get(words).1),
        }
    };
    damages.iter().map(damaged).collect()
}

fn words_in(spans: impl Iterator<Item = Span>, read: impl Fn(u64, &mut [u8]) -> bool) -> Vec<(u64, u64)> {
    let places = spans.flat_map(|span| (span.address / 8 * 8..span.address + span.len).step_by(8));
    let word = |at| {
        let mut bytes = [0; 8];
        read(at, &mut bytes).then(|| (at, u64::from_le_bytes(bytes)))
    };
    places.filter_map(word).collect()
}

/// Does all that a user can do with a target, and tells what came of it.
fn read_all(open: impl FnOnce() -> Result<Damaged>) -> String {
    let mut outcome = None;
    let allocated = allocation_counter::measure(|| {
        let read = open().and_then(|target| {
            let target = Arc::new(target);
            let versions: Vec<_> = survey(&*target)?.iter().map(|candidate| candidate.python).collect();
            let dump = Reader::new(target).map(|mut reader| {
                let dump = reader.dump().map(|dump| dump.threads);
                let mut profile = Profile::new(reader);
                (0..2).for_each(|_| _ = profile.sample());
                dump
            });
            Ok((versions, dump))
        });
        outcome = Some(read);
    });
    assert!(allocated.bytes_max < MAX_ALLOCATED, "{} bytes were allocated", allocated.bytes_max);
    format!("{outcome:?}")
}

/// `read` gives an outcome for each value. Some must differ from `intact`, or the damage would be missing its mark.
fn search<S: Strategy>(cases: u32, strategy: S, intact: &str, read: impl Fn(S::Value) -> String) {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let rng_seed = RngSeed::Fixed(144_563);
    let config = Config { cases, rng_seed, failure_persistence: None, max_shrink_iters: 50, ..Config::default() };
    let hits = Cell::new(0);
    let test = |value| {
        hits.set(hits.get() + u32::from(read(value) != intact));
        Ok(())
    };
    TestRunner::new(config).run(&strategy, test).unwrap();
    assert!(hits.get() > cases / 20, "only {} of {cases} cases changed the outcome", hits.get());
}

fn record(target: Arc<dyn Target>) -> Arc<Recorder> {
    let recorder = Arc::new(Recorder::new(target));
    read_all(|| Ok(Damaged::counting(recorder.clone())));
    recorder
}

fn damaged_tasks(python: &Python) {
    let (target, _) = crate::tasks::launch(python);
    let recorder = Arc::new(Recorder::new(target.process()));
    let read = |target: Damaged| format!("{:?}", Reader::new(Arc::new(target)).and_then(|mut reader| reader.tasks()));
    let intact = read(Damaged::counting(recorder.clone()));
    let process = target.process();
    let words = words_in(recorder.snapshot().spans(), |at, bytes| process.read(at, bytes).is_ok());
    // Most of what is read are the names of modules, so it takes much damage to hit a task.
    let much_damage = prop::collection::vec(damages(), 10).prop_map(|damages| damages.concat());
    search(60, much_damage, &intact, |damages| {
        read(Damaged { words: apply(&words, &damages), ..Damaged::counting(process.clone()) })
    });
}

fn damaged_memory(python: &Python) {
    let target = python.launch(&["threads"]);
    target.truth();
    let (process, snapshot) = (target.process(), Arc::new(record(target.process()).snapshot()));
    let words = words_in(snapshot.spans(), |at, bytes| process.read(at, bytes).is_ok());
    let intact = read_all(|| Ok(Damaged::counting(snapshot.clone())));
    // Over the process, a wild pointer may lead to real memory. As if it ran, the reader tries again and again.
    let (over_process, running) = (prop::bool::weighted(0.2), prop::bool::weighted(0.05));
    let strategy = (damages(), prop::option::weighted(0.2, any::<Index>()), over_process, running);
    search(300, strategy, &intact, |(damages, hole, over_process, running)| {
        let inner: Arc<dyn Target> = if over_process { process.clone() } else { snapshot.clone() };
        let (words, hole) = (apply(&words, &damages), hole.map(|hole| hole.get(&words).0));
        read_all(|| Ok(Damaged { words, hole, still: !running, ..Damaged::counting(inner) }))
    });
}

fn read_file(path: &Path) -> String {
    read_all(|| Ok(Damaged::counting(target::open(path)?.into())))
}

/// Damages the given parts of a file, and then cuts it shorter and shorter.
fn damage_file(path: &Path, parts: impl Iterator<Item = Span>) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let words = words_in(parts, |at, bytes| file.read_exact_at(bytes, at).is_ok());
    let write = |words: &[(u64, u64)]| {
        words.iter().for_each(|(at, word)| file.write_all_at(&word.to_le_bytes(), *at).unwrap());
    };
    search(500, damages(), &read_file(path), |damages| {
        write(&apply(&words, &damages));
        let outcome = read_file(path);
        write(&damages.iter().map(|(place, _)| *place.get(&words)).collect::<Vec<_>>());
        outcome
    });
    for len in std::iter::successors(Some(file.metadata().unwrap().len()), |len| (*len > 0).then(|| len * 7 / 8)) {
        file.set_len(len).unwrap();
        read_file(path);
    }
}

pub fn damage_binary(original: &Path) {
    let (folder, binary) = (scratch(), Arc::<dyn Target>::from(target::open(original).unwrap()));
    let (path, regions) = (folder.path().join("python"), binary.regions().unwrap());
    std::fs::write(&path, std::fs::read(original).unwrap()).unwrap();
    let in_file = |span: Span| {
        let region = regions.iter().find(|region| (region.start..region.end).contains(&span.address))?;
        Some(Span { address: span.address - region.start + region.offset, ..span })
    };
    damage_file(&path, record(binary).snapshot().spans().filter_map(in_file));
}

fn a_damaged_binary(python: &Python) {
    damage_binary(Path::new(&crate::binaries::runtime_in(&python.facts().executable).region.path));
}

fn a_damaged_core(python: &Python) {
    let folder = scratch();
    let target = Launch::new(python.command(&["allow_cores"]).current_dir(&folder));
    target.truth();
    // The table of segments and the notes. What lies behind them is memory, which has its own test.
    damage_file(&kernel_core(target, folder.path()), std::iter::once(Span { address: 0, len: 12 << 10 }));
}

fn a_damaged_snapshot(python: &Python) {
    let (folder, target) = (scratch(), python.launch(&["threads"]));
    target.truth();
    let (path, bytes) = (folder.path().join("snapshot"), record(target.process()).snapshot().to_bytes());
    std::fs::write(&path, &bytes).unwrap();
    // Most damage to text only breaks its syntax, so the header's numbers are first changed as numbers.
    let [magic, header, body] = bytes.splitn(3, |&byte| byte == b'\n').collect::<Vec<_>>()[..] else { panic!() };
    let pieces: Vec<_> = header.chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()).collect();
    let is_value = |index: usize| pieces[index - 1].ends_with(b"\":");
    let number = |index: usize| Some((index as u64, str::from_utf8(pieces[index]).ok()?.parse().ok()?));
    let numbers: Vec<_> = (1..pieces.len()).filter(|&index| is_value(index)).filter_map(number).collect();
    search(300, damages(), &read_file(&path), |damages| {
        let mut pieces: Vec<_> = pieces.iter().map(|piece| piece.to_vec()).collect();
        for (index, value) in apply(&numbers, &damages) {
            pieces[index as usize] = value.to_string().into();
        }
        std::fs::write(&path, [magic, &pieces.concat(), body].join(&b'\n')).unwrap();
        read_file(&path)
    });
    std::fs::write(&path, &bytes).unwrap();
    damage_file(&path, std::iter::once(Span { address: bytes.len() as u64 / 2, len: bytes.len() as u64 / 2 }));
}
