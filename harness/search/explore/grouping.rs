//! Sorts a search's suspects: each is a finding again, a new finding, or unconfirmed.

use super::Limits;
use super::explorer::Explorer;
use super::journal::{Finding, Suspect, Unconfirmed};
use super::launcher::is_the_subject_s;
use super::publish::Publisher;
use super::triage::{Confirmed, Triage, Verdict};
use crate::campaign::in_parallel;
use crate::error::Result;
use crate::model::Outcome;
use crate::stats::Rate;

const MAX_VARIANTS: usize = 20;
/// A target that hangs by itself is no finding, and is reduced only so that the search can avoid it. Each launch of
/// that reduction may last a whole timeout, so it pays only for a hang that has been met this often.
const SIGHTINGS_OF_A_COSTLY_HANG: u64 = 8;

/// What became of a suspect.
enum Sorted {
    /// It was reduced to the cause of the finding with this index.
    Again(usize, Box<Confirmed>),
    New(Box<Finding>, Vec<Suspect>),
    Unconfirmed(Rate, &'static str),
    CutShort,
}

impl Explorer<'_> {
    /// Takes up some of the suspects. Those that have one signature go one after another, since the first one's cause
    /// often explains the rest.
    pub fn sort_suspects(&mut self, limits: Limits) -> Result<()> {
        self.drop_explained_suspects();
        self.journal.suspects.sort_by_key(|suspect| suspect.ids.len());
        let mut batch: Vec<Suspect> = Vec::new();
        for suspect in std::mem::take(&mut self.journal.suspects) {
            let is_new = batch.iter().all(|other| other.signature != suspect.signature);
            if is_new { batch.push(suspect) } else { self.journal.suspects.push(suspect) }
        }
        let jobs = self.request.jobs;
        let jobs_each = (jobs / batch.len().max(1)).max(1);
        let sorted = in_parallel(&batch, jobs, |suspect| self.sort(suspect, jobs_each, limits));
        let mut first_error = None;
        for (suspect, sorted) in batch.into_iter().zip(sorted) {
            match sorted {
                Ok(sorted) => self.enter(suspect, sorted),
                Err(error) => {
                    self.journal.suspects.push(suspect);
                    first_error.get_or_insert(error);
                }
            }
        }
        self.drop_explained_suspects();
        first_error.map_or(Ok(()), Err)
    }

    /// A suspect that has all of a finding's cause, and fails in the same way, can show nothing new.
    fn drop_explained_suspects(&mut self) {
        for suspect in std::mem::take(&mut self.journal.suspects) {
            match self.finding_behind(&suspect) {
                Some(index) => self.count_sighting(index, &suspect),
                None => self.journal.suspects.push(suspect),
            }
        }
    }

    fn finding_behind(&self, suspect: &Suspect) -> Option<usize> {
        self.journal.findings.iter().position(|finding| {
            let (seen, found) = (&suspect.signature, &finding.reduced.signature);
            // A sampler words a failure differently from a single attach, and so does a rate.
            let is_worded_otherwise = seen.phase != found.phase || suspect.judging != finding.reduced.judging;
            let are_the_subject_s = is_the_subject_s(seen.outcome) && is_the_subject_s(found.outcome);
            let is_no_graver = seen.outcome <= found.outcome.max(Outcome::Error);
            let is_alike = seen.matches(found) || (are_the_subject_s && is_worded_otherwise && is_no_graver);
            is_alike && self.knowledge().has_cause(&suspect.ids, suspect.state.as_ref(), &finding.cause)
        })
    }

    /// A condition that fails by itself is named, so that grouping it with another loses nothing.
    fn count_sighting(&mut self, index: usize, suspect: &Suspect) {
        self.journal.findings[index].sightings += 1;
        if suspect.ids.len() == 1 {
            self.add_variant(index, suspect.ids.clone());
        }
    }

    fn add_variant(&mut self, index: usize, ids: Vec<usize>) {
        let finding = &mut self.journal.findings[index];
        if ids != finding.reduced.ids && !finding.variants.contains(&ids) && finding.variants.len() < MAX_VARIANTS {
            finding.variants.push(ids);
        }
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

    fn is_worth_reducing(&self, suspect: &Suspect) -> bool {
        let earlier = self.journal.unconfirmed.iter().find(|earlier| earlier.suspect.signature == suspect.signature);
        let sightings = earlier.map_or(0, |earlier| earlier.sightings) + 1;
        suspect.signature.outcome != Outcome::TargetHang || sightings >= SIGHTINGS_OF_A_COSTLY_HANG
    }

    fn sort(&self, suspect: &Suspect, jobs: usize, limits: Limits) -> Result<Sorted> {
        if !self.is_worth_reducing(suspect) {
            return Ok(Sorted::Unconfirmed(Rate::default(), "it has been met too seldom to be worth reducing"));
        }
        let (launcher, knowledge) = (&self.launcher, self.knowledge());
        let baseline = &self.journal.baseline.clone().unwrap_or_default();
        let triage = Triage { launcher, knowledge, baseline, jobs, deadline: limits.last_moment };
        let mut confirmed = match triage.run(suspect)? {
            Verdict::Confirmed(confirmed) => confirmed,
            Verdict::Unconfirmed { repeats, reason } => return Ok(Sorted::Unconfirmed(repeats, reason)),
            Verdict::CutShort => return Ok(Sorted::CutShort),
        };
        if let Some(index) = self.finding_with_cause_of(&confirmed.reduced) {
            return Ok(Sorted::Again(index, confirmed));
        }
        let others = std::mem::take(&mut confirmed.others);
        let request = self.request;
        let publisher = Publisher {
            launcher,
            knowledge,
            explanations: &request.explanations,
            out: request.out,
            note: request.note,
        };
        Ok(Sorted::New(Box::new(publisher.finding(*confirmed)?), others))
    }

    fn enter(&mut self, suspect: Suspect, sorted: Sorted) {
        match sorted {
            Sorted::CutShort => self.journal.suspects.push(suspect),
            Sorted::Unconfirmed(repeats, reason) => self.enter_unconfirmed(suspect, repeats, reason),
            Sorted::Again(index, confirmed) => {
                self.journal.findings[index].sightings += 1;
                self.add_variant(index, confirmed.pruned);
            }
            Sorted::New(finding, others) => {
                self.announce(&finding);
                self.journal.findings.push(*finding);
                self.journal.suspects.extend(others);
            }
        }
    }

    fn enter_unconfirmed(&mut self, suspect: Suspect, mut repeats: Rate, reason: &str) {
        let unconfirmed = &mut self.journal.unconfirmed;
        let mut sightings = 1;
        if let Some(index) = unconfirmed.iter().position(|earlier| earlier.suspect.signature == suspect.signature) {
            let earlier = unconfirmed.remove(index);
            sightings += earlier.sightings;
            repeats.add(earlier.repeats);
        }
        unconfirmed.push(Unconfirmed { suspect, sightings, repeats, reason: reason.into() });
    }

    fn announce(&self, finding: &Finding) {
        let signature = &finding.reduced.signature;
        let standing = match &finding.known {
            _ if !is_the_subject_s(signature.outcome) => "not judged".to_owned(),
            Some(scenario) => format!("known as {scenario}"),
            None => "new".to_owned(),
        };
        let conditions = super::report::listed(&self.vocabulary.names(&finding.reduced.ids));
        self.say(&format!("{standing}: {conditions}: {signature}"));
    }
}
