//! One reader over many stacks: what it remembers must never make a parked stack wrong.

use crate::support::{Launch, Python, cases, fixture};
use latchrig_reader::{Frame, Profile};
use std::process::Command;

cases! {
    stacks_are_true_in_turn_with_the_gil_released: Each [],
    stacks_are_true_in_turn_with_the_gil_held: Each [],
}

/// Enough for the reader to stop walking bytes that it has seen before.
const SAMPLES: u64 = 40;

fn stacks_are_true_in_turn_with_the_gil_released(python: &Python) {
    follow(python, "releasing");
}

fn stacks_are_true_in_turn_with_the_gil_held(python: &Python) {
    follow(python, "holding");
}

/// The callers of `park`, as it spells them.
fn callers(frames: &[Frame]) -> String {
    assert_eq!(frames[0].function, "park");
    frames[1..].iter().map(|frame| format!("{}:{}", frame.function, frame.line.unwrap())).collect::<Vec<_>>().join(" ")
}

fn follow(python: &Python, gil: &str) {
    let target = Launch::new(Command::new(&python.facts().executable).arg(fixture("parks.py")).arg(gil));
    let (mut truth, mut parks) = (target.line(), 0);
    let (mut reader, mut profile) = (target.reader(), Profile::new(target.reader()));
    while truth != "done" {
        let seen = |profile: &Profile| -> u64 {
            profile.counts().filter(|stack| callers(&stack.frames) == truth).map(|stack| stack.count).sum()
        };
        let before = seen(&profile);
        (0..SAMPLES).for_each(|_| profile.sample().unwrap());
        assert_eq!(seen(&profile) - before, SAMPLES, "{truth}");
        assert_eq!(callers(&reader.dump().unwrap().threads[0].frames), truth);
        target.send("");
        (truth, parks) = (target.line(), parks + 1);
    }
    assert_eq!((parks, profile.dropped(), profile.shortened()), (36, 0, 0));
}
