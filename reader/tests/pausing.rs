//! Pausing leaves the target as it found it, whatever happens to either side meanwhile.

use crate::support::{HANDSHAKE_TIMEOUT, Launch, Python, cases, refusal, role, scratch, until};
use latchrig_reader::target::Target;
use latchrig_reader::{Error, Reader};
use nix::sys::signal::Signal;
use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

cases! {
    pausing_at_2_khz_loses_none_of_10_000_signals: Any [linux],
    killing_the_reader_100_times_leaves_the_target_running: Any [linux],
    suspending_the_reader_does_not_suspend_the_target: Any [linux],
    a_panic_during_a_pause_releases_the_target: Any [],
    a_stopped_target_stays_stopped: Any [linux],
    stop_and_continue_during_a_pause_take_effect: Any [linux],
    a_target_that_is_killed_during_a_pause_is_reaped_by_its_parent: Any [linux],
    a_traced_target_is_paused_only_while_its_tracer_holds_it: Any [linux],
    a_tracer_that_lets_go_during_the_read_is_noticed: Any [linux],
    a_thread_that_cannot_stop_is_named_and_released: Any [linux],
    threads_may_come_and_go: Each [],
    a_thread_may_exec: Each [linux],
}

fn signalled_target(python: &Python) -> (Launch, Launch) {
    let target = python.launch(&["allow_tracing", "threads", "count_signals"]);
    target.truth();
    let sender = python.launch(&[&format!("send_signals={}", target.pid())]);
    sender.line();
    (target, sender)
}

fn pausing_at_2_khz_loses_none_of_10_000_signals(python: &Python) {
    let (target, sender) = signalled_target(python);
    let (process, began) = (target.process(), Instant::now());
    for pause in 1..=2000 {
        sender.send("5");
        process.paused(&mut || ()).unwrap();
        std::thread::sleep((Duration::from_micros(500) * pause).saturating_sub(began.elapsed()));
    }
    assert_eq!(target.perform("signals_counted=10000").result, 10_000);
}

fn killing_the_reader_100_times_leaves_the_target_running(python: &Python) {
    let (target, sender) = signalled_target(python);
    for round in 0..100 {
        // Every fifth reader dies for certain while it holds the target, and the rest at any point of a pause.
        let reader = role::launch(if round % 5 == 0 { "hold" } else { "dump" }, target.pid());
        reader.line();
        sender.send("100");
        std::thread::sleep(Duration::from_micros(7 * round));
        drop(reader);
        assert_eq!(target.process().tracer(), None);
        assert!(!target.states().contains(['T', 't']), "round {round} left {}", target.states());
        assert_eq!(target.perform("signals_counted=100").result, 100, "in round {round}");
    }
}

fn suspending_the_reader_does_not_suspend_the_target(python: &Python) {
    let target = python.launch(&["allow_tracing"]);
    target.truth();
    let reader = role::launch("hold", target.pid());
    reader.line();
    reader.signal(Signal::SIGTSTP);
    reader.send("let go");
    target.perform("threads").check(&target.dump());
}

fn a_panic_during_a_pause_releases_the_target(python: &Python) {
    let target = python.launch(&["threads"]);
    target.truth();
    let process = target.process();
    let pause = || process.paused(&mut || std::panic::resume_unwind(Box::new(7)));
    assert_eq!(std::panic::catch_unwind(AssertUnwindSafe(pause)).unwrap_err().downcast_ref(), Some(&7));
    target.perform("").check(&Reader::new(process).unwrap().pausing(true).dump().unwrap());
}

fn a_stopped_target_stays_stopped(python: &Python) {
    let target = python.launch(&["threads"]);
    let truth = target.truth();
    target.signal(Signal::SIGSTOP);
    target.await_stop();
    target.send("");
    let mut reader = target.reader().pausing(true);
    (0..100).for_each(|_| truth.check(&reader.dump().unwrap()));
    target.await_stop();
    assert!(target.truth_if_parked().is_none(), "the target ran");
    target.signal(Signal::SIGCONT);
    target.truth().check(&reader.dump().unwrap());
}

