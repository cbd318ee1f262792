//! What is known to trip other tools. Each warning names the scenario that shows it.

use super::view::View;
use latchrig_reader::{Dump, Role};
use serde::Serialize;

/// Of the tools measured, the first gives up at about this depth.
const DEEP: usize = 1000;

#[derive(Debug, Serialize)]
pub struct Hazard {
    pub warning: String,
    pub scenario: &'static str,
}

/// Paths are tried only for a process that `is_running` on this machine.
pub fn hazards(view: &View, dump: Option<&Dump>, is_running: bool) -> Vec<Hazard> {
    let mut found = Vec::new();
    let mut warn = |holds: bool, scenario, warning: &str| {
        found.extend(holds.then(|| Hazard { warning: warning.into(), scenario }))
    };
    let live: Vec<_> = view.candidates.iter().filter(|candidate| candidate.role == Role::Live).collect();
    if let Some(first) = live.first() {
        let any = |role, below_only: bool| {
            view.candidates.iter().any(|one| one.role == role && (!below_only || one.region.start < first.region.start))
        };
        let is_launcher = |path: &str| view.regions.iter().any(|region| region.path == path && region.executable);
        let decoy_below = view.candidates.iter().any(|one| {
            one.role == Role::Decoy && one.region.start < first.region.start && !is_launcher(&one.region.path)
        });
        let path = &first.region.path;
        warn(
            any(Role::Fragment, true),
            "stray-page-below",
            "part of a Python binary is mapped below the live image, and a reader that takes the lowest mapping reads there",
        );
        warn(decoy_below, "decoy-text-file", "a file that is only named like Python is mapped below the live image");
        warn(any(Role::Dormant, false), "second-libpython", "a dormant runtime has the same marks as the live one");
        warn(live.len() > 1, "two-live-runtimes", "several runtimes are live, and most readers show one");
        warn(
            path.ends_with(" (deleted)"),
            "binary-deleted",
            "the interpreter's file is deleted or replaced, and a reader that opens it by path fails or reads another",
        );
        warn(
            is_running && !path.ends_with(" (deleted)") && !path.is_empty() && !std::path::Path::new(path).exists(),
            "mount-namespace",
            "the interpreter's path leads nowhere from here",
        );
        warn(
            !first.region.file_name().contains("python"),
            "embedded-host",
            "the interpreter's file is not named like Python, and a reader that goes by names misses it",
        );
    }
    if let Some(dump) = dump {
        let frames = || dump.threads.iter().flat_map(|thread| &thread.frames);
        warn(
            dump.runtimes.iter().any(|runtime| runtime.free_threaded),
            "free-threaded-build",
            "it is a free-threaded build",
        );
        warn(dump.threads.iter().any(|thread| thread.interpreter != 0), "subinterpreter", "it has a subinterpreter");
        warn(
            dump.threads.iter().any(|thread| thread.frames.len() > DEEP),
            "deep-stack",
            "a stack is over 1,000 frames deep",
        );
        warn(frames().any(|frame| !frame.qualname.is_ascii()), "non-ascii-names", "a function's name is not ASCII");
        warn(
            dump.threads.iter().any(|thread| thread.tid.is_none()),
            "main-thread-exited",
            "a thread ended without telling Python",
        );
    }
    found
}
