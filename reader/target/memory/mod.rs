//! Batches reads without the walk having to know.
//!
//! A pass starts by fetching, in one call, every range that recent passes used. The walk then mostly reads from that
//! copy, and what it misses is fetched at once and joins the batch. No byte outlives its pass.

mod batch;

use super::{PAGE, Span, Target};
use crate::{Error, Result};
use batch::{Batch, covers};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// Copying this many unwanted bytes is cheaper than one more range in the batch, and cannot span an unmapped page.
const MERGE_GAP: u64 = PAGE - 1;
/// After this many walks, the batch is cut down to what the last few of them used.
const WALKS_A_PLAN: u32 = 64;
const AUDITED_WALKS: u32 = 8;
/// After this many passes over the same bytes, it is cut down to what one walk uses.
const REPEATS_TO_SETTLE: u64 = 16;
/// A miss fetches whole blocks. Whole pages would cost more in our own page faults than they save in calls.
const BLOCK: u64 = 512;
/// Untouched pages cost nothing, and growing would touch each twice.
const FIRST_CAPACITY: usize = 256 << 10;
const MAX_PASS_BYTES: u64 = 1 << 30;
/// A length comes from the target, so the buffer grows only as fast as bytes really arrive.
const FETCH_STEP: usize = 1 << 20;
/// The low bits of a reference in a frame are tags.
pub(crate) const TAG_BITS: u64 = 3;

/// Bytes that were read together. Valid until the next pass begins.
#[derive(Clone, Copy, Default)]
pub(crate) struct View {
    offset: usize,
    len: usize,
}

impl View {
    /// From `offset` on, if that leaves at least `least` bytes.
    #[inline]
    pub fn rest(self, offset: u64, least: u64) -> Option<View> {
        (offset.checked_add(least)? <= self.len as u64).then(|| self.within(offset, u64::MAX))
    }

    /// As much of `start..end` as it has.
    #[inline]
    pub fn within(self, start: u64, end: u64) -> View {
        let end = self.len.min(end as usize);
        let start = end.min(start as usize);
        View { offset: self.offset + start, len: end - start }
    }

    /// Itself, `gap` more bytes and `next`, if that is how they lie.
    pub fn through(self, gap: u64, next: View) -> Option<View> {
        (self.offset + self.len + gap as usize == next.offset)
            .then_some(View { len: self.len + gap as usize + next.len, ..self })
    }

    pub fn len(self) -> u64 {
        self.len as u64
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }
}

pub(crate) struct Memory {
    target: Arc<dyn Target>,
    reads_ahead: bool,
    batch: Batch,
    /// What this walk wants read first, and what the batch does.
    leads: Vec<u64>,
    planned_leads: Vec<u64>,
    /// The batch, then whatever this pass missed.
    buffer: Vec<u8>,
    /// The buffer as the last pass left it: all of it after a new plan, and otherwise the parts in `changes`.
    previous: Vec<u8>,
    changes: Option<Vec<Range<usize>>>,
    missed: Vec<Span>,
    /// What the audited walks have used.
    used: Vec<Span>,
    /// How many more walks go by this plan.
    walks_left: u32,
    repeats: u64,
    fetched: FxHashMap<u64, (Span, usize)>,
    /// The part of the buffer that [`Self::read_again`] fills.
    scratch: View,
    /// Whether the last pass depended on nothing but the batch.
    self_contained: bool,
    /// Numbers the walks.
    walk: u64,
}

impl Memory {
    pub fn new(target: Arc<dyn Target>) -> Self {
        Self {
            reads_ahead: target.reads_ahead(),
            target,
            batch: Batch::default(),
            leads: Vec::new(),
            planned_leads: Vec::new(),
            buffer: Vec::with_capacity(FIRST_CAPACITY),
            previous: Vec::with_capacity(FIRST_CAPACITY),
            changes: None,
            missed: Vec::new(),
            used: Vec::new(),
            walks_left: WALKS_A_PLAN,
            repeats: 0,
            fetched: FxHashMap::default(),
            scratch: View::default(),
            self_contained: false,
            walk: 0,
        }
    }

    pub fn reads_ahead(&self) -> bool {
        self.reads_ahead
    }

    /// Starts a pass. Returns true if every byte that the last pass could see has been read again and is the same.
    pub fn begin(&mut self) -> Result<bool> {
        let is_misled = !self.leads.is_empty() && self.leads != self.planned_leads;
        let replan = !self.missed.is_empty() || self.walks_left == 0 || !self.batch.is_readable() || is_misled;
        let comparable = std::mem::replace(&mut self.self_contained, true) && !replan;
        self.fetched.clear();
        self.scratch = View::default();
        // After an error, what the last walk saw will be gone by the next.
        if replan { self.read_by_new_plan() } else { self.refresh() }.inspect_err(|_| {
            (self.walk, self.self_contained) = (self.walk + 1, false);
        })?;
        let same = comparable && self.batch.is_readable() && self.changes.as_ref().is_some_and(Vec::is_empty);
        self.repeats = if same || replan { self.repeats + u64::from(same) } else { 0 };
        if same && self.repeats == REPEATS_TO_SETTLE {
            self.used.clear();
            self.walks_left = 1;
            return Ok(false);
        }
        Ok(same)
    }

