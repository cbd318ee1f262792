//! The bundle of `latchrig diagnose`. It holds evidence only: we did not start the process, so nothing can be replayed.

use super::{file, publish};
use crate::diagnosis::FailureSnapshot;
use crate::error::Result;
use crate::text::{code_span, excerpt, fenced};
use std::path::{Path, PathBuf};

const TREE_LINES: usize = 40;

/// Returns the new folder under `out`. `findings` start with the state and the summary.
pub fn write_diagnosis(out: &Path, pid: u32, findings: &str, snapshot: &FailureSnapshot) -> Result<PathBuf> {
    let mut parts = vec![format!("# The diagnosis of process {pid}\n"), fenced("text", findings)];
    if !snapshot.suspects.is_empty() {
        parts.push(format!("Where, leaf first:\n\n{}", fenced("text", &snapshot.suspects)));
    }
    let names: Vec<_> = snapshot.files.iter().map(|(name, _)| code_span(name)).collect();
    parts.push(format!("The evidence is in {}.\n", names.join(", ")));
    parts.push(format!("## Its processes\n\n{}", fenced("text", &excerpt(&snapshot.tree, TREE_LINES))));
    let mut files = vec![file("README.md", parts.join("\n"))];
    files.extend(snapshot.files.iter().map(|(name, text)| file(name, &**text)));
    publish(out, &format!("process-{pid}"), &files)
}
