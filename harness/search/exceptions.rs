//! The exceptions that a target prints. A candidate that prints one which the original never did is merely broken,
//! even if it has the right signature: a thread that died of a NameError may cause the same hang.

use crate::trial::model::generalize;
use latchrig_base::text::without_colours;
use latchrig_inspect::os::Finished;
use regex::Regex;
use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

/// The last line of a traceback, as Python prints it or as pytest does.
static LAST_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let python = r"[\w.]*(?:Error|Exception|Interrupt|Iteration)\b(?::.*)?";
    Regex::new(&format!(
        r"(?m)^(?:E +(?<pytest>assert .*|fixture .* not found|Failed: .*|{python})|(?<python>{python}))$"
    ))
    .expect("the pattern is fixed")
});

/// How the C library words the errors of a connection, or of a name's look-up, that leads out of a confined launch.
const CONNECTION_ERRORS: [&str; 4] = [
    "Connection refused",
    "Network is unreachable",
    "Temporary failure in name resolution",
    "Name or service not known",
];

/// Those that the original prints.
#[derive(Default)]
pub struct KnownExceptions {
    lines: HashSet<String>,
    /// Whether its launches word them differently, so that only their types can be held.
    message_varies: bool,
    /// Whether the launches are the original's.
    pub is_learning: bool,
    /// What the original printed when it could still reach servers.
    output_with_network: Option<Finished>,
    /// The error of a connection that the original could make then, and cannot now.
    pub refused_connection: Option<&'static str>,
}

fn lines_in(output: &Finished) -> HashSet<String> {
    let text = without_colours(&format!("{}\n{}", output.stdout, output.stderr));
    let lines = LAST_LINE.captures_iter(&text).filter_map(|found| found.name("pytest").or(found.name("python")));
    let mut lines: HashSet<_> = lines.map(|line| generalize(line.as_str(), &[])).collect();
    // An exception of the user's own may have any name.
    if output.stderr.contains("Traceback (most recent call last):") && lines.is_empty() {
        lines.extend(crate::trial::complaint::complaint(&output.stderr).map(|line| generalize(&line, &[])));
    }
    lines
}

fn type_of(line: &str) -> &str {
    line.split([':', ' ']).next().unwrap_or_default()
}

/// Only the wording of an assertion is held. Without it, a test would fail "alike" once the code that it checks is gone.
fn is_assertion(line: &str) -> bool {
    matches!(type_of(line), "assert" | "AssertionError")
}

impl KnownExceptions {
    /// `bundle` is given if its launch had a network, and those to come have none.
    pub fn new(bundle: Option<&Path>) -> Self {
        let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        let output_with_network = bundle.map(|folder| Finished {
            stdout: read(folder.join("target.stdout")),
            stderr: read(folder.join("target.stderr")),
            ..Finished::default()
        });
        Self { is_learning: true, output_with_network, ..Self::default() }
    }

    /// Whether a launch that failed may have done so for the original's cause.
    pub fn admit(&mut self, output: &Finished) -> bool {
        let lines = lines_in(output);
        let is_reworded = |line: &String| is_assertion(line) && !self.lines.contains(line);
        let is_reworded = lines.iter().any(is_reworded);
        if !self.is_learning {
            return has_types_of(&self.lines, &lines) && (self.message_varies || !is_reworded);
        }
        if let Some(recorded) = &self.output_with_network
            && let Some(error) =
                CONNECTION_ERRORS.into_iter().find(|error| shows(output, error) && !shows(recorded, error))
        {
            self.refused_connection = Some(error);
            // The same test may fail, but for another cause.
            if !has_types_of(&lines_in(recorded), &lines) {
                return false;
            }
        }
        self.message_varies |= is_reworded && self.lines.iter().any(|known| is_assertion(known));
        self.lines.extend(lines);
        true
    }
}

fn has_types_of(known: &HashSet<String>, lines: &HashSet<String>) -> bool {
    lines.iter().all(|line| known.iter().any(|known| type_of(known) == type_of(line)))
}

fn shows(output: &Finished, text: &str) -> bool {
    output.stdout.contains(text) || output.stderr.contains(text)
}
