//! The last look at a bundle's evidence for secrets, and the account of what was redacted.

use super::File;
use crate::redaction::Secrets;
use crate::text::one_line;
use serde_json::Value;
use std::collections::BTreeSet;

/// What `replay` and `repro.py` run must stay as it is. Their commands and variables have placeholders instead.
const RUNNABLE: [&str; 6] = [super::INDEX, super::SCENARIO, "repro.py", "script", "subject", crate::chaos::HOOK];

const WARNING: &str = "Secrets are recognised by their names and forms, so no redaction is complete. The scenario's \
                       code and the files in `script/` and `subject/` are copied as they are. Read this folder before \
                       you publish it.";

/// Hides secrets in every file of evidence, and ends the README with what was hidden, here or `earlier`.
pub(super) fn redact(files: &mut [File], secrets: &Secrets, earlier: &[String]) {
    for file in files.iter_mut().filter(|file| !RUNNABLE.iter().any(|name| file.path.starts_with(name))) {
        let Ok(text) = str::from_utf8(&file.contents) else { continue };
        let hidden = match file.path.extension().and_then(|extension| extension.to_str()) {
            Some("snapshot") => None,
            Some("json") => hide_in_json(text, secrets),
            _ => Some(secrets.hide(text)),
        };
        if let Some(hidden) = hidden {
            file.contents = hidden.into();
        }
    }
    let labels: BTreeSet<_> = secrets.redacted().into_iter().chain(earlier.iter().cloned()).collect();
    let list: String = labels.iter().map(|label| format!("- {}\n", one_line(label))).collect();
    let account = if list.is_empty() {
        "Nothing was redacted.\n".into()
    } else {
        format!("These show as `[redacted]`, or as `{{env:NAME}}` where that variable can supply them:\n\n{list}")
    };
    if let Some(readme) =
        files.iter_mut().find(|file| file.path.ends_with("README.md") && file.path.iter().count() == 1)
    {
        readme.contents.extend(format!("\n## What was redacted\n\n{account}\n{WARNING}\n").bytes());
    }
}

/// String by string, so that the document stays valid. `None` if it needs no change.
fn hide_in_json(text: &str, secrets: &Secrets) -> Option<String> {
    let mut document: Value = serde_json::from_str(text).ok()?;
    secrets.hide_in_json(&mut document).then(|| format!("{document:#}\n"))
}
