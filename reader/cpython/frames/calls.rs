//! What is known about which line calls which function, to tell a real call from two reads that only seem to fit.
//!
//! Nothing here ever adds a frame to a stack. It only decides whether one that was just read is believed.

use super::crossing::{Link, Partners};
use super::habit::Habit;
use crate::cpython::code::Location;
use crate::cpython::opcodes::Instruction;
use rustc_hash::{FxHashMap, FxHashSet};

/// Forgetting is safe: a call that is not known is looked at again.
const MAX_FACTS: usize = 1 << 17;

/// Matching arguments are insisted on while they have been this many times as common as others.
const ARGUMENT_ODDS: u32 = 16;
/// A call is watched unless it makes up these percentages of the sightings of its instruction or of its callee. Frames
/// that lie side by side are fetched together, and are torn far less often than one that is read on its own.
const SHARES_TOGETHER: [u64; 2] = [16, 8];
const SHARES_APART: [u64; 2] = [25, 70];
/// With no operand to go by, any instruction shortly before a call seems to make it.
const SHARES_UNNAMED: [u64; 2] = [u32::MAX as u64, 8];
/// The same for a call and what lies inside it.
const PATH_SHARES: [u64; 2] = [10, 10];

/// A function and an instruction in it.
pub(super) type Site = (Location, i64);
/// The next functions towards the leaf, which tell apart the uses of a shared helper.
pub(super) type Inner = [Location; 3];

/// A frame that seems to be calling another. A function goes by its first line, so that lambdas differ.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub caller: Location,
    pub line: Location,
    pub unit: i64,
    pub instruction: Instruction,
    pub callee: Location,
    pub inner: Inner,
    pub resumes_generator: bool,
    /// A bit for each of the caller's operands that may be the callee's function or generator object.
    pub holders: u64,
    /// They hold its first and its second argument.
    pub holds_arguments: [bool; 2],
    /// Or as many of them as it has.
    pub holds_all_arguments: bool,
    /// Both frames come from one copy of memory.
    pub together: bool,
    /// They did when first read, so the same arguments can be hoped for.
    pub were_together: bool,
}

impl Call {
    pub fn site(&self) -> Site {
        (self.caller, self.unit)
    }
}

#[derive(Default)]
struct SiteFacts {
    sightings: u64,
    /// The last turn in which it showed no callee.
    idle_in: u64,
    has_named: bool,
    resumes_generators: bool,
    /// The operands at which lasting calls, if any, have held their callee. Others may be left over from earlier lines.
    holders: Option<u64>,
}

#[derive(Default)]
struct CalleeFacts {
    sightings: u64,
    was_named: bool,
    sites: u32,
    /// The last stack that it was on, and whether it has been on one twice.
    stack: u64,
    recurses: bool,
}

struct PairFacts {
    habit: Habit,
    sightings: u64,
    has_lasted: bool,
    /// The turn in which it was last counted.
    turn: u64,
    /// How often each argument was among the caller's operands, and how often it was not.
    held: [u32; 2],
    missing: [u32; 2],
}

impl PairFacts {
    fn new(counts: [u64; 2]) -> Self {
        Self { habit: Habit::new(counts), sightings: 0, has_lasted: false, turn: 0, held: [0; 2], missing: [0; 2] }
    }
}

#[derive(Default)]
pub(in crate::cpython) struct Calls {
    /// Each frame of each walk has a turn, in which nothing is counted twice. Otherwise one watch could make a call
    /// usual by repeating it.
    turn: u64,
    stack: u64,
    /// By line and callee: calls that lasted through a whole watch, and whether they were named each time.
    witnessed: FxHashMap<(Location, Location), bool>,
    sites: FxHashMap<Site, SiteFacts>,
    callees: FxHashMap<Location, CalleeFacts>,
    pairs: FxHashMap<(Site, Location), PairFacts>,
    /// For a callee of several sites: how often it has led to each `Inner`, and from which site.
    uses: FxHashMap<(Location, Inner), u64>,
    paths: FxHashMap<(Site, Location, Inner), Habit>,
    /// Functions and the generators that they loop over, which stay among the operands for the whole loop.
    iterated: FxHashSet<(Location, Location)>,
    partners: Partners,
    /// What the function or generator object at each address runs, and the last cell of its closure or 0.
    objects: FxHashMap<u64, (Location, u64)>,
    /// Functions whose objects take turns at one address, so that being named proves nothing.
    fleeting: FxHashSet<Location>,
    /// Functions that have been watched at the root of a stack.
    roots: FxHashSet<Location>,
    /// A thread's first frame and the place on the C stack from which it was entered, where nothing lay beyond.
    outermost_entries: FxHashSet<(u64, u64)>,
}