    /// Marks the start of a walk, by which the plan ages. A pass that is known to repeat the last one needs none.
    pub fn count_walk(&mut self) {
        self.walks_left = self.walks_left.saturating_sub(1);
        self.walk += 1;
        self.leads.clear();
    }

    /// Has later passes read this address before all else. Each cache line that we read costs a running thread time when
    /// it next writes there, so what is read late is found more often in code that writes to what was read early.
    pub fn lead_with(&mut self, address: u64) {
        self.leads.push(address);
    }

    pub fn walk(&self) -> u64 {
        self.walk
    }

    /// Most of a large batch is as it was, and is then neither stored nor compared again.
    fn refresh(&mut self) -> Result<()> {
        let (changes, previous) = (self.changes.get_or_insert_default(), &mut self.previous);
        changes.clear();
        self.buffer.truncate(self.batch.len());
        self.batch.refresh(&*self.target, &mut self.buffer, |offset, old, new| {
            let place = offset..offset + new.len();
            previous.resize(previous.len().max(place.end), 0);
            previous[place.clone()].copy_from_slice(old);
            old.copy_from_slice(new);
            changes.push(place);
        })
    }

    fn read_by_new_plan(&mut self) -> Result<()> {
        if self.walks_left == 0 {
            self.walks_left = WALKS_A_PLAN;
            self.missed.append(&mut self.used);
        } else {
            self.missed.extend(self.batch.readable_spans());
        }
        if !self.leads.is_empty() {
            self.planned_leads.clone_from(&self.leads);
        }
        self.batch.plan(&mut self.missed, if self.reads_ahead { MERGE_GAP } else { 0 }, &self.planned_leads);
        self.changes = None;
        std::mem::swap(&mut self.buffer, &mut self.previous);
        self.buffer.resize(self.batch.len(), 0);
        self.batch.read(&*self.target, &mut self.buffer)
    }

    /// The range, from a single read: it is never stitched together from reads made at different times.
    #[inline]
    pub fn view(&mut self, address: u64, len: u64) -> Result<View> {
        if let Some(view) = self.batched(address, len) {
            return Ok(view);
        }
        let view = self.peek(address, len)?;
        if len > 0 {
            self.missed.push(Span { address, len });
        }
        Ok(view)
    }

    /// Like [`Self::view`], if it takes no further read.
    #[inline]
    pub fn batched(&mut self, address: u64, len: u64) -> Option<View> {
        let wanted = Span { address, len };
        let offset = self.batch.offset_of(wanted)?;
        if self.walks_left < AUDITED_WALKS && len > 0 {
            self.used.push(wanted);
        }
        Some(View { offset, len: len as usize })
    }

    /// Like [`Self::view`], for what later passes will not need again.
    #[cold]
    pub fn peek(&mut self, address: u64, len: u64) -> Result<View> {
        self.self_contained = false;
        let wanted = Span { address, len };
        let unreadable = || Error::Unreadable { address, len };
        if len == 0 {
            return Ok(View::default());
        }
        if address < PAGE || wanted.end() > u64::MAX - PAGE {
            return Err(unreadable());
        }
        let (span, offset) = match self.fetched.get(&(address / BLOCK)) {
            Some(&(span, offset)) if covers(span, wanted) => (span, offset),
            _ => {
                let start = address / BLOCK * BLOCK;
                let blocks = Span { address: start, len: wanted.end().next_multiple_of(BLOCK) - start };
                let span = if self.reads_ahead { blocks } else { wanted };
                let offset = self.fetch(span).map_err(|error| if error.is_torn() { unreadable() } else { error })?;
                self.fetched.insert(address / BLOCK, (span, offset));
                (span, offset)
            }
        };
        Ok(View { offset: offset + (address - span.address) as usize, len: len as usize })
    }

    /// Reads each span anew, in order and close in time. One that is unreadable gives an empty view.
    /// The views last until the next call.
    pub fn read_again(&mut self, spans: &[Span]) -> Result<Vec<View>> {
        self.self_contained = false;
        let len: usize = spans.iter().map(|span| span.len as usize).sum();
        if len > self.scratch.len {
            self.scratch = View { offset: self.buffer.len(), len: len.next_power_of_two() };
            self.buffer.resize(self.scratch.offset + self.scratch.len, 0);
        }
        let (mut views, mut offset) = (Vec::with_capacity(spans.len()), self.scratch.offset);
        while let rest @ [_, ..] = &spans[views.len()..] {
            let read = self.target.read_spans(rest, &mut self.buffer[offset..self.scratch.offset + len])?;
            for (index, span) in rest.iter().enumerate().take(read + 1) {
                views.push(View { offset, len: if index < read { span.len as usize } else { 0 } });
                offset += span.len as usize;
            }
        }
        Ok(views)
    }

