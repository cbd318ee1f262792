//! What chaos does to one launch: plain data, drawn from the launch's seed.

use crate::trial::scenario::Scenario;
use latchrig_base::text::count;
use latchrig_base::values::{is_default, word};
use latchrig_inspect::os::placement::{self, Layout};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::num::{NonZeroU8, NonZeroU16, NonZeroUsize};

const HASH_SEED: &str = "PYTHONHASHSEED";

/// Where a launch gets its choices.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Chaos {
    #[default]
    Off,
    FromSeed,
    /// Those of a bundle. The launch's seed still decides which calls are paused at.
    Fixed(Choices),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    SwitchInterval,
    Yields,
    Delays,
    Starvation,
    Cores,
    HashSeed,
    Layout,
    ShuffledHeap,
}

/// A field is absent if its kind was left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Choices {
    #[serde(skip_serializing_if = "is_default")]
    pub switch_interval_us: Option<NonZeroU16>,
    /// Of calls and returns, at which a thread lets another run.
    #[serde(skip_serializing_if = "is_default")]
    pub yield_percent: Option<NonZeroU8>,
    #[serde(skip_serializing_if = "is_default")]
    pub delays: Option<Delays>,
    /// Its share is of threads and processes.
    #[serde(skip_serializing_if = "is_default")]
    pub starvation: Option<Pauses>,
    #[serde(skip_serializing_if = "is_default")]
    pub cores: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "is_default")]
    pub hash_seed: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub layout: Option<Layout>,
    /// Whether small objects get their addresses in a random order.
    #[serde(skip_serializing_if = "is_default")]
    pub shuffled_heap: bool,
    /// Whether the program's own timeouts leave out the time that chaos costs it. It is never drawn.
    #[serde(skip_serializing_if = "is_default")]
    pub patient: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Delays {
    /// Its share is of the calls and returns that a thread makes for the first time.
    #[serde(flatten)]
    pub pauses: Pauses,
    /// Whether the first process's main thread is delayed only in coroutines.
    #[serde(default)]
    pub spares_main_thread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Pauses {
    pub percent: NonZeroU8,
    pub longest_ms: NonZeroU8,
}

impl Chaos {
    /// The choices of one launch, less those that this system cannot make or that the user has made already.
    pub fn choices(self, seed: u64, scenario: &Scenario) -> Option<Choices> {
        let mut choices = match self {
            Self::Off => return None,
            Self::FromSeed => Choices::draw(seed),
            Self::Fixed(choices) => choices,
        };
        // Steps and scripts get their hash seed from the launch's seed, with or without chaos.
        if !scenario.is_command() || scenario.env.contains_key(HASH_SEED) || std::env::var_os(HASH_SEED).is_some() {
            choices.hash_seed = None;
        }
        choices.cores = choices.cores.filter(|cores| cores.get() < placement::cores_to_choose_from());
        choices.layout = choices.layout.filter(|_| placement::can_choose_layout());
        Some(choices)
    }
}

impl From<Option<Choices>> for Chaos {
    fn from(choices: Option<Choices>) -> Self {
        choices.map_or(Self::Off, Self::Fixed)
    }
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::SwitchInterval,
        Self::Yields,
        Self::Delays,
        Self::Starvation,
        Self::Cores,
        Self::HashSeed,
        Self::Layout,
        Self::ShuffledHeap,
    ];
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&word(self))
    }
}

/// One of `values` with this probability, and otherwise none.
fn perhaps<T: Copy>(random: &mut fastrand::Rng, probability: f64, values: &[T]) -> Option<T> {
    let value = random.choice(values).copied();
    value.filter(|_| random.f64() < probability)
}

impl Pauses {
    fn draw(random: &mut fastrand::Rng, probability: f64, percents: &[u8], lengths: &[u8]) -> Option<Self> {
        let percent = perhaps(random, probability, percents);
        let longest_ms = *random.choice(lengths)?;
        Some(Self { percent: NonZeroU8::new(percent?)?, longest_ms: NonZeroU8::new(longest_ms)? })
    }
}

impl Choices {
    /// Each kind is left out of some launches, since one kind can hide the race that another would show.
    fn draw(seed: u64) -> Self {
        let random = &mut fastrand::Rng::with_seed(seed);
        Self {
            switch_interval_us: perhaps(random, 0.6, &[1, 10, 100]).and_then(NonZeroU16::new),
            yield_percent: perhaps(random, 0.5, &[2, 10, 30]).and_then(NonZeroU8::new),
            delays: Pauses::draw(random, 0.85, &[15, 30, 50], &[3, 10, 20, 30])
                .map(|pauses| Delays { pauses, spares_main_thread: random.bool() }),
            starvation: Pauses::draw(random, 0.5, &[30, 50], &[10, 20, 40]),
            cores: perhaps(random, 0.25, &[1, 1, 2]).and_then(NonZeroUsize::new),
            // Python would pick a random one anyway, and only one that we picked can be replayed. 0 is not random.
            hash_seed: Some(random.u32(1..)),
            layout: perhaps(random, 0.3, &[Layout::Fixed, Layout::BottomUp]),
            shuffled_heap: random.bool(),
            patient: false,
        }
    }

