//! Damaged stacks, unwind tables and debug information give an error or a short stack.

use super::parked::{Library, Parked, addresses, outline};
use crate::support::{Python, cases};
use latchrig_reader::target::{OsThread, Process, Region, Registers, Target};
use latchrig_reader::{MergedDump, Result};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

cases! {
    a_smashed_return_address_is_not_shown_as_a_frame: Any [linux, cc],
    a_damaged_stack_gives_no_panic_or_loop: Any [linux, cc],
    damaged_unwind_tables_give_no_panic_or_loop: Any [linux, cc],
    a_damaged_file_changes_no_frame: Any [linux, cc],
}

fn a_smashed_return_address_is_not_shown_as_a_frame(python: &Python) {
    let thread = Parked::new(python, "stay_on_smashed_stack").main_thread();
    assert_eq!(thread.native_frames().last().unwrap().function, "stay_on_smashed_stack");
    assert_eq!(outline(&thread).last(), Some(&"<module>"));
    assert!(thread.unwind_stopped.unwrap().reason.contains("does not follow a call"));
}

/// The main thread of a stopped process, with some bytes changed.
#[derive(Clone)]
struct Damaged {
    process: Arc<Process>,
    registers: Registers,
    changes: BTreeMap<u64, u8>,
    /// What stands in for `libnative.so`. No other file is found, so that a read is quick.
    library: Option<PathBuf>,
}

impl Damaged {
    fn new(parked: &Parked) -> Self {
        let process = parked.target.process();
        let mut registers = None;
        process.paused(&mut || registers = process.registers(process.pid())).unwrap();
        Self { process, registers: registers.unwrap(), changes: BTreeMap::new(), library: None }
    }

    fn dump(self) -> Result<MergedDump> {
        MergedDump::of_stopped(Arc::new(self))
    }

    fn with(&self, changes: impl IntoIterator<Item = (u64, u8)>) -> Self {
        Self { changes: changes.into_iter().collect(), ..self.clone() }
    }
}

impl Target for Damaged {
    fn pid(&self) -> u32 {
        self.process.pid()
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.process.read(address, buffer)?;
        for (at, &byte) in self.changes.range(address..address + buffer.len() as u64) {
            buffer[(at - address) as usize] = byte;
        }
        Ok(())
    }

    fn regions(&self) -> Result<Vec<Region>> {
        self.process.regions()
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        self.process.threads()
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        (tid == self.pid()).then_some(self.registers)
    }

    fn locate(&self, path: &Path) -> Vec<PathBuf> {
        self.library.iter().filter(|_| path.ends_with("libnative.so")).cloned().collect()
    }
}

fn search<S: Strategy>(strategy: S, check: impl Fn(S::Value)) {
    let config = Config { rng_seed: RngSeed::Fixed(144_563), failure_persistence: None, ..Config::default() };
    let test = |value| {
        check(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, test).unwrap();
}

/// Returns whether the unwind stopped early.
#[track_caller]
fn check_bounded(dump: &MergedDump, whole: &[u64]) -> bool {
    let thread = dump.threads.iter().find(|thread| thread.tid == Some(dump.pid)).unwrap();
    let found = addresses(thread);
    assert_eq!(found[0], whole[0]);
    assert!(found.len() < 10 * whole.len(), "{thread:#?}");
    thread.unwind_stopped.is_some()
}

fn a_damaged_stack_gives_no_panic_or_loop(python: &Python) {
    let parked = Parked::new(python, "stay_plain");
    let (target, whole) = (Damaged::new(&parked), addresses(&parked.main_thread()));
    let top = target.registers.stack_pointer();
    // Pointers into the stack and true return addresses are the values most likely to lead in a circle.
    let value = prop_oneof![any::<u64>(), Just(0), top..top + 4096, prop::sample::select(whole.clone())];
    let stopped = std::cell::Cell::new(0);
    search(prop::collection::vec((0..512u64, value), 1..40), |words| {
        let bytes = words.iter().flat_map(|(slot, value)| (top + 8 * slot..).zip(value.to_le_bytes()));
        let dump = target.with(bytes).dump().unwrap();
        stopped.set(stopped.get() + u32::from(check_bounded(&dump, &whole)));
    });
    assert!(stopped.get() > 0, "no damage reached a return address");
}

fn damaged_unwind_tables_give_no_panic_or_loop(python: &Python) {
    let parked = Parked::new(python, "stay_plain");
    let (target, whole) = (Damaged::new(&parked), addresses(&parked.main_thread()));
    // These hold the headers, the exports, the code and the unwind tables.
    let mut regions = target.regions().unwrap();
    regions.retain(|region| region.file_name() == "libnative.so" && region.readable && !region.writable);
    let starts: Vec<_> = regions.iter().map(|region| region.start).collect();
    let stopped = std::cell::Cell::new(0);
    search(
        (prop::sample::select(starts), prop::collection::vec((0..2048u64, any::<u8>()), 1..60)),
        |(start, bytes)| {
            let dump = target.with(bytes.iter().map(|&(offset, byte)| (start + offset, byte))).dump().unwrap();
            stopped.set(stopped.get() + u32::from(check_bounded(&dump, &whole)));
        },
    );
    assert!(stopped.get() > 0, "no damage reached a table");
}

fn a_damaged_file_changes_no_frame(python: &Python) {
    let library = Library::build(&[]);
    let original = std::fs::read(library.path()).unwrap();
    let parked = library.park(python, "stay_plain");
    let copy = parked.folder.path().join("damaged.so");
    let target = Damaged { library: Some(copy.clone()), ..Damaged::new(&parked) };
    let whole = addresses(&parked.main_thread());
    // The debug information, the symbols and the section headers are the second half of the file.
    search(prop::collection::vec((original.len() / 2..original.len(), any::<u8>()), 1..30), |changes| {
        let mut bytes = original.clone();
        changes.into_iter().for_each(|(offset, byte)| bytes[offset] = byte);
        std::fs::write(&copy, bytes).unwrap();
        assert_eq!(addresses(&target.clone().dump().unwrap().threads[0]), whole);
    });
}