    /// The word at each address, read anew, or 0 where that cannot be done.
    pub fn words(&self, addresses: impl IntoIterator<Item = u64>) -> Result<Vec<u64>> {
        let spans: Vec<_> = addresses.into_iter().map(|address| Span { address, len: 8 }).collect();
        let (mut bytes, mut next) = (vec![0; 8 * spans.len()], 0);
        while next < spans.len() {
            next += self.target.read_spans(&spans[next..], &mut bytes[8 * next..])? + 1;
            bytes.iter_mut().skip(8 * (next - 1)).take(8).for_each(|byte| *byte = 0);
        }
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }

    fn fetch(&mut self, span: Span) -> Result<usize> {
        let offset = self.buffer.len();
        let mut done = 0;
        while done < span.len as usize {
            if self.buffer.len() as u64 > MAX_PASS_BYTES {
                return Err(Error::Limit { what: "bytes of stacks and code", limit: MAX_PASS_BYTES });
            }
            let step = FETCH_STEP.min(span.len as usize - done);
            self.buffer.resize(offset + done + step, 0);
            if let Err(error) = self.target.read(span.address + done as u64, &mut self.buffer[offset + done..]) {
                self.buffer.truncate(offset);
                return Err(error);
            }
            done += step;
        }
        Ok(offset)
    }

    /// At least how many bytes at the start of `now` are those that `before` showed in the walk of that number.
    #[inline]
    pub fn unchanged(&self, now: View, before: View, walk: u64) -> u64 {
        let has_changed = |changes: &[Range<usize>]| {
            let next = changes.partition_point(|change| change.end <= before.offset);
            changes.get(next).is_some_and(|change| change.start <= before.offset)
        };
        let buffer = match (self.walk - walk, &self.changes) {
            (0, _) => &self.buffer,
            (1, None) => &self.previous,
            (1, Some(changes)) if has_changed(changes) => &self.previous,
            (1, Some(_)) if now.offset == before.offset => return now.len.min(before.len) as u64,
            _ => return 0,
        };
        common_prefix(self.get(now).0, buffer.get(before.offset..before.offset + before.len).unwrap_or_default()) as u64
    }

    #[inline]
    pub fn get(&self, view: View) -> Fields<'_> {
        Fields(self.buffer.get(view.offset..view.offset + view.len).unwrap_or_default())
    }

    #[inline]
    pub fn fields(&mut self, address: u64, len: u64) -> Result<Fields<'_>> {
        let view = self.view(address, len)?;
        Ok(self.get(view))
    }

    pub fn peek_fields(&mut self, address: u64, len: u64) -> Result<Fields<'_>> {
        let view = self.peek(address, len)?;
        Ok(self.get(view))
    }

    #[inline]
    pub fn word(&mut self, base: u64, offset: u64) -> Result<u64> {
        Ok(self.fields(base.wrapping_add(offset), 8)?.word(0))
    }

    pub fn peek_word(&mut self, base: u64, offset: u64) -> Result<u64> {
        Ok(self.peek_fields(base.wrapping_add(offset), 8)?.word(0))
    }
}

/// In whole words, unless one is a prefix of the other. A stack changes near its end, if at all.
fn common_prefix(one: &[u8], other: &[u8]) -> usize {
    const STEP: usize = 1024;
    let len = one.len().min(other.len());
    let mut steps = one[..len].chunks(STEP).zip(other[..len].chunks(STEP));
    let Some(start) = steps.position(|(one, other)| one != other).map(|step| step * STEP) else { return len };
    let words = one[start..].as_chunks::<8>().0.iter().zip(other[start..].as_chunks::<8>().0);
    start + 8 * words.take_while(|(one, other)| one == other).count()
}

/// A copy of a C struct. A field outside the copy reads as zero, which every caller treats as "absent".
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// Its words, as the addresses of objects.
    #[inline]
    pub fn references(self) -> impl Iterator<Item = u64> + Clone + 'a {
        self.0.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word) & !TAG_BITS)
    }

    #[inline]
    fn array<const N: usize>(self, offset: u64) -> [u8; N] {
        self.0.get(offset as usize..).and_then(|rest| rest.first_chunk()).copied().unwrap_or([0; N])
    }

    #[inline]
    pub fn word(self, offset: u64) -> u64 {
        u64::from_le_bytes(self.array(offset))
    }

    #[inline]
    pub fn int(self, offset: u64) -> i32 {
        i32::from_le_bytes(self.array(offset))
    }

    #[inline]
    pub fn byte(self, offset: u64) -> u8 {
        self.array::<1>(offset)[0]
    }
}

#[cfg(test)]
mod tests;
