//! A file of known failures as a gate.

use crate::support::{Ran, Sandbox, tests};

tests! {
    the_gate_fails_on_each_kind_of_change [],
    an_update_keeps_comments_links_and_what_did_not_run [],
    an_entry_applies_only_within_its_scope [],
    a_rate_allows_a_failure_to_come_and_go [],
    a_mistake_in_the_file_loses_nothing [],
}

fn gate(sandbox: &Sandbox, fault: &str, options: &[&str]) -> Ran {
    sandbox.stand_in(fault).run_on_python(
        &[&["run", "plain", "--subject", "tool/tool.yaml", "--expectations", "known.yaml"], options].concat(),
    )
}

const UPDATE: &[&str] = &["--update-expectations"];

fn the_gate_fails_on_each_kind_of_change() {
    let sandbox = Sandbox::new();
    gate(&sandbox, "honest", &[]).exits(2).says("cannot read known.yaml");
    gate(&sandbox, "honest", UPDATE).exits(0);
    gate(&sandbox, "fails", &[]).exits(1).says("a new failure");
    gate(&sandbox, "fails", UPDATE).exits(0);
    assert_eq!(gate(&sandbox, "fails", &[]).exits(0).case()["outcome"], "error");
    gate(&sandbox, "silent", &[]).exits(1).says("the signature changed");
    gate(&sandbox, "honest", &[]).exits(1).says("an unexpected pass");
    gate(&sandbox, "honest", UPDATE).exits(0);
    assert_eq!(sandbox.read("known.yaml"), "version: 1\nexpectations:\n");
}

fn an_update_keeps_comments_links_and_what_did_not_run() {
    let sandbox = Sandbox::new();
    let other =
        "# Known failures.\nexpectations:\n- {scenario: deep-stack, subject: tool, outcome: crash}  # too deep\n";
    sandbox.write(
        "known.yaml",
        format!("{other}- scenario: plain\n  subject: tool\n  outcome: hang\n  link: https://example.com/7\n"),
    );
    gate(&sandbox, "silent", UPDATE).exits(0);
    let text = sandbox.read("known.yaml");
    assert!(text.starts_with(other) && text.contains("outcome: wrong") && !text.contains("hang"), "{text}");
    assert_eq!(gate(&sandbox, "silent", UPDATE).exits(0).case()["link"], "https://example.com/7");
    assert_eq!(sandbox.read("known.yaml"), text);
}

fn an_entry_applies_only_within_its_scope() {
    let sandbox = Sandbox::new();
    let scopes =
        [("python: '>=3.8'", 0), ("python: '<3.8'", 1), ("build: static+debug+embedded", 1), ("versions: '>=1'", 1)];
    for (scope, status) in scopes {
        sandbox.write(
            "known.yaml",
            format!("expectations:\n  - {{scenario: plain, subject: tool, outcome: error, {scope}}}"),
        );
        gate(&sandbox, "fails", &[]).exits(status);
    }
}

fn a_rate_allows_a_failure_to_come_and_go() {
    let sandbox = Sandbox::new();
    sandbox.write("known.yaml", "expectations:\n  - {scenario: plain, subject: tool, outcome: error, rate: 10%}");
    gate(&sandbox, "honest", &[]).exits(0);
    gate(&sandbox, "fails", &["--launches", "6"]).exits(1).says("above its ceiling of 10%");
}

fn a_mistake_in_the_file_loses_nothing() {
    let (sandbox, text) =
        (Sandbox::new(), "expectations:\n  - scenario: plain\n    subject: tool\n    outcom: error\n");
    gate(sandbox.write("known.yaml", text), "fails", UPDATE)
        .exits(2)
        .says("known.yaml:4")
        .says("did you mean `outcome`?");
    assert_eq!(sandbox.read("known.yaml"), text);
}
