use super::*;
use rstest::rstest;

/// Frames are written `name:line`, leaf first, all in one file.
fn true_frames(text: &str) -> Vec<truth::Frame> {
    let frame = |(name, line): (&str, &str)| truth::Frame {
        function: name.into(),
        qualname: format!("C.{name}"),
        file: "/app/main.py".into(),
        line: line.parse().ok(),
    };
    text.split_whitespace().filter_map(|word| word.split_once(':')).map(frame).collect()
}

fn thread(kind: Kind, tid: u32, frames: &str) -> truth::Thread {
    truth::Thread {
        kind,
        name: Some(format!("t{tid}")),
        ident: tid.into(),
        tids: vec![tid],
        frames: true_frames(frames),
    }
}

/// Threads are written `tid[=name] frames`, joined by `|`; a tid of `?` is none.
fn report(text: &str) -> Vec<Stack> {
    let frame = |frame: truth::Frame| Frame {
        function: frame.function,
        file: Some("main.py".into()),
        line: frame.line,
        speaks_of_line: true,
        ..Frame::default()
    };
    let stack = |(head, frames): (&str, &str)| {
        let (tid, name) = head.split_once('=').map_or((head, None), |(tid, name)| (tid, Some(name.into())));
        Stack { tid: tid.parse().ok(), name, frames: true_frames(frames).into_iter().map(frame).collect(), count: 1 }
    };
    text.split('|').filter_map(|one| one.trim().split_once(' ')).map(stack).collect()
}

fn verdict(truth: &Truth, reported: &str, names: Names) -> Option<&'static str> {
    stacks(truth, &report(reported), &HashSet::new(), names).map(|mismatch| mismatch.message)
}

fn two_parked() -> Truth {
    Truth {
        threads: vec![thread(Kind::Parked, 1, "f:2 m:9"), thread(Kind::Parked, 2, "g:5 h:6 r:7")],
        ..Truth::default()
    }
}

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
fn parked_threads_are_judged_exactly(#[case] reported: &str, #[case] message: Option<&str>) {
    assert_eq!(verdict(&two_parked(), reported, Names::None), message);
}

#[rstest]
#[case("/app/main.py", true)]
#[case("app/main.py", true)]
#[case("ain.py", false)]
#[case("/other/main.py", false)]
#[case("", false)]
fn a_path_may_be_cut_only_at_a_folder(#[case] file: &str, #[case] same: bool) {
    assert_eq!(is_same_file("/app/main.py", &Frame { file: Some(file.into()), ..Frame::default() }), same);
}

#[test]
fn a_name_is_due_only_from_a_subject_that_claims_names() {
    assert_eq!(verdict(&two_parked(), "1=t1 f:2 m:9 | 2 g:5 h:6 r:7", Names::All), Some("a thread's name is missing"));
    let twins =
        Truth { threads: vec![thread(Kind::Parked, 1, "f:2"), thread(Kind::Parked, 2, "f:2")], ..Truth::default() };
    assert_eq!(verdict(&twins, "?=t2 f:2 | ?=t1 f:2", Names::All), None);
}

#[rstest]
#[case("1 f:2 | 2 a:11 loop:3", None)]
#[case("1 f:2 | 2 b:20 loop:4", None)]
#[case("1 f:2 | 2 a:11 loop:4", Some("a thread has a stack that it cannot have"))]
#[case("1 f:2 | 2 a:20 loop:3", Some("a thread has a stack that it cannot have"))]
#[case("1 f:2", Some("a thread is missing"))]
fn a_busy_thread_must_have_a_possible_stack(#[case] reported: &str, #[case] message: Option<&str>) {
    let possible = [("a:any loop:3", vec![10, 11]), ("b:any loop:4", vec![20])];
    let possible = possible.map(|(frames, lines)| Possible { frames: true_frames(frames), lines }).to_vec();
    let truth = Truth {
        threads: vec![thread(Kind::Parked, 1, "f:2"), thread(Kind::Busy, 2, "")],
        possible,
        ..Truth::default()
    };
    assert_eq!(verdict(&truth, reported, Names::None), message);
}

#[rstest]
#[case("2 inner:1 outer:5", None)]
#[case("2 outer:5 | 2 inner:1", None)]
#[case("2 inner:1", Some("a thread is missing"))]
fn a_thread_in_a_subinterpreter_may_be_shown_whole_or_in_parts(#[case] reported: &str, #[case] message: Option<&str>) {
    let truth = Truth {
        threads: vec![thread(Kind::Parked, 2, "inner:1"), thread(Kind::Parked, 2, "outer:5")],
        ..Truth::default()
    };
    assert_eq!(verdict(&truth, reported, Names::None), message);
}

#[test]
fn a_thread_of_the_scenario_s_own_casts_doubt_and_hides_nothing() {
    let truth =
        Truth { threads: vec![thread(Kind::Other, 2, "g:5"), thread(Kind::Parked, 1, "f:2")], ..Truth::default() };
    let judge = |reported, restless: &[u64]| {
        stacks(&truth, &report(reported), &restless.iter().copied().collect(), Names::None)
    };
    assert!(judge("1 f:2 | 2 g:6", &[]).unwrap().doubtful);
    assert_eq!(judge("1 f:2 | 2 g:6", &[2]), None);
    assert_eq!(judge("1 f:2", &[2]).unwrap().message, "a thread is missing");
    assert!(!judge("1 f:3 | 2 g:6", &[]).unwrap().doubtful);
}
