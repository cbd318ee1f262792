//! The reader against real interpreters: `python3`, and the colon-separated paths in `LATCHRIG_TEST_PYTHONS`.
//! `LATCHRIG_TEST_FOREIGN` names the folder that `ci/cross.d/interpreters` fills.
//!
//! What the harness's scenarios can show is left to them.

mod binaries;
mod brevity;
mod corruption;
mod details;
mod discovery;
mod foreign;
mod headers;
mod lifecycle;
mod native;
mod pausing;
mod profiling;
mod refusals;
mod sampling;
mod sandboxes;
mod stepping;
mod stored;
mod support;
mod tasks;

fn main() -> std::process::ExitCode {
    support::role::play_if_asked();
    support::run(&[
        binaries::CASES,
        brevity::CASES,
        corruption::CASES,
        details::CASES,
        discovery::CASES,
        foreign::CASES,
        headers::CASES,
        lifecycle::CASES,
        native::CASES,
        native::damage::CASES,
        pausing::CASES,
        profiling::CASES,
        refusals::CASES,
        sandboxes::CASES,
        sampling::CASES,
        stepping::CASES,
        stored::CASES,
        tasks::CASES,
    ])
}
