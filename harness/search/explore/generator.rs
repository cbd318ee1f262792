//! Chooses the conditions of the next launch. It is pure: the same knowledge and random numbers give the same choice.
//!
//! A launch with n conditions covers about n³/6 triples for little more than the price of one, so most launches are
//! large. Each leaves a random part of the conditions out, since one condition may hide what another would show.

use super::condition::{Frequency, IN_A_THREAD};
use super::coverage::Coverage;
use super::knowledge::{Knowledge, Trigger};
use super::property::Property;
use super::vocabulary::Id;
use fastrand::Rng;

// These numbers were chosen by hand. `ci/bench/explore.py` measures how soon a planted fault is found with them.

/// Each condition's share is multiplied by one of these, for a whole launch.
const DENSITIES: [f64; 8] = [0.25, 0.6, 1.0, 1.0, 1.4, 1.4, 1.8, 2.2];
/// The best of this many candidates is launched.
const CANDIDATES: usize = 4;
/// A new pair is worth this many new triples, about as many as 90 conditions have for each pair: (90 - 2) / 3.
const WORTH_OF_A_PAIR: f64 = 30.0;
const COST_OF_A_LAUNCH: f64 = 20.0;
/// How many random tuples are looked at to find one that is not covered.
const AIMS: usize = 40;
/// The share of the launches that vary one which reached a new state.
const VARIATIONS: f64 = 0.2;
/// The share of its conditions that such a launch keeps.
const INHERITED: f64 = 0.7;

pub struct Generator<'a> {
    knowledge: Knowledge<'a>,
    coverage: &'a Coverage,
    avoided: Vec<&'a Trigger>,
    /// The conditions of the launches that reached a new state.
    promising: &'a [Vec<Id>],
    /// The conditions that can run, and are no cause by themselves. They ascend.
    pub open: Vec<Id>,
}

impl<'a> Generator<'a> {
    pub fn new(
        knowledge: Knowledge<'a>,
        coverage: &'a Coverage,
        avoided: Vec<&'a Trigger>,
        promising: &'a [Vec<Id>],
    ) -> Self {
        let mut generator = Self { knowledge, coverage, avoided, promising, open: Vec::new() };
        let is_open = |&id: &Id| knowledge.state_of(id).is_some() && !generator.meets_a_cause(&[id]);
        generator.open = knowledge.vocabulary.ids().filter(is_open).collect();
        generator
    }

    /// A valid list that has no cause which is to be avoided. It has those of `start` that fit.
    pub fn generate(&self, start: &[Id], random: &mut Rng) -> Vec<Id> {
        let density = DENSITIES[random.usize(..DENSITIES.len())];
        let parent = random.choice(self.promising).filter(|_| random.f64() < VARIATIONS);
        let candidate = |_| {
            let mut wanted = start.to_vec();
            wanted.extend(self.aim(random));
            wanted.extend(parent.into_iter().flatten().filter(|_| random.f64() < INHERITED));
            let density = if parent.is_some() { density / 2.0 } else { density };
            let mut others: Vec<_> =
                self.open.iter().copied().filter(|&id| random.f64() < self.share(id) * density).collect();
            random.shuffle(&mut others);
            wanted.extend(others);
            let ids = self.assemble(&wanted, random);
            (self.worth(&ids), ids)
        };
        let best = (0..CANDIDATES).map(candidate).max_by(|one, other| one.0.total_cmp(&other.0));
        best.map(|(_, ids)| ids).unwrap_or_default()
    }

    fn frequency(&self, id: Id) -> Frequency {
        self.knowledge.vocabulary[id].frequency
    }

    fn share(&self, id: Id) -> f64 {
        self.frequency(id).share()
    }

    fn worth(&self, ids: &[Id]) -> f64 {
        let (pairs, triples) = self.coverage.gain(ids);
        let cost: f64 = ids.iter().map(|&id| self.frequency(id).cost()).sum();
        (pairs as f64 * WORTH_OF_A_PAIR + triples as f64) / (COST_OF_A_LAUNCH + cost)
    }

    /// A pair that is not covered, or once those are hard to find, a triple. Cheap conditions are likelier.
    fn aim(&self, random: &mut Rng) -> Vec<Id> {
        let total: f64 = self.open.iter().map(|&id| self.share(id)).sum();
        let mut draw = || {
            let mut left = random.f64() * total;
            self.open.iter().copied().find(|&id| {
                left -= self.share(id);
                left <= 0.0
            })
        };
        let vocabulary = self.knowledge.vocabulary;
        for size in [2; AIMS].into_iter().chain([3; AIMS]) {
            let tuple: Vec<_> = (0..size).filter_map(|_| draw()).collect();
            let fits =
                |(index, &id): (usize, &Id)| tuple[..index].iter().all(|&other| vocabulary.are_compatible(id, other));
            if tuple.iter().enumerate().all(fits) && self.coverage.gain(&tuple) != (0, 0) && !self.meets_a_cause(&tuple)
            {
                return tuple;
            }
        }
        Vec::new()
    }

    /// Takes each wanted condition that fits with those before it, and puts the result in a random order.
    fn assemble(&self, wanted: &[Id], random: &mut Rng) -> Vec<Id> {
        let vocabulary = self.knowledge.vocabulary;
        let mut ids = Vec::new();
        for &id in wanted {
            let before = ids.len();
            if !self.add(id, &mut ids, random) || self.meets_a_cause(&ids) {
                ids.truncate(before);
            }
        }
        random.shuffle(&mut ids);
        // Shapes go to the other thread if the main one is needed for something else, or would run them slowly.
        if let Some(position) = ids.iter().position(|&id| vocabulary[id].name() == IN_A_THREAD)
            && ids.iter().any(|&id| self.occupies_main_thread(id))
        {
            ids.swap(0, position);
        }
        // Without that thread there is no place for them.
        while !vocabulary.is_valid(&ids)
            && let Some(shape) = vocabulary.stacks(&ids).0.pop()
        {
            ids.retain(|&id| id != shape);
        }
        ids
    }

    fn occupies_main_thread(&self, id: Id) -> bool {
        let properties = [Property::LosesFiles, Property::EndsMainThread, Property::StartsMovingThreads];
        properties.into_iter().any(|property| self.knowledge.vocabulary[id].has(property))
    }

    /// Adds a condition with all that it needs. Returns whether that could be done.
    fn add(&self, id: Id, ids: &mut Vec<Id>, random: &mut Rng) -> bool {
        let vocabulary = self.knowledge.vocabulary;
        let fits = |id: Id, ids: &[Id]| ids.iter().all(|&other| vocabulary.are_compatible(id, other));
        if !fits(id, ids) {
            return false;
        }
        ids.push(id);
        for need in vocabulary.unmet_needs(id, ids) {
            let provides = |other: &Id| vocabulary[*other].has(need) && self.frequency(*other) <= Frequency::Seldom;
            let providers: Vec<_> =
                self.open.iter().copied().filter(provides).filter(|&other| fits(other, ids)).collect();
            if !random.choice(providers).is_some_and(|provider| self.add(provider, ids, random)) {
                return false;
            }
        }
        if self.occupies_main_thread(id) {
            ids.extend(vocabulary.find(IN_A_THREAD).filter(|&thread| self.open.contains(&thread) && fits(thread, ids)));
        }
        true
    }

    fn meets_a_cause(&self, ids: &[Id]) -> bool {
        self.avoided.iter().any(|cause| self.knowledge.has_cause(ids, None, cause))
    }
}
