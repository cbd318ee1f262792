//! Native stacks: unwind each thread, name its frames, and merge them with the Python ones.

mod debug_info;
mod files;
mod instructions;
mod merge;
mod names;
mod report;
mod rules;
mod sections;
mod source;
mod space;
mod symbols;
mod tables;
mod unwind;

pub use report::{MergedDump, MergedFrame, MergedThread, NativeFrame, UnwindStop};

use crate::cpython::Evaluations;
use crate::target::Target;
use crate::{Dump, Error, Reader, Result};
use merge::{PythonStack, ThreadCapture};
use names::Names;
use space::Space;
use std::sync::Arc;
use std::time::Duration;
use unwind::Unwinder;

/// A pause may catch a thread between two stores that belong together. Only letting it run on mends that.
const PAUSE_ATTEMPTS: u32 = 5;
const TIME_TO_RUN_ON: Duration = Duration::from_micros(200);

/// All that has to be read while the target stands still. Naming the frames takes longer, and can wait.
struct Capture {
    dump: Option<Dump>,
    threads: Vec<ThreadCapture>,
    space: Space,
}

impl Reader {
    /// The stack of every thread, with native and Python frames in call order. It needs Linux or a Linux core.
    ///
    /// A live process is paused while its stacks are read. One that cannot be paused, because it has another tracer or
    /// a thread that does not stop, is read as it runs: only its blocked threads then get native frames.
    pub fn dump_native(&mut self) -> Result<MergedDump> {
        let runnable = self.runnable_threads();
        let mut merged = self.merge_while_paused()?;
        for thread in &mut merged.threads {
            thread.running = thread.tid.is_some_and(|tid| runnable.contains(&tid));
        }
        Ok(merged)
    }

    fn merge_while_paused(&mut self) -> Result<MergedDump> {
        let target = self.target();
        let mut attempt = 1;
        loop {
            let mut outcome = Err(Error::Exited { pid: target.pid() });
            let pause = target.paused(&mut || outcome = Capture::with_python(self, true));
            if let Err(refusal @ (Error::Traced { .. } | Error::Unstoppable { .. })) = pause {
                let mut merged = Capture::with_python(self, false)?.merge()?;
                merged.warnings.push(format!("the stacks are not of one instant: {refusal}"));
                return Ok(merged);
            }
            pause?;
            let is_torn = match &outcome {
                Ok(capture) => capture.is_torn(),
                Err(error) => error.is_torn(),
            };
            if !is_torn || attempt == PAUSE_ATTEMPTS {
                return outcome?.merge();
            }
            std::thread::sleep(TIME_TO_RUN_ON * attempt);
            attempt += 1;
        }
    }
}

impl MergedDump {
    /// Like [`Reader::dump_native`], for a caller that already traces the process and has stopped its threads. Call it
    /// on the tracing thread, since the kernel gives registers to no other.
    ///
    /// Where there is no Python to be read, the stacks are native only, and a warning says why.
    pub fn of_stopped(target: Arc<dyn Target>) -> Result<Self> {
        let with_python = Reader::new(target.clone()).and_then(|mut reader| Capture::with_python(&mut reader, true));
        match with_python {
            Ok(capture) => capture.merge(),
            Err(error) => {
                let mut merged = Capture::new(target, None, Vec::new())?.merge()?;
                merged.warnings.push(format!("no Python frames: {error}"));
                Ok(merged)
            }
        }
    }
}

impl Capture {
    fn with_python(reader: &mut Reader, still: bool) -> Result<Self> {
        let mut dump = reader.dump_without_pausing(still)?;
        let mut stacks = Vec::new();
        for thread in std::mem::take(&mut dump.threads) {
            let evaluations = Evaluations::read(reader.objects(thread.runtime), &thread)?;
            stacks.push(PythonStack { thread, evaluations });
        }
        Self::new(reader.target(), Some(dump), stacks)
    }

    fn new(target: Arc<dyn Target>, dump: Option<Dump>, stacks: Vec<PythonStack>) -> Result<Self> {
        let mut threads = ThreadCapture::group(stacks, &target.threads()?);
        let mut space = Space::new(target.clone())?;
        let mut unwinder = Unwinder::new(&mut space);
        for thread in &mut threads {
            let Some(tid) = thread.tid else { continue };
            thread.os_name = target.thread_name(tid);
            thread.native = unwinder.thread(tid, &thread.python_frame_objects());
        }
        Ok(Self { dump, threads, space })
    }

    fn is_torn(&self) -> bool {
        self.threads.iter().flat_map(|thread| &thread.python).any(|stack| stack.evaluations.is_none())
    }

    fn merge(self) -> Result<MergedDump> {
        let pid = self.space.target.pid();
        let names = Names::resolve(&self.space, self.threads.iter().flat_map(|thread| &thread.native.frames));
        let mut merged = MergedDump::without_threads(pid, self.dump);
        for thread in self.threads {
            merged.threads.push(thread.merge(&names, &mut merged.warnings)?);
        }
        Ok(merged)
    }
}
