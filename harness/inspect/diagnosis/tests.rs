use super::snapshot::without_environment;

#[test]
fn a_crash_log_loses_its_environment_section() {
    let log = "VM Arguments:\n-ea\n\nEnvironment Variables:\nPATH=/a\nUSER=me\n\nSignal Handlers:\n";
    assert_eq!(without_environment(log), "VM Arguments:\n-ea\n\nSignal Handlers:\n");
}
