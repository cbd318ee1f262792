//! Starts a search, or takes it up where its journal ends.

use super::condition::Condition;
use super::coverage::Coverage;
use super::explorer::Explorer;
use super::journal::{Finding, Journal};
use super::knowledge::Probe;
use super::repeats::Repeats;
use super::request::Request;
use super::vocabulary::{self, Vocabulary};
use crate::search::campaign::in_parallel;
use crate::search::journal::JournalFile;
use crate::search::repeat::Runner;
use crate::trial::interpreter::Trait;
use crate::trial::scenario::Scenario;
use crate::trial::storage::cache;
use crate::trial::{Case, Plan};
use latchrig_base::error::Result;
use latchrig_base::text::{count, file_name};
use latchrig_base::yaml::Document;
use std::time::Duration;

/// The folder of the output that holds the journals.
const JOURNALS: &str = "explore";
/// A flaky finding stands until it has failed to show in this many launches, which rule out a rate of 5%.
const FLAKY_RECHECKS: u64 = 59;
/// The same for one that always showed. They rule out a rate of 63%.
const STEADY_RECHECKS: u64 = 3;

/// The name of a search's journal. Another version of the tool or the interpreter, or other options, make another search.
fn journal_name(request: &Request, plan: &Plan) -> String {
    let Case { subject, python, .. } = &plan.case;
    let shard = request.shard.map(|shard| format!("_shard-{}-of-{}", shard.index, shard.count)).unwrap_or_default();
    let filter = request.filter;
    let has_catalog = !request.catalog.is_empty();
    let identity =
        serde_json::json!([subject.manifest, plan.tool.version, python.banner, has_catalog, filter.only, filter.skip]);
    let digest = cache::digest([identity.to_string()]);
    format!("{}_{}{shard}_{}", file_name(&subject.label), file_name(&python.label), &digest[..6])
}

/// The conditions in the journal's order, followed by those that are new. `None` if one of its own is gone.
fn in_order_of(journal: &Journal, conditions: &[Condition]) -> Option<Vec<Condition>> {
    let mut left: Vec<_> = conditions.iter().map(|condition| (vocabulary::identity(condition), condition)).collect();
    let mut ordered = Vec::new();
    for wanted in &journal.conditions {
        let index = left.iter().position(|(identity, _)| identity == wanted)?;
        ordered.push(left.remove(index).1.clone());
    }
    ordered.extend(left.into_iter().map(|(_, condition)| condition.clone()));
    Some(ordered)
}

impl<'a> Explorer<'a> {
    /// `plan` is that of a scenario without steps. `seed` is for a search that starts anew.
    pub fn open(
        request: &'a Request,
        case: &'a Case,
        plan: &Plan,
        conditions: &[Condition],
        seed: u64,
    ) -> Result<Self> {
        let file = JournalFile::claim(request.out, &request.out.join(JOURNALS), &journal_name(request, plan))?;
        let help = "`--fresh` starts the search again";
        let stored = if request.is_fresh { None } else { file.read(Journal::is_consistent, help)? };
        let anew = || (Journal { seed, ..Journal::default() }, conditions.to_vec());
        let ((mut journal, conditions), obstacle) = match stored.map(|it| (in_order_of(&it, conditions), it)) {
            None => (anew(), None),
            Some((_, journal)) if request.seed.is_some_and(|seed| seed != journal.seed) => {
                (anew(), Some("the last search had another seed"))
            }
            Some((None, _)) => (anew(), Some("the conditions have changed since the last search")),
            Some((Some(ordered), journal)) => ((journal, ordered), None),
        };
        journal.conditions = conditions.iter().map(vocabulary::identity).collect();
        journal.probes.resize(conditions.len(), Probe::NotYet);

        let shard = request.shard.map_or((0, 1), |shard| (shard.index as usize - 1, shard.count as usize));
        let mut coverage = Coverage::new(conditions.len(), shard);
        journal.passes.iter().for_each(|ids| _ = coverage.add(ids));
        let vocabulary = Vocabulary::new(conditions, case.python.has(Trait::Shared));
        let explorer = Self {
            request,
            case,
            runner: Runner::default(),
            vocabulary,
            journal,
            file,
            coverage,
            is_exhausted: false,
            deadline: None,
            time: Duration::ZERO,
            has_new_finding: false,
        };
        if let Some(obstacle) = obstacle {
            explorer.say(&format!("starting anew, since {obstacle}"));
        }
        Ok(explorer)
    }

    /// Brings what the journal says up to date. The tool may have been mended since, and the machine or the catalog
    /// may have more than they had.
    pub fn resume(&mut self) -> Result<()> {
        if self.journal.launches == 0 {
            return Ok(());
        }
        self.say(&format!("resuming after {}; `--fresh` starts anew", count(self.journal.launches, "launch")));
        for probe in self.journal.probes.iter_mut().filter(|probe| matches!(probe, Probe::Unusable(_))) {
            *probe = Probe::NotYet;
        }
        let unfinished: Vec<_> = self.journal.findings.extract_if(.., |finding| !finding.is_minimal).collect();
        self.journal.suspects.extend(unfinished.into_iter().map(|finding| finding.reduced));

        let rechecked = in_parallel(&self.journal.findings, self.request.jobs, |finding| self.recheck(finding));
        let rechecked: Vec<_> = rechecked.into_iter().collect::<Result<_>>()?;
        for (finding, standing) in std::mem::take(&mut self.journal.findings).into_iter().zip(rechecked) {
            match standing {
                Some(finding) => self.journal.findings.push(finding),
                None => {
                    self.say(&format!("this no longer shows: {}", finding.reduced.signature));
                    // It may have hidden another failure of the same conditions.
                    for &id in finding.variants.iter().flatten().chain(&finding.reduced.ids) {
                        self.journal.probes[id] = Probe::NotYet;
                    }
                }
            }
        }
        Ok(())
    }

    /// The finding as it stands now, or `None` if it is gone.
    fn recheck(&self, finding: &Finding) -> Result<Option<Finding>> {
        let document = Document::new(self.file.path.display().to_string(), &finding.scenario);
        let Some(scenario) = Scenario::parse(&document, &|| Ok(self.request.out.into()))?.pop() else {
            return Ok(None);
        };
        let signature = &finding.reduced.signature;
        let most = if finding.is_steady() { STEADY_RECHECKS } else { FLAKY_RECHECKS };
        if !Repeats::new(self, signature, finding.reduced.seed).shows_within(most, &scenario)? {
            return Ok(None);
        }
        let mut finding = finding.clone();
        if finding.known.is_none() && finding.bundle.is_some() {
            finding.known = self.explain(&scenario, signature, finding.rate)?;
        }
        Ok(Some(finding))
    }
}
