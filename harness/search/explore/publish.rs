//! Writes what a confirmed failure leaves behind: its bundle, and for a new one a scenario file.

use super::journal::Finding;
use super::knowledge::Knowledge;
use super::known::Explanations;
use super::launcher::{Launcher, is_the_subject_s};
use super::triage::Confirmed;
use crate::error::{Cause, Context, Result};
use crate::files::write_atomically;
use crate::scenario::Scenario;
use crate::text::{file_name, one_line};
use crate::values::Name;
use crate::{bundle, cache, yaml};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The folder of the output that holds the scenarios of new findings.
const SCENARIOS: &str = "scenarios";

pub struct Publisher<'a> {
    pub launcher: &'a Launcher<'a>,
    pub knowledge: Knowledge<'a>,
    pub explanations: &'a Explanations<'a>,
    pub out: &'a Path,
    pub note: &'a (dyn Fn(&str) + Sync),
}

impl Publisher<'_> {
    /// A file that cannot be written costs a warning, and the finding stands.
    pub fn finding(&self, confirmed: Confirmed) -> Result<Finding> {
        let scenario = self.titled(&confirmed);
        let Confirmed { reduced, is_minimal, pruned, rate, is_slow, mut witness, .. } = confirmed;
        let mut finding = Finding {
            is_minimal,
            cause: self.knowledge.cause(&reduced.ids, reduced.state.as_ref()),
            scenario: yaml::to_string(&scenario)?,
            steps: scenario.steps().iter().map(ToString::to_string).collect(),
            detail: witness.trial.failure.as_ref().map(|failure| failure.detail.clone()).unwrap_or_default(),
            rate,
            is_slow,
            sightings: 1,
            variants: Vec::from_iter((is_minimal && pruned != reduced.ids).then_some(pruned)),
            known: None,
            bundle: None,
            scenario_file: None,
            reduced,
        };
        let signature = &finding.reduced.signature;
        let Some(plan) = witness.plan.as_mut().filter(|_| is_the_subject_s(signature.outcome)) else {
            return Ok(finding);
        };
        match self.explanations.find(self.launcher, &scenario, signature, rate) {
            // It is not known to be new, so a later run takes it up again.
            Err(error) if error.cause == Cause::Interrupted => finding.is_minimal = false,
            known => finding.known = known?,
        }
        plan.case.scenario = Arc::new(scenario.clone());
        let launches = rate.of.div_ceil(rate.count.max(1)).max(1);
        finding.bundle = self.unless_failed(bundle::write(self.out, plan, witness.settings, &witness.trial, launches));
        if finding.known.is_none() && finding.is_minimal {
            finding.scenario_file = self.unless_failed(self.write_scenario(&scenario, &finding.scenario));
        }
        Ok(finding)
    }

    /// The scenario with a name and a description. The same steps always get the same name.
    fn titled(&self, confirmed: &Confirmed) -> Scenario {
        let mut scenario = (*self.launcher.case(confirmed.scenario.clone()).scenario).clone();
        let names = self.knowledge.vocabulary.names(&confirmed.reduced.ids);
        let stem = if names.is_empty() { "plain".to_owned() } else { file_name(&names.join("+")) };
        let digest = cache::digest([serde_json::json!(scenario).to_string()]);
        scenario.name = Name(format!("{stem}-{}", &digest[..6]));
        let signature = &confirmed.reduced.signature;
        let (subject, python) = (&self.launcher.subject.label, &self.launcher.python.label);
        scenario.description = one_line(&format!("{subject} fails this on {python}: {}", signature.message));
        scenario
    }

    fn write_scenario(&self, scenario: &Scenario, text: &str) -> Result<PathBuf> {
        let folder = self.out.join(SCENARIOS);
        std::fs::create_dir_all(&folder).on("create", &folder)?;
        let path = folder.join(format!("{}.yaml", scenario.name));
        // The name stands for the steps, so a file that differs is one that the user has edited.
        if !path.exists() {
            write_atomically(&path, text.as_bytes())?;
        }
        Ok(path)
    }

    /// The path from the folder of the output.
    fn unless_failed(&self, written: Result<PathBuf>) -> Option<PathBuf> {
        match written {
            Ok(path) => Some(path.strip_prefix(self.out).unwrap_or(&path).to_owned()),
            Err(error) if error.cause == Cause::Interrupted => None,
            Err(error) => {
                (self.note)(&format!("warning: {}", error.with_remedy()));
                None
            }
        }
    }
}
