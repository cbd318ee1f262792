//! Each excuse covers what it explains and no more, and what was excused is never a pass.

use super::liars::{change, scribble};
use super::recordings::*;
use super::{judged, message, status};
use crate::trial::judge::doubt;
use crate::trial::model::{CheckStatus, Outcome, ThreadKind, Truth};
use crate::trial::recording::{Ceilings, Doubt, Holds, Recording};
use latchrig_inspect::os::Aspect;
use latchrig_inspect::os::{Ending, Thread};
use rstest::rstest;

fn first_doubt(recording: &mut Recording) -> Option<Doubt> {
    let config = recording.config.clone();
    doubt(&config, recording.attach())
}

/// Thread 1 is parked. The scenario's own code started threads 2 and 3, and only 2 ran during the attach.
fn with_own_threads(reported: &str) -> Recording {
    let kinds = [(ThreadKind::Parked, 1, "f:2"), (ThreadKind::Other, 2, "spin:5"), (ThreadKind::Other, 3, "idle:7")];
    let threads = kinds.map(|(kind, tid, frames)| thread(kind, tid, frames)).to_vec();
    let mut recording = dump_of(Truth { threads, ..Truth::default() }, reported);
    recording.window().threads_after[1].waits += 1;
    recording
}

fn seen_to_move(mut recording: Recording) -> Recording {
    recording.window().motion.moving.insert(2);
    recording.attach().followed_up.push(Doubt::MovingThread);
    recording
}

#[rstest]
#[case("1 f:2 | 2 elsewhere:1 | 3 idle:7", None)]
#[case("1 f:2 | 3 idle:7", Some("a thread is missing"))]
#[case("1 f:2 | 2 elsewhere:1 | 3 idle:8", Some("a frame has the wrong line"))]
#[case("1 f:3 | 2 elsewhere:1 | 3 idle:7", Some("a frame has the wrong line"))]
#[case("1 f:2 | 2 spin:5 | 3 idle:7 | 4000000 ghost:1", Some("a thread that does not exist is reported"))]
#[case("? f:2 | ? spin:6 | ? idle:7 | ? ghost:1", Some("a thread that does not exist is reported"))]
fn a_moving_thread_excuses_only_its_own_stack(#[case] reported: &str, #[case] expected: Option<&str>) {
    assert_eq!(message(&seen_to_move(with_own_threads(reported))).as_deref(), expected);
}

#[test]
fn a_thread_that_did_not_run_is_beyond_doubt() {
    assert_eq!(first_doubt(&mut with_own_threads("1 f:2 | 2 spin:5 | 3 idle:8")), None);
}

#[test]
fn a_thread_that_ran_is_watched_and_then_attached_to_again_three_times() {
    let mut recording = with_own_threads("1 f:2 | 2 spin:6 | 3 idle:7");
    assert_eq!(first_doubt(&mut recording), Some(Doubt::MovingThread));
    recording.attach().followed_up.push(Doubt::MovingThread);
    assert_eq!(first_doubt(&mut recording), Some(Doubt::ThreadMovedOnce));

    let mut last = recording.clone();
    last.attach().repeats = 3;
    assert_eq!((first_doubt(&mut last), status(&last, "stacks")), (None, Some(CheckStatus::Fail)));

    recording.attach().followed_up.push(Doubt::ThreadMovedOnce);
    assert_eq!(status(&recording, "stacks"), Some(CheckStatus::NotJudged));
    assert!(judged(&recording).not_judged.is_some());
}

#[test]
fn a_thread_that_started_explains_one_more_stack() {
    let started = |reported| {
        let mut recording = seen_to_move(with_own_threads(reported));
        recording.window().threads_after.push(Thread { tid: 4, ..Thread::default() });
        message(&recording)
    };
    assert_eq!(started("1 f:2 | 2 spin:5 | 3 idle:7 | 4 new:1"), None);
    assert!(started("1 f:2 | 2 spin:5 | 3 idle:7 | 4 new:1 | 5 ghost:1").is_some());
}

#[rstest]
#[case(Some(Ending::Status(1)), None)]
#[case(Some(Ending::Signal(SIGSEGV)), Some(Outcome::Crash))]
#[case(None, Some(Outcome::Hang))]
fn an_ending_target_excuses_an_error_but_no_crash_or_hang(
    #[case] ending: Option<Ending>,
    #[case] outcome: Option<Outcome>,
) {
    for mut recording in [of_a_script(), of_a_command()] {
        recording.run().ending = ending;
        assert_eq!(first_doubt(&mut recording), outcome.is_none().then_some(Doubt::TargetEnding));
        recording.attach().target_was_ending = true;
        let findings = judged(&recording);
        assert_eq!(findings.failures.first().map(|failure| failure.outcome()), outcome);
        assert!(findings.not_judged.is_some());
    }
}

