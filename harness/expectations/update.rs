//! `--update-expectations`: the smallest change to the file that makes a run's results the expected ones.

use super::{Entry, Expectations, Kind};
use crate::error::Result;
use crate::outcome::Outcome;
use crate::results::CaseResult;
use crate::scenario::Expect;
use crate::values::Share;
use crate::yaml::{self, Document};

const HEADER: &str = "version: 1\nexpectations:\n";

/// A case that ran, and what its scenario expects.
pub type Tried<'a> = (&'a CaseResult, Option<&'a Expect>);

/// A series outlasts the patch releases that a CI machine goes through, so exact versions are the last resort.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Series,
    Exact,
}

fn blank_entry(case: &CaseResult, scope: Scope) -> Entry {
    let version = &case.interpreter.version;
    Entry {
        scenario: case.scenario.clone(),
        subject: case.subject_name.clone(),
        versions: case.subject_version.clone().filter(|_| scope == Scope::Exact).map(Into::into),
        python: Some(if scope == Scope::Exact { version.clone() } else { version.series() }.into()),
        build: Some(Kind(case.interpreter.kind())),
        outcome: Outcome::Pass,
        message: None,
        rate: None,
        link: None,
    }
}

fn entries_for(case: &CaseResult, scope: Scope, earlier: &[Entry]) -> Vec<Entry> {
    let blank = blank_entry(case, scope);
    let link = earlier.iter().filter(|entry| entry.covers(case)).find_map(|entry| entry.link.clone());
    let comes_and_goes = case.racy || case.failed.count < case.launches || case.failures.len() > 1;
    let entry = |finding: &crate::results::Finding| {
        let signature = &finding.failure.signature;
        let entry = Entry {
            outcome: signature.outcome,
            message: Some(signature.message.clone()),
            link: link.clone(),
            ..blank.clone()
        };
        // Room above what was measured, since a rate also varies with the machine's load.
        let ceiling = Share(((entry.measured(case).interval().1 * 150.0).ceil() / 100.0).min(1.0));
        Entry { rate: comes_and_goes.then_some(ceiling), ..entry }
    };
    if case.failures.is_empty() { vec![blank] } else { case.failures.iter().map(entry).collect() }
}

impl Expectations {
    fn accepts(&self, (case, own): Tried) -> bool {
        let mut case = case.clone();
        self.judge(&mut case, own);
        case.expected
    }

    /// Whether every case that it decides contradicts it, and it speaks of no build or version that did not run.
    fn is_stale(&self, entry: &Entry, tried: &[Tried]) -> bool {
        let decided: Vec<_> = tried.iter().filter(|(case, _)| self.applying(case).contains(&entry)).collect();
        let is_unrestricted = entry.python.is_none() && entry.build.is_none() && entry.versions.is_none();
        let is_ours =
            |case| [Scope::Series, Scope::Exact].into_iter().any(|scope| blank_entry(case, scope).has_scope_of(entry));
        decided.iter().any(|(case, _)| is_unrestricted || is_ours(case))
            && decided.iter().all(|&&one| !self.accepts(one))
    }

    /// The new expectations, and the text to store.
    pub fn updated(&self, tried: &[Tried]) -> Result<(Self, String)> {
        let kept: Vec<_> = self.entries.iter().map(|entry| !self.is_stale(entry, tried)).collect();
        let entries = self.entries.iter().zip(&kept).filter(|(_, kept)| **kept).map(|(entry, _)| entry.clone());
        let mut new = Self { entries: entries.collect(), source: None };
        let old_count = new.entries.len();
        for scope in [Scope::Series, Scope::Exact] {
            for &one in tried {
                let is_taken = new.entries.iter().any(|entry| entry.has_scope_of(&blank_entry(one.0, scope)));
                if !new.accepts(one) && (scope == Scope::Exact || !is_taken) {
                    new.entries.extend(entries_for(one.0, scope, &self.entries));
                }
            }
        }
        let edited = self.edited(&kept, &new.entries[old_count..])?;
        let reads_back = |text: &String| {
            Self::parse(&Document { label: String::new(), text: text.clone() })
                .is_ok_and(|read| read.entries == new.entries)
        };
        let text = match edited.filter(reads_back) {
            Some(text) => text,
            None => HEADER.to_owned() + &listed(&new.entries, "  ")?,
        };
        Ok((new, text))
    }

    /// The old text, less the lines of stale entries, with the new ones at its end.
    fn edited(&self, kept: &[bool], added: &[Entry]) -> Result<Option<String>> {
        let Some((text, starts)) = &self.source else { return Ok(None) };
        let is_remark = |line: &str| line.trim().is_empty() || line.trim_start().starts_with('#');
        let survives = |(index, line): &(usize, &str)| {
            is_remark(line) || starts.iter().rposition(|&start| start <= index + 1).is_none_or(|entry| kept[entry])
        };
        let old: String = text.lines().enumerate().filter(survives).map(|(_, line)| format!("{line}\n")).collect();
        let first = starts.first().and_then(|start| text.lines().nth(start.saturating_sub(1)));
        let indent = first.map_or("  ", |line| &line[..line.len() - line.trim_start().len()]);
        Ok(Some(old.replace("expectations: []", "expectations:") + &listed(added, indent)?))
    }
}

fn listed(entries: &[Entry], indent: &str) -> Result<String> {
    let text = if entries.is_empty() { String::new() } else { yaml::to_string(&entries)? };
    Ok(text.lines().map(|line| format!("{indent}{line}\n")).collect())
}
