//! A refusal names the true cause.

use crate::support::role::{self, NOBODY};
use crate::support::{Launch, Python, cases, refusal, succeed, until};
use latchrig_reader::{Reader, Role, survey};
use std::process::Command;

cases! {
    an_old_version_is_named: Old [],
    a_dormant_old_version_is_no_cause_for_a_warning: Old [linux, shared_library],
    a_table_that_fails_validation_is_not_guessed_at: Any [offsets_table],
    a_new_table_with_another_member_is_refused: Each [offsets_table],
    a_pre_release_or_newer_version_is_read_with_a_warning: Each [offsets_table],
    a_pid_that_no_process_can_have_is_refused: Any [],
    a_zombie_has_exited: Any [linux],
    another_users_process_names_both_users: Any [linux, root],
    another_groups_process_names_both_groups: Any [linux, root],
    a_process_that_proc_hides_is_not_said_to_be_absent: Any [linux, root, namespaces],
    a_non_dumpable_process_says_so: Any [linux],
    a_process_that_only_holds_a_copy_of_python_is_not_python: Any [linux],
}

fn an_old_version_is_named(python: &Python) {
    let code = "import os; os.read(0, os.write(1, b'ready\\n'))";
    let target = Launch::new(Command::new(&python.facts().executable).args(["-c", code]));
    target.line();
    let error = refusal(Reader::attach(target.pid()));
    assert_eq!(error.kind(), "unsupported");
    assert!(error.to_string().contains(&format!("Python {}, which is older", python.facts().version)), "{error}");
}

fn a_dormant_old_version_is_no_cause_for_a_warning(old: &Python) {
    let library = old.facts().shared_library.as_ref().unwrap();
    let target = Python::all()[0].launch(&[&format!("load={}", library.display())]);
    target.truth().check(&target.dump());
}

/// The version is word 1 of the table, and `interpreter_state.id` word 7.
fn a_table_that_fails_validation_is_not_guessed_at(python: &Python) {
    for (acts, cause) in [
        (&["overwrite_table=7:0x7fffffff"][..], "interpreter_state.id is 2147483647"),
        (&["overwrite_table=1:0x031000a1", "overwrite_table=7:0x7fffffff"], "Python 3.16.0a1, which is newer"),
        (&["overwrite_table=1:0x030c00b1"], "Python 3.12.0b1, a pre-release"),
    ] {
        let target = python.launch(acts);
        target.truth();
        let error = refusal(Reader::attach(target.pid()));
        assert!(error.kind() == "unsupported" && error.to_string().contains(cause), "{error}");
        assert!(survey(&*target.process()).unwrap().iter().any(|candidate| candidate.role == Role::Live));
    }
}

/// A member that a new release adds moves all the later ones, and each of those may well pass for an offset.
fn a_new_table_with_another_member_is_refused(python: &Python) {
    for index in [8, 24, 30, 40, 50, 60] {
        let target = python.launch(&["overwrite_table=1:0x031000a1", &format!("insert_into_table={index}")]);
        target.truth();
        let error = refusal(Reader::attach(target.pid()));
        assert!(error.to_string().contains("fits no known release"), "{index}: {error}");
    }
}

fn a_pre_release_or_newer_version_is_read_with_a_warning(python: &Python) {
    let minor = u64::from(python.facts().minor);
    let beta = format!("Python 3.{minor}.0b1, a pre-release.");
    for (hex, warning) in [(0x0300_00b1 | minor << 16, beta.as_str()), (0x0310_00a1, "Python 3.16.0a1, which is newer")]
    {
        let target = python.launch(&[&format!("overwrite_table=1:{hex}")]);
        let truth = target.truth();
        let mut dump = target.dump();
        let warnings = std::mem::take(&mut dump.warnings);
        assert!(warnings.len() == 1 && warnings[0].contains(warning), "{warnings:?}");
        assert!(warnings[0].contains(&format!("fits 3.{minor}")), "{warnings:?}");
        truth.check(&dump);
    }
}

fn a_pid_that_no_process_can_have_is_refused(_: &Python) {
    for pid in [0, i32::MAX as u32, u32::MAX] {
        assert_eq!(refusal(Reader::attach(pid)).kind(), "no-such-process");
    }
}

fn a_zombie_has_exited(python: &Python) {
    let target = python.launch(&["exit_with=0"]);
    until("the target exited", || target.states() == "Z");
    assert_eq!(refusal(Reader::attach(target.pid())).kind(), "exited");
}

fn refusal_without_privilege(python: &Python, acts: &[&str]) -> String {
    let target = python.launch(acts);
    target.truth();
    role::launch("unprivileged", target.pid()).line()
}

fn another_users_process_names_both_users(python: &Python) {
    let refusal = refusal_without_privilege(python, &[]);
    assert!(refusal.contains(&format!("belongs to user 0, and this is user {NOBODY}; run as that user")), "{refusal}");
}

fn another_groups_process_names_both_groups(python: &Python) {
    let refusal = refusal_without_privilege(python, &[&format!("become={NOBODY}:1"), "dumpable=1"]);
    assert!(refusal.contains(&format!("runs in group 1, and this process in group {NOBODY}; run in")), "{refusal}");
}

fn a_process_that_proc_hides_is_not_said_to_be_absent(python: &Python) {
    role::confined(&["unshare", "--mount-proc", "--pid", "--fork", "--kill-child"], || {
        succeed(Command::new("mount").args(["-t", "proc", "-o", "hidepid=2", "proc", "/proc"]));
        let refusal = refusal_without_privilege(python, &[]);
        assert!(refusal.contains("/proc hides it"), "{refusal}");
    });
}

fn a_non_dumpable_process_says_so(python: &Python) {
    let refusal = refusal_without_privilege(python, &[&format!("become={NOBODY}:{NOBODY}"), "dumpable=0"]);
    assert!(refusal.contains("non-dumpable; run with sudo"), "{refusal}");
}

/// As a debugger or a profiler does. This very process has read a runtime, and the cookie is among its constants.
fn a_process_that_only_holds_a_copy_of_python_is_not_python(python: &Python) {
    let target = python.launch(&["allow_tracing"]);
    target.truth();
    let profiler = role::launch("dump", target.pid());
    profiler.line();
    assert_eq!(refusal(Reader::attach(profiler.pid())).kind(), "not-python");
}
