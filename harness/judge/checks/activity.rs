//! A thread that is on a core, or waits for one, is shown as running. One that sleeps is shown as idle.

use crate::judge::claims;
use crate::judge::verdict::{Fault, Verdict};
use crate::model::Claim;
use crate::recording::{Attach, Terms};

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::Activity, terms, attach, |_, threads| {
        let mistaken = threads.iter().find(|(thread, said)| thread.details.is_running != said.is_running);
        let fault = mistaken.map(|(thread, said)| {
            let message = match said.is_running {
                true => "an idle thread is shown as running",
                false => "a running thread is shown as idle",
            };
            Fault::wrong(message).detail(thread.to_string())
        });
        fault.into()
    })
}
