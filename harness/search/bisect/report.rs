//! What a search found, as JSON and as text.

use super::history::{Build, Vary};
use super::journal::Record;
use super::strategy::{Boundary, Change, Side};
use super::trials::BuildTrials;
use crate::trial::subject::NOBODY;
use latchrig_base::text::{count, one_line, table};
use latchrig_base::values::Format;
use serde::Serialize;
use std::path::PathBuf;

#[derive(Serialize)]
pub struct Report {
    pub version: Format,
    pub scenario: String,
    pub subject: String,
    pub vary: Vary,
    pub scan: bool,
    pub verdict: Conclusion,
    pub boundaries: Vec<ReportedBoundary>,
    pub builds: Vec<Row>,
    pub launches: u64,
    /// How many of them an earlier run made.
    pub resumed: u64,
    pub seed: u64,
    pub interrupted: bool,
    pub folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Conclusion {
    Changed,
    NeverFixed,
    /// Both ends fail with no signature in common, and the builds between were not tried.
    EndsFailDifferently,
    NeverFailed,
    Unsettled,
}

#[derive(Serialize)]
pub struct ReportedBoundary {
    before: String,
    after: String,
    change: Change,
    confidence: f64,
    /// The builds in between, any of which may be the first to have the change.
    between: Vec<String>,
    pub decided_by: Option<Side>,
    pub crossings: Vec<Row>,
    pub offsets_diff: Option<String>,
    /// Of the failing side.
    bundle: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Row {
    name: String,
    python: String,
    subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    package: Option<String>,
    #[serde(flatten)]
    record: Record,
}

impl Conclusion {
    pub fn of(is_settled: bool, scan: bool, boundaries: &[ReportedBoundary], builds: &[Row]) -> Self {
        let [first, last] = [0, builds.len() - 1].map(|end| &builds[end].record.failures);
        match () {
            () if !is_settled => Self::Unsettled,
            () if !boundaries.is_empty() => Self::Changed,
            () if builds.iter().all(|build| build.record.failed.count == 0) => Self::NeverFailed,
            () if scan || first.iter().any(|one| last.iter().any(|other| one.is_same(other))) => Self::NeverFixed,
            () => Self::EndsFailDifferently,
        }
    }
}

impl Row {
    pub fn new(build: &Build, trials: &BuildTrials) -> Self {
        let Build { name, python, subject, package } = build.clone();
        let package = package.map(|package| package.to_string());
        Self { name, python: python.to_string(), subject, package, record: trials.record(build) }
    }

    fn cells(&self) -> Vec<String> {
        let Record { failed, failures, stepped_over, unknown, other_failures, .. } = &self.record;
        let (state, counts, mut reason) = match (failures.first(), stepped_over) {
            (Some(first), _) => ("fails", format!("{} of {}", failed.count, failed.of), first.to_string()),
            (None, Some(reason)) => ("stepped over", String::new(), reason.clone()),
            (None, None) => ("passes", format!("{0} of {0}", failed.of), String::new()),
        };
        if *unknown > 0 && stepped_over.is_none() {
            let example = other_failures.first().map(|other| format!(", such as {other}")).unwrap_or_default();
            let aside = format!("{} said nothing{example}", count(*unknown, "other launch"));
            reason = if reason.is_empty() { aside } else { format!("{reason}; {aside}") };
        }
        vec![format!("  {}", self.name), state.into(), counts, reason]
    }
}

impl ReportedBoundary {
    pub fn new(boundary: Boundary, builds: &[Build], trials: &BuildTrials) -> Self {
        let Boundary { before, after, change, confidence } = boundary;
        Self {
            before: builds[before].name.clone(),
            after: builds[after].name.clone(),
            change,
            confidence,
            between: builds[before + 1..after].iter().map(|build| build.name.clone()).collect(),
            decided_by: None,
            crossings: Vec::new(),
            offsets_diff: None,
            bundle: trials.record(&builds[boundary.sides().0]).bundle,
        }
    }

