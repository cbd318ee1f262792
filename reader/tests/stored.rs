//! Core files and snapshots tell what the process would have told.

use crate::support::{Launch, Python, Truth, cases, refusal, scratch, succeed};
use latchrig_reader::target::{self, Recorder, Target};
use latchrig_reader::{Dump, Reader, survey};
use nix::sys::signal::Signal;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

cases! {
    process_core_and_snapshot_give_equal_stacks: Each [linux, kernel_cores],
    gcore_gives_the_same_stacks: Each [linux, gdb],
    a_core_needs_no_binary: Each [linux, kernel_cores],
    a_snapshot_replays_any_instant_of_a_busy_target: Each [],
    a_snapshot_replays_a_refusal: Any [],
    a_core_that_was_cut_short_says_so: Any [linux, kernel_cores],
    a_core_without_the_heap_says_so: Any [linux, kernel_cores],
}

#[track_caller]
fn dump_file(path: &Path) -> Dump {
    Reader::new(target::open(path).unwrap().into()).unwrap().dump().unwrap()
}

/// What was recorded, after a trip through a file.
fn replay(recorder: &Recorder) -> Arc<dyn Target> {
    let folder = scratch();
    let path = folder.path().join("snapshot");
    std::fs::write(&path, recorder.snapshot().to_bytes()).unwrap();
    target::open(&path).unwrap().into()
}

#[track_caller]
pub fn check_snapshot(target: &Launch, truth: &Truth) {
    let recorder = Arc::new(Recorder::new(target.process()));
    let candidates = survey(&*recorder).unwrap();
    let live = Reader::new(recorder.clone()).unwrap().pausing(true).dump().unwrap();
    truth.check(&live);
    let snapshot = replay(&recorder);
    assert_eq!(survey(&*snapshot).unwrap(), candidates);
    assert_eq!(Reader::new(snapshot).unwrap().dump().unwrap(), live);
    let size: u64 = recorder.snapshot().spans().map(|span| span.len).sum();
    assert!(size < 256 << 10, "the snapshot holds {size} bytes");
}

/// Aborts a target that was started in `folder` with the act `allow_cores`.
pub fn kernel_core(mut target: Launch, folder: &Path) -> PathBuf {
    target.signal(Signal::SIGABRT);
    target.signal(Signal::SIGCONT);
    // `wait` closes the target's input, at which it would exit.
    let _input = target.child.stdin.take();
    assert!(target.child.wait().unwrap().core_dumped());
    let mut paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.file_name().unwrap().to_string_lossy().starts_with("core")).unwrap()
}

/// Parked threads all let go of the GIL before they sleep.
fn asleep(target: &Launch) -> Truth {
    let truth = target.truth();
    target.await_sleep();
    truth
}

fn process_core_and_snapshot_give_equal_stacks(python: &Python) {
    let folder = scratch();
    let target = Launch::new(python.command(&["allow_cores", "threads"]).current_dir(&folder));
    let truth = asleep(&target);
    target.signal(Signal::SIGSTOP);
    target.await_stop();
    let live = target.dump();
    truth.check(&live);
    check_snapshot(&target, &truth);
    let core = dump_file(&kernel_core(target, folder.path()));
    truth.check(&core);
    assert_eq!(core.runtimes, live.runtimes);
}

fn gcore_gives_the_same_stacks(python: &Python) {
    let target = python.launch(&["allow_tracing", "threads", "spin"]);
    target.truth();
    target.signal(Signal::SIGSTOP);
    target.await_stop();
    let live = target.dump();
    assert_eq!(dump_by_gcore(target.pid()), live);
}

#[track_caller]
pub fn dump_by_gcore(pid: u32) -> Dump {
    let (folder, mut gdb) = (scratch(), Command::new("gdb"));
    gdb.args(["-nx", "-batch", "--readnever", "-iex", "set auto-solib-add off", "-iex", "set auto-load off"]);
    succeed(gdb.args(["-ex", "gcore core", "-p", &pid.to_string()]).current_dir(&folder));
    dump_file(&folder.path().join("core"))
}

fn a_core_needs_no_binary(python: &Python) {
    let (folder, facts) = (scratch(), python.facts());
    let binaries = folder.path().join("binaries");
    std::fs::create_dir(&binaries).unwrap();
    succeed(Command::new("cp").arg(&facts.executable).args(&facts.shared_library).arg(&binaries));
    let mut command = python.command_as(&binaries.join(facts.executable.file_name().unwrap()), &["allow_cores"]);
    let target = Launch::new(command.arg("threads").env("LD_LIBRARY_PATH", &binaries).current_dir(&folder));
    let truth = asleep(&target);
    let core = kernel_core(target, folder.path());
    for binary in std::fs::read_dir(&binaries).unwrap() {
        std::fs::copy(std::env::current_exe().unwrap(), binary.unwrap().path()).unwrap();
    }
    truth.check(&dump_file(&core));
    std::fs::remove_dir_all(&binaries).unwrap();
    truth.check(&dump_file(&core));
}

fn a_snapshot_replays_any_instant_of_a_busy_target(python: &Python) {
    let target = python.launch(&["spin"]);
    target.truth();
    for _ in 0..20 {
        let recorder = Arc::new(Recorder::new(target.process()));
        let live = Reader::new(recorder.clone()).unwrap().pausing(true).dump().unwrap();
        assert_eq!(Reader::new(replay(&recorder)).unwrap().dump().unwrap(), live);
    }
}

fn a_snapshot_replays_a_refusal(_: &Python) {
    let target = Launch::new(&mut Command::new("cat"));
    target.send("started");
    target.line();
    let recorder = Arc::new(Recorder::new(target.process()));
    let error = refusal(Reader::new(recorder.clone()));
    assert_eq!(error.kind(), "not-python");
    assert_eq!(refusal(Reader::new(replay(&recorder))).to_string(), error.to_string());
}

fn a_core_that_was_cut_short_says_so(python: &Python) {
    let folder = scratch();
    let target = Launch::new(python.command(&["allow_cores"]).current_dir(&folder));
    target.truth();
    let path = kernel_core(target, folder.path());
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    for len in [file.metadata().unwrap().len() / 2, 100_000, 100] {
        file.set_len(len).unwrap();
        let error = refusal(target::open(&path).and_then(|core| Reader::new(core.into())?.dump()));
        assert!(error.to_string().contains("cut short"), "{error}");
    }
}

fn a_core_without_the_heap_says_so(python: &Python) {
    let folder = scratch();
    let target = Launch::new(python.command(&["allow_cores"]).current_dir(&folder));
    target.truth();
    std::fs::write(format!("/proc/{}/coredump_filter", target.pid()), "0x10").unwrap();
    let error = refusal(target::open(&kernel_core(target, folder.path())).and_then(|core| Reader::new(core.into())));
    assert!(error.to_string().contains("coredump_filter"), "{error}");
}
