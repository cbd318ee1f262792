//! How an answer at a checkpoint is compared with the truth.

use super::message;
use super::recordings::*;
use crate::trial::model::{Fields, ThreadKind, Truth};
use crate::trial::recording::RequiredNames;
use rstest::rstest;

#[rstest]
#[case("1 f:2 m:9 | 2 g:5 h:6 r:7", None)]
#[case("? g:5 h:6 r:7 | ? C.f:2 m:9", None)]
#[case("", Some("no stack was reported"))]
#[case("1 f:2 m:9", Some("a thread is missing"))]
#[case("1 f:3 m:9 | 2 g:5 h:6 r:7", Some("a frame has the wrong line"))]
#[case("? f:none m:9 | ? g:5 h:6 r:7", Some("a frame has the wrong line"))]
#[case("1 D.f:2 m:9 | 2 g:5 h:6 r:7", Some("a frame has the wrong function"))]
#[case("1 m:9 f:2 | 2 g:5 h:6 r:7", Some("a frame has the wrong function"))]
#[case("1 f:2 m:9 | 2 g:5 h:6", Some("a stack's outer frames are missing"))]
#[case("1 f:2 m:9 | 2 h:6 r:7", Some("a stack's inner frames are missing"))]
#[case("1 f:2 m:9 | 2 g:5 r:7", Some("a stack lacks frames"))]
#[case("1 f:2 m:9 m:9 | 2 g:5 h:6 r:7", Some("a stack has frames that are not there"))]
#[case("1 f:2 m:9 | 3 g:5 h:6 r:7", Some("a thread has the wrong id"))]
#[case("2 f:2 m:9 | 1 g:5 h:6 r:7", Some("a stack has frames that are not there"))]
#[case("1 f:2 m:9 | 1 f:2 m:9 | 2 g:5 h:6 r:7", Some("a thread that does not exist is reported"))]
#[case("1=t2 f:2 m:9 | 2 g:5 h:6 r:7", Some("a thread has the wrong name"))]
fn parked_threads_are_judged_exactly(#[case] reported: &str, #[case] expected: Option<&str>) {
    assert_eq!(message(&dump_of(two_parked(), reported)).as_deref(), expected);
}

#[rstest]
#[case("/app/main.py", true)]
#[case("app/main.py", true)]
#[case("ain.py", false)]
#[case("/other/main.py", false)]
#[case("", false)]
fn a_path_may_be_cut_only_at_a_folder(#[case] file: &str, #[case] is_same: bool) {
    let mut recording = dump();
    recording.answer().stacks[0].frames[0].file = Some(file.into());
    assert_eq!(message(&recording).as_deref(), (!is_same).then_some("a frame has the wrong file"));
}

#[test]
fn what_a_format_lacks_is_not_compared_but_is_listed() {
    let mut recording = dump_of(two_parked(), "? f:none m:none | ? g:none h:none r:none");
    recording.answer().fields = Fields { tid: false, file: true, line: false };
    let findings = super::judged(&recording);
    assert_eq!((findings.failures.len(), Vec::from_iter(findings.lacks)), (0, vec!["line".into(), "thread id".into()]));
}

#[test]
fn threads_with_equal_stacks_and_no_ids_are_told_apart_by_name() {
    let threads = vec![thread(ThreadKind::Parked, 1, "f:2"), thread(ThreadKind::Parked, 2, "f:2")];
    let mut recording = dump_of(Truth { threads, ..Truth::default() }, "?=t2 f:2 | ?=t1 f:2");
    recording.config.required_names = RequiredNames::All;
    assert_eq!(message(&recording), None);
}

#[rstest]
#[case("1 f:2 | 2 a:11 loop:3", None)]
#[case("1 f:2 | 2 b:20 loop:4", None)]
#[case("1 f:2 | 2 a:11 loop:4", Some("a thread has a stack that it cannot have"))]
#[case("1 f:2 | 2 a:20 loop:3", Some("a thread has a stack that it cannot have"))]
#[case("1 f:2", Some("a thread is missing"))]
fn a_busy_thread_must_have_a_possible_stack(#[case] reported: &str, #[case] expected: Option<&str>) {
    assert_eq!(message(&dump_of(one_busy(), reported)).as_deref(), expected);
}

#[rstest]
#[case("2 inner:1 outer:5", None)]
#[case("2 outer:5 | 2 inner:1", None)]
#[case("2 inner:1", Some("a thread is missing"))]
fn a_thread_in_a_subinterpreter_may_be_shown_whole_or_in_parts(#[case] reported: &str, #[case] expected: Option<&str>) {
    let threads = vec![thread(ThreadKind::Parked, 2, "inner:1"), thread(ThreadKind::Parked, 2, "outer:5")];
    assert_eq!(message(&dump_of(Truth { threads, ..Truth::default() }, reported)).as_deref(), expected);
}

#[rstest]
#[case("1 f:2 x9 | 2 a:10 loop:3 x9", None)]
#[case("2 f:2 x9 | 1 a:10 loop:3 x9", Some("a stack that lasted is in no sample"))]
#[case("1 f:2 x9 | 2 a:10 loop:3 x9 | 1 b:20 loop:4 x9", Some("too many stacks are false"))]
fn a_sample_s_thread_id_is_judged_too(#[case] reported: &str, #[case] expected: Option<&str>) {
    let mut recording = profile();
    recording.run().answer = answer(reported);
    let failures = super::judged(&recording).failures;
    let mut of_ids = failures.iter().filter(|failure| matches!(failure.check.as_deref(), Some("coverage" | "samples")));
    assert_eq!(of_ids.next().map(|failure| failure.signature.message()).as_deref(), expected);
}
