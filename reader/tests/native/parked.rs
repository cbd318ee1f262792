//! A target that has parked in `native.c`, and ways to look at its stacks.

use crate::support::{Launch, Python, fixture, scratch, succeed, until};
use latchrig_reader::{MergedDump, MergedFrame, MergedThread};
use nix::sys::signal::Signal;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Parked {
    pub target: Launch,
    pub folder: tempfile::TempDir,
}

/// `native.c`, built without frame pointers.
pub struct Library {
    pub folder: tempfile::TempDir,
}

impl Library {
    pub fn build(flags: &[&str]) -> Self {
        let library = Self { folder: scratch() };
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-O2", "-g", "-fomit-frame-pointer", "-pthread"]).args(flags);
        succeed(cc.arg(fixture("native.c")).arg("-o").arg(library.path()));
        library
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("libnative.so")
    }

    pub fn objcopy(&self, arguments: &[&str]) {
        succeed(Command::new("objcopy").args(arguments).current_dir(&self.folder));
    }

    pub fn launch(self, python: &Python, program: &Path, function: &str) -> Parked {
        let mut command = Command::new(program);
        command.arg("-S").arg(fixture("native.py")).arg(self.path()).arg(function).current_dir(&self.folder);
        command.env("PYTHONHOME", &python.facts().prefix).env("PYTHONDONTWRITEBYTECODE", "1");
        // The allocators' reservations would make a core file gigabytes long.
        command.env("MALLOC_ARENA_MAX", "1").env("MIMALLOC_ARENA_RESERVE", "0");
        Parked { target: Launch::new(&mut command), folder: self.folder }
    }

    pub fn park(self, python: &Python, function: &str) -> Parked {
        self.launch(python, &python.facts().executable, function).settled()
    }
}

impl Parked {
    pub fn new(python: &Python, function: &str) -> Self {
        Library::build(&[]).park(python, function)
    }

    /// Once it has parked, and is stopped, so that every tool sees the same stacks.
    pub fn settled(self) -> Self {
        assert_eq!(self.target.line(), "parked");
        until("the target slept", || self.target.states().chars().all(|state| state == 'S'));
        self.target.signal(Signal::SIGSTOP);
        self.target.await_stop();
        self
    }

    #[track_caller]
    pub fn dump(&self) -> MergedDump {
        self.target.reader().dump_native().unwrap()
    }

    #[track_caller]
    pub fn main_thread(&self) -> MergedThread {
        self.dump().threads.remove(0)
    }
}

/// The Python frames, and the native ones that lie in `native.c`.
pub fn outline(thread: &MergedThread) -> Vec<&str> {
    let names = thread.frames.iter().filter_map(|frame| match frame {
        MergedFrame::Python(frame) => Some(frame.function.as_str()),
        MergedFrame::Native(frame) if frame.signal => Some("<signal>"),
        MergedFrame::Native(frame) => (frame.library_name()?.starts_with("libnative")).then_some(&frame.function),
    });
    names.collect()
}

/// One for each frame that is really on the stack.
pub fn addresses(thread: &MergedThread) -> Vec<u64> {
    thread.native_frames().filter(|frame| !frame.inlined).map(|frame| frame.address).collect()
}
