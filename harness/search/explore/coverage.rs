//! Which pairs and triples of conditions have been in a launch that passed.

use super::vocabulary::{Id, Vocabulary};
use serde::Serialize;

pub struct Coverage {
    pairs: Vec<bool>,
    triples: Vec<bool>,
    /// Which shard this is, from 0, and how many there are. A shard aims only at its own tuples.
    shard: (usize, usize),
}

/// How many of each there are to cover, and how many are covered.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Figures {
    pub pairs: Covered,
    pub triples: Covered,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Covered {
    pub covered: u64,
    pub of: u64,
}

impl Covered {
    fn record(&mut self, is_covered: bool) {
        self.covered += u64::from(is_covered);
        self.of += 1;
    }

    /// Rounded down, so that 100 means all.
    pub fn percent(self) -> u64 {
        (self.covered * 100).checked_div(self.of).unwrap_or(0)
    }
}

/// The places of tuples in the combinatorial number system. The ids must ascend.
fn pair_index(low: Id, high: Id) -> usize {
    high * high.saturating_sub(1) / 2 + low
}

fn triple_index(low: Id, middle: Id, high: Id) -> usize {
    high * high.saturating_sub(1) * high.saturating_sub(2) / 6 + pair_index(low, middle)
}

/// The place of each pair, and of each triple.
fn tuples(ids: &[Id]) -> (Vec<usize>, Vec<usize>) {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    let (mut pairs, mut triples) = (Vec::new(), Vec::new());
    for (count, &high) in ids.iter().enumerate() {
        for (lower, &middle) in ids[..count].iter().enumerate() {
            pairs.push(pair_index(middle, high));
            triples.extend(ids[..lower].iter().map(|&low| triple_index(low, middle, high)));
        }
    }
    (pairs, triples)
}

impl Coverage {
    pub fn new(conditions: usize, shard: (usize, usize)) -> Self {
        Self {
            pairs: vec![false; pair_index(0, conditions)],
            triples: vec![false; triple_index(0, 0, conditions)],
            shard,
        }
    }

    /// Returns whether that covered anything new.
    pub fn add(&mut self, ids: &[Id]) -> bool {
        let (pairs, triples) = tuples(ids);
        let is_new = pairs.iter().any(|&pair| !self.pairs[pair]) || triples.iter().any(|&triple| !self.triples[triple]);
        pairs.into_iter().for_each(|pair| self.pairs[pair] = true);
        triples.into_iter().for_each(|triple| self.triples[triple] = true);
        is_new
    }

    /// How many of this shard's pairs, and of its triples, a launch would be the first to cover.
    pub fn gain(&self, ids: &[Id]) -> (usize, usize) {
        let (pairs, triples) = tuples(ids);
        let (own, shards) = self.shard;
        let count = |places: Vec<usize>, covered: &[bool]| {
            places.into_iter().filter(|&place| !covered[place] && place % shards == own).count()
        };
        (count(pairs, &self.pairs), count(triples, &self.triples))
    }

    /// Over the tuples of `ids`, which ascend, in which no two conditions conflict.
    pub fn figures(&self, vocabulary: &Vocabulary, ids: &[Id]) -> Figures {
        let mut figures = Figures::default();
        for (count, &high) in ids.iter().enumerate() {
            let lower: Vec<_> =
                ids[..count].iter().copied().filter(|&id| vocabulary.are_compatible(id, high)).collect();
            for (position, &middle) in lower.iter().enumerate() {
                figures.pairs.record(self.pairs[pair_index(middle, high)]);
                for &low in lower[..position].iter().filter(|&&low| vocabulary.are_compatible(low, middle)) {
                    figures.triples.record(self.triples[triple_index(low, middle, high)]);
                }
            }
        }
        figures
    }
}