    fn render(&self) -> String {
        let Self { before, after, .. } = self;
        let (verb, passing) = if self.change == Change::Fixed { ("fixed", after) } else { ("broke", before) };
        let place = match &self.between[..] {
            [] => format!("between {before} and {after}"),
            between => format!("after {before}, in one of {} or {after}", between.join(", ")),
        };
        // Rounded down, so that it never claims too much.
        let confidence = (self.confidence * 1000.0).floor().min(999.0) / 10.0;
        let side = match self.decided_by {
            Some(Side::Subject) if self.crossings.is_empty() => {
                "The tool's version causes this. The target stayed the same.".into()
            }
            Some(Side::Target) if self.crossings.is_empty() => {
                "The interpreter's version causes this. Nothing else was changed.".into()
            }
            Some(Side::Subject) => "The tool's version causes this, on either interpreter.".into(),
            Some(Side::Target) => "The interpreter's version causes this, with either version of the tool.".into(),
            Some(Side::Package) => "This release causes it, or a dependency that came with it.".into(),
            Some(Side::Both) => format!("It passes only when the tool and the interpreter are both at {passing}."),
            Some(Side::Either) => format!("It passes when either the tool or the interpreter is at {passing}."),
            None => "It is not known whether the tool or the interpreter causes this.".into(),
        };
        let headline = one_line(&format!("{verb} {place} (confidence {confidence:.1}%)"));
        let crossings = table(&self.crossings.iter().map(Row::cells).collect::<Vec<_>>());
        let bundle = self.bundle.as_ref().map(|bundle| one_line(&format!("bundle: {}", bundle.display())) + "\n");
        let offsets = self.offsets_diff.as_ref().map(|diff| format!("\n{diff}"));
        format!(
            "\n{headline}\n{}\n{crossings}{}{}",
            one_line(&side),
            bundle.unwrap_or_default(),
            offsets.unwrap_or_default()
        )
    }
}

impl Report {
    pub fn is_settled(&self) -> bool {
        self.verdict != Conclusion::Unsettled
    }

    pub fn render(&self) -> String {
        let is_tried = |row: &&Row| row.record.failed.of > 0 || row.record.stepped_over.is_some();
        let rows: Vec<_> = self.builds.iter().filter(is_tried).map(Row::cells).collect();
        let builds = count(self.builds.len() as u64, "build");
        let launches = count(self.launches, "launch");
        let subject = if self.subject == NOBODY { String::new() } else { format!(" with {}", self.subject) };
        let head = format!("{}{subject}: {} of {builds} tried, in {launches}", self.scenario, rows.len());
        let findings: String = self.boundaries.iter().map(ReportedBoundary::render).collect();
        let closing = self.closing().map(|line| format!("\n{line}\n")).unwrap_or_default();
        format!("{}\n{}{findings}{closing}", one_line(&head), table(&rows))
    }

    fn closing(&self) -> Option<String> {
        let first = &self.builds.first()?.record;
        let last = &self.builds.last()?.record;
        let scan = if self.scan || self.builds.len() == 2 { "" } else { "\nhelp: `--scan` tries the builds between" };
        Some(match self.verdict {
            _ if self.interrupted => "interrupted; the same command goes on from here".into(),
            Conclusion::Changed => return None,
            Conclusion::Unsettled => {
                "the launches ran out before it was sure; the same command goes on from here".into()
            }
            Conclusion::NeverFixed if self.scan => "never fixed: every build that could be tried fails".into(),
            Conclusion::NeverFixed => {
                format!("never fixed, as far as the ends show: both fail alike{scan}")
            }
            Conclusion::EndsFailDifferently => {
                format!("both ends fail, but differently: it may have changed more than once{scan}")
            }
            Conclusion::NeverFailed => {
                let ruled_out = 100.0 * (1.0 - 0.05_f64.powf(1.0 / first.failed.of.min(last.failed.of) as f64));
                format!("no failure was seen, which rules out a rate above {ruled_out:.1}% with 95% confidence{scan}")
            }
        })
    }
}
