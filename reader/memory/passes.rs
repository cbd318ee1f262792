//! Batches reads without the decoder having to know.
//!
//! A pass starts by fetching, in one call, every range that recent passes used. The decoder then mostly reads from that
//! copy, and what it misses is fetched at once and joins the batch. No byte outlives its pass.

use super::Fields;
use super::batch::{Batch, covers};
use super::{PAGE, Span, Target};
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Copying this many unwanted bytes is cheaper than one more range in the batch, and cannot span an unmapped page.
const MERGE_GAP: u64 = PAGE - 1;
/// After this many passes, the batch is cut down to what the last few of them used.
const PASSES_A_PLAN: u32 = 8;
const AUDITED_PASSES: u32 = 2;
/// A miss fetches whole blocks. Whole pages would cost more in our own page faults than they save in calls.
const BLOCK: u64 = 512;
/// Untouched pages cost nothing, and growing would touch each twice.
const FIRST_CAPACITY: usize = 256 << 10;
const MAX_PASS_BYTES: u64 = 1 << 30;
/// A length comes from the target, so the buffer grows only as fast as bytes really arrive.
const FETCH_STEP: usize = 1 << 20;
/// Bytes that were read together. Valid until the next pass begins.
#[derive(Clone, Copy, Default)]
pub(crate) struct View {
    offset: usize,
    len: usize,
}

impl View {
    /// `len` bytes from `offset` on, if it has them all.
    #[inline]
    pub fn part(self, offset: u64, len: u64) -> Option<View> {
        let fits = offset.checked_add(len)? <= self.len as u64;
        fits.then(|| View { offset: self.offset + offset as usize, len: len as usize })
    }
}

pub(crate) struct Memory {
    target: Arc<dyn Target>,
    reads_ahead: bool,
    batch: Batch,
    /// The batch, then whatever this pass missed.
    buffer: Vec<u8>,
    /// What this pass needed and the batch lacked.
    missed: Vec<Span>,
    /// What the audited passes have used of the batch.
    used: Vec<Span>,
    /// How many more passes go by this plan.
    passes_left: u32,
    /// What this pass has fetched outside the batch, by its first block: the range, and its place in the buffer.
    fetched: FxHashMap<u64, (Span, usize)>,
}

impl Memory {
    pub fn new(target: Arc<dyn Target>) -> Self {
        Self {
            reads_ahead: target.reads_ahead(),
            target,
            batch: Batch::default(),
            buffer: Vec::with_capacity(FIRST_CAPACITY),
            missed: Vec::new(),
            used: Vec::new(),
            passes_left: PASSES_A_PLAN,
            fetched: FxHashMap::default(),
        }
    }

    pub fn reads_ahead(&self) -> bool {
        self.reads_ahead
    }

    /// Starts a pass, and reads the batch.
    pub fn begin(&mut self) -> Result<()> {
        let gap = if self.reads_ahead { MERGE_GAP } else { 0 };
        if self.passes_left == 0 {
            self.passes_left = PASSES_A_PLAN;
            self.missed.append(&mut self.used);
            self.batch.plan(&mut self.missed, gap);
        } else if !self.missed.is_empty() || !self.batch.is_readable() {
            self.missed.extend(self.batch.readable_spans());
            self.batch.plan(&mut self.missed, gap);
        }
        self.passes_left -= 1;
        self.fetched.clear();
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
    fn batched(&mut self, address: u64, len: u64) -> Option<View> {
        let wanted = Span { address, len };
        let offset = self.batch.offset_of(wanted)?;
        if self.passes_left < AUDITED_PASSES && len > 0 {
            self.used.push(wanted);
        }
        Some(View { offset, len: len as usize })
    }

    /// Like [`Self::view`], for what later passes will not need again.
    #[cold]
    pub fn peek(&mut self, address: u64, len: u64) -> Result<View> {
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

#[cfg(test)]
mod tests;
