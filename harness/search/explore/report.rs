//! What an exploration found, as JSON and as text.

use super::compose;
use super::coverage::Figures;
use super::explorer::Explorer;
use super::journal::{Finding, Suspect, Unconfirmed};
use super::knowledge::Probe;
use super::vocabulary::{self, Filter};
use crate::search::question::caused_by_subject;
use crate::trial::scenario::Scenario;
use latchrig_base::error::Result;
use latchrig_base::stats::Rate;
use latchrig_base::text::{count, excerpt, one_line, table};
use latchrig_base::values::Format;
use latchrig_inspect::os::interrupt;
use serde_json::{Map, Value, json};
use std::path::PathBuf;
use std::time::Duration;

/// Of each long list, the text shows only so many.
const MAX_SHOWN: usize = 8;

pub struct Report {
    pub document: Value,
    pub text: String,
    pub new: usize,
    pub known: usize,
    pub has_judged_a_launch: bool,
}

/// One entry of the report, in both forms.
struct Entry {
    document: Value,
    lines: Vec<String>,
}

impl Report {
    pub(super) fn new(explorers: &[Explorer], skipped: &[String], took: Duration) -> Self {
        let findings_where = |is_wanted: fn(&Finding) -> bool| {
            let of_all = explorers.iter().flat_map(|one| one.journal.findings.iter().map(move |found| (one, found)));
            Vec::from_iter(of_all.filter(|(_, found)| is_wanted(found)).map(|(one, found)| finding(one, found)))
        };
        let mut findings = findings_where(Finding::is_new);
        let new = findings.len();
        findings.extend(findings_where(|found| found.known.is_some()));
        let known = findings.len() - new;
        let unconfirmed: Vec<_> = explorers.iter().flat_map(all_unconfirmed).collect();
        let searches: Vec<_> = explorers.iter().map(search).collect();

        let documents = |entries: &[Entry]| Value::from_iter(entries.iter().map(|entry| entry.document.clone()));
        let document = json!({
            "version": Format,
            "launches": explorers.iter().map(|explorer| explorer.journal.launches).sum::<u64>(),
            "seconds": took.as_secs_f64(),
            "interrupted": interrupt::requested(),
            "findings": documents(&findings),
            "unconfirmed": documents(&unconfirmed),
            "searches": documents(&searches),
            "skipped": skipped,
        });

        let block = |lines: &[String]| lines.iter().map(|line| excerpt(&one_line(line), 1) + "\n").collect::<String>();
        let mut blocks: Vec<_> = findings.iter().rev().chain(&unconfirmed).map(|entry| block(&entry.lines)).collect();
        blocks.extend(skipped.iter().map(|reason| block(&[format!("skipped  {reason}")])));
        blocks.extend(searches.iter().map(|entry| block(&entry.lines)));
        let ending = if interrupt::requested() { " Interrupted; the same command resumes." } else { "" };
        let new_findings = count(new as u64, "new finding");
        blocks.push(format!("{new_findings}, {known} known, {} unconfirmed.{ending}\n", unconfirmed.len()));
        let has_judged_a_launch = explorers.iter().any(|one| one.journal.launches > one.journal.launches_not_judged);
        Self { document, text: blocks.join("\n"), new, known, has_judged_a_launch }
    }
}

/// What every entry for a failure begins with. `more` has the other keys of its document.
fn failure(explorer: &Explorer, label: &str, suspect: &Suspect, more: Value) -> Entry {
    let subject = &explorer.case.subject.label;
    let python = &explorer.case.python.label;
    let outcome = suspect.signature.outcome;
    let message = suspect.signature.message();
    let conditions = explorer.vocabulary.names(&suspect.ids);
    let mut document =
        json!({"subject": subject, "python": python, "outcome": outcome, "message": message, "conditions": conditions});
    for (key, value) in more.as_object().into_iter().flatten() {
        document[key] = value.clone();
    }
    let headline = format!("{label}  {subject} on {python}: {outcome}: {message}");
    Entry { document, lines: vec![headline, format!("  with {}", explorer.vocabulary.listed(&suspect.ids))] }
}

fn finding(explorer: &Explorer, finding: &Finding) -> Entry {
    let Finding { steps, sightings, detail, known, rate, variants, .. } = finding;
    let in_out = |path: &Option<PathBuf>| Some(explorer.request.out.join(path.as_ref()?).display().to_string());
    let bundle = in_out(&finding.bundle);
    let scenario = in_out(&finding.scenario_file);
    let more = json!({
        "steps": steps, "sightings": sightings, "detail": detail, "known": known, "bundle": bundle,
        "scenario": scenario, "rate": rate, "minimal": finding.is_minimal,
        "variants": Value::from_iter(variants.iter().map(|ids| explorer.vocabulary.names(ids))),
    });
    let mut entry = failure(explorer, if known.is_some() { "known" } else { "NEW  " }, &finding.reduced, more);
    let lines = &mut entry.lines;
    if let Some(scenario) = known {
        lines[1] += &format!(", as in {scenario}");
        return entry;
    }
    lines.extend(steps.iter().map(|step| format!("    - {step}")));
    lines.extend(variants.iter().take(MAX_SHOWN).map(|ids| format!("  also with {}", explorer.vocabulary.listed(ids))));
    lines.extend((rate.of > 0).then(|| format!("  launches that fail: {rate}")));
    if !finding.is_minimal {
        lines.push("  the run ended before it was fully reduced, and the next one goes on with it".into());
    }
    lines.extend(bundle.map(|path| format!("  bundle:   {path}")));
    lines.extend(scenario.map(|path| format!("  scenario: {path}")));
    entry
}

