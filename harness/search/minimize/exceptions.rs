//! The exceptions that a target prints. A candidate that prints one which the original never did is merely broken,
//! even if it has the right signature: a thread that died of a NameError may cause the same hang.

use crate::model::generalize;
use crate::os::Finished;
use crate::text::without_colours;
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

/// The last line of a traceback, as Python prints it or as pytest does.
static LAST_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let python = r"[\w.]*(?:Error|Exception|Interrupt|Iteration)\b(?::.*)?";
    Regex::new(&format!(r"(?m)^(?:E +(?<pytest>assert .*|{python})|(?<python>{python}))$"))
        .expect("the pattern is fixed")
});

/// How the C library words the errors of a connection, or of a name's look-up, that leads out of a confined launch.
const CONNECTION_ERRORS: [&str; 4] = [
    "Connection refused",
    "Network is unreachable",
    "Temporary failure in name resolution",
    "Name or service not known",
];

/// A connection's error that `output` shows, and `recorded` does not.
pub fn new_connection_error(recorded: &Finished, output: &Finished) -> Option<&'static str> {
    let shows = |output: &Finished, error: &str| output.stdout.contains(error) || output.stderr.contains(error);
    CONNECTION_ERRORS.into_iter().find(|error| shows(output, error) && !shows(recorded, error))
}

/// Those that the original prints.
#[derive(Default)]
pub struct KnownExceptions {
    lines: HashSet<String>,
    /// Whether its launches word them differently, so that only their types can be held.
    vary: bool,
}

fn lines_in(output: &Finished) -> HashSet<String> {
    let text = without_colours(&format!("{}\n{}", output.stdout, output.stderr));
    let lines = LAST_LINE.captures_iter(&text).filter_map(|found| found.name("pytest").or(found.name("python")));
    let mut lines: HashSet<_> = lines.map(|line| generalize(line.as_str(), &[])).collect();
    // An exception of the user's own may have any name.
    if output.stderr.contains("Traceback (most recent call last):") && lines.is_empty() {
        lines.extend(crate::text::complaint(&output.stderr).map(|line| generalize(&line, &[])));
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
    pub fn of(output: &Finished) -> Self {
        Self { lines: lines_in(output), vary: true }
    }

    /// Takes note of a launch of the original.
    pub fn learn(&mut self, output: &Finished) {
        let lines = lines_in(output);
        let is_reworded = |line: &String| is_assertion(line) && !self.lines.contains(line);
        self.vary |= self.lines.iter().any(|known| is_assertion(known)) && lines.iter().any(is_reworded);
        self.lines.extend(lines);
    }

    pub fn cover(&self, output: &Finished) -> bool {
        let has_type = |line: &str| self.lines.iter().any(|known| type_of(known) == type_of(line));
        let is_known =
            |line: &String| if is_assertion(line) && !self.vary { self.lines.contains(line) } else { has_type(line) };
        lines_in(output).iter().all(is_known)
    }
}
