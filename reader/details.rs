//! What a dump has beyond the walk's names and lines: locals, the threads that Python does not know, and corrections
//! where CPython's own records mislead.

use crate::cpython::{Evaluations, MAX_OBJECTS, read_locals, restore_compiled_lines};
use crate::owners::{self, Owner, Stacks};
use crate::{Dump, NativeThread, Reader, Result};
use rustc_hash::FxHashSet;

impl Reader {
    /// `tids` are all the threads of the process.
    pub(crate) fn add_details(&mut self, dump: &mut Dump, tids: impl Iterator<Item = u32>) -> Result<()> {
        self.correct_owners(dump)?;
        self.correct_compiled_lines(dump)?;
        if self.locals {
            self.add_locals(dump)?;
        }
        let known: FxHashSet<u32> = dump.threads.iter().filter_map(|thread| thread.tid).collect();
        let target = self.target();
        let others = tids.filter(|tid| !known.contains(tid));
        dump.native_threads =
            others.map(|tid| NativeThread { tid, name: target.thread_name(tid), running: false }).collect();
        dump.native_threads.sort_by_key(|thread| thread.tid);
        Ok(())
    }

    fn correct_owners(&mut self, dump: &mut Dump) -> Result<()> {
        let doubtful = owners::doubtful(&dump.threads);
        if doubtful.is_empty() {
            return Ok(());
        }
        let target = self.target();
        let stacks = Stacks::read(&*target)?;
        let mut seen = FxHashSet::default();
        for index in doubtful {
            let thread = &mut dump.threads[index];
            let evaluations = Evaluations::read(self.objects(thread.runtime), thread)?;
            // One thread may be inside several interpreters, but is hardly ever inside one twice.
            let is_first_here = seen.insert((thread.runtime, thread.interpreter, thread.ident));
            let (runner, finding) = match stacks.owner(&*target, thread.tid, evaluations.as_ref()) {
                Owner::Thread(tid) if thread.tid == Some(tid) => continue,
                Owner::Unknown if is_first_here || thread.tid.is_none() => continue,
                Owner::Thread(tid) => (Some(tid), format!("runs on thread {tid}")),
                Owner::Another => (None, "runs on another thread, whose id is not known".into()),
                Owner::Unknown => (None, "may run on another thread, so it is given no id".into()),
            };
            let maker = thread.tid.map_or("a thread that has ended".into(), |tid| format!("thread {tid}"));
            let root = thread.frames.last().map_or("", |frame| &frame.function);
            dump.warnings.push(format!("the thread state that is in `{root}` was made by {maker}, but {finding}"));
            thread.tid = runner;
            thread.name = None;
        }
        Ok(())
    }

    fn correct_compiled_lines(&mut self, dump: &mut Dump) -> Result<()> {
        let mut has_compiled = false;
        for thread in &mut dump.threads {
            has_compiled |= restore_compiled_lines(self.objects(thread.runtime), thread)?;
        }
        if has_compiled {
            let warning = "some frames were compiled by Nuitka, which keeps only the line of a frame's latest call";
            dump.warnings.push(warning.into());
        }
        Ok(())
    }

    fn add_locals(&mut self, dump: &mut Dump) -> Result<()> {
        let mut allowance = MAX_OBJECTS;
        let mut threads_over_limit = 0;
        for thread in &mut dump.threads {
            if allowance > 0 && read_locals(self.objects(thread.runtime), thread, &mut allowance)? {
                continue;
            }
            if allowance == 0 {
                threads_over_limit += usize::from(!thread.frames.is_empty());
                continue;
            }
            self.is_torn = true;
            let name = thread.tid.map_or("a thread that has ended".into(), |tid| format!("thread {tid}"));
            let cause = "they changed while they were read, or are damaged";
            dump.warnings.push(format!("some frames of {name} lack their locals: {cause}"));
        }
        if threads_over_limit > 0 {
            dump.warnings.push(format!(
                "some frames lack their locals, in {threads_over_limit} of the threads: a dump describes at most \
                 {MAX_OBJECTS} objects"
            ));
        }
        Ok(())
    }
}
