//! The ranges that a pass fetches in one call, and where each lies in the buffer.

use crate::Result;
use crate::target::{Span, Target};
use std::ops::Range;

/// What lies beyond is fetched range by range in every pass. 640 threads at depth 1,000 need a little over 64 MiB.
const MAX_BYTES: u64 = 256 << 20;
/// A group of ranges is compared while it is still in the processor's cache.
const GROUP_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
struct Slot {
    span: Span,
    offset: usize,
    readable: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    /// By address.
    slots: Vec<Slot>,
    /// In the order of reading: the ranges, and the index of each in `slots`.
    spans: Vec<Span>,
    order: Vec<usize>,
    len: usize,
    is_readable: bool,
    last_hit: usize,
    group: Vec<u8>,
}

impl Batch {
    /// Ranges that lie within `gap` of each other become one. Those that hold `leads` are read first, in that order.
    pub fn plan(&mut self, wanted: &mut Vec<Span>, gap: u64, leads: &[u64]) {
        wanted.sort_unstable();
        self.slots.clear();
        let mut total = 0;
        for span in wanted.drain(..) {
            let joined = self.slots.last_mut().filter(|last| span.address <= last.span.end().saturating_add(gap));
            let growth = joined.as_ref().map_or(span.len, |last| span.end().saturating_sub(last.span.end()));
            if total + growth > MAX_BYTES {
                continue;
            }
            match joined {
                Some(last) => last.span.len += growth,
                None => self.slots.push(Slot { span, offset: 0, readable: false }),
            }
            total += growth;
        }
        let first: Vec<_> = leads.iter().filter_map(|&address| self.search(Span { address, len: 1 })).collect();
        self.spans.clear();
        self.order.clear();
        (self.len, self.is_readable) = (0, true);
        for index in first.into_iter().chain(0..self.slots.len()) {
            let slot = &mut self.slots[index];
            if !std::mem::replace(&mut slot.readable, true) {
                slot.offset = self.len;
                self.len += slot.span.len as usize;
                self.spans.push(slot.span);
                self.order.push(index);
            }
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
        self.slots.iter().filter(|slot| slot.readable).map(|slot| slot.span)
    }

    pub fn read(&mut self, target: &dyn Target, buffer: &mut [u8]) -> Result<()> {
        self.read_part(target, 0..self.order.len(), buffer)
    }

    /// Reads every range anew, and gives `changed` the offset, old bytes and new bytes of each that differs from `last`.
    pub fn refresh(
        &mut self,
        target: &dyn Target,
        last: &mut [u8],
        mut changed: impl FnMut(usize, &mut [u8], &[u8]),
    ) -> Result<()> {
        let (mut group, mut first) = (std::mem::take(&mut self.group), 0);
        while first < self.order.len() {
            let start = self.start_of(first);
            let end =
                first + self.order[first..].partition_point(|&index| self.slots[index].offset < start + GROUP_BYTES);
            group.resize(group.len().max(self.start_of(end) - start), 0);
            self.read_part(target, first..end, &mut group)?;
            for turn in first..end {
                let (from, to) = (self.start_of(turn), self.start_of(turn + 1));
                let (old, new) = (&mut last[from..to], &group[from - start..to - start]);
                if old != new {
                    changed(from, old, new);
                }
            }
            first = end;
        }
        self.group = group;
        Ok(())
    }

    /// Where in the buffer the range lies that is read in this turn.
    #[inline]
    fn start_of(&self, turn: usize) -> usize {
        self.order.get(turn).map_or(self.len, |&index| self.slots[index].offset)
    }

    fn read_part(&mut self, target: &dyn Target, turns: Range<usize>, buffer: &mut [u8]) -> Result<()> {
        let (start, mut next) = (self.start_of(turns.start), turns.start);
        while next < turns.end {
            next += target.read_spans(&self.spans[next..turns.end], &mut buffer[self.start_of(next) - start..])?;
            if next < turns.end {
                (self.slots[self.order[next]].readable, self.is_readable) = (false, false);
            }
            next += 1;
        }
        Ok(())
    }

    /// Where the range lies in the buffer, if it was read whole.
    #[inline]
    pub fn offset_of(&mut self, wanted: Span) -> Option<usize> {
        if !self.slots.get(self.last_hit).is_some_and(|slot| covers(slot.span, wanted)) {
            self.last_hit = self.search(wanted)?;
        }
        let slot = &self.slots[self.last_hit];
        slot.readable.then(|| slot.offset + (wanted.address - slot.span.address) as usize)
    }

    #[inline]
    fn search(&self, wanted: Span) -> Option<usize> {
        let index = self.slots.partition_point(|slot| slot.span.address <= wanted.address).checked_sub(1)?;
        covers(self.slots[index].span, wanted).then_some(index)
    }
}

#[inline]
pub(super) fn covers(outer: Span, inner: Span) -> bool {
    outer.address <= inner.address && inner.end() <= outer.end()
}
