//! A condition: one thing that a generated scenario can have or lack, taken from a small scenario by rule.

use super::property::{self, Properties, Property};
use crate::trial::interpreter::{Build, Trait};
use crate::trial::model::{Claim, Effect, Need, Program, Step};
use crate::trial::scenario::Scenario;

/// The condition after which shapes run in a thread of their own.
pub const IN_A_THREAD: &str = "in-a-thread";

#[derive(Clone, Debug)]
pub struct Condition {
    /// Its steps and settings. A tag that names another condition says that this one includes it.
    pub scenario: Scenario,
    pub properties: Properties,
    pub stage: Stage,
    pub frequency: Frequency,
}

/// Where a condition's steps go. Within a stage any order will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// A relaunch discards what came before it.
    Relaunch,
    LastRelaunch,
    Setup,
    /// A process with a second interpreter cannot fork.
    Interpreters,
    /// The earlier stages need the interpreter's files.
    Damage,
    Shapes,
    /// A moving thread makes every later step wait for the GIL.
    MovingThreads,
    LossOfFiles,
    Checkpoint,
    End,
}

/// How often a condition is used, which follows from what it costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frequency {
    Often,
    Usual,
    Seldom,
    /// It compiles something, loads a package or is large.
    Rarely,
    /// Its build may take minutes to make.
    OnlyInLongRuns,
}

impl Frequency {
    /// The share of the launches of middling size that have it.
    pub fn share(self) -> f64 {
        match self {
            Self::Often => 0.3,
            Self::Usual => 0.14,
            Self::Seldom => 0.05,
            Self::Rarely | Self::OnlyInLongRuns => 0.006,
        }
    }

    /// Roughly what it adds to a launch, where an empty launch costs 20.
    pub fn cost(self) -> f64 {
        match self {
            Self::Often | Self::Usual => 1.0,
            Self::Seldom => 4.0,
            Self::Rarely | Self::OnlyInLongRuns => 40.0,
        }
    }
}

impl Condition {
    /// For a scenario that was written to be a condition.
    pub fn new(scenario: Scenario) -> Self {
        let mut properties = property::of_scenario(&scenario);
        if scenario.name.0 == IN_A_THREAD {
            properties.insert(Property::StartsThreads);
        }
        Self {
            stage: stage(&scenario, &properties),
            frequency: frequency(&scenario, &properties),
            properties,
            scenario,
        }
    }

    /// What a scenario of the catalog adds to the typed steps: its code and its settings. `None` if it has neither, or
    /// if what it does cannot be a part of something larger.
    pub fn harvest(scenario: &Scenario) -> Option<Self> {
        let Program::Steps(steps) = &scenario.program else { return None };
        let has_code = steps.iter().any(|step| matches!(step, Step::Exec { .. } | Step::Busy { .. }));
        let has_settings = !(scenario.env.is_empty() && scenario.python_args.is_empty());
        let is_about_time = scenario.profile_terms().is_some_and(|profile| !profile.is_optional);
        let stands_alone = scenario.expect.is_some() || scenario.debugger.is_some() || is_about_time;
        if stands_alone || scenario.has_tag("heavy") || !(has_code || has_settings) {
            return None;
        }
        // The search chooses when to attach. A sampler stays only if the scenario goes on to do something under it.
        let is_kept = |(index, step): &(usize, &Step)| match step {
            Step::KeepAttached { .. } => index + 1 < steps.len(),
            Step::MeasureProfile { .. } => false,
            _ => !step.is_checkpoint(),
        };
        let mut part = scenario.clone();
        part.program = Program::Steps(steps.iter().enumerate().filter(is_kept).map(|(_, step)| step.clone()).collect());
        let has_sampler = part.has_effect(Effect::StartsSampler);
        part.checks.retain(|&claim| claim == Claim::Subprocesses && has_sampler);
        Some(Self::new(part))
    }

    pub fn name(&self) -> &str {
        &self.scenario.name.0
    }

    pub fn has(&self, property: Property) -> bool {
        self.properties.contains(&property)
    }

