//! What an exploration found, as JSON and as text.

use super::compose;
use super::coverage::Figures;
use super::explorer::Explorer;
use super::journal::{Finding, Suspect};
use super::knowledge::Probe;
use super::launcher::is_the_subject_s;
use super::vocabulary::{self, Filter, Id};
use crate::error::Result;
use crate::model::Outcome;
use crate::os::interrupt;
use crate::scenario::Scenario;
use crate::stats::Rate;
use crate::text::{count, excerpt, one_line, table};
use crate::values::Format;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// Of each long list, the text shows only so many.
const SHOWN: usize = 8;

#[derive(Serialize)]
pub struct Report {
    version: Format,
    /// With those of the runs that this one resumed.
    launches: u64,
    /// Of this run.
    seconds: f64,
    pub interrupted: bool,
    /// The new ones first.
    findings: Vec<ReportedFinding>,
    unconfirmed: Vec<ReportedUnconfirmed>,
    searches: Vec<ReportedSearch>,
    /// Why a subject was not explored on an interpreter.
    skipped: Vec<String>,
}

/// A failure, and the scenario that had it.
#[derive(Serialize)]
struct ReportedFailure {
    subject: String,
    python: String,
    outcome: Outcome,
    message: String,
    conditions: Vec<String>,
    steps: Vec<String>,
    /// How many generated scenarios ran into it.
    sightings: u64,
}

#[derive(Serialize)]
struct ReportedFinding {
    #[serde(flatten)]
    failure: ReportedFailure,
    detail: String,
    known: Option<String>,
    bundle: Option<PathBuf>,
    scenario: Option<PathBuf>,
    rate: Rate,
    minimal: bool,
    variants: Vec<Vec<String>>,
}

#[derive(Serialize)]
struct ReportedUnconfirmed {
    #[serde(flatten)]
    failure: ReportedFailure,
    repeats: Rate,
    reason: String,
    /// The whole scenario, as YAML.
    yaml: String,
}

/// The search for one subject on one interpreter.
#[derive(Serialize)]
struct ReportedSearch {
    subject: String,
    python: String,
    seed: u64,
    launches: u64,
    seconds: f64,
    conditions: ConditionCounts,
    coverage: Figures,
    /// How many features of the target's state were seen in a launch that passed.
    states: usize,
    /// Whether a target without steps always fails, so that nothing else could be explored.
    blocked: bool,
    not_judged: NotJudged,
    journal: PathBuf,
}

