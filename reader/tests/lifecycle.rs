//! Targets that are starting, ending, or no longer who they were.

use crate::support::needs::UNSHARE;
use crate::support::{HANDSHAKE_TIMEOUT, Launch, Python, cases, fixture, refusal, role, scratch};
use latchrig_reader::{Dump, Reader};
use std::process::Command;
use std::time::Instant;

cases! {
    a_target_that_is_still_importing_site_is_read: Each [],
    a_finalizing_target_is_read: Each [],
    one_reader_follows_a_host_through_two_lives_of_its_runtime: Each [linux, cc, headers, shared_library],
    every_instant_from_exec_to_exit_has_an_answer_or_its_true_cause: Each [],
    a_target_without_its_main_thread_is_read_and_paused: Each [linux],
    a_reused_pid_is_not_mistaken_for_the_target: Any [linux, namespaces],
}

fn functions(dump: &Dump) -> Vec<&str> {
    dump.threads.iter().flat_map(|thread| &thread.frames).map(|frame| frame.function.as_str()).collect()
}

fn a_target_that_is_still_importing_site_is_read(python: &Python) {
    let mut command = Command::new(&python.facts().executable);
    let target = Launch::new(command.args(["-B", "-c", ""]).env("PYTHONPATH", fixture("slow_start")));
    assert_eq!(target.line(), "starting");
    let leaf = &target.dump().threads[0].frames[0];
    assert!(leaf.file.ends_with("sitecustomize.py") && leaf.line == Some(5), "{leaf}");
}

fn a_finalizing_target_is_read(python: &Python) {
    let target = python.launch(&["linger_while_finalizing"]);
    assert_eq!(target.line(), "finalizing");
    let dump = target.dump();
    assert!(dump.runtimes[0].finalizing);
    assert_eq!(functions(&dump), ["__del__"]);
}

fn one_reader_follows_a_host_through_two_lives_of_its_runtime(python: &Python) {
    let folder = scratch();
    let program = folder.path().join("host");
    python.build_host(&program, &[]);
    let host = Launch::new(Command::new(&program).env("PYTHONHOME", &python.facts().prefix));
    let advance = |stage: &str| {
        host.send("");
        assert_eq!(host.line(), stage);
    };
    assert_eq!(host.line(), "dormant");
    assert_eq!(refusal(Reader::attach(host.pid())).kind(), "not-initialized");
    advance("idle");
    let mut reader = host.reader();
    for _ in 0..2 {
        let idle = reader.dump().unwrap();
        assert_eq!((idle.threads.len(), functions(&idle)), (1, vec![]));
        assert_eq!(idle.threads[0].gil, !idle.runtimes[0].free_threaded);
        advance("hosted");
        assert_eq!(functions(&reader.dump().unwrap()), ["hosted", "<module>"]);
        advance("dormant");
        assert_eq!(refusal(reader.dump()).kind(), "not-initialized");
        advance("idle");
    }
}

fn every_instant_from_exec_to_exit_has_an_answer_or_its_true_cause(python: &Python) {
    for pause in [false, true] {
        let (mut target, began) = (python.launch(&["threads", "exit_with=7"]), Instant::now());
        loop {
            match Reader::attach(target.pid()).and_then(|reader| reader.pausing(pause).dump()) {
                Ok(dump) => assert_eq!(dump.python, python.facts().version),
                Err(error) if error.kind() == "exited" => break,
                Err(error) => assert!(["not-python", "not-initialized", "replaced"].contains(&error.kind()), "{error}"),
            }
            assert!(began.elapsed() < HANDSHAKE_TIMEOUT, "the target never exited");
        }
        assert_eq!(target.child.wait().unwrap().code(), Some(7));
    }
}

fn a_target_without_its_main_thread_is_read_and_paused(python: &Python) {
    let target = python.launch(&["threads"]);
    target.truth();
    let before = target.reader();
    let mut truth = target.perform("end_main_thread");
    truth.threads.iter_mut().find(|thread| thread.tid == Some(target.pid())).unwrap().tid = None;
    for mut reader in [before, target.reader(), target.reader().pausing(true)] {
        truth.check(&reader.dump().unwrap());
    }
}

fn a_reused_pid_is_not_mistaken_for_the_target(python: &Python) {
    role::confined(&UNSHARE, || {
        // Without address randomization the successor has its runtime at the very same address.
        let launch = || {
            std::fs::write("/proc/sys/kernel/ns_last_pid", "999").unwrap();
            let target = Launch::new(&mut python.command_through(&["setarch", "-R"], &[]));
            assert_eq!(target.truth().pid, 1000);
            target
        };
        let first = launch();
        let readers = [first.reader(), first.reader().pausing(true)];
        drop(first);
        let _successor = launch();
        for mut reader in readers {
            assert_eq!(refusal(reader.dump()).kind(), "exited");
            assert_eq!(refusal(reader.dump()).kind(), "exited");
        }
    });
}
