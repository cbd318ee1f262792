//! What is known about which line calls which function, to tell a real call from two reads that only seem to fit.
//!
//! Nothing here ever adds a frame to a stack. It only decides whether one that was just read is believed.

use crate::cpython::code::Location;
use crate::cpython::opcodes::Instruction;
use rustc_hash::{FxHashMap, FxHashSet};

/// Forgetting is safe: a call that is not known is looked at again.
const MAX_FACTS: usize = 1 << 17;

/// Matching arguments are insisted on while they have been this many times as common as others.
const ARGUMENT_ODDS: u32 = 16;
/// A frame spans cache lines, so even one copy of it is torn now and then. A call that is this rare both for its
/// caller and for its callee is therefore watched.
const RARE_GAP: u64 = 16;
/// However long ago a call was last seen, ten sightings in a row make it usual.
const LONGEST_GAP: u64 = 256;

/// A function and an instruction in it.
type Site = (Location, i64);
/// A callee and its own callee, which tells apart the uses of a shared helper.
type Destination = (Location, Location);

/// A frame that seems to be calling another. A function goes by its first line, so that lambdas differ.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub caller: Location,
    pub line: Location,
    pub unit: i64,
    pub instruction: Instruction,
    pub callee: Location,
    /// What the callee is calling in turn.
    pub next: Location,
    pub resumes_generator: bool,
    /// The caller's operands hold the callee's function or generator object.
    pub holds_callee: bool,
    /// They hold the callee's first local too.
    pub holds_argument: bool,
    /// Both frames come from one copy of memory.
    pub together: bool,
    /// They did when first read, so the same arguments can be hoped for.
    pub were_together: bool,
    pub is_reread: bool,
}

/// What has been seen of one named call.
struct Habit {
    /// Indexes into `sightings` for its two ends, and their counts when it was last seen.
    ends: [(usize, u64); 2],
    /// A moving average of how many sightings of its rarer end pass between two of its own.
    gap: u64,
    /// How often the callee's first local was among the caller's operands, and how often it was not.
    held: u32,
    missing: u32,
}

#[derive(Default)]
pub(in crate::cpython) struct Calls {
    /// By line and callee: calls that lasted through a whole watch, and whether they were named each time.
    witnessed: FxHashMap<(Location, Location), bool>,
    /// Calls that have been named.
    named: FxHashMap<(Site, Destination), Habit>,
    /// The two ends of those calls, as indexes into `sightings`.
    sites: FxHashMap<Site, usize>,
    destinations: FxHashMap<Destination, usize>,
    sightings: Vec<u64>,
    named_callees: FxHashSet<Location>,
    /// Functions and the generators that they loop over, which stay among the operands for the whole loop.
    iterated: FxHashSet<(Location, Location)>,
    /// What the function or generator object at each address runs.
    objects: FxHashMap<u64, Location>,
    /// Functions whose objects take turns at one address, so that being named proves nothing.
    fleeting: FxHashSet<Location>,
    /// Functions that have been watched at the root of a stack.
    roots: FxHashSet<Location>,
    /// A thread's first frame and the place on the C stack from which it was entered, where nothing lay beyond.
    outermost_entries: FxHashSet<(u64, u64)>,
}

impl Calls {
    pub fn begin(&mut self) {
        let facts = self.witnessed.len() + self.named.len() + self.objects.len() + self.fleeting.len();
        if facts + self.roots.len() + self.outermost_entries.len() > MAX_FACTS {
            *self = Self::default();
        }
    }

    /// Whether the caller is at an instruction that runs an operand, and holds the callee.
    #[inline]
    fn is_named(&self, call: &Call) -> bool {
        call.holds_callee
            && match call.instruction {
                Instruction::Resume => call.resumes_generator,
                Instruction::Call => !call.resumes_generator || !self.iterated.contains(&(call.caller, call.callee)),
                _ => false,
            }
    }

    #[inline]
    pub(super) fn believes(&mut self, call: Call) -> bool {
        let named = self.is_named(&call);
        if named && (call.together || !self.fleeting.contains(&call.callee)) {
            return self.is_usual(&call);
        }
        match self.witnessed.get(&(call.line, call.callee)) {
            Some(&always_named) => named || !always_named,
            // One copy is seldom torn, so it takes a reason to doubt it.
            None => {
                call.together && !self.was_named(call.callee) && !self.sites.contains_key(&(call.caller, call.unit))
            }
        }
    }