impl Calls {
    pub fn begin(&mut self) {
        let of_calls = self.witnessed.len()
            + self.sites.len()
            + self.callees.len()
            + self.pairs.len()
            + self.uses.len()
            + self.paths.len()
            + self.partners.len();
        if of_calls + self.objects.len() + self.fleeting.len() + self.roots.len() + self.outermost_entries.len()
            > MAX_FACTS
        {
            *self = Self::default();
        }
    }

    pub(super) fn next_stack(&mut self) {
        self.stack += 1;
    }

    #[inline]
    pub(super) fn note_on_stack(&mut self, function: Location) {
        let facts = self.callees.entry(function).or_default();
        facts.recurses |= std::mem::replace(&mut facts.stack, self.stack) == self.stack;
    }

    #[inline]
    pub(super) fn next_turn(&mut self) {
        self.turn += 1;
    }

    /// Whether the caller is at an instruction that runs an operand, and holds the callee.
    #[inline]
    fn is_named(&self, call: &Call) -> bool {
        call.holders != 0
            && match call.instruction {
                Instruction::Resume => call.resumes_generator,
                Instruction::Call => !call.resumes_generator || !self.iterated.contains(&(call.caller, call.callee)),
                _ => false,
            }
    }

    #[inline]
    pub(super) fn believes(&mut self, call: Call) -> bool {
        let site = self.sites.get(&call.site());
        let named = self.is_named(&call)
            && site.and_then(|site| site.holders).is_none_or(|lasting| lasting & call.holders != 0);
        if named && (call.together || !self.fleeting.contains(&call.callee)) {
            return self.is_usual(&call, true) & self.has_its_arguments(&call);
        }
        let is_plausible = match self.witnessed.get(&(call.line, call.callee)) {
            Some(&always_named) => named || !always_named,
            // One copy is seldom torn, so it takes a reason to doubt it.
            None => call.together && !self.was_named(call.callee) && site.is_none_or(|site| !site.has_named),
        };
        if is_plausible && call.together {
            return self.is_usual(&call, false);
        }
        self.note_idle(call.site());
        is_plausible && self.has_its_arguments(&call)
    }

    /// Counts a frame that was at this instruction, and showed no callee.
    #[inline]
    pub(super) fn note_idle(&mut self, site: Site) {
        let site = self.sites.entry(site).or_default();
        site.sightings += u64::from(std::mem::replace(&mut site.idle_in, self.turn) != self.turn);
    }

    /// Counts a call, and says whether it is like those before it.
    #[inline]
    fn is_usual(&mut self, call: &Call, named: bool) -> bool {
        let (site, callee) = (self.sites.entry(call.site()).or_default(), self.callees.entry(call.callee).or_default());
        let counts = [site.sightings, callee.sightings];
        let pair = self.pairs.entry((call.site(), call.callee)).or_insert_with(|| PairFacts::new(counts));
        callee.sites += u32::from(pair.sightings == 0);
        let is_news = std::mem::replace(&mut pair.turn, self.turn) != self.turn;
        let shares = match (named, call.together) {
            (false, _) => SHARES_UNNAMED,
            (true, true) => SHARES_TOGETHER,
            (true, false) => SHARES_APART,
        };
        let mut is_usual = true;
        if callee.sites > 1 {
            let uses = self.uses.entry((call.callee, call.inner)).or_default();
            let counts = [pair.sightings, *uses];
            let path = self.paths.entry((call.site(), call.callee, call.inner)).or_insert_with(|| Habit::new(counts));
            if is_news {
                (*path, *uses) = (path.seen(counts), *uses + 1);
            }
            is_usual = path.is_usual(PATH_SHARES);
        }
        if is_news {
            pair.habit = pair.habit.seen(counts);
            [&mut site.sightings, &mut callee.sightings, &mut pair.sightings].into_iter().for_each(|count| *count += 1);
        }
        is_usual &= pair.has_lasted || pair.habit.is_usual(shares);
        if !named {
            return is_usual;
        }
        site.resumes_generators |= is_usual && call.resumes_generator;
        if call.instruction == Instruction::Resume {
            self.iterated.insert((call.caller, call.callee));
        }
        (site.has_named, callee.was_named) = (site.has_named || is_usual, true);
        is_usual
    }

