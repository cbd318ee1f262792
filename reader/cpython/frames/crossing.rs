//! Stacks in which each call is true, and the whole is not.
//!
//! A helper has several callers, and somewhere inside it a choice is made among several callees. If the two ends were
//! read at different moments, one caller can get another's choice. So the frames between them must be tied together, by
//! lying in one copy or by their arguments, or else the caller must stand still. If not, the stack ends at the choice.

use super::calls::{Call, Site};
use crate::cpython::code::Location;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// A choice is taken not to depend on callers that are more frames away than this.
const REACH: usize = 8;

/// A change of partner is remembered for this many sightings.
const MEMORY: u32 = 1024;
/// One false stack makes two changes, there and back. It must not cut every later one short.
const STRAY_CHANGES: u32 = 2;
const MAX_CHANGES: u32 = 8;

/// The callees of each instruction, and the calling lines of each function.
#[derive(Default)]
pub(super) struct Partners {
    callees: FxHashMap<Site, Turnover>,
    callers: FxHashMap<Location, Turnover>,
}

struct Turnover {
    last: Location,
    /// Recent changes, each times what is left of its `MEMORY`.
    changes: u32,
}

impl Turnover {
    fn is_high(&self) -> bool {
        self.changes > STRAY_CHANGES * MEMORY
    }
}

/// A call, as far as it matters here.
#[derive(Clone, Copy, Default)]
pub(super) struct Link {
    /// Its instruction has other callees.
    is_choice: bool,
    /// Its callee has other callers.
    is_shared: bool,
    /// The caller's read shows which callee it has. Other calls are believed late, so their partners are not all known.
    is_named: bool,
    is_tied: bool,
    resumes_generator: bool,
}

impl Partners {
    pub fn len(&self) -> usize {
        self.callees.len() + self.callers.len()
    }

    pub fn is_shared(&self, function: Location) -> bool {
        self.callers.get(&function).is_some_and(Turnover::is_high)
    }

    pub fn link(&mut self, call: &Call, is_fleeting: bool) -> Link {
        let is_named = call.together || (call.holders != 0 && !is_fleeting);
        Link {
            is_choice: has_others(&mut self.callees, call.site(), call.callee),
            is_shared: has_others(&mut self.callers, call.callee, call.line),
            is_named,
            is_tied: call.together || (is_named && call.holds_all_arguments),
            resumes_generator: call.resumes_generator,
        }
    }
}

/// Notes a partner of `key`, and says whether it has lately had others.
fn has_others<K: Hash + Eq>(partners: &mut FxHashMap<K, Turnover>, key: K, partner: Location) -> bool {
    let turnover = partners.entry(key).or_insert(Turnover { last: partner, changes: 0 });
    let is_change = std::mem::replace(&mut turnover.last, partner) != partner;
    let changes = if is_change { turnover.changes + MEMORY } else { turnover.changes.saturating_sub(1) };
    turnover.changes = changes.min(MAX_CHANGES * MEMORY);
    is_change || turnover.is_high()
}

/// The outermost choices on a stack so far, each as the number of frames inside it.
#[derive(Default)]
pub(super) struct Choices {
    /// All calls from there to here are tied.
    tied: Option<usize>,
    loose: Option<usize>,
    has_any: bool,
}

impl Choices {
    /// Takes in the next call towards the root, which has `inside` frames within it. Returns how many frames are in
    /// doubt unless its caller stands still.
    pub fn pass(&mut self, link: Link, inside: usize) -> Option<usize> {
        let may_be_shared = link.is_shared || (self.has_any && !link.is_named);
        self.has_any |= link.is_choice;
        // A generator lies outside every copy, and which line it is at is a choice too.
        if link.resumes_generator || (link.is_choice && !link.is_named) {
            (self.tied, self.loose) = (None, Some(inside));
        } else {
            if !link.is_tied {
                self.loose = self.tied.take().or(self.loose);
            }
            self.tied = link.is_choice.then_some(inside).or(self.tied);
        }
        [self.tied, self.loose] = [self.tied, self.loose].map(|choice| choice.filter(|at| inside - at <= REACH));
        self.loose.filter(|_| may_be_shared)
    }

    /// The frames in doubt have been taken off.
    pub fn cut(&mut self, frames: usize) {
        (self.tied, self.loose) = (self.tied.map(|inside| inside - frames), None);
    }

    /// Whether the remaining callers need no check, if they do or do not lie in one copy with the last frame.
    pub fn are_settled(&self, in_one_copy: bool) -> bool {
        self.loose.is_none() && (in_one_copy || self.tied.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::one_stray(1, 2, false)]
    #[case::taking_turns(2, 100, true)]
    #[case::long_ago(1000, 10_000, false)]
    fn a_partner_counts_if_it_has_lately_come_again(#[case] turns: usize, #[case] since: usize, #[case] counts: bool) {
        let mut partners = FxHashMap::default();
        let lines = [1, 2].repeat(turns).into_iter().chain([1].repeat(since));
        let verdicts: Vec<_> = lines.map(|line| has_others(&mut partners, (), Location::new(1, Some(line)))).collect();
        assert_eq!((verdicts[1], verdicts.last()), (true, Some(&counts)));
    }

    /// A word for each call from the leaf, with a letter for what is special in it: `c`hoice, `s`hared, `g`enerator,
    /// `u`nnamed or `l`oose. Each doubt is upheld.
    fn frames_cut(calls: &str) -> usize {
        let (mut choices, mut cut) = (Choices::default(), 0);
        for (index, call) in calls.split(' ').enumerate() {
            let link = Link {
                is_choice: call.contains('c'),
                is_shared: call.contains('s'),
                is_named: !call.contains('u'),
                is_tied: !call.contains(['u', 'l']),
                resumes_generator: call.contains('g'),
            };
            if let Some(frames) = choices.pass(link, index + 1 - cut) {
                choices.cut(frames);
                cut += frames;
            }
        }
        cut
    }

    #[rstest]
    #[case::tied_all_the_way("- c - s", 0)]
    #[case::no_choice("- l l ls", 0)]
    #[case::no_other_caller("- c l l", 0)]
    #[case::shared_only_inside_the_choice("ls c l", 0)]
    #[case::loose_in_between("- c l s", 2)]
    #[case::loose_at_the_shared_call("c ls", 1)]
    #[case::the_outermost_loose_choice("c c l c s", 2)]
    #[case::again_further_out("c l cs ls", 3)]
    #[case::a_generator_in_a_shared_helper("- g s", 2)]
    #[case::a_generator_with_two_callers("- gs", 2)]
    #[case::a_generator_of_its_own("- g - u", 0)]
    #[case::callers_that_may_not_all_be_known("c u", 1)]
    #[case::out_of_reach("g - - - - - - - - s", 0)]
    fn a_choice_that_is_not_tied_to_a_shared_caller_is_in_doubt(#[case] calls: &str, #[case] cut: usize) {
        assert_eq!(frames_cut(calls), cut);
    }
}
