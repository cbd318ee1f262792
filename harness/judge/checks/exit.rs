//! The subject ended in time, and with a status that its manifest calls success.

use crate::judge::verdict::{Fault, Verdict};
use crate::model::Outcome;
use crate::os::Ending;
use crate::recording::{Attach, Effort, Manner, SubjectRun, Terms};
use crate::text::complaint;

/// What the loader prints for a program that cannot start on this machine.
const LOADER_COMPLAINTS: [&str; 2] = ["error while loading shared libraries", "' not found (required by"];

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    let run = attach.run.as_ref()?;
    let fault = fault(terms, run);
    match &attach.manner {
        Manner::Sampler(sampling) if !sampling.became_ready => {
            Some(Verdict::Fail(Fault::new(Outcome::Hang, "the sampler did not attach")))
        }
        // We cut it short because the target failed. That explains anything but its death by a signal.
        Manner::Sampler(sampling) if !sampling.is_complete => {
            fault.filter(|fault| fault.outcome == Outcome::Crash).map(Verdict::Fail)
        }
        _ => Some(fault.into()),
    }
}

fn fault(terms: &Terms, run: &SubjectRun) -> Option<Fault> {
    if run.claims_success() {
        return None;
    }
    let error = |message: &str| Fault::new(Outcome::Error, message);
    Some(match (run.ending, &run.complaint) {
        (Some(ending @ Ending::Signal(signal)), complaint) if run.signal_sent != Some(signal) => {
            Fault::new(Outcome::Crash, format!("the subject {ending}")).detail(complaint.clone().unwrap_or_default())
        }
        _ if run.overflowed => error("the subject printed more than 64 MiB"),
        (None, _) => hang(run),
        _ if run.inability.is_some() => {
            let reason = run.inability.as_deref().and_then(complaint).unwrap_or_default();
            let subject = terms.subject.as_deref().unwrap_or_default();
            Fault::new(Outcome::Skip, format!("{subject} could not be tried: {reason}"))
        }
        (Some(ending), _) if run.admitted_failure.is_some() => {
            let line = run.admitted_failure.as_deref().and_then(complaint).unwrap_or_default();
            error(&line).detail(format!("the subject {ending}, and this line matches the manifest's `failure`"))
        }
        (Some(_), Some(line)) if LOADER_COMPLAINTS.iter().any(|sign| line.contains(sign)) => {
            let subject = terms.subject.as_deref().unwrap_or_default();
            Fault { is_verbatim: true, ..Fault::new(Outcome::Skip, format!("{subject} does not start here: {line}")) }
        }
        (Some(ending), Some(line)) => error(line).detail(format!("the subject {ending}")),
        (Some(ending), None) => error(&format!("the subject {ending}")),
    })
}

/// A subject that is stuck sleeps. One that still computes may spin, or be slower than anyone would wait for.
fn hang(run: &SubjectRun) -> Fault {
    let Effort { asleep, computed } = run.effort;
    let detail = format!(
        "its timeout is {}; it slept for {:.1} s and computed for {:.1} s",
        humantime::format_duration(run.timeout),
        asleep.as_secs_f64(),
        computed.as_secs_f64()
    );
    let place = if computed > asleep { "it was still computing" } else { "it was blocked" };
    Fault { place: Some(place.into()), ..Fault::new(Outcome::Hang, "the subject did not finish").detail(detail) }
}