    /// Whether all that it does shows in the target's state, so that any other condition with that state includes it.
    pub fn is_basic(&self) -> bool {
        self.scenario.has_tag("basic")
    }

    pub fn declares_to_include(&self, other: &Self) -> bool {
        self.scenario.tags.iter().any(|tag| tag == other.name())
    }

    /// What another condition must bring about for this one.
    pub fn needs(&self) -> impl Iterator<Item = Property> {
        let needs_copy = self.scenario.has_need(Need::After(Effect::CopiesInterpreter));
        let needs_shared = self.scenario.requires.traits.contains(&Trait::Shared);
        let needs = [(Property::CopiesInterpreter, needs_copy), (Property::SharedRuntime, needs_shared)];
        needs.into_iter().filter_map(|(property, is_needed)| (is_needed && !self.has(property)).then_some(property))
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        let ours = &self.scenario;
        let theirs = &other.scenario;
        // Such as a JVM, which starts only once.
        let share_a_package = ours.requires.packages.iter().any(|package| theirs.requires.packages.contains(package));
        let disagree = ours.env.iter().any(|(name, value)| theirs.env.get(name).is_some_and(|other| other != value));
        share_a_package || disagree || property::are_in_conflict(&self.properties, &other.properties)
    }

    /// Whether the two make a target do the same.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let ours = &self.scenario;
        let theirs = &other.scenario;
        (&ours.program, &ours.env, &ours.python_args, ours.build)
            == (&theirs.program, &theirs.env, &theirs.python_args, theirs.build)
    }
}

fn stage(scenario: &Scenario, properties: &Properties) -> Stage {
    const BY_PROPERTY: [(Property, Stage); 9] = [
        (Property::RelaunchesLast, Stage::LastRelaunch),
        (Property::Relaunches, Stage::Relaunch),
        (Property::IsShape, Stage::Shapes),
        (Property::EndsMainThread, Stage::End),
        (Property::StartsSampler, Stage::Checkpoint),
        (Property::LosesFiles, Stage::LossOfFiles),
        (Property::StartsMovingThreads, Stage::MovingThreads),
        (Property::DamagesInterpreter, Stage::Damage),
        (Property::StartsInterpreter, Stage::Interpreters),
    ];
    if scenario.has_tag("anywhere") {
        return Stage::Setup;
    }
    match BY_PROPERTY.iter().find(|(property, _)| properties.contains(property)) {
        Some(&(_, stage)) => stage,
        None if scenario.name.0 == IN_A_THREAD => Stage::Shapes,
        None if scenario.steps().iter().any(Step::is_checkpoint) => Stage::Checkpoint,
        None => Stage::Setup,
    }
}

fn frequency(scenario: &Scenario, properties: &Properties) -> Frequency {
    const SLOW: [Property; 7] = [
        Property::StartsMovingThreads,
        Property::StartsProcesses,
        Property::StartsInterpreter,
        Property::StartsSampler,
        Property::LosesFiles,
        Property::EndsMainThread,
        Property::Finalizes,
    ];
    let by_tag = [("often", Frequency::Often), ("usual", Frequency::Usual), ("seldom", Frequency::Seldom)];
    if let Some(&(_, frequency)) = by_tag.iter().find(|(tag, _)| scenario.has_tag(tag)) {
        return frequency;
    }
    let requires = &scenario.requires;
    let needs_supplies = !(requires.packages.is_empty() && requires.programs.is_empty());
    // An author sets these for a scenario that is large, slow or racy. A control mostly leaves nothing behind.
    let is_large = scenario.attaches.is_some() || scenario.timeout.is_some() || scenario.racy.is_some();
    let is_of_scale = scenario.has_tag("scale") || scenario.has_tag("control");
    if !matches!(scenario.build, None | Some(Build::Shared | Build::Embedded)) {
        Frequency::OnlyInLongRuns
    } else if needs_supplies || is_large || is_of_scale || !scenario.python_args.is_empty() {
        Frequency::Rarely
    } else if SLOW.iter().any(|property| properties.contains(property)) {
        Frequency::Seldom
    } else {
        Frequency::Usual
    }
}
