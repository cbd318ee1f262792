//! Reads a frame and its callee over and over, until one read fits or the call is seen to last.

use super::running::{Callee, Handle, Sighting};
use super::{Frames, StackTop};
use crate::Result;
use crate::cpython::code::Location;
use crate::cpython::opcodes::Instruction;
use crate::error::unless_torn;
use crate::target::memory::View;
use crate::target::{PAGE, Span};

/// Whose turn it is to be read. The order has no period for a loop in the target to fall in with. A line and a frame
/// that are never live together pass sixteen independent reads each less than once in four billion watches.
const ROUNDS: [&[u8; 8]; 4] = [b"FccFcFFc", b"cFFcFccF", b"cFFcFccF", b"FccFcFFc"];
const FRAME: u8 = b'F';
/// Another read may find a larger frame at the same address.
const SPARE_BYTES: u64 = 256;
const MAX_OPERANDS_LOOKED_UP: usize = 64;

struct Watch<'a> {
    top: StackTop,
    frame: Span,
    callee: Option<&'a Callee>,
    /// So far the frame has stayed on one line, and its callee live.
    steady: bool,
    /// So far both have stayed as they were, and so has the thread's current frame.
    still: bool,
    /// The callee is a generator, and so far no other has taken its address.
    on_trial: bool,
    /// The first read of the frame in this watch.
    opening: Option<Sighting>,
}

