//! A target's mappings and runtimes at one time, and the diff of two such views.

use latchrig_reader::target::{Process, Region, Target};
use latchrig_reader::{Candidate, Role, survey};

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
        let regions = process.regions().ok()?;
        let candidates = survey(&process).unwrap_or_default();
        Some(Self { label, regions, candidates, scratch: Some(scratch.display().to_string()) })
    }

    /// The runtime that places are told from: the first live one, or else the first that is loaded.
    pub(super) fn anchor(&self) -> Option<&Candidate> {
        let with = |role| self.candidates.iter().find(|candidate| candidate.role == role);
        with(Role::Live).or_else(|| with(Role::Dormant))
    }

    /// A path as it would be in any other launch.
    pub(super) fn steady_path(&self, region: &Region) -> String {
        let path = self.scratch.as_ref().map_or(region.path.clone(), |scratch| region.path.replace(scratch, "$TRIAL"));
        latchrig_base::text::one_line(&path)
    }

    /// Where a mapping lies, in words that address randomization does not change.
    pub(super) fn place(&self, address: u64) -> &'static str {
        match self.anchor() {
            Some(anchor) if address < anchor.region.start => "below the interpreter's image",
            Some(anchor) if address >= anchor.end => "above the interpreter's image",
            _ => "",
        }
    }
}

pub(super) fn unified_diff(sides: [&View; 2], lines: fn(&View) -> Vec<String>, context: usize) -> String {
    let [old, new] = sides.map(|view| lines(view).iter().map(|line| format!("{line}\n")).collect::<String>());
    let [old_label, new_label] = sides.map(|view| latchrig_base::text::one_line(&view.label));
    let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(5)).diff_lines(&old, &new);
    let hunks = diff.unified_diff().context_radius(context).to_string();
    format!("--- {old_label}\n+++ {new_label}\n{}", if hunks.is_empty() { "(no difference)\n" } else { &hunks })
}
