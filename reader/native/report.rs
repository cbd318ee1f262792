//! What a read of native stacks gives.

use crate::dump::is_false;
use crate::{Dump, Frame, Runtime};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// The native and Python stacks of every thread of a process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MergedDump {
    /// The process, as the reader's side numbers it.
    pub pid: u32,
    /// The version of the first live runtime, or empty if there is none.
    pub python: String,
    /// Every live runtime.
    pub runtimes: Vec<Runtime>,
    /// Python's threads, oldest first, and then those that Python does not know.
    pub threads: Vec<MergedThread>,
    /// Whether the garbage collector is at work in some interpreter.
    #[serde(default, skip_serializing_if = "is_false")]
    pub collecting: bool,
    /// What is missing from this dump, and why.
    pub warnings: Vec<String>,
}

impl MergedDump {
    pub(super) fn without_threads(pid: u32, dump: Option<Dump>) -> Self {
        let (python, runtimes, collecting, warnings) =
            dump.map(|dump| (dump.python, dump.runtimes, dump.collecting, dump.warnings)).unwrap_or_default();
        Self { pid, python, runtimes, threads: Vec::new(), collecting, warnings }
    }
}

/// One thread of the operating system, with its frames in every interpreter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MergedThread {
    /// The operating system's id. `None` for a Python stack whose thread has ended or is not known.
    pub tid: Option<u32>,
    /// Its name in the `threading` module, or else its name in the operating system.
    pub name: Option<String>,
    /// What `threading.get_ident()` gives in it. `None` if Python does not know the thread.
    pub ident: Option<u64>,
    /// Whether it holds a GIL.
    pub gil: bool,
    /// Whether it was on a core, or waiting for one, just before the pause.
    #[serde(default, skip_serializing_if = "is_false")]
    pub running: bool,
    /// Leaf first.
    pub frames: Vec<MergedFrame>,
    /// Why the outer native frames are missing, if they are. Python frames go on beyond that point.
    pub unwind_stopped: Option<UnwindStop>,
}

impl MergedThread {
    /// Its Python frames alone, leaf first.
    pub fn python_frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter().filter_map(|frame| match frame {
            MergedFrame::Python(frame) => Some(frame),
            MergedFrame::Native(_) => None,
        })
    }

    /// Its native frames alone, leaf first.
    pub fn native_frames(&self) -> impl Iterator<Item = &NativeFrame> {
        self.frames.iter().filter_map(|frame| match frame {
            MergedFrame::Python(_) => None,
            MergedFrame::Native(frame) => Some(&**frame),
        })
    }
}

/// One call, in either kind of code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum MergedFrame {
    /// A call of a Python function.
    Python(Frame),
    /// A call of a function in machine code. Frames at one address share one value.
    Native(Arc<NativeFrame>),
}

/// One call in machine code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NativeFrame {
    /// Always true. It tells the two kinds of frame apart in JSON.
    pub(super) native: bool,
    /// Its demangled name, or [`NativeFrame::UNKNOWN`] where no symbol covers the address.
    pub function: String,
    /// The path of the executable or library. `None` for code that was generated at run time.
    pub library: Option<String>,
    /// The source file, where there is debug information.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The next instruction that this frame would run.
    pub address: u64,
    /// That address as the library's own file numbers it, which is the same in every run.
    pub offset: Option<u64>,
    /// Whether the compiler inlined this call into the next frame.
    pub inlined: bool,
    /// Whether this is the return from a signal handler. The next frame is the one that the signal interrupted.
    pub signal: bool,
}

impl NativeFrame {
    /// The name of a function that has no symbol.
    pub const UNKNOWN: &str = "??";

    /// The last part of the library's path.
    pub fn library_name(&self) -> Option<&str> {
        self.library.as_deref()?.rsplit('/').next()
    }
}

/// Where and why the unwinding of a native stack ended early.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UnwindStop {
    /// How many of the thread's frames come before the gap.
    pub after: usize,
    /// The cause, with the address.
    pub reason: String,
}

impl fmt::Display for MergedFrame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Python(frame) => frame.fmt(f),
            Self::Native(frame) => frame.fmt(f),
        }
    }
}

impl fmt::Display for NativeFrame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.signal { "<signal handler called>" } else { &self.function })?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, " ({file}:{line})")?,
            (Some(file), None) => write!(f, " ({file})")?,
            (None, _) => {}
        }
        match (self.library_name(), self.offset) {
            (Some(library), _) if self.inlined => write!(f, " [{library}, inlined]"),
            (Some(library), Some(offset)) if self.function == Self::UNKNOWN => write!(f, " [{library}+{offset:#x}]"),
            (Some(library), _) => write!(f, " [{library}]"),
            (None, _) => write!(f, " [{:#x}]", self.address),
        }
    }
}
