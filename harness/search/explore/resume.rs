//! Starts a search, or takes it up where its journal ends.

use super::Request;
use super::condition::Condition;
use super::coverage::Coverage;
use super::explorer::Explorer;
use super::journal::{Finding, Journal, JournalFile};
use super::knowledge::Probe;
use super::launcher::{Launcher, Pace};
use super::repeats::Repeats;
use super::vocabulary::{self, Vocabulary};
use crate::cache;
use crate::campaign::in_parallel;
use crate::error::{Context, Result};
use crate::interpreter::Trait;
use crate::scenario::Scenario;
use crate::stats::Rate;
use crate::text::{count, file_name, one_line};
use crate::trial::{Case, Plan};
use crate::yaml::Document;

/// The folder of the output that holds the journals.
const JOURNALS: &str = "explore";
/// A flaky finding stands until it has failed to show in this many launches.
const RECHECKS: u64 = 60;

/// The name of a search's journal. Another version of the tool or the interpreter, or other options, make another search.
fn journal_name(request: &Request, plan: &Plan) -> String {
    let Case { subject, python, .. } = &plan.case;
    let shard = request.shard.map(|shard| format!("_shard-{}-of-{}", shard.index, shard.count)).unwrap_or_default();
    let filter = request.filter;
    let has_catalog = !request.explanations.catalog.is_empty();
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
        launcher: Launcher<'a>,
        plan: &Plan,
        conditions: &[Condition],
        seed: u64,
    ) -> Result<Self> {
        crate::bundle::create_output_folder(request.out).on("create", request.out)?;
        let file = JournalFile::claim(&request.out.join(JOURNALS), &journal_name(request, plan))?;
        let stored = if request.is_fresh { None } else { file.read()? };
        let resumable = stored.map(|journal| match in_order_of(&journal, conditions) {
            _ if request.seed.is_some_and(|seed| seed != journal.seed) => Err("the last search had another seed"),
            None => Err("the conditions have changed since the last search"),
            Some(ordered) => Ok((journal, ordered)),
        });
        let obstacle = resumable.as_ref().and_then(|resumable| resumable.as_ref().err().copied());
        let (mut journal, conditions) = resumable
            .and_then(|resumable| resumable.ok())
            .unwrap_or_else(|| (Journal { seed, ..Journal::default() }, conditions.to_vec()));
        journal.conditions = conditions.iter().map(vocabulary::identity).collect();
        journal.probes.resize(conditions.len(), Probe::NotYet);

        let shard = request.shard.map_or((0, 1), |shard| (shard.index as usize - 1, shard.count as usize));
        let mut coverage = Coverage::new(conditions.len(), shard);
        journal.passes.iter().for_each(|ids| _ = coverage.add(ids));
        let vocabulary = Vocabulary::new(conditions, launcher.python.has(Trait::Shared));
        let explorer = Self { request, launcher, vocabulary, journal, file, coverage, is_exhausted: false };
        if let Some(obstacle) = obstacle {
            explorer.say(&format!("starting anew, since {obstacle}"));
        }
        Ok(explorer)
    }

    pub fn say(&self, line: &str) {
        (self.request.note)(&one_line(&format!(
            "{} on {}: {line}",
            self.launcher.subject.label, self.launcher.python.label
        )));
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
        let mut repeats = Repeats::new(&self.launcher, signature.clone(), finding.reduced.seed.wrapping_sub(1), 1);
        let most = if finding.rate.count == finding.rate.of { 3 } else { RECHECKS };
        let mut rate = Rate::default();
        repeats.measure(&scenario, &mut rate, most, Pace::Hurried, |rate| rate.count > 0)?;
        if rate.count == 0 {
            return Ok(None);
        }
        let mut finding = finding.clone();
        if finding.known.is_none() && finding.bundle.is_some() {
            finding.known = self.request.explanations.find(&self.launcher, &scenario, signature, finding.rate)?;
        }
        Ok(Some(finding))
    }
}
