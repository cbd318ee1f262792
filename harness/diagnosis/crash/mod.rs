//! Puts a crash into words, and into the files of a bundle.

mod site;

use super::FailureSnapshot;
use super::document::{CrashFacts, Culprit, Document, State};
use super::snapshot::native_stacks;
use crate::os::{Caveat, Crash, Fault, Origin};
use crate::recording::CrashSummary;
use crate::redaction::Secrets;
use crate::text::{excerpt, one_line, shell_line};
use latchrig_reader::{Frame, MergedDump, MergedThread, NativeFrame};
use nix::sys::signal::Signal;
use site::{Site, function_name};

/// Of a deeper stack, as many frames are kept at each end.
const KEPT_AT_EACH_END: usize = 95;

/// `who` is the subject of the sentence.
pub fn summarize_crash(crash: &Crash, who: &str) -> CrashSummary {
    let site = crash.stacks.as_ref().ok().and_then(|stacks| Site::find(crash, stacks));
    let mut lines = vec![sentence(crash, who, site.as_ref()), cause(&crash.fault)];
    if let Some(library) = site.as_ref().and_then(|site| site.handler) {
        lines.push(format!("a signal handler in {library} caught it, and passed it on"));
    }
    if crash.fatal_signal != crash.fault.signal {
        lines.push(format!("the process then died of {}", signal_name(crash.fatal_signal)));
    }
    if let Err(error) = &crash.stacks {
        lines.push(format!("its stacks could not be read: {error}"));
    }
    let lines = lines.iter().map(|line| one_line(line)).collect();
    let python = site.as_ref().and_then(|site| site.python).filter(|_| !crash.overflowed_stack);
    CrashSummary {
        lines,
        place: site.as_ref().and_then(Site::place),
        python_function: python.map(|frame| frame.function.clone()),
        was_handled: site.is_some_and(|site| site.handler.is_some()),
    }
}

/// A command in a few words: the folders of the program and of its script would only hide the rest.
pub fn short_command(command: &[String], secrets: &Secrets) -> String {
    let mut words = command.to_vec();
    for word in words.iter_mut().take(2).filter(|word| word.starts_with('/')) {
        *word = file_name(word).to_owned();
    }
    format!("`{}`", excerpt(&secrets.hide(&shell_line(&words)), 1))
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

fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string())
}

fn cause(fault: &Fault) -> String {
    let (code, meaning) = code_of(fault);
    match fault.origin {
        Origin::Address(address) => format!("{meaning} at {address:#x} ({code})"),
        Origin::Kernel => format!("the kernel gave no address, as for a pointer outside the address space ({code})"),
        Origin::Itself => format!("the process raised the signal itself ({code})"),
        Origin::Process(pid) => format!("process {pid} sent the signal ({code})"),
    }
}

/// The name that Linux has for the fault's `si_code`, and what that means.
fn code_of(fault: &Fault) -> (String, &'static str) {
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
pub fn explain_caveat(caveat: &Caveat, secrets: &Secrets) -> String {
    match caveat {
        Caveat::Unavailable(reason) => format!("there is no stack of the crash: {reason}"),
        Caveat::GaveWay(command) => format!(
            "there is no stack of the crash: the watch for crashes gave way to {}, which traces processes itself",
            short_command(command, secrets)
        ),
        Caveat::Unprivileged(program) => format!(
            "under the watch for crashes, {} ran without its set-user-ID or set-group-ID privileges",
            one_line(&program.to_string_lossy())
        ),
        Caveat::ShownAsTraced => "under the watch for crashes, a stopped process shows as `t` and not `T`".into(),
        Caveat::InterruptedCall => "under the watch for crashes, an ignored signal interrupted a system call".into(),
    }
}

impl FailureSnapshot {
    /// Adds `diagnosis.json` and `crash-stacks.txt`.
    pub fn add_crash(&mut self, crash: &Crash, summary: &CrashSummary, secrets: &Secrets) {
        let mut notes = summary.lines[1..].to_vec();
        let mut stacks = crash.stacks.clone().ok();
        let mut threads = Vec::new();
        if let Some(stacks) = &mut stacks {
            stacks.threads.sort_by_key(|thread| thread.tid != Some(crash.tid));
            notes.extend(stacks.threads.iter_mut().filter_map(shorten));
            notes.extend(gap(stacks, crash.tid));
            threads.extend(stacks.threads.iter().map(|thread| culprit(crash.pid, thread)));
        }
        let (mut blamed, other_threads): (Vec<_>, _) =
            threads.into_iter().partition(|thread| thread.tid == Some(crash.tid));
        if blamed.is_empty() {
            let mut thread = MergedThread::default();
            thread.tid = Some(crash.tid);
            blamed.push(culprit(crash.pid, &thread));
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
        let summary = summary.lines[0].clone();
        let document =
            Document { state: State::Crashed, summary, blamed, waiting: Vec::new(), notes, crash: Some(facts) };
        self.add_document(&document, secrets);
        if let Some(stacks) = stacks {
            self.files.insert(1, ("crash-stacks.txt".into(), secrets.hide(&native_stacks(crash.pid, &Ok(stacks)))));
        }
    }
}

fn culprit(pid: u32, thread: &MergedThread) -> Culprit {
    let name = thread.name.clone().unwrap_or_default();
    Culprit { pid, tid: thread.tid, name, kind: "thread", frames: thread.frames.clone() }
}

/// Cuts the middle out of a very deep stack, and says so. What began a recursion is at the outer end.
fn shorten(thread: &mut MergedThread) -> Option<String> {
    let cut = thread.frames.len().checked_sub(2 * KEPT_AT_EACH_END).filter(|&cut| cut > 0)?;
    thread.frames.drain(KEPT_AT_EACH_END..KEPT_AT_EACH_END + cut);
    let tid = thread.tid.unwrap_or_default();
    Some(format!("of thread {tid}, {cut} frames are left out after the first {KEPT_AT_EACH_END}"))
}

fn gap(stacks: &MergedDump, tid: u32) -> Option<String> {
    let stop = stacks.threads.iter().find(|thread| thread.tid == Some(tid))?.unwind_stopped.as_ref()?;
    Some(format!("the native frames of thread {tid} end early: {}", stop.reason))
}
