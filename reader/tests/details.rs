//! Locals, threads that Python does not know, and the places where CPython's own records mislead.

use crate::native::parked::{Library, Parked, outline};
use crate::support::{Launch, Python, cases, fixture};
use latchrig_reader::Frame;
use std::collections::BTreeMap;
use std::process::Command;

cases! {
    locals_are_what_repr_gives_and_are_bounded: Each [],
    a_native_thread_is_listed_with_its_name: Any [linux, cc],
    a_state_belongs_to_the_thread_that_runs_it: Each [linux, cc],
    a_compiled_frame_has_its_stored_line_and_a_warning: Each [interpreter_frames],
}

fn launch(python: &Python, program: &str) -> Launch {
    Launch::new(Command::new(&python.facts().executable).arg("-S").arg(fixture(program)))
}

fn values(frame: &Frame) -> BTreeMap<String, String> {
    frame.locals.iter().flatten().map(|local| (local.name.clone(), local.value.clone())).collect()
}

fn locals_are_what_repr_gives_and_are_bounded(python: &Python) {
    let target = launch(python, "variables.py");
    let expected: BTreeMap<String, String> = serde_json::from_str(&target.line()).unwrap();
    assert!(target.dump().threads[0].frames.iter().all(|frame| frame.locals.is_none()));
    let dump = target.reader().pausing(true).with_locals(true).dump().unwrap();
    assert_eq!(dump.warnings, [""; 0]);
    let frame = |name| dump.threads[0].frames.iter().find(|frame| frame.function == name).unwrap();
    assert_eq!(values(frame("small")), expected);
    let arguments = frame("small").locals.iter().flatten().filter(|local| local.argument);
    let mut arguments: Vec<_> = arguments.map(|local| local.name.as_str()).collect();
    arguments.sort_unstable();
    assert_eq!(arguments, ["captured", "first", "keyword", "more", "rest"]);

    let large = values(frame("large"));
    assert_eq!(large["text"], format!("'{}'... (length 1000000)", "é".repeat(80)));
    assert_eq!(large["data"], format!("b'{}'... (length 1000000)", "x".repeat(80)));
    assert_eq!(large["number"], "<int of more than 3990 bits>");
    assert_eq!(large["items"], "[0, 1, 2, 3, 4, 5, 6, 7, ... 99992 more]");
    assert_eq!(large["table"], "{... 5000 more}");
    assert_eq!(large["ring"], "[[[... 1 more]]]");
    assert!(large["impostor"].starts_with("<int object at 0x"), "{large:?}");
}

fn a_native_thread_is_listed_with_its_name(python: &Python) {
    let dump = Parked::new(python, "stay_plain").target.dump();
    let names: Vec<_> = dump.native_threads.iter().map(|thread| thread.name.as_deref()).collect();
    assert_eq!((dump.threads.len(), names), (2, vec![Some("io-pool")]));
}

fn a_state_belongs_to_the_thread_that_runs_it(python: &Python) {
    let parked = Library::build(&[]).launch(python, &python.facts().executable, "elsewhere");
    let runner: u32 = parked.target.line().parse().unwrap();
    let parked = parked.settled();
    let dump = parked.target.dump();
    let threads: Vec<_> = dump.threads.iter().map(|thread| (thread.tid, thread.name.as_deref())).collect();
    assert_eq!(threads, [(Some(dump.pid), Some("MainThread")), (Some(runner), None)]);
    assert!(matches!(&dump.warnings[..], [only] if only.contains(&format!("runs on thread {runner}"))), "{dump:#?}");
    let merged = parked.dump();
    assert!(outline(&merged.threads[1]).contains(&"handler"));
    assert_eq!((merged.threads[1].tid, merged.warnings), (Some(runner), dump.warnings));
}

fn a_compiled_frame_has_its_stored_line_and_a_warning(python: &Python) {
    let target = launch(python, "compiled.py");
    let line = target.line().parse().ok();
    let dump = target.reader().with_locals(true).pausing(true).dump().unwrap();
    let stub = dump.threads[0].frames.iter().find(|frame| frame.function == "stub").unwrap();
    assert_eq!((line, stub.line, &stub.locals), (Some(4242), line, &None));
    assert!(matches!(&dump.warnings[..], [only] if only.contains("Nuitka")), "{dump:#?}");
}
