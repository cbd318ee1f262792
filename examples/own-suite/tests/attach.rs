fn main() -> std::process::ExitCode {
    latchrig::Suite::new()
        .scenarios("tests/scenarios")
        .python("3")
        .subject("tests/peek.yaml")
        .expectations("tests/known.yaml")
        .out(env!("CARGO_TARGET_TMPDIR"))
        .main()
}
