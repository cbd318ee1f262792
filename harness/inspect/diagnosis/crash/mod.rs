//! A crash as it is stored, and what it amounts to: its place, its sentence and its document.

mod site;

use super::document::{CrashFacts, Culprit, Document, State};
use super::place::Place;
use crate::os::{Caveat, Crash, FaultSignal, Origin, signal_name};
use latchrig_base::text::{excerpt, one_line, shell_line};
use latchrig_reader::strands::Kind;
use latchrig_reader::{Frame, MergedThread, NativeFrame};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use site::{Site, function_name};

/// Of a deeper stack, as many frames are kept at each end. That is 8 rounds of a recursion through 60 functions.
const KEPT_AT_EACH_END: usize = 240;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ObservedCrash {
    /// The thread that crashed comes first in its stacks.
    pub crash: Crash,
    pub role: Role,
    /// Each thread whose stack lost its middle, and how many frames that had.
    shortened: Vec<(Option<u32>, usize)>,
}

/// What the process was to the launch.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Any process of a user's command.
    Command,
    Target,
    Worker,
}

impl ObservedCrash {
    pub fn new(mut crash: Crash, role: Role) -> Self {
        let mut shortened = Vec::new();
        if let Ok(stacks) = &mut crash.stacks {
            stacks.threads.sort_by_key(|thread| thread.tid != Some(crash.tid));
            // What began a recursion is at the outer end.
            for thread in stacks.threads.iter_mut().filter(|thread| thread.frames.len() > 2 * KEPT_AT_EACH_END) {
                let middle = KEPT_AT_EACH_END..thread.frames.len() - KEPT_AT_EACH_END;
                shortened.push((thread.tid, thread.frames.drain(middle).len()));
            }
        }
        Self { crash, role, shortened }
    }

    fn site(&self) -> Option<Site<'_>> {
        Site::find(&self.crash, self.crash.stacks.as_ref().ok()?)
    }

    pub fn place(&self) -> Option<Place> {
        self.site()?.place()
    }

    /// The program's own innermost Python function, where faulthandler could show it too.
    pub fn python_function(&self) -> Option<&str> {
        Some(&self.site()?.python.filter(|_| !self.crash.overflowed_stack)?.function)
    }

    /// Whether a signal handler of the process saw the fault first.
    pub fn was_handled(&self) -> bool {
        self.site().is_some_and(|site| site.handler.is_some())
    }

    /// One sentence that says what crashed and where, and then a line for each further fact.
    pub fn lines(&self) -> Vec<String> {
        let crash = &self.crash;
        let site = self.site();
        let who = match self.role {
            Role::Command => short_command(&crash.command),
            Role::Target => "the target".into(),
            Role::Worker => format!("process {} of the target", crash.pid),
        };
        let mut lines = vec![sentence(crash, &who, site.as_ref()), cause(&crash.fault)];
        if let Some(library) = site.as_ref().and_then(|site| site.handler) {
            lines.push(format!("a signal handler in {library} caught it, and passed it on"));
        }
        if crash.fatal_signal != crash.fault.signal {
            lines.push(format!("the process then died of {}", signal_name(crash.fatal_signal)));
        }
        if let Err(error) = &crash.stacks {
            lines.push(format!("its stacks could not be read: {error}"));
        }
        lines.iter().map(|line| one_line(line)).collect()
    }

    pub fn document(&self) -> Document {
        let crash = &self.crash;
        let mut notes = self.lines();
        let summary = notes.remove(0);
        notes.extend(self.shortened.iter().map(|(tid, cut)| {
            format!("of thread {}, {cut} frames are left out after the first {KEPT_AT_EACH_END}", tid.unwrap_or(0))
        }));
        let stop = self.site().and_then(|site| site.thread.unwind_stopped.as_ref());
        notes.extend(stop.map(|stop| format!("the native frames of thread {} end early: {}", crash.tid, stop.reason)));
        let threads = crash.stacks.iter().flat_map(|stacks| &stacks.threads).map(|thread| culprit(crash.pid, thread));
        let (mut blamed, other_threads): (Vec<_>, _) = threads.partition(|thread| thread.tid == Some(crash.tid));
        if blamed.is_empty() {
            blamed.push(Culprit { tid: Some(crash.tid), ..culprit(crash.pid, &MergedThread::default()) });
        }
        let facts = CrashFacts {
            signal: signal_name(crash.fault.signal),
            code: code_of(&crash.fault).0,
            address: match crash.fault.origin {
                Origin::Address(address) => Some(format!("{address:#x}")),
                Origin::Kernel | Origin::Itself | Origin::Process(_) => None,
            },
            fatal_signal: signal_name(crash.fatal_signal),
            stack_overflow: crash.overflowed_stack,
            other_threads,
        };
        Document { state: State::Crashed, summary, blamed, waiting: Vec::new(), notes, crash: Some(facts) }
    }
}

