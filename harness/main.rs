fn main() -> std::process::ExitCode {
    latchrig::main()
}
