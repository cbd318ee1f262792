//! The ranges that a pass fetches in one call, and where each lies in the buffer.

use crate::Result;
use crate::memory::{Span, Target};

/// What lies beyond is fetched range by range in every pass. 640 threads at depth 1,000 need a little over 64 MiB.
const MAX_BYTES: u64 = 256 << 20;

/// Where a range lies in the buffer.
#[derive(Clone, Copy)]
struct Slot {
    offset: usize,
    readable: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    /// By address.
    spans: Vec<Span>,
    /// One for each of `spans`.
    slots: Vec<Slot>,
    len: usize,
    is_readable: bool,
    last_hit: usize,
}

impl Batch {
    /// Takes the ranges out of `wanted`. Those that lie within `gap` of each other become one.
    pub fn plan(&mut self, wanted: &mut Vec<Span>, gap: u64) {
        wanted.sort_unstable();
        self.spans.clear();
        self.slots.clear();
        self.len = 0;
        self.is_readable = true;
        for span in wanted.drain(..) {
            let joined = self.spans.last_mut().filter(|last| span.address <= last.end().saturating_add(gap));
            let growth = joined.as_ref().map_or(span.len, |last| span.end().saturating_sub(last.end()));
            if self.len as u64 + growth > MAX_BYTES {
                continue;
            }
            match joined {
                Some(last) => last.len += growth,
                None => {
                    self.spans.push(span);
                    self.slots.push(Slot { offset: self.len, readable: true });
                }
            }
            self.len += growth as usize;
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no range has failed since the plan was made.
    pub fn is_readable(&self) -> bool {
        self.is_readable
    }

    pub fn readable_spans(&self) -> impl Iterator<Item = Span> {
        self.spans.iter().zip(&self.slots).filter(|(_, slot)| slot.readable).map(|(span, _)| *span)
    }

    pub fn read(&mut self, target: &dyn Target, buffer: &mut [u8]) -> Result<()> {
        let mut next = 0;
        while let Some(slot) = self.slots.get(next) {
            next += target.read_spans(&self.spans[next..], &mut buffer[slot.offset..])?;
            if let Some(unreadable) = self.slots.get_mut(next) {
                unreadable.readable = false;
                self.is_readable = false;
                next += 1;
            }
        }
        Ok(())
    }

    /// Where the range lies in the buffer, if it was read whole.
    #[inline]
    pub fn offset_of(&mut self, wanted: Span) -> Option<usize> {
        if !self.spans.get(self.last_hit).is_some_and(|&span| covers(span, wanted)) {
            self.last_hit = self.search(wanted)?;
        }
        let slot = self.slots[self.last_hit];
        slot.readable.then(|| slot.offset + (wanted.address - self.spans[self.last_hit].address) as usize)
    }

    #[inline]
    fn search(&self, wanted: Span) -> Option<usize> {
        let index = self.spans.partition_point(|span| span.address <= wanted.address).checked_sub(1)?;
        covers(self.spans[index], wanted).then_some(index)
    }
}

#[inline]
pub(super) fn covers(outer: Span, inner: Span) -> bool {
    outer.address <= inner.address && inner.end() <= outer.end()
}
