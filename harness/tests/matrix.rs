//! The catalog as tests: one for each scenario on each interpreter, with our reader as the subject.
//!
//! The interpreters are the paths in `LATCHRIG_TEST_PYTHONS`, joined by colons, or else one that is on the machine.
//! `LATCHRIG_TEST_INSTALL=1` downloads what they lack.

fn main() -> std::process::ExitCode {
    let chosen = std::env::var_os("LATCHRIG_TEST_PYTHONS").filter(|list| !list.is_empty()).unwrap_or("3".into());
    let suite = std::env::split_paths(&chosen).fold(latchrig::Suite::new(), latchrig::Suite::python);
    let suite = suite.out(concat!(env!("CARGO_TARGET_TMPDIR"), "/bundles"));
    if std::env::var_os("LATCHRIG_TEST_INSTALL").is_some_and(|value| value == "1") { suite.install() } else { suite }
        .main()
}