impl Frames<'_> {
    /// A read of the frame at `address` that can stand as the caller of `callee`, or as the leaf.
    #[cold]
    pub(super) fn watch(
        &mut self,
        top: StackTop,
        address: u64,
        first: Option<Sighting>,
        callee: Option<&Callee>,
    ) -> Result<Option<Sighting>> {
        let header = self.layout.frame.len;
        let len = first.map_or(header, |frame| frame.len).max((header + SPARE_BYTES).min(PAGE - address % PAGE));
        let on_trial = callee.is_some_and(|callee| self.is_new_generator(&callee.frame));
        let steady = callee.is_some_and(|callee| !callee.frame.awaits_callee || callee.next != Location::default());
        let frame = Span { address, len };
        let mut watch = Watch { top, frame, callee, steady, still: top.frame != 0, on_trial, opening: None };
        let mut sightings = Vec::new();
        for (round, turns) in ROUNDS.into_iter().enumerate() {
            sightings.clear();
            self.read_round(&mut watch, turns, &mut sightings)?;
            let is_last = round + 1 == ROUNDS.len();
            let learned = match callee.map(|callee| (&callee.frame, callee.frame.handle)) {
                Some((callee, Handle::Generator(object))) if watch.on_trial && is_last => {
                    self.calls.note_object(object, callee.function);
                    true
                }
                Some((callee, Handle::Unknown)) if is_last || !self.calls.was_named(callee.function) => {
                    self.look_up_function(first.iter().chain(&sightings), callee)?
                }
                _ => false,
            };
            // The first read may have lacked only what has now been learned.
            let mut candidates = first.iter().filter(|_| learned).chain(&sightings);
            if let Some(found) = candidates.find(|frame| self.accepts(frame, callee)) {
                return Ok(Some(*found));
            }
        }
        let last = sightings.last().filter(|_| watch.steady || watch.still).copied();
        if let Some(call) = last.zip(callee).and_then(|(frame, callee)| self.call(&frame, callee))
            && watch.steady
        {
            self.calls.witness(call);
        }
        // A thread that stands still has the stack that its links say, whatever state its frames are in.
        Ok(last)
    }

    /// Appends each good read of the frame. Their operands can be looked at until the next round.
    fn read_round(&mut self, watch: &mut Watch, turns: &[u8; 8], sightings: &mut Vec<Sighting>) -> Result<()> {
        let at = &self.layout.frame;
        let lasting = watch.steady || watch.still;
        let callee = watch.callee.filter(|_| lasting || watch.on_trial);
        let turns = turns.map(|turn| callee.filter(|_| turn != FRAME).map(|callee| &callee.frame));
        let turn_span = |turn: &Option<&Sighting>| turn.map_or(watch.frame, |callee| span(callee.address, at.len));
        let mut spans: Vec<_> = turns.iter().map(turn_span).collect();
        let link = callee.map(|callee| (callee.through.wrapping_add(at.previous), watch.frame.address));
        let route = watch.top.cframe.into_iter().chain([(watch.top.frame_field, watch.top.frame)]);
        let words: Vec<_> = link.into_iter().chain(route).filter(|_| lasting).collect();
        spans.extend(words.iter().map(|&(address, _)| span(address, 8)));
        let copies = self.memory.read_again(&spans)?;
        for (copy, (address, expected)) in copies[turns.len()..].iter().zip(words) {
            let holds = self.memory.get(*copy).word(0) == expected;
            watch.still &= holds;
            watch.steady &= holds || link != Some((address, expected));
        }
        for (copy, turn) in copies.into_iter().zip(turns) {
            let address = turn.map_or(watch.frame.address, |callee| callee.address);
            let now = self.look(watch.top, address, copy)?;
            let Some(callee) = turn else {
                watch.opening = watch.opening.or(now);
                let same = now.zip(watch.opening).filter(|(now, opening)| now.location == opening.location);
                watch.steady &= same.is_some_and(|(now, _)| now.location.is_some());
                watch.still &= same.is_some_and(|(now, opening)| now.state() == opening.state());
                sightings.extend(now.map(|now| Sighting { is_reread: true, ..now }));
                continue;
            };
            let same = now.filter(|now| (now.function, now.previous) == (callee.function, callee.previous));
            watch.steady &= same.is_some_and(|now| now.live);
            watch.still &= same.is_some_and(|now| now.state() == callee.state());
            if let Some(other) = now.filter(|now| now.code != 0 && now.function != callee.function)
                && std::mem::take(&mut watch.on_trial)
            {
                self.calls.note_fleeting([callee.function, other.function]);
            }
        }
        Ok(())
    }

    fn look(&mut self, top: StackTop, address: u64, copy: View) -> Result<Option<Sighting>> {
        if copy.is_empty() { Ok(None) } else { unless_torn(self.sight_in(top, address, copy)) }
    }

    /// Up to 3.10: looks among the operands for function objects with the callee's code. Returns whether one is new.
    fn look_up_function<'a>(&mut self, callers: impl Iterator<Item = &'a Sighting>, callee: &Sighting) -> Result<bool> {
        let callers = callers.filter(|caller| caller.instruction == Instruction::Call);
        let operands = callers.flat_map(|caller| self.memory.get(caller.operands).references());
        let mut objects: Vec<_> = operands.filter(|&object| object >= PAGE).take(MAX_OPERANDS_LOOKED_UP).collect();
        objects.sort_unstable();
        objects.dedup();
        let codes =
            self.memory.words(objects.iter().map(|object| object.wrapping_add(self.layout.object.function_code)))?;
        let mut learned = false;
        for (object, _) in objects.into_iter().zip(codes).filter(|&(_, code)| code == callee.code) {
            learned |= !self.calls.runs(object, callee.function);
            if let Some(before) = self.calls.note_object(object, callee.function) {
                self.calls.note_fleeting([before, callee.function]);
            }
        }
        Ok(learned)
    }

    /// Whether a frame keeps having no caller.
    #[cold]
    pub(super) fn watch_root(&mut self, top: StackTop, root: &Sighting) -> Result<bool> {
        let spans = [span(root.address, self.layout.frame.len); 16];
        for copy in self.memory.read_again(&spans)? {
            let now = self.look(top, root.address, copy)?;
            if !now.is_some_and(|now| (now.function, now.previous, now.live) == (root.function, 0, root.live)) {
                return Ok(false);
            }
        }
        if root.live {
            self.calls.note_root(root.function);
        }
        Ok(true)
    }
}

fn span(address: u64, len: u64) -> Span {
    Span { address, len }
}
