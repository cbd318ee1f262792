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
    /// Rounded down, so that 100 means all.
    pub fn percent(self) -> u64 {
        (self.covered * 100).checked_div(self.of).unwrap_or(0)
    }
}

/// The place of a pair or a triple in the combinatorial number system. The ids must ascend.
fn pair_index(low: Id, high: Id) -> usize {
    high * high.saturating_sub(1) / 2 + low
}

fn triple_index(low: Id, middle: Id, high: Id) -> usize {
    high * high.saturating_sub(1) * high.saturating_sub(2) / 6 + pair_index(low, middle)
}

/// The place of each pair, and of each triple, in which every two conditions `fit` together.
fn tuples(ids: &[Id], fit: impl Fn(Id, Id) -> bool) -> (Vec<usize>, Vec<usize>) {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    let mut pairs = Vec::new();
    let mut triples = Vec::new();
    for (count, &high) in ids.iter().enumerate() {
        for (lower, &middle) in ids[..count].iter().enumerate().filter(|&(_, &middle)| fit(middle, high)) {
            pairs.push(pair_index(middle, high));
            let lows = ids[..lower].iter().filter(|&&low| fit(low, middle) && fit(low, high));
            triples.extend(lows.map(|&low| triple_index(low, middle, high)));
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
        let (pairs, triples) = tuples(ids, |_, _| true);
        let is_new = pairs.iter().any(|&pair| !self.pairs[pair]) || triples.iter().any(|&triple| !self.triples[triple]);
        pairs.into_iter().for_each(|pair| self.pairs[pair] = true);
        triples.into_iter().for_each(|triple| self.triples[triple] = true);
        is_new
    }

    /// How many of this shard's pairs, and of its triples, a launch would be the first to cover.
    pub fn gain(&self, ids: &[Id]) -> (usize, usize) {
        let (pairs, triples) = tuples(ids, |_, _| true);
        let (own, shards) = self.shard;
        let count = |places: Vec<usize>, covered: &[bool]| {
            places.into_iter().filter(|&place| !covered[place] && place % shards == own).count()
        };
        (count(pairs, &self.pairs), count(triples, &self.triples))
    }

    /// Over the tuples of `ids` in which no two conditions conflict.
    pub fn figures(&self, vocabulary: &Vocabulary, ids: &[Id]) -> Figures {
        let (pairs, triples) = tuples(ids, |one, other| vocabulary.are_compatible(one, other));
        let count = |places: Vec<usize>, covered: &[bool]| Covered {
            covered: places.iter().filter(|&&place| covered[place]).count() as u64,
            of: places.len() as u64,
        };
        Figures { pairs: count(pairs, &self.pairs), triples: count(triples, &self.triples) }
    }
}