#[test]
fn a_trial_without_an_attach_is_no_pass_unless_nothing_was_to_attach() {
    let mut recording = recording([]);
    assert!(judged(&recording).not_judged.unwrap().contains("nothing was attached to"));
    recording.config.subject = None;
    assert_eq!(judged(&recording).not_judged, None);
}

#[rstest]
#[case(Aspect::Descriptors, "descriptor 4", true)]
#[case(Aspect::SignalMasks, "thread 2", true)]
#[case(Aspect::SignalMasks, "thread 3", false)]
#[case(Aspect::SignalDispositions, "SigIgn", false)]
#[case(Aspect::Affinity, "thread 2", false)]
fn a_thread_that_ran_explains_only_ordinary_changes(
    #[case] aspect: Aspect,
    #[case] item: &str,
    #[case] is_excused: bool,
) {
    let mut recording = with_own_threads("1 f:2 | 2 spin:5 | 3 idle:7");
    change(&mut recording, aspect, item);
    assert_eq!(message(&recording).is_none(), is_excused);
}

#[test]
fn a_flood_of_signals_explains_a_parked_thread_s_mask_and_nothing_else() {
    let mut recording = dump();
    recording.window().truth.as_mut().unwrap().signalled = true;
    change(&mut recording, Aspect::SignalMasks, "thread 1");
    assert_eq!(message(&recording), None);
    change(&mut recording, Aspect::SignalDispositions, "SigIgn");
    assert_eq!(message(&recording).unwrap(), "the attach changed the target's signal dispositions");
}

#[test]
fn a_declaration_covers_only_what_it_names() {
    let mut recording = injection();
    recording.config.declared_changes.insert(Aspect::Threads);
    change(&mut recording, Aspect::Threads, "thread 3");
    scribble(&mut recording, 0x7000_0000, 100);
    assert_eq!((message(&recording), status(&recording, "memory")), (None, Some(CheckStatus::NotJudged)));
    change(&mut recording, Aspect::ProcessGroup, "NSpgid");
    assert_eq!(message(&recording).unwrap(), "the attach changed the target's process group");
}

#[test]
fn a_pause_that_wakes_a_parked_thread_excuses_only_what_the_kernel_writes() {
    let ident = two_parked().threads[1].ident;
    for (address, length, is_excused) in
        [(ident + 2336, 28, true), (ident + 2336, 200, false), (ident + 9000, 4, false)]
    {
        let mut recording = dump();
        recording.window().threads_after[1].waits += 2;
        scribble(&mut recording, address, length);
        assert_eq!(message(&recording).is_none(), is_excused, "{address:#x}");
    }
}

#[test]
fn the_memory_of_a_target_that_ran_is_not_judged() {
    let mut recording = with_own_threads("1 f:2 | 2 spin:5 | 3 idle:7");
    scribble(&mut recording, 0x7000_0000, 1);
    assert_eq!(status(&recording, "memory"), Some(CheckStatus::NotJudged));
}

#[test]
fn a_tool_that_declares_pausing_may_hold_the_target_only_while_it_works() {
    let mut recording = profile();
    recording.config.declares_pausing = true;
    recording.window().holds = Holds { looks: 100, stopped: 99, stopped_idly: 2 };
    assert_eq!(status(&recording, "stalls"), Some(CheckStatus::Pass));
    recording.window().holds.stopped_idly = 60;
    assert_eq!(status(&recording, "stalls"), Some(CheckStatus::Fail));
}

#[test]
fn a_function_that_a_checkpoint_showed_exists_even_if_it_has_been_freed() {
    let mut recording = profile_across_steps();
    recording.answer().stacks.extend(stacks("? step:30 f:3"));
    recording.sampling().nonexistent = Some(frames("f:none"));
    assert_eq!(status(&recording, "samples"), Some(CheckStatus::Pass));
}

#[test]
fn a_sample_from_between_checkpoints_is_looked_up_or_not_judged() {
    let mut recording = profile_across_steps();
    recording.sampling().nonexistent = None;
    assert_eq!(first_doubt(&mut recording), Some(Doubt::UnknownCode));
    recording.attach().followed_up.push(Doubt::UnknownCode);
    assert_eq!(status(&recording, "samples"), Some(CheckStatus::NotJudged));
}

#[rstest]
#[case(Ending::Status(1), 1, None)]
#[case(Ending::Status(1), 15, Some("too many reads fail"))]
#[case(Ending::Signal(SIGSEGV), 1, Some("the subject was killed by SIGSEGV"))]
fn a_racy_scenario_tolerates_a_few_errors_and_no_crash(
    #[case] ending: Ending,
    #[case] times: usize,
    #[case] expected: Option<&str>,
) {
    let attach = |index| {
        let mut one = dump();
        if index < times {
            one.run().ending = Some(ending);
        }
        one.attach().clone()
    };
    let mut recording = recording((0..30).map(attach));
    recording.config.ceilings = Some(Ceilings { wrong: 0.02, error: 0.05 });
    assert_eq!(message(&recording).as_deref(), expected);
}