/// A command in a few words: the folders of the program and of its script would only hide the rest.
fn short_command(command: &[String]) -> String {
    let mut words = command.to_vec();
    for word in words.iter_mut().take(2).filter(|word| word.starts_with('/')) {
        *word = file_name(word).to_owned();
    }
    format!("`{}`", excerpt(&shell_line(&words), 1))
}

fn sentence(crash: &Crash, who: &str, site: Option<&Site>) -> String {
    let mut text = format!("{who} crashes with {}", signal_name(crash.fault.signal));
    if crash.overflowed_stack {
        text += " from an overflow of the C stack";
    }
    let Some(site) = site else { return text };
    match (site.callee, site.native) {
        (Some(callee), Some(native)) => {
            text += &format!(" in `{}`, called from {}", function_name(callee), native_call(native));
        }
        (None, Some(native)) => text += &format!(" in {}", native_call(native)),
        (_, None) => {}
    }
    if let Some(python) = site.python {
        text += &format!(", called from {}", python_call(python));
    }
    if let Some(name) = site.thread.name.as_ref().filter(|_| crash.tid != crash.pid) {
        text += &format!(" on thread \"{name}\"");
    }
    if let Some(test) = site.test.filter(|&test| Some(test) != site.python) {
        text += &format!(", during {}", python_call(test));
    }
    text
}

fn native_call(frame: &NativeFrame) -> String {
    let name = function_name(frame);
    match (&frame.file, frame.line, frame.library_name()) {
        (Some(file), Some(line), _) => format!("`{name}` (`{}:{line}`)", file_name(file)),
        (.., Some(library)) if frame.function != NativeFrame::UNKNOWN => format!("`{name}` (`{library}`)"),
        (.., Some(_)) => format!("`{name}`"),
        (.., None) => format!("code at {:#x} that belongs to no library", frame.address),
    }
}

fn python_call(frame: &Frame) -> String {
    let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
    format!("`{}` (`{}{line}`)", frame.function, file_name(&frame.file))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn cause(fault: &FaultSignal) -> String {
    let (code, meaning) = code_of(fault);
    match fault.origin {
        Origin::Address(address) => format!("{meaning} at {address:#x} ({code})"),
        Origin::Kernel => format!("the kernel gave no address, as for a pointer outside the address space ({code})"),
        Origin::Itself => format!("the process raised the signal itself ({code})"),
        Origin::Process(pid) => format!("process {pid} sent the signal ({code})"),
    }
}

/// The name that Linux has for the fault's `si_code`, and what that means.
fn code_of(fault: &FaultSignal) -> (String, &'static str) {
    const OTHER: &str = "the fault is";
    let (name, meaning) = match (Signal::try_from(fault.signal), fault.code) {
        (_, 0) => ("SI_USER", OTHER),
        (_, -1) => ("SI_QUEUE", OTHER),
        (_, -6) => ("SI_TKILL", OTHER),
        (_, 0x80) => ("SI_KERNEL", OTHER),
        (Ok(Signal::SIGSEGV), 1) => ("SEGV_MAPERR", "nothing is mapped"),
        (Ok(Signal::SIGSEGV), 2) => ("SEGV_ACCERR", "the mapping does not allow this access"),
        (Ok(Signal::SIGBUS), 1) => ("BUS_ADRALN", "an access is misaligned"),
        (Ok(Signal::SIGBUS), 2) => ("BUS_ADRERR", "a mapped file has no data, as when it was truncated,"),
        (Ok(Signal::SIGFPE), 1) => ("FPE_INTDIV", "an integer is divided by zero, or the quotient overflows,"),
        (Ok(Signal::SIGILL), 1) => ("ILL_ILLOPC", "the processor does not know the instruction"),
        (Ok(Signal::SIGILL), 2) => ("ILL_ILLOPN", "the processor does not know the instruction"),
        (Ok(Signal::SIGTRAP), 1) => ("TRAP_BRKPT", "there is a breakpoint"),
        (_, code) => return (format!("code {code}"), OTHER),
    };
    (name.into(), meaning)
}

/// Why a crash has no stack, or why a command may have failed because it was watched.
pub fn explain_caveat(caveat: &Caveat) -> String {
    match caveat {
        Caveat::Unavailable(reason) => format!("there is no stack of the crash: {reason}"),
        Caveat::GaveWay(command) => format!(
            "there is no stack of the crash: the watch for crashes gave way to {}, which traces processes itself",
            short_command(command)
        ),
        Caveat::Unprivileged(program) => format!(
            "under the watch for crashes, {} ran without its set-user-ID or set-group-ID privileges",
            one_line(&program.to_string_lossy())
        ),
        Caveat::ShownAsTraced => "under the watch for crashes, a stopped process shows as `t` and not `T`".into(),
        Caveat::InterruptedCall => "under the watch for crashes, an ignored signal interrupted a system call".into(),
    }
}

fn culprit(pid: u32, thread: &MergedThread) -> Culprit {
    let name = thread.name.clone().unwrap_or_default();
    Culprit { pid, tid: thread.tid, name, kind: Kind::Thread, frames: thread.frames.clone() }
}
