//! Native stacks, against `eu-stack` and against what the target's source says.

pub mod damage;
pub mod parked;

use crate::stored::kernel_core;
use crate::support::{Launch, Python, cases, fixture, scratch, succeed};
use latchrig_reader::{MergedFrame, Reader, target};
use parked::{Library, Parked, addresses, outline};
use std::path::Path;
use std::process::Command;

cases! {
    frames_are_in_call_order: Each [linux, cc],
    frames_are_those_of_eu_stack: Each [linux, cc, eu_stack],
    frames_of_a_stripped_interpreter_are_those_of_eu_stack: Each [linux, cc, eu_stack],
    frames_of_a_shared_interpreter_are_those_of_eu_stack: Each [linux, cc, eu_stack, shared_library, headers],
    a_core_gives_the_same_frames: Each [linux, cc, kernel_cores],
    inlined_calls_have_their_files_and_lines: Any [linux, cc],
    a_signal_handler_on_its_own_stack_is_crossed: Any [linux, cc],
    generated_code_ends_the_native_frames_only: Any [linux, cc],
    a_stripped_function_gets_no_other_functions_name: Any [linux, cc],
    a_separate_debug_file_is_used_only_if_it_matches: Any [linux, cc],
    a_replaced_library_is_read_from_memory: Any [linux, cc],
    debug_frame_serves_where_there_is_no_eh_frame: Any [linux, cc],
    a_target_with_a_debugger_is_unwound_as_far_as_can_be: Any [linux, cc, gdb],
}

const MANGLED: &str = "space::Box::wait()";
const PARKED: [&str; 3] = ["park", "inlined_helper", MANGLED];
const CALLERS: [&str; 7] = ["inner", "call_back", "items", "middle", "outer", "main", "<module>"];

fn plain_outline() -> Vec<&'static str> {
    [&PARKED[..], &["stay_plain"], &CALLERS].concat()
}

fn frames_are_in_call_order(python: &Python) {
    let dump = Parked::new(python, "stay_plain").dump();
    assert_eq!(dump.warnings, [""; 0]);
    let names: Vec<_> = dump.threads.iter().map(|thread| thread.name.as_deref().unwrap()).collect();
    assert_eq!(names, ["MainThread", "worker", "io-pool"]);
    assert!(dump.threads.iter().all(|thread| thread.unwind_stopped.is_none()), "{dump:#?}");
    assert_eq!(outline(&dump.threads[0]), plain_outline());
    assert_eq!((dump.threads[2].ident, outline(&dump.threads[2])), (None, vec!["pool_worker"]));
    // `sorted` and `sum` are C, so each of these Python functions has a run of the evaluation loop to itself.
    for pair in dump.threads[0].frames.windows(2) {
        if let [MergedFrame::Python(frame), next] = pair
            && ["inner", "items", "middle", "<module>"].contains(&frame.function.as_str())
        {
            assert!(next.to_string().starts_with("_PyEval_EvalFrameDefault"), "{frame} is followed by {next}");
        }
    }
}

/// Each frame's address and name, of one thread.
fn eu_stack(pid: u32, tid: u32) -> Vec<(u64, String)> {
    let text = succeed(Command::new("eu-stack").args(["-n0", "-p", &pid.to_string()]).env_remove("DEBUGINFOD_URLS"));
    let lines = text.lines().skip_while(|line| *line != format!("TID {tid}:")).skip(1);
    let frame = |line: &str| {
        let mut words = line.strip_prefix('#')?.split_whitespace().skip(1);
        let address = u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
        Some((address, words.next().unwrap_or("??").split('.').next()?.to_owned()))
    };
    lines.map_while(frame).collect()
}

#[track_caller]
fn check_against_eu_stack(parked: &Parked) {
    let dump = parked.dump();
    assert_eq!(dump.threads.len(), 3);
    for thread in &dump.threads {
        let expected = eu_stack(dump.pid, thread.tid.unwrap());
        assert_eq!(addresses(thread), expected.iter().map(|frame| frame.0).collect::<Vec<_>>());
        // Elsewhere, the two may choose different aliases of one function.
        for (ours, (_, theirs)) in thread.native_frames().filter(|frame| !frame.inlined).zip(&expected) {
            if ours.library.as_ref() == Some(&dump.runtimes[0].path) && theirs != "??" {
                assert_eq!(&ours.function, theirs);
            }
        }
    }
    assert_eq!(outline(&dump.threads[0]), plain_outline());
}

fn frames_are_those_of_eu_stack(python: &Python) {
    check_against_eu_stack(&Parked::new(python, "stay_plain"));
}

fn check_build(python: &Python, build: impl Fn(&Path)) {
    let folder = scratch();
    let program = folder.path().join("python");
    build(&program);
    check_against_eu_stack(&Library::build(&[]).launch(python, &program, "stay_plain").settled());
}

fn frames_of_a_stripped_interpreter_are_those_of_eu_stack(python: &Python) {
    let strip = ["--strip-all", "--remove-section=.gnu_debuglink", "--remove-section=.note.gnu.build-id"];
    check_build(python, |program| {
        succeed(Command::new("objcopy").args(strip).arg(&python.facts().executable).arg(program));
    });
}

fn frames_of_a_shared_interpreter_are_those_of_eu_stack(python: &Python) {
    check_build(python, |program| python.build_host(program, &[]));
}

