//! What a process looks like from outside, and how two of them differ.

mod hazards;
mod maps;
mod offsets;

pub use hazards::{Hazard, hazards};
pub use maps::maps_diff;
pub use offsets::{moved, offsets_diff};

use latchrig_reader::target::{Process, Recorder, Region, Target};
use latchrig_reader::{Candidate, Reader, Role, survey};
use std::sync::Arc;

/// The mappings of a target and its candidate runtimes, at one time.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// Heads its side of a diff.
    pub label: String,
    pub regions: Vec<Region>,
    pub candidates: Vec<Candidate>,
    /// A folder whose name differs from launch to launch.
    pub scratch: Option<String>,
}

impl View {
    pub fn of(target: &dyn Target, label: impl Into<String>) -> latchrig_reader::Result<Self> {
        Ok(Self { label: label.into(), regions: target.regions()?, candidates: survey(target)?, scratch: None })
    }

    /// A process that our reader may not read still shows its mappings, more often than not.
    pub fn of_process(pid: u32, label: String, scratch: &std::path::Path) -> Option<Self> {
        let process = Process::open(pid).ok()?;
        let (regions, candidates) = (process.regions().ok()?, survey(&process).unwrap_or_default());
        Some(Self { label, regions, candidates, scratch: Some(scratch.display().to_string()) })
    }

    /// The runtime that places are told from: the first live one, or else the first that is loaded.
    fn anchor(&self) -> Option<&Candidate> {
        let with = |role| self.candidates.iter().find(|candidate| candidate.role == role);
        with(Role::Live).or_else(|| with(Role::Dormant))
    }

    /// A path as it would be in any other launch.
    fn steady_path(&self, region: &Region) -> String {
        let path = self.scratch.as_ref().map_or(region.path.clone(), |scratch| region.path.replace(scratch, "$TRIAL"));
        crate::text::one_line(&path)
    }

    /// Where a mapping lies, in words that address randomization does not change.
    fn place(&self, address: u64) -> &'static str {
        match self.anchor() {
            Some(anchor) if address < anchor.region.start => "below the interpreter's image",
            Some(anchor) if address >= anchor.end => "above the interpreter's image",
            _ => "",
        }
    }
}

/// The bytes that our reader needs of a process, whether or not it can make sense of them.
pub fn snapshot(pid: u32) -> Option<Vec<u8>> {
    let recorder = Arc::new(Recorder::new(Arc::new(Process::open(pid).ok()?)));
    let _ = survey(&*recorder);
    let _ = Reader::new(recorder.clone()).and_then(|mut reader| reader.dump());
    Some(recorder.snapshot().to_bytes())
}

fn unified_diff(sides: [&View; 2], lines: fn(&View) -> Vec<String>, context: usize) -> String {
    let [old, new] = sides.map(|view| lines(view).iter().map(|line| format!("{line}\n")).collect::<String>());
    let [old_label, new_label] = sides.map(|view| crate::text::one_line(&view.label));
    let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(5)).diff_lines(&old, &new);
    let hunks = diff.unified_diff().context_radius(context).to_string();
    format!("--- {old_label}\n+++ {new_label}\n{}", if hunks.is_empty() { "(no difference)\n" } else { &hunks })
}
