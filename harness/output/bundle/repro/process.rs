//! The Python source that starts a process of a reproducer: its target or its tool.

use super::python;
use std::collections::{BTreeMap, BTreeSet};

/// The folder of repro.py.
pub const HERE: &str = "HERE = os.path.dirname(os.path.abspath(__file__))";
pub const NEEDS_BUNDLE: &str = "It needs the files beside it, in its bundle.";

#[derive(Default)]
pub struct Start {
    /// Assignments for the top of the script.
    pub constants: Vec<String>,
    /// Sentences for the script's docstring.
    pub notes: BTreeSet<String>,
    /// Statements to run first, each with its newline.
    pub setup: String,
    /// An expression for the list of words.
    pub command: String,
    /// More arguments for `Popen`, each after a comma.
    pub options: String,
    /// The variables that must supply redacted values.
    pub secrets: BTreeSet<String>,
    /// Whether the launch that failed read redirected input, which the script's `--input` must then supply.
    pub reads_input: bool,
}

impl Start {
    /// An expression for the standard input of a program that no checkpoint holds.
    pub fn input(&self) -> &'static str {
        if self.reads_input { "cleanup.enter_context(open(args.input, \"rb\"))" } else { "DEVNULL" }
    }

    /// Has the script hold a file in a constant, and gives the statement that writes it to the script's folder.
    pub fn embed(&mut self, constant: &str, path: &str, text: &str) -> String {
        self.constants.push(format!("{constant} = {}", python::block(text)));
        format!("pathlib.Path(folder, {}).write_text({constant}, \"utf-8\")\n", python::string(path))
    }

    pub fn needs_bundle(&mut self) {
        self.constants.push(HERE.into());
        self.notes.insert(NEEDS_BUNDLE.into());
    }

    /// An expression for each word.
    pub fn words(&mut self, words: &[String], placeholders: &[(&str, &str)]) -> Vec<String> {
        self.secrets.extend(python::redacted_names(words));
        words.iter().map(|word| python::word(word, placeholders)).collect()
    }

    /// Adds variables to the environment. Each value is an expression.
    pub fn set_environment(&mut self, variable: &str, settings: BTreeMap<String, String>) {
        if settings.is_empty() {
            return;
        }
        let pairs: Vec<_> = settings.iter().map(|(name, value)| format!("{}: {value}", python::string(name))).collect();
        self.setup += &format!("{variable} = {{**os.environ, {}}}\n", pairs.join(", "));
        self.options += &format!(", env={variable}");
    }
}
