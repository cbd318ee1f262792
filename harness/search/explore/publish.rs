//! Writes what a confirmed failure leaves behind: its bundle, and for a new one a scenario file.

use super::explorer::{Explorer, case_with};
use super::journal::{Finding, Suspect};
use crate::output::bundle;
use crate::search::repeat::{Launched, unless_cut_short};
use crate::trial::scenario::Scenario;
use crate::trial::storage::cache;
use latchrig_base::error::{Cause, Context, Result};
use latchrig_base::files::write_atomically;
use latchrig_base::text::{file_name, one_line};
use latchrig_base::values::Name;
use std::path::PathBuf;
use std::sync::Arc;

/// The folder of the output that holds the scenarios of new findings.
const SCENARIOS: &str = "scenarios";

impl Explorer<'_> {
    /// A file that cannot be written costs a warning, and the finding stands.
    pub fn publish(&self, finding: &mut Finding, scenario: &Scenario, witness: &Launched) -> Result<()> {
        match unless_cut_short(self.explain(scenario, &finding.reduced.signature, finding.rate))? {
            Some(known) => finding.known = known,
            // It is not known to be new, so a later run takes it up again.
            None => finding.is_minimal = false,
        }
        let mut plan = witness.plan()?;
        plan.case.scenario = Arc::new(scenario.clone());
        let launches = finding.rate.launches_to_see_one();
        let written = bundle::write(self.request.out, &plan, witness.settings, &witness.trial, launches);
        finding.bundle = self.unless_failed(written);
        if finding.known.is_none() && finding.is_minimal {
            finding.scenario_file = self.unless_failed(self.write_scenario(scenario, &finding.scenario));
        }
        Ok(())
    }

    /// The scenario with a name and a description. The same steps always get the same name.
    pub fn titled(&self, scenario: &Scenario, reduced: &Suspect) -> Scenario {
        let mut scenario = (*case_with(self.case, scenario).scenario).clone();
        let names = self.vocabulary.names(&reduced.ids);
        let stem = if names.is_empty() { "plain".to_owned() } else { file_name(&names.join("+")) };
        let digest = cache::digest([serde_json::json!(scenario).to_string()]);
        scenario.name = Name(format!("{stem}-{}", &digest[..6]));
        let subject = &self.case.subject.label;
        let python = &self.case.python.label;
        scenario.description = one_line(&format!("{subject} fails this on {python}: {}", reduced.signature.message()));
        scenario
    }

    fn write_scenario(&self, scenario: &Scenario, text: &str) -> Result<PathBuf> {
        let folder = self.request.out.join(SCENARIOS);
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
            Ok(path) => Some(path.strip_prefix(self.request.out).unwrap_or(&path).to_owned()),
            Err(error) if error.cause == Cause::Interrupted => None,
            Err(error) => {
                (self.request.note)(&format!("warning: {}", error.with_remedy()));
                None
            }
        }
    }
}