fn a_core_gives_the_same_frames(python: &Python) {
    let parked = Parked::new(python, "stay_in_handler");
    let live = parked.main_thread();
    let core = kernel_core(parked.target, parked.folder.path());
    let dump = Reader::new(target::open(&core).unwrap().into()).unwrap().dump_native().unwrap();
    assert_eq!(dump.threads.len(), 3);
    // Continuing moves the innermost frame back to the system call that it is to repeat.
    assert_eq!(addresses(&dump.threads[0])[1..], addresses(&live)[1..]);
    assert_eq!(outline(&dump.threads[0]), outline(&live));
}

fn inlined_calls_have_their_files_and_lines(python: &Python) {
    let source = std::fs::read_to_string(fixture("native.c")).unwrap();
    let line_of = |mark| source.lines().position(|line| line.contains(mark)).map(|index| index as u32 + 1);
    let thread = Library::build(&["-gz"]).park(python, "stay_plain").main_thread();
    let frames: Vec<_> = thread.native_frames().skip_while(|frame| frame.function != "inlined_helper").collect();
    assert_eq!((frames[0].inlined, frames[0].line), (true, line_of("/* the inlined call */")));
    assert_eq!((frames[1].inlined, frames[1].line), (false, line_of("/* the call of the inlined function */")));
    assert_eq!(frames[1].file.as_deref(), fixture("native.c").to_str());
}

fn a_signal_handler_on_its_own_stack_is_crossed(python: &Python) {
    let thread = Parked::new(python, "stay_in_handler").main_thread();
    assert_eq!(outline(&thread), [&PARKED[..], &["on_signal", "<signal>", "stay_in_handler"], &CALLERS].concat());
    let interrupted = thread.native_frames().skip_while(|frame| !frame.signal).nth(1).unwrap();
    assert_eq!((interrupted.address, &interrupted.library), (0, &None));
    assert_eq!(thread.unwind_stopped, None);
}

fn generated_code_ends_the_native_frames_only(python: &Python) {
    let thread = Parked::new(python, "stay_in_generated_code").main_thread();
    let python_callers = CALLERS.into_iter().filter(|&name| name != "call_back");
    assert_eq!(outline(&thread), PARKED.into_iter().chain(python_callers).collect::<Vec<_>>());
    let stop = thread.unwind_stopped.as_ref().unwrap();
    let last = thread.native_frames().last().unwrap();
    assert!(stop.reason.contains(&format!("{:#x} was generated at run time", last.address)), "{}", stop.reason);
    assert_eq!((stop.after, &last.library), (thread.native_frames().count(), &None));
}

/// What is left when only the exported functions have names.
fn stripped_outline() -> Vec<&'static str> {
    [&["??", MANGLED, "stay_plain"][..], &CALLERS].concat()
}

fn a_stripped_function_gets_no_other_functions_name(python: &Python) {
    assert_eq!(outline(&Library::build(&["-s"]).park(python, "stay_plain").main_thread()), stripped_outline());
}

fn a_separate_debug_file_is_used_only_if_it_matches(python: &Python) {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let library = Library::build(&[build_id]);
        library.objcopy(&["--only-keep-debug", "libnative.so", "native.debug"]);
        library.objcopy(&["--strip-all", "--add-gnu-debuglink=native.debug", "libnative.so"]);
        let parked = library.park(python, "stay_plain");
        assert_eq!(outline(&parked.main_thread()), plain_outline());
        std::fs::copy(Library::build(&[build_id, "-O0"]).path(), parked.folder.path().join("native.debug")).unwrap();
        assert_eq!(outline(&parked.main_thread()), stripped_outline());
    }
}

fn a_replaced_library_is_read_from_memory(python: &Python) {
    let parked = Parked::new(python, "stay_plain");
    std::fs::rename(Library::build(&["-O0"]).path(), parked.folder.path().join("libnative.so")).unwrap();
    assert_eq!(outline(&parked.main_thread()), stripped_outline());
}

fn debug_frame_serves_where_there_is_no_eh_frame(python: &Python) {
    let flags = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];
    assert_eq!(outline(&Library::build(&flags).park(python, "stay_plain").main_thread()), plain_outline());
    let thread = Library::build(&[&flags[..], &["-g0"]].concat()).park(python, "stay_plain").main_thread();
    assert_eq!(outline(&thread)[..2], ["park", "inner"]);
    assert!(thread.unwind_stopped.unwrap().reason.contains("no unwind table covers"));
}

fn a_target_with_a_debugger_is_unwound_as_far_as_can_be(python: &Python) {
    let parked = Parked::new(python, "stay_plain");
    let whole = addresses(&parked.main_thread());
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-q", "--readnever", "-iex", "set auto-solib-add off", "-iex", "set auto-load off"]);
    let gdb = Launch::new(gdb.args(["-p", &parked.target.pid().to_string(), "-ex", r"echo \nattached\n"]));
    while gdb.line() != "attached" {}
    let thread = parked.main_thread();
    assert_eq!(outline(&thread)[..4], plain_outline()[..4]);
    assert!(whole.starts_with(&addresses(&thread)));
    assert_eq!(addresses(&thread) == whole, thread.unwind_stopped.is_none());
}
