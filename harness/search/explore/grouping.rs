//! Sorts a search's suspects: each is a finding again, a new finding, or unconfirmed.

use super::explorer::Explorer;
use super::journal::{Finding, Suspect, Unconfirmed};
use super::triage::{Triage, Triaged};
use super::vocabulary::Id;
use crate::search::campaign::in_parallel;
use crate::search::question::may_be_same_fault;
use crate::search::repeat::OUT_OF_TIME;
use crate::trial::model::Outcome;
use latchrig_base::error::Result;
use latchrig_base::stats::Rate;

const MAX_VARIANTS: usize = 20;
/// A target that hangs by itself is no finding, and is reduced only so that the search can avoid it. Each launch of
/// that reduction may last a whole timeout, so it pays only for a hang that has been met this often.
const SIGHTINGS_OF_A_COSTLY_HANG: u64 = 8;

impl Explorer<'_> {
    /// Takes up some of the suspects. Those that have one signature go one after another, since the first one's cause
    /// often explains the rest.
    pub fn sort_suspects(&mut self) -> Result<()> {
        self.drop_explained_suspects();
        self.journal.suspects.sort_by_key(|suspect| suspect.ids.len());
        let mut batch: Vec<Suspect> = Vec::new();
        for suspect in std::mem::take(&mut self.journal.suspects) {
            let is_new = batch.iter().all(|other| !suspect.signature.is_same(&other.signature));
            if is_new { batch.push(suspect) } else { self.journal.suspects.push(suspect) }
        }
        let jobs = self.request.jobs;
        let jobs_each = (jobs / batch.len().max(1)).max(1);
        let sorted = in_parallel(&batch, jobs, |suspect| self.sort(suspect, jobs_each));
        let mut result = Ok(());
        for (suspect, sorted) in batch.into_iter().zip(sorted) {
            match sorted {
                Ok(sorted) => self.enter(suspect, sorted),
                Err(error) => {
                    self.journal.suspects.push(suspect);
                    result = result.and(if error.kind == OUT_OF_TIME { Ok(()) } else { Err(error) });
                }
            }
        }
        self.drop_explained_suspects();
        result
    }

    /// A suspect that has all of a finding's cause, and fails in the same way, can show nothing new.
    fn drop_explained_suspects(&mut self) {
        for suspect in std::mem::take(&mut self.journal.suspects) {
            match self.finding_behind(&suspect) {
                // A condition that fails by itself is named, so that grouping it with another loses nothing.
                Some(index) => self.count_sighting(index, Some(suspect.ids).filter(|ids| ids.len() == 1)),
                None => self.journal.suspects.push(suspect),
            }
        }
    }

    fn finding_behind(&self, suspect: &Suspect) -> Option<usize> {
        self.journal.findings.iter().position(|finding| {
            let found = &finding.reduced;
            let is_alike = may_be_same_fault(&suspect.signature, &found.signature, suspect.judging != found.judging);
            is_alike && self.knowledge().has_cause(&suspect.ids, suspect.state.as_ref(), &finding.cause)
        })
    }

    fn count_sighting(&mut self, index: usize, variant: Option<Vec<Id>>) {
        let finding = &mut self.journal.findings[index];
        log::debug!("a suspect has the cause of an earlier finding: {}", finding.reduced.signature);
        finding.sightings += 1;
        let is_new = |ids: &Vec<Id>| *ids != finding.reduced.ids && !finding.variants.contains(ids);
        let variant = variant.filter(|ids| is_new(ids) && finding.variants.len() < MAX_VARIANTS);
        finding.variants.extend(variant);
    }

    /// Like `finding_behind`, but the very same conditions are one finding even if the subject words it in two ways.
    fn finding_with_cause_of(&self, reduced: &Suspect) -> Option<usize> {
        let is_same = |finding: &Finding| {
            let found = &finding.reduced;
            let has_same_conditions =
                found.ids.len() == reduced.ids.len() && found.ids.iter().all(|id| reduced.ids.contains(id));
            has_same_conditions && found.signature.outcome == reduced.signature.outcome && found.state == reduced.state
        };
        self.finding_behind(reduced).or_else(|| self.journal.findings.iter().position(is_same))
    }

    fn earlier_unconfirmed(&self, suspect: &Suspect) -> Option<usize> {
        self.journal.unconfirmed.iter().position(|one| suspect.signature.is_same(&one.suspect.signature))
    }

    fn sort(&self, suspect: &Suspect, jobs: usize) -> Result<Triaged> {
        let earlier = self.earlier_unconfirmed(suspect).map_or(0, |index| self.journal.unconfirmed[index].sightings);
        if suspect.signature.outcome == Outcome::TargetHang && earlier + 1 < SIGHTINGS_OF_A_COSTLY_HANG {
            return Ok(Triaged::Unconfirmed(Rate::default(), "it has been met too seldom to be worth reducing"));
        }
        let mut triaged = Triage { explorer: self, jobs }.run(suspect)?;
        if let Triaged::Confirmed(confirmed) = &mut triaged {
            confirmed.duplicate_of = self.finding_with_cause_of(&confirmed.finding.reduced);
            if confirmed.duplicate_of.is_none() && confirmed.finding.is_of_subject() {
                self.publish(&mut confirmed.finding, &confirmed.scenario, &confirmed.witness)?;
            }
        }
        Ok(triaged)
    }

    fn enter(&mut self, suspect: Suspect, triaged: Triaged) {
        match triaged {
            Triaged::Unconfirmed(repeats, reason) => {
                log::debug!("`{}` is unconfirmed after {repeats}: {reason}", suspect.signature);
                let earlier = self.earlier_unconfirmed(&suspect).map(|index| self.journal.unconfirmed.remove(index));
                let (sightings, mut all) = earlier.map(|one| (one.sightings, one.repeats)).unwrap_or_default();
                all.add(repeats);
                let entry = Unconfirmed { suspect, sightings: sightings + 1, repeats: all, reason: reason.into() };
                self.journal.unconfirmed.push(entry);
            }
            Triaged::Confirmed(confirmed) => match confirmed.duplicate_of {
                Some(index) => self.count_sighting(index, Some(confirmed.pruned)),
                None => {
                    self.announce(&confirmed.finding);
                    self.has_new_finding |= confirmed.finding.is_new();
                    self.journal.findings.push(confirmed.finding);
                    self.journal.suspects.extend(confirmed.others);
                }
            },
        }
    }

    fn announce(&self, finding: &Finding) {
        let signature = &finding.reduced.signature;
        let standing = match &finding.known {
            _ if !finding.is_of_subject() => "not judged".to_owned(),
            Some(scenario) => format!("known as {scenario}"),
            None => "new".to_owned(),
        };
        let conditions = self.vocabulary.listed(&finding.reduced.ids);
        self.say(&format!("{standing}: {conditions}: {signature}"));
    }
}
