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
const OWNER_READS: usize = 4;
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
    /// The last read of the callee, whose arguments may be those of a later call than the first read saw.
    latest: Option<Sighting>,
}

impl Watch<'_> {
    fn note_frame(&mut self, now: Option<Sighting>) {
        self.opening = self.opening.or(now);
        let same = now.zip(self.opening).filter(|(now, opening)| now.location == opening.location);
        self.steady &= same.is_some_and(|(now, _)| now.location.is_some());
        self.still &= same.is_some_and(|(now, opening)| now.state() == opening.state());
    }

    fn note_callee(&mut self, first: &Sighting, now: Option<Sighting>) {
        self.latest = now.filter(|now| (now.function, now.previous) == (first.function, first.previous));
        self.steady &= self.latest.is_some_and(|now| now.live);
        self.still &= self.latest.is_some_and(|now| now.state() == first.state());
    }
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
        let steady = callee.is_some_and(|callee| !callee.frame.awaits_callee || callee.inner[0] != Location::default());
        let frame = Span { address, len };
        let mut watch =
            Watch { top, frame, callee, steady, still: top.frame != 0, on_trial, opening: None, latest: None };
        let mut sightings = Vec::new();
        for (round, turns) in ROUNDS.into_iter().enumerate() {
            sightings.clear();
            self.read_round(&mut watch, turns, &mut sightings)?;
            let is_last = round + 1 == ROUNDS.len();
            let learned = match callee.map(|callee| (&callee.frame, callee.frame.handle)) {
                Some((callee, Handle::Generator(object))) if watch.on_trial && is_last => {
                    self.calls.note_object(object, callee.function, 0);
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
        let lasting = callee.zip(watch.latest).map(|(callee, frame)| Callee { frame, ..*callee });
        if let Some(call) = last.zip(lasting).and_then(|(frame, callee)| self.call(&frame, &callee))
            && watch.steady
        {
            self.calls.witness(call);
        }
        // A thread that stands still has the stack that its links say, whatever state its frames are in.
        Ok(last)
    }

    /// Appends each good read of the frame. Their operands can be looked at until the next round.
    fn read_round(&mut self, watch: &mut Watch, turns: &[u8; 8], sightings: &mut Vec<Sighting>) -> Result<()> {
        let (at, lasting) = (&self.layout.frame, watch.steady || watch.still);
        let generator = watch.callee.and_then(|callee| match callee.frame.handle {
            Handle::Generator(object) if !self.calls.is_fleeting(callee.frame.function) => Some(object),
            _ => None,
        });
        let callee = watch.callee.filter(|_| lasting || generator.is_some());
        let turns = turns.map(|turn| callee.filter(|_| turn != FRAME).map(|callee| &callee.frame));
        let turn_span = |turn: &Option<&Sighting>| turn.map_or(watch.frame, |callee| span(callee.address, callee.len));
        let link = callee.map(|callee| (callee.through.wrapping_add(at.previous), watch.frame.address));
        let words: Vec<_> = link.into_iter().chain(watch.top.links()).filter(|_| lasting).collect();
        let unstarted = callee.and_then(|callee| callee.unstarted).filter(|_| lasting);
        // Up to 3.10 a generator's frame lies apart from it, and keeps to one function. The generator itself must tell.
        let owner =
            generator.filter(|_| self.layout.minor <= 10).map(|object| object.wrapping_add(self.layout.object.header));

        let mut spans: Vec<_> = turns.iter().map(turn_span).collect();
        spans.extend(words.iter().map(|&(address, _)| span(address, 8)));
        spans.extend(unstarted.map(|address| span(address, at.len)));
        spans.extend(owner.into_iter().flat_map(|field| [span(field, 8); OWNER_READS]));
        let mut copies = self.memory.read_again(&spans)?.into_iter();

        let mut usurper = None;
        for (turn, copy) in turns.into_iter().zip(&mut copies) {
            let address = turn.map_or(watch.frame.address, |callee| callee.address);
            let now = self.look(watch.top, address, copy)?;
            if let Some(callee) = turn {
                watch.note_callee(callee, now);
                usurper = usurper.or(now.filter(|now| now.code != 0 && now.function != callee.function));
            } else {
                watch.note_frame(now);
                sightings.extend(now);
            }
        }
        for ((address, expected), copy) in words.into_iter().zip(&mut copies) {
            let holds = self.memory.get(copy).word(0) == expected;
            watch.still &= holds;
            watch.steady &= holds || link != Some((address, expected));
        }
        if let Some((address, copy)) = unstarted.into_iter().zip(&mut copies).next() {
            let is_hidden = self.look(watch.top, address, copy)?.is_some_and(|now| now.location.is_none());
            (watch.steady, watch.still) = (watch.steady && is_hidden, watch.still && is_hidden);
        }
        if let Some((object, callee)) = generator.zip(callee.map(|callee| &callee.frame)) {
            let mut frames = copies.map(|copy| self.memory.get(copy).word(0));
            if usurper.is_some() || frames.any(|frame| frame != 0 && frame != callee.address) {
                watch.on_trial = false;
                self.calls.note_fleeting(object, usurper.iter().chain([callee]).map(|frame| frame.function));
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
            let (ran, cell) = (self.calls.runs(object, callee.function, callee.last_local), self.last_cell(object)?);
            if let Some(before) = self.calls.note_object(object, callee.function, cell) {
                self.calls.note_fleeting(object, [before]);
            }
            learned |= !ran && self.calls.runs(object, callee.function, callee.last_local);
        }
        Ok(learned)
    }

    /// Of a function object's closure, or 0.
    fn last_cell(&self, function: u64) -> Result<u64> {
        let (at, word) =
            (&self.layout.object, |base: u64, offset| Ok(self.memory.words([base.wrapping_add(offset)])?[0]));
        match word(function, at.function_closure)? {
            0 => Ok(0),
            tuple => word(tuple, word(tuple, at.header)?.wrapping_mul(8).wrapping_add(at.header)),
        }
    }

    /// Whether the thread keeps the current frame that its state showed.
    #[cold]
    pub(super) fn stays_current(&mut self, top: StackTop) -> Result<bool> {
        let links: Vec<_> = top.links().cycle().take(16).collect();
        let words = self.memory.words(links.iter().map(|&(address, _)| address))?;
        Ok(links.into_iter().map(|(_, expected)| expected).eq(words))
    }

    /// Whether a frame stays at the instruction where it was seen.
    #[cold]
    pub(super) fn stands_still(&mut self, top: StackTop, frame: &Sighting) -> Result<bool> {
        let spans = [span(frame.address, self.layout.frame.len); 12];
        // Several calls, since a loop in the target can fall in step with the reads of one. Most frames fail the first.
        for reads in [4, 12, 12, 12] {
            for copy in self.memory.read_again(&spans[..reads])? {
                if self.look(top, frame.address, copy)?.is_none_or(|now| now.state() != frame.state()) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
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
