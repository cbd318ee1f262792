use super::*;
use crate::target::{OsThread, Region};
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
        crate::target::read_each(self, spans, buffer)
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

/// One pass as the reader makes it. Returns what the walk saw, if there was one.
fn pass(memory: &mut Memory, spans: &[Span]) -> Option<Vec<Option<Vec<u8>>>> {
    (!memory.begin().unwrap()).then(|| {
        memory.count_walk();
        spans.iter().map(|span| memory.fields(span.address, span.len).ok().map(|fields| fields.0.to_vec())).collect()
    })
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
            let walks: Vec<_> = (0..passes).map(|_| pass(&mut memory, &spans)).collect();
            prop_assert!(walks[0].is_some() && walks.iter().flatten().all(|seen| *seen == expected));
        }
    }

    #[test]
    fn reading_again_gives_each_span_or_nothing(spans in spans()) {
        let pages = Arc::new(Pages::default());
        let mut memory = Memory::new(pages.clone());
        let views = memory.read_again(&spans).unwrap();
        let words = memory.words(spans.iter().map(|span| span.address)).unwrap();
        prop_assert_eq!((views.len(), words.len()), (spans.len(), spans.len()));
        for ((span, view), word) in spans.into_iter().zip(views).zip(words) {
            prop_assert_eq!(memory.get(view).0, pages.bytes(span).unwrap_or_default());
            prop_assert_eq!(word, Fields(&pages.bytes(Span { len: 8, ..span }).unwrap_or_default()).word(0));
        }
    }
}

#[rstest::rstest]
fn the_batch_shrinks_to_what_is_still_used(#[values(0, 1)] change_a_pass: u8) {
    let pages = Arc::new(Pages::default());
    let mut memory = Memory::new(pages.clone());
    let spans = [0, 1000, 3 * PAGE].map(|offset| Span { address: START + offset, len: 8 });
    pass(&mut memory, &spans);
    for _ in 0..2 * WALKS_A_PLAN {
        *pages.time.lock().unwrap() += change_a_pass;
        pass(&mut memory, &spans[..1]);
    }
    let batches = pages.batches.lock().unwrap();
    assert_eq!(batches[0], [Span { address: START, len: 1008 }, spans[2]]);
    assert_eq!(batches[batches.len() - 1], spans[..1]);
}

#[test]
fn a_lead_is_read_first_and_found_where_it_was_put() {
    let pages = Arc::new(Pages::default());
    let mut memory = Memory::new(pages.clone());
    let spans = [0, 3 * PAGE, 5 * PAGE].map(|offset| Span { address: START + offset, len: 8 });
    pass(&mut memory, &spans);
    memory.lead_with(spans[2].address);
    assert_eq!(pass(&mut memory, &spans), Some(spans.map(|span| pages.bytes(span)).to_vec()));
    assert_eq!(pages.batches.lock().unwrap()[0], [spans[2], spans[0], spans[1]]);
}
