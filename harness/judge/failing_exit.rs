//! Finds the fault behind a failing exit in what the program printed: the test that failed, or an uncaught exception.
//!
//! It leaves out line numbers and folders, which change as a program is reduced or moved.

use crate::text::without_colours;
use regex::Regex;
use std::fmt;
use std::sync::LazyLock;

const TRACEBACK: &str = "Traceback (most recent call last):";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

/// A line of pytest's short summary. A test's parameters are left out, and so is the folder of its file.
static PYTEST_SUMMARY: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^(?:FAILED|ERROR|SUBFAILED\S*) (?:.*?/)??([^/\n]+?\.py(?:::\w+)*)(?:\[| - |\r?$)"));
/// The heading of a failure's report, for a pytest that was told to print no summary.
static PYTEST_HEADING: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^=+ (?:FAILURES|ERRORS) =+\r?\n_+ (?:ERROR at \w+ of )?([\w.]+)"));
/// From 3.11 unittest repeats the method's name in the parentheses.
static UNITTEST: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^={70}\r?\n(?:FAIL|ERROR): (\w+) \(([\w.]+)\)"));
static FRAME: LazyLock<Regex> = LazyLock::new(|| regex(r#"^  File "(.*)", line \d+, in (.+)$"#));
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:[\w<>]+\.)*(\w+)(?::|$)"));

#[derive(Debug, PartialEq, Eq)]
pub enum FailingExit {
    /// The first one that failed, as its runner names it.
    Test(String),
    /// `function` and `file` are those of the innermost frame that is the program's own.
    Exception { kind: String, function: String, file: String },
}

impl FailingExit {
    pub fn find(stdout: &str, stderr: &str) -> Option<Self> {
        let stdout = without_colours(stdout);
        let stderr = without_colours(stderr);
        let test = [&stdout, &stderr].into_iter().find_map(|text| of_pytest(text).or_else(|| of_unittest(text)));
        test.map(Self::Test).or_else(|| uncaught_exception(&stderr))
    }
}

impl fmt::Display for FailingExit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Test(name) => write!(f, "{name} fails"),
            Self::Exception { kind, function, file } => write!(f, "{kind} in {function} ({file})"),
        }
    }
}

fn of_pytest(output: &str) -> Option<String> {
    let found = match output.rsplit_once(" short test summary info ") {
        Some((_, summary)) => PYTEST_SUMMARY.captures(summary),
        None => PYTEST_HEADING.captures(output),
    };
    Some(found?[1].to_owned())
}

fn of_unittest(output: &str) -> Option<String> {
    let found = UNITTEST.captures(output)?;
    let method = &found[1];
    let path = &found[2];
    let class = path.strip_suffix(&format!(".{method}")).unwrap_or(path).rsplit('.').next()?;
    Some(format!("{class}.{method}"))
}

/// Whether a file is part of Python or of an installed package, which many different faults pass through.
pub fn is_library(file: &str) -> bool {
    ["/lib/python", "-packages/", "<frozen ", "latchrig_target/"].iter().any(|part| file.contains(part))
}

fn uncaught_exception(stderr: &str) -> Option<FailingExit> {
    let (before, traceback) = stderr.rsplit_once(TRACEBACK)?;
    // In an exception group, each line has a margin.
    let margin = before.rsplit('\n').next().unwrap_or_default();
    let lines = traceback.lines().skip(1).map(|line| line.strip_prefix(margin).unwrap_or(line));
    let mut frames = Vec::new();
    for line in lines {
        frames.extend(FRAME.captures(line));
        if let Some(exception) = EXCEPTION.captures(line) {
            let frame = frames.iter().rfind(|frame| !is_library(&frame[1])).or(frames.last())?;
            let file = frame[1].rsplit('/').next()?.to_owned();
            return Some(FailingExit::Exception { kind: exception[1].to_owned(), function: frame[2].to_owned(), file });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(
        "FAILED tests/unit/test_x.py::Suite::test_b[a/b.py-1] - KeyError\nFAILED t.py::test_c",
        "test_x.py::Suite::test_b"
    )]
    #[case("\x1b[31mFAILED\x1b[0m ../my tests/t.py::test_a", "t.py::test_a")]
    #[case("ERROR t.py - ImportError: see a/b.py", "t.py")]
    fn pytest_s_first_failing_test_is_the_place(#[case] summary: &str, #[case] name: &str) {
        let stdout = format!("FAILED printed.py::by_a_test\n=== short test summary info ===\n{summary}\n1 failed");
        assert_eq!(FailingExit::find(&stdout, ""), Some(FailingExit::Test(name.into())));
    }

    #[rstest]
    #[case("FAIL: test_a (pkg.test_x.Case)")]
    #[case("ERROR: test_a (__main__.Case.test_a) (i=3)")]
    fn unittest_s_failing_test_is_the_same_in_every_version(#[case] heading: &str) {
        let stderr =
            format!("{}\n{heading}\n{TRACEBACK}\n  File \"t.py\", line 1, in test_a\nKeyError", "=".repeat(70));
        assert_eq!(FailingExit::find("", &stderr).unwrap().to_string(), "Case.test_a fails");
    }

    #[rstest]
    #[case("")]
    #[case("    | ")]
    fn an_exception_is_placed_in_the_program_s_own_code(#[case] margin: &str) {
        let lines = [
            TRACEBACK,
            "  File \"/tmp/a/app.py\", line 9, in <module>",
            "  File \"/tmp/a/config.py\", line 4, in load",
            "    return json.loads(text)",
            "  File \"/usr/lib/python3.14/json/decoder.py\", line 345, in decode",
            "json.decoder.JSONDecodeError: Expecting value",
        ];
        let stderr: String = lines.iter().map(|line| format!("{margin}{line}\n")).collect();
        assert_eq!(FailingExit::find("", &stderr).unwrap().to_string(), "JSONDecodeError in load (config.py)");
    }

    #[test]
    fn other_output_names_no_place() {
        assert_eq!(FailingExit::find("FAILED to connect", "error: no"), None);
    }
}
