//! All the conditions of a search, and which of them can be combined.

use super::condition::{Condition, IN_A_THREAD};
use super::property::Property;
use crate::trial::scenario::Scenario;
use crate::trial::storage::cache;
use crate::trial::storage::embedded;
use latchrig_base::error::{Error, Result};
use latchrig_base::text::suggestion;
use latchrig_base::yaml::Document;

/// A condition's place in its vocabulary.
pub type Id = usize;

pub struct Vocabulary {
    pub conditions: Vec<Condition>,
    /// Whether the interpreter runs on a libpython without any other build being chosen.
    is_shared: bool,
    conflicts: Vec<Vec<bool>>,
}

/// Narrows the conditions by parts of their names.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub only: Vec<String>,
    pub skip: Vec<String>,
}

/// Those of `fixtures/conditions/`, and then what each of `catalog` adds to them.
pub fn conditions(catalog: &[Scenario], filter: &Filter) -> Result<Vec<Condition>> {
    let mut conditions: Vec<_> = written_conditions()?.into_iter().map(Condition::new).collect();
    for harvested in catalog.iter().filter_map(Condition::harvest) {
        if !conditions.iter().any(|known| known.is_same_as(&harvested)) {
            conditions.push(harvested);
        }
    }
    let names: Vec<_> = conditions.iter().map(Condition::name).collect();
    let mut parts = filter.only.iter().chain(&filter.skip);
    if let Some(part) = parts.find(|part| !names.iter().any(|name| name.contains(part.as_str()))) {
        let help = suggestion(part, &names).replace("latchrig list", "latchrig explore --list");
        return Err(Error::input(format!("no condition has `{part}` in its name")).help(help));
    }
    conditions.retain(|condition| {
        let has_any = |parts: &[String]| parts.iter().any(|part| condition.name().contains(part));
        (filter.only.is_empty() || has_any(&filter.only)) && !has_any(&filter.skip)
    });
    if conditions.is_empty() {
        return Err(Error::input("`--only` and `--skip` leave no condition to combine"));
    }
    Ok(conditions)
}

fn written_conditions() -> Result<Vec<Scenario>> {
    let mut scenarios = Vec::new();
    for (_, file) in embedded::FIXTURES.get_dir("conditions").into_iter().flat_map(embedded::documents) {
        for text in file.text.split("\n---\n") {
            let document = Document::new(file.label.clone(), &format!("{text}\n"));
            scenarios.extend(Scenario::parse(&document, &|| embedded::path("fixtures/conditions"))?);
        }
    }
    Ok(scenarios)
}

/// Stands for a condition in a journal. It changes when the condition does.
pub fn identity(condition: &Condition) -> String {
    format!("{} {}", condition.name(), cache::digest([serde_json::json!(condition.scenario).to_string()]))
}

impl Vocabulary {
    pub fn new(conditions: Vec<Condition>, is_shared: bool) -> Self {
        let row = |one: &Condition| conditions.iter().map(|other| one.conflicts_with(other)).collect();
        Self { conflicts: conditions.iter().map(row).collect(), conditions, is_shared }
    }

    pub fn ids(&self) -> std::ops::Range<Id> {
        0..self.conditions.len()
    }

    pub fn find(&self, name: &str) -> Option<Id> {
        self.conditions.iter().position(|condition| condition.name() == name)
    }

    pub fn names(&self, ids: &[Id]) -> Vec<String> {
        ids.iter().map(|&id| self[id].name().to_owned()).collect()
    }

    pub fn listed(&self, ids: &[Id]) -> String {
        if ids.is_empty() { "a target without steps".into() } else { self.names(ids).join(" + ") }
    }

    /// Whether two different conditions can be in one scenario.
    pub fn are_compatible(&self, one: Id, other: Id) -> bool {
        one != other && !self.conflicts[one][other]
    }

    pub fn any_has(&self, ids: &[Id], property: Property) -> bool {
        ids.iter().any(|&id| self[id].has(property))
    }

    /// What `id` needs that `others` do not bring about.
    pub fn unmet_needs(&self, id: Id, others: &[Id]) -> Vec<Property> {
        let is_given =
            |need: Property| (need == Property::SharedRuntime && self.is_shared) || self.any_has(others, need);
        self[id].needs().filter(|&need| !is_given(need)).collect()
    }

    /// The shapes of the main thread, and those of the other thread if there is one. Each list starts with the outermost.
    pub fn stacks(&self, ids: &[Id]) -> (Vec<Id>, Option<Vec<Id>>) {
        let mut main = Vec::new();
        let mut other: Option<Vec<Id>> = None;
        for &id in ids {
            let condition = &self[id];
            match &mut other {
                None if condition.name() == IN_A_THREAD => other = Some(Vec::new()),
                _ if !condition.has(Property::IsShape) => {}
                Some(shapes) if !condition.has(Property::NeedsMainThread) => shapes.push(id),
                _ => main.push(id),
            }
        }
        main.sort_by_key(|&id| !self[id].has(Property::ExitsProcess));
        (main, other)
    }

    /// Whether these make a scenario that runs as it should.
    pub fn is_valid(&self, ids: &[Id]) -> bool {
        let fits = |(index, &id): (usize, &Id)| {
            ids[..index].iter().all(|&earlier| self.are_compatible(earlier, id)) && self.unmet_needs(id, ids).is_empty()
        };
        let is_main_thread_taken =
            self.any_has(ids, Property::LosesFiles) || self.any_has(ids, Property::EndsMainThread);
        ids.iter().enumerate().all(fits) && (!is_main_thread_taken || self.stacks(ids).0.is_empty())
    }

    /// The smallest valid list that has `id`, with the first of the conditions that would meet each of its needs.
    pub fn alone(&self, id: Id) -> Option<Vec<Id>> {
        let provider = |need| self.ids().find(|&other| self[other].has(need));
        let mut ids: Vec<_> = self.unmet_needs(id, &[]).into_iter().map(provider).collect::<Option<_>>()?;
        ids.push(id);
        self.is_valid(&ids).then_some(ids)
    }
}

impl std::ops::Index<Id> for Vocabulary {
    type Output = Condition;

    fn index(&self, id: Id) -> &Condition {
        &self.conditions[id]
    }
}