#[derive(Serialize)]
struct ConditionCounts {
    /// Those that are combined. Coverage is of these.
    open: usize,
    /// Those that are a cause by themselves.
    avoided: usize,
    untried: usize,
    /// Those that cannot run here, each with the reason.
    unusable: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct NotJudged {
    /// With those that a reduction launched.
    launches: u64,
    /// Of the generated scenarios.
    reasons: BTreeMap<String, u64>,
    /// The combinations that cannot run, or make the target fail by itself.
    causes: Vec<ReportedFailure>,
}

fn is_a_fault(finding: &Finding) -> bool {
    is_the_subject_s(finding.reduced.signature.outcome)
}

pub fn is_new(finding: &Finding) -> bool {
    is_a_fault(finding) && finding.known.is_none()
}

pub fn listed(conditions: &[String]) -> String {
    if conditions.is_empty() { "a target without steps".into() } else { conditions.join(" + ") }
}

fn failure(explorer: &Explorer, suspect: &Suspect, steps: Vec<String>, sightings: u64) -> ReportedFailure {
    ReportedFailure {
        subject: explorer.launcher.subject.label.clone(),
        python: explorer.launcher.python.label.clone(),
        outcome: suspect.signature.outcome,
        message: suspect.signature.message.clone(),
        conditions: explorer.vocabulary.names(&suspect.ids),
        steps,
        sightings,
    }
}

fn finding(explorer: &Explorer, finding: &Finding) -> ReportedFinding {
    let in_out = |path: &Option<PathBuf>| path.as_ref().map(|path| explorer.request.out.join(path));
    ReportedFinding {
        failure: failure(explorer, &finding.reduced, finding.steps.clone(), finding.sightings),
        detail: finding.detail.clone(),
        known: finding.known.clone(),
        bundle: in_out(&finding.bundle),
        scenario: in_out(&finding.scenario_file),
        rate: finding.rate,
        minimal: finding.is_minimal,
        variants: finding.variants.iter().map(|ids| explorer.vocabulary.names(ids)).collect(),
    }
}

fn unconfirmed(explorer: &Explorer) -> Vec<ReportedUnconfirmed> {
    let entry = |suspect: &Suspect, sightings, repeats, reason: &str| {
        let scenario = compose::scenario(&explorer.vocabulary, &suspect.ids, suspect.judging);
        let steps = scenario.steps().iter().map(ToString::to_string).collect();
        let yaml = crate::yaml::to_string(&scenario).unwrap_or_default();
        ReportedUnconfirmed {
            failure: failure(explorer, suspect, steps, sightings),
            repeats,
            reason: reason.into(),
            yaml,
        }
    };
    let journal = &explorer.journal;
    let tried = journal.unconfirmed.iter().filter(|one| is_the_subject_s(one.suspect.signature.outcome));
    let waiting = journal.suspects.iter().filter(|suspect| is_the_subject_s(suspect.signature.outcome));
    let cut_short = "the run ended before it was confirmed, and the next one takes it up";
    tried
        .map(|one| entry(&one.suspect, one.sightings, one.repeats, &one.reason))
        .chain(waiting.map(|suspect| entry(suspect, 1, Rate::default(), cut_short)))
        .collect()
}

fn search(explorer: &Explorer) -> ReportedSearch {
    let Explorer { journal, vocabulary, .. } = explorer;
    let open: Vec<Id> = explorer.generator(None).open;
    let reason = |(id, probe): (Id, &Probe)| match probe {
        Probe::Unusable(reason) => Some((vocabulary[id].name().to_owned(), reason.clone())),
        Probe::NotYet | Probe::Usable(_) => None,
    };
    let obstacles = journal.findings.iter().filter(|finding| !is_a_fault(finding));
    ReportedSearch {
        subject: explorer.launcher.subject.label.clone(),
        python: explorer.launcher.python.label.clone(),
        seed: journal.seed,
        launches: journal.launches,
        seconds: journal.seconds,
        conditions: ConditionCounts {
            open: open.len(),
            avoided: journal.probes.iter().filter(|probe| matches!(probe, Probe::Usable(_))).count() - open.len(),
            untried: journal.probes.iter().filter(|probe| matches!(probe, Probe::NotYet)).count(),
            unusable: journal.probes.iter().enumerate().filter_map(reason).collect(),
        },
        coverage: explorer.coverage.figures(vocabulary, &open),
        states: journal.features.len(),
        blocked: explorer.is_blocked(),
        not_judged: NotJudged {
            launches: journal.launches_not_judged,
            reasons: journal.not_judged.clone(),
            causes: obstacles.map(|one| failure(explorer, &one.reduced, one.steps.clone(), one.sightings)).collect(),
        },
        journal: explorer.file.path.clone(),
    }
}

/// One line on how far a search has got.
pub fn progress(explorer: &Explorer) -> String {
    let search = search(explorer);
    let findings = &explorer.journal.findings;
    let new = findings.iter().filter(|finding| is_new(finding)).count();
    let known = findings.iter().filter(|finding| finding.known.is_some()).count();
    format!("{}, {}; {new} new and {known} known", count(search.launches, "launch"), search.covered())
}

impl ReportedSearch {
    fn covered(&self) -> String {
        let Figures { pairs, triples } = self.coverage;
        let conditions = count(self.conditions.open as u64, "condition");
        format!("{}% of the pairs and {}% of the triples of {conditions}", pairs.percent(), triples.percent())
    }