    pub fn has_pauses(&self) -> bool {
        self.yield_percent.is_some() || self.delays.is_some() || self.starvation.is_some()
    }

    pub fn kinds(&self) -> Vec<Kind> {
        Kind::ALL.into_iter().filter(|&kind| self.describe(kind).is_some()).collect()
    }

    #[must_use]
    pub fn only(self, kinds: &[Kind]) -> Self {
        let is_kept = |kind| kinds.contains(&kind);
        Self {
            switch_interval_us: self.switch_interval_us.filter(|_| is_kept(Kind::SwitchInterval)),
            yield_percent: self.yield_percent.filter(|_| is_kept(Kind::Yields)),
            delays: self.delays.filter(|_| is_kept(Kind::Delays)),
            starvation: self.starvation.filter(|_| is_kept(Kind::Starvation)),
            cores: self.cores.filter(|_| is_kept(Kind::Cores)),
            hash_seed: self.hash_seed.filter(|_| is_kept(Kind::HashSeed)),
            layout: self.layout.filter(|_| is_kept(Kind::Layout)),
            shuffled_heap: self.shuffled_heap && is_kept(Kind::ShuffledHeap),
            patient: self.patient,
        }
    }

    /// A phrase for each choice, such as `a switch interval of 10 µs`.
    pub fn descriptions(&self) -> Vec<String> {
        Kind::ALL.into_iter().filter_map(|kind| self.describe(kind)).collect()
    }

    fn describe(&self, kind: Kind) -> Option<String> {
        Some(match kind {
            Kind::SwitchInterval => format!("a switch interval of {} µs", self.switch_interval_us?),
            Kind::Yields => format!("yields at {}% of calls", self.yield_percent?),
            Kind::Delays => {
                let Delays { pauses: Pauses { percent, longest_ms }, spares_main_thread } = self.delays?;
                let place = if spares_main_thread { " in workers and coroutines" } else { "" };
                format!("delays of up to {longest_ms} ms at {percent}% of new calls{place}")
            }
            Kind::Starvation => {
                let Pauses { percent, longest_ms } = self.starvation?;
                format!("{percent}% of threads and processes starved for up to {longest_ms} ms at a time")
            }
            Kind::Cores => format!("only {}", count(self.cores?.get() as u64, "core")),
            Kind::HashSeed => format!("{HASH_SEED}={}", self.hash_seed?),
            Kind::Layout => match self.layout? {
                Layout::Fixed => "no address-space randomization".into(),
                Layout::BottomUp => "mappings placed from low addresses upwards".into(),
            },
            Kind::ShuffledHeap => self.shuffled_heap.then_some("small objects at shuffled addresses")?.into(),
        })
    }

    /// What the hook in each Python reads, less the seed. `None` if it has nothing to do.
    pub fn hook_words(&self) -> Option<String> {
        let pauses = |name, Pauses { percent, longest_ms }| format!("{name}_percent={percent} {name}_ms={longest_ms}");
        let words = [
            self.switch_interval_us.map(|interval| format!("switch_interval_us={interval}")),
            self.yield_percent.map(|percent| format!("yield_percent={percent}")),
            self.delays.map(|delays| pauses("delay", delays.pauses)),
            self.delays.filter(|delays| delays.spares_main_thread).map(|_| "spares_main_thread=1".into()),
            self.starvation.map(|starvation| pauses("starve", starvation)),
            self.shuffled_heap.then(|| "shuffled_heap=1".into()),
            (self.patient && self.has_pauses()).then(|| "patient=1".into()),
        ];
        let words: Vec<_> = words.into_iter().flatten().collect();
        (!words.is_empty()).then(|| words.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_but_the_hash_seed_is_in_some_launches_and_not_in_others() {
        let launches: Vec<_> = (0..100).map(|seed| Choices::draw(seed).kinds()).collect();
        for kind in Kind::ALL {
            let with = launches.iter().filter(|kinds| kinds.contains(&kind)).count();
            assert!(if kind == Kind::HashSeed { with == 100 } else { (10..=90).contains(&with) }, "{kind}: {with}");
        }
    }

    #[test]
    fn choices_survive_a_bundle_and_can_be_taken_apart() {
        for choices in (0..100).map(Choices::draw) {
            assert_eq!(serde_json::from_value::<Choices>(serde_json::json!(choices)).unwrap(), choices);
            assert_eq!(choices.only(&Kind::ALL), choices);
            choices.kinds().into_iter().for_each(|kind| assert_eq!(choices.only(&[kind]).kinds(), [kind]));
        }
    }

    #[test]
    fn a_pause_without_a_length_is_refused() {
        assert!(serde_json::from_str::<Choices>(r#"{"delays": {"percent": 10, "longest_ms": 0}}"#).is_err());
    }
}
