//! The test runner that a command starts, and what it selects.

use serde::Deserialize;
use std::path::Path;

/// The runner that a command starts, with the index of its first argument.
#[derive(Clone, Copy)]
pub enum TestRunner {
    Pytest(usize),
    Unittest(usize),
}

/// What pytest says that a command selects.
#[derive(Default, Deserialize)]
pub struct Collected {
    /// The words that name files, folders or tests.
    pub arguments: Vec<String>,
    /// In the order in which they run, each as an argument would name it.
    pub tests: Vec<String>,
}

impl TestRunner {
    pub fn of(command: &[String]) -> Option<Self> {
        command.iter().enumerate().find_map(|(index, word)| match Path::new(word).file_name()?.to_str()? {
            "pytest" | "py.test" | "pytest-3" | "-mpytest" => Some(Self::Pytest(index + 1)),
            "unittest" | "-munittest" => Some(Self::Unittest(index + 1)),
            _ => None,
        })
    }
}