    fn render(&self) -> Vec<String> {
        let launches = count(self.launches, "launch");
        let mut lines = vec![format!(
            "{} on {}: {launches} in {:.0} s, seed {}",
            self.subject, self.python, self.seconds, self.seed
        )];
        let ConditionCounts { avoided, untried, unusable, .. } = &self.conditions;
        if self.blocked {
            lines.push("  even a target without steps fails, so nothing else was explored".into());
        } else {
            lines.push(format!("  passed: {}, and {} states of the target", self.covered(), self.states));
            let unusable = unusable.len();
            lines.push(format!(
                "  other conditions: {avoided} fail alone, {unusable} cannot run here, {untried} not yet tried"
            ));
        }
        if self.not_judged.launches > 0 {
            lines.push(format!("  not judged: {}", count(self.not_judged.launches, "launch")));
        }
        let reasons = self.not_judged.reasons.iter().map(|(reason, times)| format!("    {reason} ({times})"));
        let causes = self
            .not_judged
            .causes
            .iter()
            .map(|one| format!("    avoided: {}: {}", listed(&one.conditions), one.message));
        lines.extend(reasons.take(SHOWN).chain(causes.take(SHOWN)));
        lines
    }
}

impl ReportedFailure {
    fn headline(&self) -> String {
        format!("{} on {}: {}: {}", self.subject, self.python, self.outcome, self.message)
    }
}

impl ReportedFinding {
    fn render(&self) -> Vec<String> {
        let conditions = listed(&self.failure.conditions);
        if let Some(scenario) = &self.known {
            return vec![
                format!("known  {}", self.failure.headline()),
                format!("  with {conditions}, as in {scenario}"),
            ];
        }
        let mut lines = vec![format!("NEW    {}", self.failure.headline()), format!("  with {conditions}")];
        lines.extend(self.failure.steps.iter().map(|step| format!("    - {step}")));
        lines.extend(self.variants.iter().take(SHOWN).map(|variant| format!("  also with {}", listed(variant))));
        if self.rate.of > 0 {
            lines.push(format!("  launches that fail: {}", self.rate));
        }
        if !self.minimal {
            lines.push("  the run ended before it was fully reduced, and the next one goes on with it".into());
        }
        lines.extend(self.bundle.iter().map(|path| format!("  bundle:   {}", path.display())));
        lines.extend(self.scenario.iter().map(|path| format!("  scenario: {}", path.display())));
        lines
    }
}

impl Report {
    pub(super) fn new(explorers: &[&Explorer], skipped: Vec<String>, took: Duration) -> Self {
        let mut findings = Vec::new();
        for explorer in explorers {
            findings.extend(
                explorer.journal.findings.iter().filter(|one| is_a_fault(one)).map(|one| finding(explorer, one)),
            );
        }
        findings.sort_by_key(|finding| finding.known.is_some());
        Self {
            version: Format,
            launches: explorers.iter().map(|explorer| explorer.journal.launches).sum(),
            seconds: took.as_secs_f64(),
            interrupted: interrupt::requested(),
            findings,
            unconfirmed: explorers.iter().flat_map(|explorer| unconfirmed(explorer)).collect(),
            searches: explorers.iter().map(|explorer| search(explorer)).collect(),
            skipped,
        }
    }

    /// How many findings are new, and how many known.
    pub fn counts(&self) -> (usize, usize) {
        let known = self.findings.iter().filter(|finding| finding.known.is_some()).count();
        (self.findings.len() - known, known)
    }

    pub fn has_judged_a_launch(&self) -> bool {
        self.searches.iter().any(|search| search.launches > search.not_judged.launches)
    }

    pub fn render(&self) -> String {
        let mut blocks: Vec<Vec<String>> = self.findings.iter().rev().map(ReportedFinding::render).collect();
        for entry in &self.unconfirmed {
            let (seen, Rate { count: again, of }) = (count(entry.failure.sightings, "time"), entry.repeats);
            blocks.push(vec![
                format!("unconfirmed  {}", entry.failure.headline()),
                format!("  with {}", listed(&entry.failure.conditions)),
                format!("  seen {seen}, and in {again} of {}: {}", count(of, "repeat"), entry.reason),
            ]);
        }
        blocks.extend(self.skipped.iter().map(|reason| vec![format!("skipped  {reason}")]));
        blocks.extend(self.searches.iter().map(ReportedSearch::render));
        let (new, known) = self.counts();
        let ending = if self.interrupted { " Interrupted; the same command resumes." } else { "" };
        blocks.push(vec![format!(
            "{}, {known} known, {} unconfirmed.{ending}",
            count(new as u64, "new finding"),
            self.unconfirmed.len()
        )]);
        let text = |block: Vec<String>| block.iter().map(|line| excerpt(&one_line(line), 1) + "\n").collect::<String>();
        blocks.into_iter().map(text).collect::<Vec<_>>().join("\n")
    }
}

/// The conditions, as JSON and as text.
pub fn list(catalog: &[Scenario], filter: &Filter) -> Result<(serde_json::Value, String)> {
    let (mut documents, mut rows) = (Vec::new(), Vec::new());
    for condition in vocabulary::conditions(catalog, filter)? {
        let scenario = &condition.scenario;
        let steps: Vec<_> = scenario.steps().iter().map(ToString::to_string).collect();
        let source = if scenario.origin.family.is_empty() { "built in" } else { &scenario.origin.family };
        rows.push(vec![condition.name().to_owned(), source.to_owned(), steps.join("; ").chars().take(70).collect()]);
        documents.push(serde_json::json!({"name": condition.name(), "source": source, "steps": steps}));
    }
    Ok((serde_json::json!({"conditions": documents}), table(&rows)))
}
