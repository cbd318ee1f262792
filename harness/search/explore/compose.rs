//! From a list of conditions to the scenario that has them all.

use super::condition::{Condition, Stage};
use super::property::Property;
use super::vocabulary::{Id, Vocabulary};
use crate::trial::model::{Program, Step};
use crate::trial::scenario::{Racy, Scenario};
use latchrig_base::values::{Name, Share};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU32;
use std::sync::LazyLock;

const PARK: &str = "rig.park()";
/// The catalog's ceilings for reading a thread that moves: once, and under a sampler.
const RACY_ONCE: Racy = Racy { wrong: Share(0.02), error: Share(0.05) };
const RACY_SAMPLER: Racy = Racy { wrong: Share(0.005), error: Share(0.15) };
const ATTACHES_FOR_A_RATE: u32 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Judging {
    /// One attach, which must be right.
    #[default]
    EachAnswer,
    /// Many attaches, of which a few may go wrong, as in the catalog's `racy` scenarios.
    ByRate,
}

/// `ids` must be valid.
pub fn scenario(vocabulary: &Vocabulary, ids: &[Id], judging: Judging) -> Scenario {
    let mut scenario = Scenario { name: Name("explored".into()), ..Scenario::default() };
    for &id in ids {
        add_settings(&mut scenario, &vocabulary[id].scenario);
    }
    scenario.program = Program::Steps(steps(vocabulary, ids));
    let is_in_motion =
        vocabulary.any_has(ids, Property::StartsMovingThreads) || vocabulary.any_has(ids, Property::SendsSignals);
    let has_sampler = vocabulary.any_has(ids, Property::StartsSampler);
    scenario.attaches = NonZeroU32::new(1);
    if has_sampler && is_in_motion {
        scenario.racy = Some(RACY_SAMPLER);
    } else if judging == Judging::ByRate && !has_sampler {
        scenario.racy = Some(RACY_ONCE);
        scenario.attaches = NonZeroU32::new(ATTACHES_FOR_A_RATE);
    }
    scenario
}

fn add_settings(whole: &mut Scenario, part: &Scenario) {
    fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, items: &[T]) {
        let new: Vec<_> = items.iter().filter(|item| !list.contains(item)).cloned().collect();
        list.extend(new);
    }
    whole.build = whole.build.or(part.build);
    whole.env.extend(part.env.clone());
    whole.python_args.extend(part.python_args.clone());
    whole.unprivileged |= part.unprivileged;
    whole.confined |= part.confined;
    add_new(&mut whole.checks, &part.checks);

    let all = &mut whole.requires;
    let own = &part.requires;
    all.os = all.os.or(own.os);
    all.root |= own.root;
    all.python = match (all.python.take(), &own.python) {
        (Some(one), Some(other)) if one != *other => format!("{one},{other}").parse().ok().or(Some(one)),
        (one, other) => one.or(other.clone()),
    };
    add_new(&mut all.packages, &own.packages);
    add_new(&mut all.programs, &own.programs);
    add_new(&mut all.libraries, &own.libraries);
    add_new(&mut all.traits, &own.traits);
    add_new(&mut all.without, &own.without);
}

fn steps(vocabulary: &Vocabulary, ids: &[Id]) -> Vec<Step> {
    let mut staged: Vec<(Stage, Step)> = Vec::new();
    for condition in ids.iter().map(|&id| &vocabulary[id]) {
        let steps = condition.scenario.steps();
        // The steps that lead up to a shape are ordinary ones.
        let (stage, ordinary) = match condition.stage {
            _ if !condition.has(Property::IsShape) => (condition.stage, steps),
            Stage::Shapes => (Stage::Setup, &steps[..steps.len() - 1]),
            stage => (stage, &steps[..steps.len() - 1]),
        };
        staged.extend(ordinary.iter().map(|step| (stage, step.clone())));
    }
    let conditions = |ids: Vec<Id>| Vec::from_iter(ids.into_iter().map(|id| &vocabulary[id]));
    let (main, other) = vocabulary.stacks(ids);
    if let Some(shapes) = other {
        staged.extend(in_a_thread(&conditions(shapes)).into_iter().map(|step| (Stage::Shapes, step)));
    }
    staged.extend(in_the_main_thread(&conditions(main)).into_iter().map(|step| (Stage::End, step)));
    staged.sort_by_key(|&(stage, _)| stage);
    staged.into_iter().map(|(_, step)| step).collect()
}

/// The outermost shape runs as it was written, so that a scenario with one shape is the one that it came from.
fn in_the_main_thread(shapes: &[&Condition]) -> Vec<Step> {
    let Some((outermost, inner)) = shapes.split_first() else { return Vec::new() };
    let (mut steps, call) = define(inner, PARK);
    steps.push(Step::Exec { code: leading_to(outermost, &call) });
    steps
}

fn in_a_thread(shapes: &[&Condition]) -> Vec<Step> {
    let (mut steps, call) = define(shapes, "rig.sleep_here()");
    steps.push(Step::Exec { code: format!("rig.thread(lambda: {call}, \"nested\")\n") });
    steps
}

/// A function for each shape, which calls the next, and the call that enters the first. The last one calls `leaf`.
fn define(shapes: &[&Condition], leaf: &str) -> (Vec<Step>, String) {
    /// Inside a function, such a statement would define its names where nothing finds them.
    static BARE_EXEC: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?m)^(exec\(compile\(.*"exec"\))\)$"#).expect("the pattern is fixed"));
    let mut steps = Vec::new();
    let mut call = leaf.to_owned();
    for shape in shapes.iter().rev() {
        let name = format!("run_{}", shape.name().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"));
        let code = leading_to(shape, &call);
        let indent = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("    {line}\n") };
        let body: String = BARE_EXEC.replace_all(&code, "$1, globals())").lines().map(indent).collect();
        steps.push(Step::Exec { code: format!("def {name}():\n{body}") });
        call = format!("{name}()");
    }
    (steps, call)
}

/// A shape's code, with `call` where it parked.
fn leading_to(shape: &Condition, call: &str) -> String {
    let Some(Step::Exec { code }) = shape.scenario.steps().last() else { return String::new() };
    // Code that imports the rig for itself parks in a module of its own.
    let is_out_of_reach = code.contains("import latchrig_target") && !call.starts_with("rig.");
    let module = if is_out_of_reach { "__import__('__main__')." } else { "" };
    code.replace(PARK, &format!("{module}{call}"))
}
