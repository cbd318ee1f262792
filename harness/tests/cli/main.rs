//! The binary, used as a person uses it.

mod bisect;
mod commands;
mod debuggers;
mod hangs;
mod minimize;
#[path = "../support/mod.rs"]
mod support;

fn main() -> std::process::ExitCode {
    support::run(&[bisect::TESTS, commands::TESTS, debuggers::TESTS, hangs::TESTS, minimize::TESTS])
}
