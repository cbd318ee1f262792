//! The reader against real interpreters: `python3`, and the colon-separated paths in `LATCHRIG_TEST_PYTHONS`.
//!
//! What the harness's scenarios can show is left to them.

mod binaries;
mod corruption;
mod discovery;
mod headers;
mod lifecycle;
mod pausing;
mod refusals;
mod sandboxes;
mod stored;
mod support;

fn main() -> std::process::ExitCode {
    support::role::play_if_asked();
    support::run(&[
        binaries::CASES,
        corruption::CASES,
        discovery::CASES,
        headers::CASES,
        lifecycle::CASES,
        pausing::CASES,
        refusals::CASES,
        sandboxes::CASES,
        stored::CASES,
    ])
}
