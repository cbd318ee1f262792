//! Pairs the stacks of one answer with the threads of the truth. Threads may come in any order.

use super::compare::{Comparer, has_id_of, may_belong_to};
use crate::trial::model::{Stack, Stacks, ThreadKind, TrueThread, Truth};
use crate::trial::recording::{Attach, AttachKind, Motion, Window};
use std::collections::{BTreeSet, HashSet};

/// How well a thread's stack during the attach is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// The rig controls the thread, or the kernel shows that it did not run.
    Known,
    /// It ran. That may be only because the subject paused it.
    Ran,
    /// It also runs with nothing attached, so its stack cannot be known.
    Moving,
    /// It started or ended during the attach, so it need not be reported.
    Passing,
}

#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub thread: &'a TrueThread,
    pub certainty: Certainty,
}

pub struct Pairing<'a> {
    pub truth: &'a Truth,
    pub window: &'a Window,
    pub comparer: Comparer,
    /// The threads whose stacks are reported exactly.
    pub exact: Vec<(Expected<'a>, &'a Stack)>,
    /// The others, each with the stack that is most likely meant for it.
    pub inexact: Vec<(Expected<'a>, Option<&'a Stack>)>,
    /// The stacks that are left over.
    pub surplus: Vec<&'a Stack>,
}

impl<'a> Pairing<'a> {
    /// `None` unless this is one answer with stacks, at a checkpoint.
    pub fn of(attach: &'a Attach) -> Option<Self> {
        let answer = attach.stacks().filter(|_| matches!(attach.kind, AttachKind::Once))?;
        let window = attach.windows.first()?;
        Some(Self::new(window, window.truth.as_ref()?, answer))
    }

    fn new(window: &'a Window, truth: &'a Truth, answer: &'a Stacks) -> Self {
        let mut pairing = Self {
            truth,
            window,
            comparer: Comparer(answer.fields),
            exact: Vec::new(),
            inexact: Vec::new(),
            surplus: answer.stacks.iter().collect(),
        };
        let mut unpaired = pairing.pair_exactly(expected_threads(window, truth));
        // A thread whose stack is known takes its own best match before a moving one takes any.
        unpaired.sort_by_key(|expected| expected.certainty >= Certainty::Moving);
        for expected in unpaired {
            let counterpart = pairing.take_counterpart(expected.thread);
            pairing.inexact.push((expected, counterpart));
        }
        pairing
    }

    /// Every thread that has a stack in the answer.
    pub fn pairs(&self) -> impl Iterator<Item = (Expected<'a>, &'a Stack)> {
        let inexact = self.inexact.iter().filter_map(|&(expected, stack)| Some((expected, stack?)));
        self.exact.iter().copied().chain(inexact)
    }

    /// How many threads started or ended, during the attach or while the process was watched.
    pub fn turnover(&self) -> usize {
        let window = self.window;
        Motion::between(&window.threads_before, &window.threads_after).turnover + window.motion.turnover
    }

    fn take(&mut self, thread: &TrueThread, fits: impl Fn(&Stack) -> bool) -> Option<&'a Stack> {
        // Without ids, threads that have equal stacks are told apart by name alone.
        let by_name = self.surplus.iter().position(|stack| stack.name == thread.name && fits(stack));
        let index = by_name.or_else(|| self.surplus.iter().position(|stack| fits(stack)))?;
        Some(self.surplus.remove(index))
    }

    /// Returns the threads that nothing matches.
    fn pair_exactly(&mut self, threads: Vec<Expected<'a>>) -> Vec<Expected<'a>> {
        let truth = self.truth;
        let comparer = self.comparer;
        let mut shown_whole = HashSet::new();
        for parts in threads.chunk_by(|one, next| one.thread.ident == next.thread.ident) {
            let [_, .., outer] = *parts else { continue };
            let joined = truth.joined(outer.thread.ident);
            let fits = |stack: &Stack| may_belong_to(stack, outer.thread) && comparer.are_same(&joined, &stack.frames);
            if let Some(stack) = self.take(outer.thread, fits) {
                self.exact.push((outer, stack));
                shown_whole.insert(outer.thread.ident);
            }
        }
        let mut unpaired = Vec::new();
        for expected in threads.into_iter().filter(|expected| !shown_whole.contains(&expected.thread.ident)) {
            let thread = expected.thread;
            let fits = |stack: &Stack| {
                may_belong_to(stack, thread)
                    && match thread.kind {
                        ThreadKind::Busy => comparer.is_possible(truth, &stack.frames),
                        _ => comparer.are_same(&thread.frames, &stack.frames),
                    }
            };
            match self.take(thread, fits) {
                Some(stack) => self.exact.push((expected, stack)),
                None => unpaired.push(expected),
            }
        }
        unpaired
    }

    fn take_counterpart(&mut self, thread: &TrueThread) -> Option<&'a Stack> {
        let truth = self.truth;
        let comparer = self.comparer;
        self.take(thread, |stack| has_id_of(stack, thread))
            .or_else(|| self.take(thread, |stack| comparer.are_same(&thread.frames, &stack.frames)))
            .or_else(|| {
                self.take(thread, |stack| may_belong_to(stack, thread) && !comparer.is_possible(truth, &stack.frames))
            })
    }
}

/// The threads that an answer should have, from the truth before the attach and the truth after it.
fn expected_threads<'a>(window: &'a Window, truth: &'a Truth) -> Vec<Expected<'a>> {
    let later = window.truth_after().unwrap_or(truth);
    let ran = window.foreign_threads_that_ran();
    let moving = &ran & &window.motion.moving;
    let identified: BTreeSet<_> = truth.threads.iter().filter_map(TrueThread::tid).collect();
    // A thread whose id Python does not know may be any of those that the truth does not name.
    let is_among = |thread: &TrueThread, tids: &BTreeSet<u32>| match thread.tid() {
        Some(tid) => tids.contains(&tid),
        None => !tids.is_subset(&identified),
    };
    let expect = |thread: &'a TrueThread| {
        if thread.kind != ThreadKind::Other {
            return Expected { thread, certainty: Certainty::Known };
        }
        match later.of_kind(ThreadKind::Other).find(|later| later.ident == thread.ident) {
            None => Expected { thread, certainty: Certainty::Passing },
            Some(_) if is_among(thread, &moving) => Expected { thread, certainty: Certainty::Moving },
            Some(later) if is_among(thread, &ran) => Expected { thread: later, certainty: Certainty::Ran },
            // It may have moved between the first truth and the attach, but not since.
            Some(later) => Expected { thread: later, certainty: Certainty::Known },
        }
    };
    let is_new = |thread: &&TrueThread| truth.threads.iter().all(|known| known.ident != thread.ident);
    let started = later.of_kind(ThreadKind::Other).filter(is_new);
    let lasting = truth.threads.iter().filter(|thread| thread.kind != ThreadKind::Gone).map(expect);
    lasting.chain(started.map(|thread| Expected { thread, certainty: Certainty::Passing })).collect()
}
