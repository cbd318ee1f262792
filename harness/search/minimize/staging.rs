//! Makes the plan that launches a candidate: over the user's project, or in a copy if that is gone or would not be safe.

use super::candidate::Candidate;
use super::request::Request;
use crate::search::repeat::Prepared;
use crate::trial::project::Project;
use crate::trial::storage::scratch::Scratch;
use crate::trial::{Case, Plan, confinement_of};
use latchrig_base::error::{NOT_INSTALLED, Result};
use std::collections::BTreeSet;
use std::sync::Arc;
use tempfile::TempDir;

pub struct Stager<'a> {
    request: &'a Request<'a>,
    /// That of the last candidate. Its copies share what the controls have found, which spares running them again.
    pub plan: Plan,
    /// Whether the next plan must not share that.
    pub forgets_controls: bool,
    /// Why some candidates could not be launched.
    pub lacks: BTreeSet<String>,
    /// Each launch has a copy of its own, since a script may write beside itself.
    copies: Vec<TempDir>,
    pub scratch: Scratch,
}

/// `case`, with the candidate's scenario as it runs with `copy` as its folder.
fn stage(candidate: &Candidate, case: &Case, request: &Request, copy: &TempDir) -> Result<Case> {
    let Candidate { scenario, project, .. } = candidate;
    let scenario = match project.original() {
        _ if request.unconfined => {
            Project { command_folder: None, ..project.clone() }.stage_in(copy.path(), scenario)?
        }
        Some(root) => project.stage_over(root, scenario),
        None => project.stage_in(copy.path(), scenario)?,
    };
    Ok(Case { scenario: Arc::new(scenario), ..case.clone() })
}

impl<'a> Stager<'a> {
    pub fn new(request: &'a Request<'a>, original: &Candidate, case: &Case) -> Result<Self> {
        let scratch = Scratch::new()?;
        let copy = scratch.subfolder()?;
        let plan =
            stage(original, case, request, &copy)?.prepare(request.supplier)?.map_err(|lack| match lack.kind {
                NOT_INSTALLED if lack.help.is_some() => lack.help("add `--install`".to_owned()),
                _ => lack,
            })?;
        Ok(Self { request, plan, forgets_controls: false, lacks: BTreeSet::new(), copies: vec![copy], scratch })
    }

    pub fn prepare(&mut self, candidate: &Candidate) -> Result<Prepared> {
        let copy = self.scratch.subfolder()?;
        let case = stage(candidate, &self.plan.case, self.request, &copy)?;
        self.copies.push(copy);
        if std::mem::take(&mut self.forgets_controls) || case.scenario.requires != self.plan.case.scenario.requires {
            match case.prepare(self.request.supplier)? {
                Ok(plan) => self.plan = plan,
                lack => return Ok(lack.inspect_err(|lack| _ = self.lacks.insert(lack.message.clone()))),
            }
        }
        let confinement = confinement_of(&case.scenario, &self.plan.python);
        let mut plan = self.plan.clone();
        plan.case = case;
        plan.confinement = confinement;
        plan.scratch = Some(self.scratch.path().into());
        // Even if the plan has no confinement, this says that the program's files are known, and need no watching.
        Arc::make_mut(&mut plan.case.scenario).confined = true;
        Ok(Ok(plan))
    }

    /// For when the launches of all plans so far have ended.
    pub fn remove_copies(&mut self) {
        self.copies.clear();
    }
}
