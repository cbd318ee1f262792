//! Tells the user how a search is going.

use latchrig_base::text::one_line;
use std::time::{Duration, Instant};

/// After this long without a word, a search should say that it is still going.
pub const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

pub struct ProgressNotes<'a> {
    note: &'a dyn Fn(&str),
    last_note: Instant,
}

impl<'a> ProgressNotes<'a> {
    pub fn new(note: &'a dyn Fn(&str)) -> Self {
        Self { note, last_note: Instant::now() }
    }

    pub fn say(&mut self, line: &str) {
        self.last_note = Instant::now();
        (self.note)(&one_line(line));
    }

    pub fn is_due(&self) -> bool {
        self.last_note.elapsed() > PROGRESS_INTERVAL
    }
}