fn all_unconfirmed(explorer: &Explorer) -> Vec<Entry> {
    let waiting = explorer.journal.suspects.iter().map(|suspect| Unconfirmed {
        suspect: suspect.clone(),
        sightings: 1,
        repeats: Rate::default(),
        reason: "the run ended before it was confirmed, and the next one takes it up".into(),
    });
    let entry = |Unconfirmed { suspect, sightings, repeats, reason }| {
        let scenario = compose::scenario(&explorer.vocabulary, &suspect.ids, suspect.judging);
        let steps: Vec<_> = scenario.steps().iter().map(ToString::to_string).collect();
        let yaml = latchrig_base::yaml::to_string(&scenario).unwrap_or_default();
        let more = json!({"steps": steps, "sightings": sightings, "repeats": repeats, "reason": reason, "yaml": yaml});
        let mut entry = failure(explorer, "unconfirmed", &suspect, more);
        let seen = count(sightings, "time");
        let tried = count(repeats.of, "repeat");
        entry.lines.push(format!("  seen {seen}, and in {} of {tried}: {reason}", repeats.count));
        entry
    };
    let all = explorer.journal.unconfirmed.iter().cloned().chain(waiting);
    all.filter(|one| caused_by_subject(one.suspect.signature.outcome)).map(entry).collect()
}

/// The search for one subject on one interpreter.
fn search(explorer: &Explorer) -> Entry {
    let Explorer { journal, vocabulary, case, .. } = explorer;
    let subject = &case.subject.label;
    let python = &case.python.label;
    let (open, figures, covered) = coverage(explorer);
    let untried = journal.probes.iter().filter(|probe| matches!(probe, Probe::NotYet)).count();
    let mut unusable = Map::new();
    for (id, probe) in journal.probes.iter().enumerate() {
        if let Probe::Unusable(reason) = probe {
            unusable.insert(vocabulary[id].name().into(), reason.as_str().into());
        }
    }
    // Those that are a cause by themselves.
    let avoided = journal.probes.iter().filter(|probe| matches!(probe, Probe::Usable(_))).count() - open;
    // The combinations that cannot run, or make the target fail by itself.
    let obstacles: Vec<_> = journal.findings.iter().filter(|finding| !finding.is_of_subject()).collect();
    let causes = Value::from_iter(obstacles.iter().map(|obstacle| finding(explorer, obstacle).document));
    let document = json!({
        "subject": subject, "python": python,
        "seed": journal.seed, "launches": journal.launches, "seconds": journal.seconds,
        "conditions": {"open": open, "avoided": avoided, "untried": untried, "unusable": unusable},
        "coverage": figures, "states": journal.features.len(), "blocked": explorer.is_blocked(),
        "not_judged": {"launches": journal.launches_not_judged, "reasons": journal.not_judged, "causes": causes},
        "journal": explorer.file.path.display().to_string(),
    });

    let launches = count(journal.launches, "launch");
    let mut lines =
        vec![format!("{subject} on {python}: {launches} in {:.0} s, seed {}", journal.seconds, journal.seed)];
    if explorer.is_blocked() {
        lines.push("  even a target without steps fails, so nothing else was explored".into());
    } else {
        lines.push(format!("  passed: {covered}, and {} states of the target", journal.features.len()));
        let others = format!("{avoided} fail alone, {} cannot run here, {untried} not yet tried", unusable.len());
        lines.push(format!("  other conditions: {others}"));
    }
    if journal.launches_not_judged > 0 {
        lines.push(format!("  not judged: {}", count(journal.launches_not_judged, "launch")));
    }
    lines.extend(journal.not_judged.iter().take(MAX_SHOWN).map(|(reason, times)| format!("    {reason} ({times})")));
    for Finding { reduced, .. } in obstacles.into_iter().take(MAX_SHOWN) {
        lines.push(format!("    avoided: {}: {}", vocabulary.listed(&reduced.ids), reduced.signature.message()));
    }
    Entry { document, lines }
}

/// How many conditions are combined, and how much of their combinations is covered, in figures and in words.
fn coverage(explorer: &Explorer) -> (usize, Figures, String) {
    let open = explorer.generator(None).open;
    let figures = explorer.coverage.figures(&explorer.vocabulary, &open);
    let pairs = figures.pairs.percent();
    let triples = figures.triples.percent();
    let conditions = count(open.len() as u64, "condition");
    (open.len(), figures, format!("{pairs}% of the pairs and {triples}% of the triples of {conditions}"))
}

/// One line on how far a search has got.
pub fn progress(explorer: &Explorer) -> String {
    let findings = &explorer.journal.findings;
    let new = findings.iter().filter(|finding| finding.is_new()).count();
    let known = findings.iter().filter(|finding| finding.known.is_some()).count();
    let (_, _, covered) = coverage(explorer);
    format!("{}, {covered}; {new} new and {known} known", count(explorer.journal.launches, "launch"))
}

/// The conditions, as JSON and as text.
pub fn list(catalog: &[Scenario], filter: &Filter) -> Result<(Value, String)> {
    let mut documents = Vec::new();
    let mut rows = Vec::new();
    for condition in vocabulary::conditions(catalog, filter)? {
        let scenario = &condition.scenario;
        let steps: Vec<_> = scenario.steps().iter().map(ToString::to_string).collect();
        let source = if scenario.origin.family.is_empty() { "built in" } else { &scenario.origin.family };
        rows.push(vec![condition.name().to_owned(), source.to_owned(), steps.join("; ").chars().take(70).collect()]);
        documents.push(json!({"name": condition.name(), "source": source, "steps": steps}));
    }
    Ok((json!({"conditions": documents}), table(&rows)))
}
