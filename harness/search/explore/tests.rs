//! What can be said of generated scenarios without launching one.

use super::compose::{self, Judging};
use super::coverage::Coverage;
use super::generator::Generator;
use super::knowledge::{Knowledge, Probe, Trigger};
use super::known::covers;
use super::state::TargetState;
use super::vocabulary::{self, Filter, Id, Vocabulary};
use crate::trial::model::step::{KINDS, Step};
use crate::trial::scenario::{Scenario, catalog};
use fastrand::Rng;
use latchrig_base::yaml::{self, Document};
use rstest::rstest;
use std::collections::BTreeSet;
use std::sync::LazyLock;

static CATALOG: LazyLock<Vec<Scenario>> = LazyLock::new(|| catalog::select(&[], &[]).unwrap());
static VOCABULARY: LazyLock<Vocabulary> =
    LazyLock::new(|| Vocabulary::new(vocabulary::conditions(&CATALOG, &Filter::default()).unwrap(), false));

fn parse(text: &str) -> Scenario {
    Scenario::parse(&Document::new("test".into(), text), &|| Ok(".".into())).unwrap().remove(0)
}

fn ids(names: &[&str]) -> Vec<Id> {
    names.iter().map(|name| VOCABULARY.find(name).unwrap()).collect()
}

/// Every condition is usable, and those that are named start so many threads.
fn probes(threads: &[(&str, u64)]) -> Vec<Probe> {
    let mut probes = vec![Probe::Usable(TargetState::default()); VOCABULARY.conditions.len()];
    for &(name, threads) in threads {
        probes[VOCABULARY.find(name).unwrap()] = Probe::Usable(TargetState { threads, ..TargetState::default() });
    }
    probes
}

fn generated(knowledge: Knowledge, avoided: Vec<&Trigger>, how_many: u64) -> Vec<Vec<Id>> {
    let coverage = Coverage::new(VOCABULARY.conditions.len(), (0, 1));
    let generator = Generator::new(knowledge, &coverage, avoided, &[]);
    (0..how_many).map(|seed| generator.generate(&[], &mut Rng::with_seed(seed))).collect()
}

#[test]
fn each_condition_has_its_own_name_and_makes_a_valid_scenario() {
    for id in VOCABULARY.ids() {
        let name = VOCABULARY[id].name();
        assert_eq!(VOCABULARY.find(name), Some(id), "{name}");
        let alone = VOCABULARY.alone(id).unwrap_or_else(|| panic!("nothing meets the needs of {name}"));
        assert!(compose::scenario(&VOCABULARY, &alone, Judging::EachAnswer).check().is_ok(), "{name}");
    }
}

#[test]
fn a_built_in_condition_s_tag_is_a_keyword_or_another_condition() {
    for condition in vocabulary::conditions(&[], &Filter::default()).unwrap() {
        for tag in &condition.scenario.tags {
            let is_keyword = ["basic", "often", "usual", "seldom", "anywhere"].contains(&tag.as_str());
            assert!(is_keyword || VOCABULARY.find(tag).is_some(), "{}: {tag}", condition.name());
        }
    }
}

#[test]
fn every_kind_of_step_and_the_code_of_the_catalog_are_reachable() {
    let steps: Vec<&Step> = VOCABULARY.conditions.iter().flat_map(|condition| condition.scenario.steps()).collect();
    let used: BTreeSet<_> = steps.iter().map(|step| step.kind().name).collect();
    let unused: Vec<_> = KINDS.iter().map(|kind| kind.name).filter(|name| !used.contains(name)).collect();
    assert_eq!(unused, ["measure_profile"]);

    let stands_alone = |scenario: &&Scenario| {
        scenario.expect.is_some() || ["dap", "heavy", "profile"].iter().any(|tag| scenario.has_tag(tag))
    };
    for scenario in CATALOG.iter().filter(|scenario| !stands_alone(scenario)) {
        for code in scenario.steps().iter().filter(|step| matches!(step, Step::Exec { .. })) {
            assert!(steps.contains(&code), "{}", scenario.name);
        }
    }
}

#[test]
fn a_generated_scenario_is_valid_and_survives_being_written() {
    let probes = probes(&[]);
    for ids in generated(Knowledge { vocabulary: &VOCABULARY, probes: &probes }, Vec::new(), 100) {
        assert!(VOCABULARY.is_valid(&ids), "{:?}", VOCABULARY.names(&ids));
        let scenario = compose::scenario(&VOCABULARY, &ids, Judging::EachAnswer);
        assert_eq!(parse(&yaml::to_string(&scenario).unwrap()).steps(), scenario.steps());
    }
}

#[rstest]
#[case("other-user", "relaunch-by-user-namespace")]
#[case("jit-enabled", "perf-trampoline")]
fn conditions_that_fail_together_are_never_combined(#[case] one: &str, #[case] other: &str) {
    let pair = ids(&[one, other]);
    assert!(!VOCABULARY.are_compatible(pair[0], pair[1]));
}

#[test]
fn a_cause_is_steered_round_however_it_would_come_about() {
    let probes = probes(&[("one-thread", 1), ("in-a-thread", 1), ("9-threads", 9)]);
    let knowledge = Knowledge { vocabulary: &VOCABULARY, probes: &probes };
    let lowered = TargetState { threads: 2, ..TargetState::default() };
    let cause = knowledge.cause(&ids(&["9-threads", "page-of-runtime-below"]), Some(&lowered));
    let has_all = |list: &[Id], names: &[&str]| ids(names).iter().all(|id| list.contains(id));
    let meets_it = |list: &Vec<Id>| {
        let has_two_threads = has_all(list, &["9-threads"]) || has_all(list, &["one-thread", "in-a-thread"]);
        has_two_threads && has_all(list, &["page-of-runtime-below"])
    };
    assert!(generated(knowledge, Vec::new(), 60).iter().any(meets_it));
    let steered = generated(knowledge, vec![&cause], 60);
    assert!(!steered.iter().any(meets_it));
    assert!(steered.iter().any(|list| has_all(list, &["one-thread", "page-of-runtime-below"])));
}

#[test]
fn shards_divide_the_tuples_among_them() {
    let all: Vec<Id> = (0..10).collect();
    let gains = [0, 1, 2].map(|shard| Coverage::new(10, (shard, 3)).gain(&all));
    assert_eq!(gains, [(15, 40); 3]);

    let mut coverage = Coverage::new(10, (0, 1));
    assert!(coverage.add(&[7, 2, 4, 9]));
    assert!(!coverage.add(&[2, 9, 7]));
    assert_eq!(coverage.gain(&all), (45 - 6, 120 - 4));
}

#[rstest]
#[case("steps: [{import: json}, {threads: 8}]", "steps: [threads: 3]", true)]
#[case("steps: [threads: 2]", "steps: [threads: 3]", false)]
#[case("steps: [threads: 3]", "steps: [{threads: 3}, {import: json}]", false)]
#[case("steps: [map_page: {of: executable, at: below}]", "steps: [map_page: {of: runtime, at: below}]", true)]
#[case("steps: [map_page: {of: runtime, at: above}]", "steps: [map_page: {of: runtime, at: below}]", false)]
#[case("steps: [threads]", "build: shared\nsteps: [threads]", false)]
#[case("expect: error\nsteps: [threads]", "steps: [threads]", false)]
fn a_scenario_covers_only_a_cause_that_it_has_in_full(#[case] written: &str, #[case] cause: &str, #[case] does: bool) {
    let [written, cause] = [written, cause].map(|text| parse(&format!("name: one\n{text}")));
    assert_eq!(covers(&written, &cause, false), does);
}
