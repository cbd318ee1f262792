use super::*;
use rstest::rstest;

fn function(number: u32) -> Location {
    Location::new(number, Some(1))
}

/// Function 1 calls `callee` from `line`, by every sign, in two reads.
fn named(line: i32, callee: u32) -> Call {
    Call {
        caller: function(1),
        line: Location::new(1, Some(line)),
        unit: line.into(),
        instruction: Instruction::Call,
        callee: function(callee),
        inner: Inner::default(),
        resumes_generator: false,
        holders: 1,
        holds_arguments: [false; 2],
        holds_all_arguments: false,
        together: false,
        were_together: false,
    }
}

impl Calls {
    fn first_read(&mut self, call: Call) -> bool {
        self.next_turn();
        self.believes(call)
    }
}

/// Has seen line 10 call function 2, and line 11 call function 3, a hundred times each.
fn experienced() -> Calls {
    let mut calls = Calls::default();
    assert!((0..100).all(|_| calls.first_read(named(10, 2)) && calls.first_read(named(11, 3))));
    calls
}

#[rstest]
#[case::not_among_the_operands(Call { holders: 0, ..named(10, 2) })]
#[case::left_over_among_them(Call { instruction: Instruction::Other, ..named(10, 2) })]
fn an_unnamed_call_is_believed_once_it_has_lasted(#[case] call: Call) {
    let mut calls = Calls::default();
    assert!(!calls.believes(call));
    calls.witness(call);
    assert!(calls.believes(call));
    assert!(!calls.believes(Call { line: Location::new(1, Some(11)), ..call }));
}

#[test]
fn one_copy_is_doubted_only_where_calls_are_otherwise_named() {
    let unnamed = |line, callee| Call { holders: 0, together: true, ..named(line, callee) };
    let verdicts = [(12, 4), (10, 4), (12, 2)].map(|(line, callee)| experienced().first_read(unnamed(line, callee)));
    assert_eq!(verdicts, [true, false, false]);
}

#[test]
fn a_crossed_call_is_believed_only_after_it_has_shown_in_many_samples() {
    let mut calls = experienced();
    calls.next_turn();
    assert!((0..100).all(|_| !calls.believes(named(10, 3))));
    let doubted = (0..100).take_while(|_| !calls.first_read(named(10, 3))).count();
    assert!((10..40).contains(&doubted), "{doubted}");
}

#[test]
fn a_new_callee_or_a_new_caller_is_believed_at_once() {
    assert!(experienced().first_read(named(10, 4)) && experienced().first_read(named(12, 2)));
}

#[test]
fn a_generator_that_is_looped_over_is_not_resumed_by_the_body_of_the_loop() {
    let (mut calls, from_body) = (Calls::default(), Call { resumes_generator: true, ..named(11, 2) });
    assert!(calls.believes(Call { instruction: Instruction::Resume, resumes_generator: true, ..named(10, 2) }));
    assert!(!calls.believes(from_body));
}

#[test]
fn an_address_that_changes_hands_names_nothing() {
    let mut calls = Calls::default();
    assert_eq!([2, 2, 3].map(|runs| calls.note_object(0x1000, function(runs), 0)), [None, None, Some(function(2))]);
    calls.note_fleeting(0x1000, [function(2)]);
    assert!(!calls.believes(named(10, 2)));
    calls.witness(named(10, 2));
    assert!(calls.believes(named(10, 2)) && !calls.believes(Call { holders: 0, ..named(10, 2) }));
}

#[test]
fn recursion_needs_its_argument_unless_the_function_changes_it() {
    let (mut calls, other_depth) = (Calls::default(), named(10, 1));
    assert!(calls.believes(Call { holds_arguments: [false, true], ..other_depth }) && !calls.believes(other_depth));
    calls.witness(other_depth);
    assert!(calls.believes(other_depth));
}

#[test]
fn a_function_with_two_callers_needs_its_argument_while_it_calls_another() {
    let calling = |line| Call { inner: [function(5), Location::default(), Location::default()], ..named(line, 4) };
    let with_argument = |line| Call { holds_arguments: [true, false], ..calling(line) };
    let mut calls = Calls::default();
    assert!(calls.first_read(with_argument(10)) && calls.first_read(calling(10)));
    for call in [11, 10].repeat(100).into_iter().map(with_argument) {
        assert!(calls.first_read(call));
        calls.link(&call);
    }
    assert!(!calls.first_read(calling(11)));
}

#[test]
fn a_rare_call_is_believed_once_it_has_lasted() {
    let mut calls = experienced();
    assert!(!calls.first_read(named(10, 3)));
    calls.witness(named(10, 3));
    assert!(calls.first_read(named(10, 3)));
}

#[test]
fn a_line_that_mostly_calls_c_does_not_get_another_line_s_callee() {
    let mut calls = experienced();
    for _ in 0..100 {
        calls.next_turn();
        calls.note_idle(named(12, 2).site());
    }
    assert!(!calls.first_read(named(12, 2)));
}

#[test]
fn two_uses_of_nested_helpers_are_not_crossed() {
    let using = |line, end| Call { inner: [function(5), function(end), Location::default()], ..named(line, 4) };
    let mut calls = Calls::default();
    assert!((0..100).all(|_| calls.first_read(using(10, 2)) && calls.first_read(using(11, 3))));
    assert!(!calls.first_read(using(10, 3)));
}

#[test]
fn an_operand_above_the_one_that_a_lasting_call_used_is_a_leftover() {
    let mut calls = Calls::default();
    calls.witness(named(10, 2));
    assert!(!calls.first_read(Call { holders: 1 << 3, ..named(10, 3) }) && calls.first_read(named(10, 3)));
}

#[test]
fn two_closures_of_one_function_are_told_apart() {
    let mut calls = Calls::default();
    calls.note_object(0x1000, function(2), 0xc0);
    assert_eq!([0xc0, 0xd0].map(|cell| calls.runs(0x1000, function(2), cell)), [true, false]);
}