fn stop_and_continue_during_a_pause_take_effect(python: &Python) {
    let target = python.launch(&["threads"]);
    target.truth();
    let (process, pid) = (target.process(), nix::unistd::Pid::from_raw(target.pid() as i32));
    for _ in 0..20 {
        process.paused(&mut || nix::sys::signal::kill(pid, Signal::SIGSTOP).unwrap()).unwrap();
        target.await_stop();
        process.paused(&mut || nix::sys::signal::kill(pid, Signal::SIGCONT).unwrap()).unwrap();
        target.perform("");
    }
}

fn a_target_that_is_killed_during_a_pause_is_reaped_by_its_parent(python: &Python) {
    let mut target = python.launch(&["threads"]);
    target.truth();
    let (process, mut reader) = (target.process(), target.reader().pausing(true));
    process.paused(&mut || target.child.kill().unwrap()).unwrap();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&target.child.wait().unwrap()), Some(9));
    assert_eq!(refusal(reader.dump()).kind(), "exited");
}

fn a_traced_target_is_paused_only_while_its_tracer_holds_it(python: &Python) {
    let target = python.launch(&["allow_tracing"]);
    let truth = target.truth();
    let tracer = python.launch(&[&format!("trace={}", target.pid())]);
    tracer.truth();
    truth.check(&target.dump());
    let error = refusal(target.reader().pausing(true).dump());
    assert!(matches!(error, Error::Traced { tracer: named, .. } if named == tracer.pid()), "{error}");
    tracer.perform(&format!("interrupt={}", target.pid()));
    truth.check(&target.reader().pausing(true).dump().unwrap());
    assert_eq!(target.states(), "t");
}

fn a_tracer_that_lets_go_during_the_read_is_noticed(python: &Python) {
    let target = python.launch(&["allow_tracing"]);
    target.truth();
    let other = role::launch("hold", target.pid());
    other.line();
    let (other_pid, mut other) = (other.pid(), Some(other));
    let error = refusal(target.process().paused(&mut || drop(other.take())));
    assert!(matches!(error, Error::Traced { tracer, .. } if tracer == other_pid), "{error}");
}

fn a_thread_that_cannot_stop_is_named_and_released(python: &Python) {
    let folder = scratch();
    let fifo = folder.path().join("fifo");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let target = Launch::new(python.command(&["threads"]).current_dir(&folder));
    target.truth();
    target.send("block_in_vfork=fifo");
    until("the target forked", || !latchrig_reader::target::Process::descendants(target.pid()).is_empty());
    let mut reader = target.reader().pausing(true);
    let outcome = reader.dump();
    std::fs::write(&fifo, "").unwrap();
    assert!(matches!(refusal(outcome), Error::Unstoppable { tid, .. } if tid == target.pid()));
    target.truth().check(&reader.dump().unwrap());
}

/// Pauses the target again and again until it parks, which it must do as if nothing had happened.
fn pause_throughout(python: &Python, act: &str, excuses: &[&str]) {
    let target = python.launch(&[]);
    target.truth();
    let (mut reader, began) = (target.reader().pausing(true), Instant::now());
    target.send(act);
    let truth = loop {
        match reader.dump() {
            Ok(dump) => assert_eq!(dump.warnings, [""; 0]),
            Err(error) => assert!(excuses.contains(&error.kind()), "{error}"),
        }
        if let Some(truth) = target.truth_if_parked() {
            break truth;
        }
        assert!(began.elapsed() < HANDSHAKE_TIMEOUT, "the target made no progress");
    };
    truth.check(&reader.dump().unwrap());
}

fn threads_may_come_and_go(python: &Python) {
    pause_throughout(python, "churn=50", &[]);
}

fn a_thread_may_exec(python: &Python) {
    pause_throughout(python, "exec_from_thread=3", &["replaced", "not-python", "not-initialized"]);
}
