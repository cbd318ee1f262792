//! What a search has learned of each condition by launching it alone, and what follows for their combinations.

use super::state::TargetState;
use super::vocabulary::{Id, Vocabulary};
use serde::{Deserialize, Serialize};

/// What came of launching a condition alone.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Probe {
    #[default]
    NotYet,
    Usable(TargetState),
    /// With the reason, such as a package that is not installed.
    Unusable(String),
}

/// What brings a failure about. The search steers round every scenario that has all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Trigger {
    pub conditions: Vec<Id>,
    /// It stands for the basic conditions: five threads are five threads, whichever steps started them.
    pub state: TargetState,
}

impl Trigger {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy)]
pub struct Knowledge<'a> {
    pub vocabulary: &'a Vocabulary,
    /// One for each condition.
    pub probes: &'a [Probe],
}

impl<'a> Knowledge<'a> {
    /// `None` unless it is known to be usable.
    pub fn state_of(self, id: Id) -> Option<&'a TargetState> {
        if let Probe::Usable(state) = &self.probes[id] { Some(state) } else { None }
    }

    /// The state of a basic condition, unless nothing of it shows on this interpreter.
    pub fn basic_state(self, id: Id) -> Option<&'a TargetState> {
        self.state_of(id).filter(|state| self.vocabulary[id].is_basic() && !state.is_empty())
    }

    pub fn predict(self, ids: &[Id]) -> TargetState {
        TargetState::sum(ids.iter().filter_map(|&id| self.state_of(id)))
    }

    /// The simpler conditions that a target with `id` has too, as one that maps a page has imported `ctypes`.
    pub fn included_in(self, id: Id) -> Vec<Id> {
        let condition = &self.vocabulary[id];
        let is_included = |&other: &Id| {
            let is_simpler = other < id || (other != id && !condition.is_basic());
            let states = self.state_of(id).zip(self.basic_state(other));
            let is_shown = is_simpler && states.is_some_and(|(whole, part)| whole.includes(part));
            let is_unusable = matches!(self.probes[other], Probe::Unusable(_));
            is_shown || (condition.declares_to_include(&self.vocabulary[other]) && !is_unusable)
        };
        self.vocabulary.ids().filter(is_included).collect()
    }

    /// The cause that reduced conditions stand for. `observed` is the state once their sizes were lowered too.
    pub fn cause(self, ids: &[Id], observed: Option<&TargetState>) -> Trigger {
        let (basic, exact): (Vec<_>, Vec<_>) = ids.iter().partition(|&&id| self.basic_state(id).is_some());
        let predicted = self.predict(&basic);
        let state = observed.map_or_else(|| predicted.clone(), |observed| observed.common(&predicted));
        if state.is_empty() {
            Trigger { conditions: ids.to_vec(), state }
        } else {
            Trigger { conditions: exact, state }
        }
    }

    /// Whether a scenario has all of a cause. Its state is predicted unless it was observed.
    pub fn has_cause(self, ids: &[Id], observed: Option<&TargetState>, cause: &Trigger) -> bool {
        let has = |&wanted: &Id| {
            let includes = |&id: &Id| self.vocabulary[id].declares_to_include(&self.vocabulary[wanted]);
            ids.contains(&wanted) || ids.iter().any(includes)
        };
        let has_state = || match observed {
            Some(state) => state.includes(&cause.state),
            None => self.predict(ids).includes(&cause.state),
        };
        cause.conditions.iter().all(has) && (cause.state.is_empty() || has_state())
    }
}