    /// A function that recurses is named at every depth, and only its arguments tell the depths apart. So it is with
    /// the callers of a shared function, whose arguments may decide what it calls in turn.
    #[inline]
    fn has_its_arguments(&mut self, call: &Call) -> bool {
        let Some(pair) = self.pairs.get_mut(&(call.site(), call.callee)).filter(|_| !call.resumes_generator) else {
            return true;
        };
        let mut has_them = true;
        for ((held, missing), holds) in pair.held.iter_mut().zip(&mut pair.missing).zip(call.holds_arguments) {
            has_them &= holds || *held == 0 || *missing > *held / ARGUMENT_ODDS;
            *held = held.saturating_add(holds.into());
            // Reads of different calls differ in their arguments as a matter of course, and prove nothing about the callee.
            *missing = missing.saturating_add((call.together && !holds).into());
        }
        let recurses = |function| self.callees.get(&function).is_some_and(|facts| facts.recurses);
        has_them
            || !(call.were_together
                || (call.caller == call.callee || recurses(call.caller) || recurses(call.callee))
                || (call.inner[0] != Location::default() && self.partners.is_shared(call.callee)))
    }

    /// Notes a call that lasted, which makes it real whatever its operands were.
    pub(super) fn witness(&mut self, call: Call) {
        let named = self.is_named(&call);
        *self.witnessed.entry((call.line, call.callee)).or_insert(true) &= named;
        let site = self.sites.entry(call.site()).or_default();
        *site.holders.get_or_insert(0) |= if named { call.holders } else { 0 };
        site.resumes_generators |= call.resumes_generator;
        let pair = self.pairs.entry((call.site(), call.callee)).or_insert_with(|| PairFacts::new([0; 2]));
        pair.has_lasted = true;
        for ((held, missing), holds) in pair.held.iter_mut().zip(&mut pair.missing).zip(call.holds_arguments) {
            (*held, *missing) = if holds { (held.saturating_add(1), *missing) } else { (*held, u32::MAX) };
        }
    }

    /// Notes a call that has been believed.
    #[inline]
    pub(super) fn link(&mut self, call: &Call) -> Link {
        self.partners.link(call, !call.together && self.is_fleeting(call.callee))
    }

    pub(super) fn resumes_generators(&self, site: Site) -> bool {
        self.sites.get(&site).is_some_and(|site| site.resumes_generators)
    }

    pub(super) fn was_named(&self, callee: Location) -> bool {
        self.callees.get(&callee).is_some_and(|callee| callee.was_named)
    }

    /// `last_local` is that of a frame of `function`. The functions that one decorator makes differ only in their cells.
    pub(super) fn runs(&self, object: u64, function: Location, last_local: u64) -> bool {
        self.objects.get(&object).is_some_and(|&(runs, cell)| runs == function && (cell == 0 || cell == last_local))
    }

    /// Returns what the object at this address ran before, if that was something else.
    pub(super) fn note_object(&mut self, object: u64, function: Location, cell: u64) -> Option<Location> {
        self.objects.insert(object, (function, cell)).map(|(before, _)| before).filter(|&before| before != function)
    }

    /// The address of `object` has changed hands.
    pub(super) fn note_fleeting(&mut self, object: u64, functions: impl IntoIterator<Item = Location>) {
        self.fleeting.extend(functions.into_iter().chain(self.objects.get(&object).map(|&(function, _)| function)));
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
mod tests;
