//! The subject ended in time, and with a status that its manifest calls success.

use crate::judge::verdict::{Fault, Verdict};
use crate::model::Outcome;
use crate::os::Ending;
use crate::recording::{Attach, Manner, SubjectRun, Terms};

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
        (None, _) => Fault::new(Outcome::Hang, "the subject did not finish")
            .detail(format!("it was given {}", humantime::format_duration(run.timeout))),
        (Some(_), Some(line)) if LOADER_COMPLAINTS.iter().any(|sign| line.contains(sign)) => {
            let subject = terms.subject.as_deref().unwrap_or_default();
            Fault { is_verbatim: true, ..Fault::new(Outcome::Skip, format!("{subject} does not start here: {line}")) }
        }
        (Some(ending), Some(line)) => error(line).detail(format!("the subject {ending}")),
        (Some(ending), None) => error(&format!("the subject {ending}")),
    })
}
