//! The thread that holds the GIL is marked, and no other.

use crate::judge::claims;
use crate::judge::verdict::{Fault, Verdict};
use crate::model::Claim;
use crate::recording::{Attach, Terms};

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::Gil, terms, attach, |_, threads| {
        let mistaken = threads.iter().find(|(thread, said)| thread.details.holds_gil != said.holds_gil);
        let fault = mistaken.map(|(thread, said)| {
            let message = match said.holds_gil {
                true => "a thread that does not hold the GIL is marked as holding it",
                false => "the thread that holds the GIL is not marked",
            };
            Fault::wrong(message).detail(thread.to_string())
        });
        fault.into()
    })
}