    /// Counts a named call, and says whether it is like those before it.
    #[inline]
    fn is_usual(&mut self, call: &Call) -> bool {
        let (site, destination) = ((call.caller, call.unit), (call.callee, call.next));
        let habit = self.named.entry((site, destination)).or_insert_with(|| {
            self.named_callees.insert(call.callee);
            self.iterated.extend((call.instruction == Instruction::Resume).then_some((call.caller, call.callee)));
            let mut counter = || {
                self.sightings.push(0);
                self.sightings.len() - 1
            };
            let site = *self.sites.entry(site).or_insert_with(&mut counter);
            let ends = [site, *self.destinations.entry(destination).or_insert_with(counter)];
            let gap = self.sightings[ends[0]].min(self.sightings[ends[1]]).min(LONGEST_GAP);
            Habit { ends: ends.map(|end| (end, 0)), gap, held: 0, missing: 0 }
        });
        let since = habit.ends.map(|(end, last)| self.sightings[end] + 1 - last);
        let gap = (3 * habit.gap + since[0].min(since[1]).min(LONGEST_GAP)) / 4;
        // Otherwise one watch could make a call usual by repeating it.
        if gap > RARE_GAP && call.is_reread {
            return false;
        }
        habit.gap = gap;
        for (end, last) in &mut habit.ends {
            self.sightings[*end] += 1;
            *last = self.sightings[*end];
        }
        // A function that recurses is named at every depth, and only its argument tells the depths apart.
        let can_compare = !call.resumes_generator && (call.were_together || call.caller == call.callee);
        let insisted = can_compare && habit.held > 0 && habit.missing <= habit.held / ARGUMENT_ODDS;
        habit.held = habit.held.saturating_add(call.holds_argument.into());
        // Reads of different calls differ in their arguments as a matter of course, and prove nothing about the callee.
        habit.missing = habit.missing.saturating_add((call.together && !call.holds_argument).into());
        habit.gap <= RARE_GAP && (call.holds_argument || !insisted)
    }

    /// Notes a call that lasted, which makes it real whatever its operands were.
    pub(super) fn witness(&mut self, call: Call) {
        let named = self.is_named(&call);
        *self.witnessed.entry((call.line, call.callee)).or_insert(true) &= named;
        if let Some(habit) = self.named.get_mut(&((call.caller, call.unit), (call.callee, call.next)))
            && !call.holds_argument
        {
            habit.missing = u32::MAX;
        }
    }

    pub(super) fn was_named(&self, callee: Location) -> bool {
        self.named_callees.contains(&callee)
    }

    pub(super) fn runs(&self, object: u64, function: Location) -> bool {
        self.objects.get(&object) == Some(&function)
    }

    /// Returns what the object at this address ran before, if that was something else.
    pub(super) fn note_object(&mut self, object: u64, function: Location) -> Option<Location> {
        self.objects.insert(object, function).filter(|&before| before != function)
    }

    pub(super) fn note_fleeting(&mut self, functions: [Location; 2]) {
        self.fleeting.extend(functions);
    }

    pub(super) fn is_fleeting(&self, function: Location) -> bool {
        self.fleeting.contains(&function)
    }

    pub(super) fn is_root(&self, function: Location) -> bool {
        self.roots.contains(&function)
    }

    pub(super) fn note_root(&mut self, function: Location) {
        self.roots.insert(function);
    }

    /// An outer frame would take room on the C stack, and so move the entry.
    pub(super) fn is_outermost_entry(&self, first_frame: u64, entry: u64) -> bool {
        self.outermost_entries.contains(&(first_frame, entry))
    }

    pub(super) fn note_outermost_entry(&mut self, first_frame: u64, entry: u64) {
        self.outermost_entries.insert((first_frame, entry));
    }
}

#[cfg(test)]
mod tests {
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
            next: Location::default(),
            resumes_generator: false,
            holds_callee: true,
            holds_argument: false,
            together: false,
            were_together: false,
            is_reread: false,
        }
    }

    /// Has seen line 10 call function 2, and line 11 call function 3, a hundred times each.
    fn experienced() -> Calls {
        let mut calls = Calls::default();
        assert!((0..100).all(|_| calls.believes(named(10, 2)) && calls.believes(named(11, 3))));
        calls
    }

    #[rstest]
    #[case::not_among_the_operands(Call { holds_callee: false, ..named(10, 2) })]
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
        let unnamed = |line, callee| Call { holds_callee: false, together: true, ..named(line, callee) };
        let verdicts = [(12, 4), (10, 4), (12, 2)].map(|(line, callee)| experienced().believes(unnamed(line, callee)));
        assert_eq!(verdicts, [true, false, false]);
    }

    #[test]
    fn a_crossed_call_is_believed_only_after_it_has_shown_in_many_samples() {
        let mut calls = experienced();
        assert!((0..100).all(|_| !calls.believes(Call { is_reread: true, ..named(10, 3) })));
        let doubted = (0..100).take_while(|_| !calls.believes(named(10, 3))).count();
        assert!((1..=10).contains(&doubted), "{doubted}");
    }

    #[test]
    fn a_new_callee_or_a_new_caller_is_believed_at_once() {
        assert!(experienced().believes(named(10, 4)) && experienced().believes(named(12, 2)));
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
        assert_eq!([2, 2, 3].map(|runs| calls.note_object(0x1000, function(runs))), [None, None, Some(function(2))]);
        calls.note_fleeting([function(2), function(3)]);
        assert!(!calls.believes(named(10, 2)));
        calls.witness(named(10, 2));
        assert!(calls.believes(named(10, 2)) && !calls.believes(Call { holds_callee: false, ..named(10, 2) }));
    }

    #[test]
    fn recursion_needs_its_argument_unless_the_function_changes_it() {
        let (mut calls, other_depth) = (Calls::default(), named(10, 1));
        assert!(calls.believes(Call { holds_argument: true, ..other_depth }) && !calls.believes(other_depth));
        calls.witness(other_depth);
        assert!(calls.believes(other_depth));
    }
}
