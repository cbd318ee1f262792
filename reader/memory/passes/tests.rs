use super::*;
use crate::memory::{OsThread, Region};
use proptest::prelude::*;
use std::sync::Mutex;

const START: u64 = 16 * PAGE;
const LEN: u64 = 16 * PAGE;
const HOLE: Span = Span { address: START + 7 * PAGE, len: PAGE };

/// Sixteen pages with one unmapped among them. Each byte is a function of its address and the time.
#[derive(Default)]
struct Pages {
    time: Mutex<u8>,
    batches: Mutex<Vec<Vec<Span>>>,
}

impl Pages {
    fn bytes(&self, span: Span) -> Option<Vec<u8>> {
        let mapped = covers(Span { address: START, len: LEN }, span);
        let time = *self.time.lock().unwrap();
        (mapped && (span.end() <= HOLE.address || span.address >= HOLE.end()))
            .then(|| (span.address..span.end()).map(|address| (address % 251) as u8 ^ time).collect())
    }
}

impl Target for Pages {
    fn pid(&self) -> u32 {
        1
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let len = buffer.len() as u64;
        buffer.copy_from_slice(&self.bytes(Span { address, len }).ok_or(Error::Unreadable { address, len })?);
        Ok(())
    }

    fn read_spans(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize> {
        self.batches.lock().unwrap().push(spans.to_vec());
        crate::memory::target::read_each(self, spans, buffer)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        Ok(Vec::new())
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        Ok(Vec::new())
    }

    fn reads_ahead(&self) -> bool {
        true
    }
}

fn spans() -> impl Strategy<Value = Vec<Span>> {
    prop::collection::vec((START - 100..START + LEN, 1..600u64).prop_map(|(address, len)| Span { address, len }), 1..8)
}

/// One pass as the reader makes it. Returns what it saw.
fn pass(memory: &mut Memory, spans: &[Span]) -> Vec<Option<Vec<u8>>> {
    memory.begin().unwrap();
    spans.iter().map(|span| memory.fields(span.address, span.len).ok().map(|fields| fields.0.to_vec())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::tests::seeded() })]

    #[test]
    fn no_byte_outlives_its_pass(phases in prop::collection::vec((spans(), 1..40usize), 1..6)) {
        let pages = Arc::new(Pages::default());
        let mut memory = Memory::new(pages.clone());
        for (spans, passes) in phases {
            *pages.time.lock().unwrap() += 1;
            let expected: Vec<_> = spans.iter().map(|&span| pages.bytes(span)).collect();
            for _ in 0..passes {
                prop_assert_eq!(&pass(&mut memory, &spans), &expected);
            }
        }
    }
}

#[test]
fn the_batch_shrinks_to_what_is_still_used() {
    let pages = Arc::new(Pages::default());
    let mut memory = Memory::new(pages.clone());
    let spans = [0, 1000, 3 * PAGE].map(|offset| Span { address: START + offset, len: 8 });
    pass(&mut memory, &spans);
    for _ in 0..2 * PASSES_A_PLAN {
        pass(&mut memory, &spans[..1]);
    }
    let batches = pages.batches.lock().unwrap();
    assert_eq!(batches[0], [Span { address: START, len: 1008 }, spans[2]]);
    assert_eq!(batches[batches.len() - 1], spans[..1]);
}
