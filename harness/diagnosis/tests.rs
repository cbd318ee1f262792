use super::detector::time_given;
use super::snapshot::without_environment;
use super::verdict::conclude;
use super::*;
use crate::os::Activity::{self, Lock, Running, Stopped, Timer, Waiting};
use rstest::rstest;

/// What a thread is doing, and how many sleeps, and milliseconds of work and of queueing, a second adds.
type Life = (Activity, u64, u64, u64);

fn looks(threads: &[Life]) -> [Look; 2] {
    let start = Instant::now();
    [0, 1].map(|seconds| {
        let thread = |(tid, &(_, waits, computed, queued)): (u32, &Life)| Thread {
            tid,
            is_main: tid == 1,
            waits: waits * seconds,
            computed: Duration::from_millis(computed * seconds),
            queued: Duration::from_millis(queued * seconds),
            ..Thread::default()
        };
        let activities = (1..).zip(threads).map(|(tid, life)| (tid, life.0)).collect();
        let members =
            vec![Member { pid: 1, activities, threads: (1..).zip(threads).map(thread).collect(), ..Member::default() }];
        Look { census: Census { taken: start + Duration::from_secs(seconds), members }, stacks: Stacks::new() }
    })
}

#[rstest]
#[case::spin(&[(Running, 0, 1000, 0), (Lock, 0, 0, 0)], Verdict::Spinning)]
#[case::spin_on_a_loaded_machine(&[(Running, 0, 20, 980)], Verdict::Spinning)]
#[case::never_given_a_turn(&[(Running, 0, 0, 0)], Verdict::Progressing)]
#[case::all_locked(&[(Lock, 0, 0, 0), (Lock, 0, 0, 0)], Verdict::Deadlocked)]
#[case::the_holder_may_wake(&[(Lock, 0, 0, 0), (Timer, 0, 0, 0)], Verdict::Waiting)]
#[case::an_idle_pool_beside_a_read(&[(Waiting, 0, 0, 0), (Lock, 0, 0, 0)], Verdict::Waiting)]
#[case::a_lock_that_changes_hands(&[(Lock, 9, 1, 0), (Lock, 9, 1, 0)], Verdict::Waiting)]
#[case::a_poller_on_a_loaded_machine(&[(Running, 50, 2, 900)], Verdict::Waiting)]
#[case::stopped(&[(Stopped, 0, 0, 0)], Verdict::Stopped)]
#[case::no_census(&[], Verdict::Unknown)]
fn counters_decide_the_verdict(#[case] threads: &[Life], #[case] verdict: Verdict) {
    let [before, after] = looks(threads);
    assert_eq!(conclude(before, after, &|_, _, _| false).verdict, verdict);
}

#[rstest]
#[case::asleep(&[(Lock, 0, 0, 0)], 1000)]
#[case::crowded_out(&[(Running, 0, 100, 900)], 100)]
#[case::crowded_by_its_own_threads(&[(Running, 0, 500, 500), (Running, 0, 500, 500)], 1000)]
#[case::still_in_the_queue(&[(Running, 0, 0, 0)], 0)]
fn time_in_the_queue_is_not_held_against_a_target(#[case] threads: &[Life], #[case] millis: u64) {
    let [before, after] = looks(threads);
    assert_eq!(time_given(&before.census, &after.census), Duration::from_millis(millis));
}

#[test]
fn a_crash_log_loses_its_environment_section() {
    let log = "VM Arguments:\n-ea\n\nEnvironment Variables:\nPATH=/a\nUSER=me\n\nSignal Handlers:\n";
    assert_eq!(without_environment(log), "VM Arguments:\n-ea\n\nSignal Handlers:\n");
}

#[rstest]
#[case("PID 7 - process\nTID 7:\n#0  0x1 a\nTID 77:\n#0  0x2 b\n#1  0x3 c\nTID 78:\n#0  0x4 d\n")]
#[case(
    "[New LWP 77]\n\nThread 2 (Thread 0x7f (LWP 77) \"x\"):\n#0  0x2 b\n#1  0x3 c\n\nThread 1 (LWP 7):\n#0  0x1 a\n"
)]
fn one_thread_is_picked_out_of_either_tool_s_stacks(#[case] stacks: &str) {
    assert_eq!(Vec::from_iter(native::frames_of(stacks, 77)), ["#0  0x2 b", "#1  0x3 c"]);
}
