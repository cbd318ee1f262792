//! What a process looks like from outside, and how two of them differ.

mod hazards;
mod maps;
mod offsets;
mod view;

pub use hazards::{Hazard, hazards};
pub use maps::maps_diff;
pub use offsets::{moved, offsets_diff};
pub use view::View;

use latchrig_reader::target::{Process, Recorder};
use latchrig_reader::{Reader, survey};
use std::sync::Arc;

/// The bytes that our reader needs of a process, whether or not it can make sense of them.
pub fn snapshot(pid: u32) -> Option<Vec<u8>> {
    let recorder = Arc::new(Recorder::new(Arc::new(Process::open(pid).ok()?)));
    let _ = survey(&*recorder);
    let _ = Reader::new(recorder.clone()).and_then(|mut reader| reader.dump());
    Some(recorder.snapshot().to_bytes())
}
