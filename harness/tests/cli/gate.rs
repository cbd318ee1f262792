//! A gate cannot go green by doing less.

use crate::support::{LATCHRIG, Ran, Sandbox, python, tests};

tests! {
    a_missing_program_fails_the_gate_and_cannot_be_recorded [],
    a_case_that_ran_must_not_be_skipped [],
    a_case_that_attached_must_attach [],
    a_shard_fails_for_its_own_new_skips [],
    a_narrower_selection_passes_and_says_so [],
    an_interpreter_that_is_gone_is_noticed [],
    an_entry_of_a_file_without_ran_shows_that_its_case_ran [],
    a_baseline_counts_a_new_skip_as_a_regression [],
}

const UPDATE: &[&str] = &["--update-expectations"];

/// Two scenarios, of which `moody` takes these lines.
fn scenarios<'a>(sandbox: &'a Sandbox, moody: &str) -> &'a Sandbox {
    sandbox.write("s/steady.yaml", "name: steady\nattaches: 1\nsteps: []");
    sandbox.write("s/moody.yaml", format!("name: moody\nattaches: 1\n{moody}"))
}

const RUNS: &str = "steps: []";
const LACKS_A_PROGRAM: &str = "requires: {programs: [no-such-program]}\nsteps: []";
const SKIPS_ITSELF: &str = "steps: [{exec: rig.skip('not today')}]";

fn gate(sandbox: &Sandbox, options: &[&str]) -> Ran {
    sandbox.run(&[&["run", "s", "--python", python(), "--expectations", "known.yaml"], options].concat())
}

fn a_missing_program_fails_the_gate_and_cannot_be_recorded() {
    let sandbox = Sandbox::new();
    scenarios(&sandbox, "steps: [keep_attached]").write("known.yaml", "expectations:\n");
    sandbox.write("gone.yaml", "name: gone\ncommand: [not-built, '{pid}']");
    let half = "name: half\ncommand: ['{latchrig}', dump, --json, '{pid}']\nsample: {command: [no-sampler, '{pid}']}";
    sandbox.write("half.yaml", half);
    for (manifest, program) in [("gone.yaml", "`not-built`"), ("half.yaml", "`no-sampler`")] {
        let subjects = ["--subject", manifest, "--subject", "latchrig"];
        gate(&sandbox, &subjects).exits(1).says("the subject cannot be started").says(program);
        gate(&sandbox, &[&subjects, UPDATE].concat()).exits(1).says("the subject cannot be started");
    }
    gate(&sandbox, &["--subject", "gone.yaml", "--subject", "latchrig", "--git-bisect"]).exits(125);
}

fn a_case_that_ran_must_not_be_skipped() {
    let sandbox = Sandbox::new();
    gate(scenarios(&sandbox, RUNS), UPDATE).exits(0);
    let recorded = sandbox.read("known.yaml");
    gate(scenarios(&sandbox, SKIPS_ITSELF), &[]).exits(1).says("but is now skipped: not today");
    gate(scenarios(&sandbox, LACKS_A_PROGRAM), &["--junit", "r.xml"]).exits(1).says("1 passed, 1 unexpected (");
    assert!(sandbox.read("r.xml").contains("<failure"));

    // `Suite` goes by the listing, and by a line that starts with `skipped`.
    let listing = sandbox.run_on_python(&["list", "s/moody.yaml", "--cases", "--expectations", "known.yaml"]);
    assert!(listing.case()["fails_gate"].as_str().unwrap().contains("is now skipped"));
    let alone = sandbox.run(&["run", "s/moody.yaml", "--python", python(), "--expectations", "known.yaml"]).exits(3);
    assert!(!alone.stdout.lines().any(|line| line.starts_with("skipped")), "{}", alone.stdout);

    let allowed = "expectations:\n  - {scenario: moody, subject: latchrig, outcome: skip}\n";
    gate(sandbox.write("known.yaml", recorded.replace("expectations:\n", allowed)), &[]).exits(0);
    gate(sandbox.write("known.yaml", recorded), UPDATE).exits(0).says("asks less of 1 case than before: moody");
    gate(&sandbox, &[]).exits(0);
}

fn a_case_that_attached_must_attach() {
    let sandbox = Sandbox::new();
    let dies_after = |steps| format!("expect: target-crash\nsteps: [{steps}{{exec: 'raise KeyError'}}]");
    gate(scenarios(&sandbox, &dies_after("")), UPDATE).exits(0);
    gate(&sandbox, &[]).exits(0);
    gate(scenarios(&sandbox, RUNS), UPDATE).exits(0);
    gate(scenarios(&sandbox, &dies_after("")), &[]).exits(1).says("now makes no attach");
}

fn a_shard_fails_for_its_own_new_skips() {
    let sandbox = Sandbox::new();
    gate(scenarios(&sandbox, RUNS), UPDATE).exits(0);
    scenarios(&sandbox, LACKS_A_PROGRAM);
    let shards = [("1/2", "a.json"), ("2/2", "b.json")];
    let statuses = shards.map(|(shard, file)| gate(&sandbox, &["--shard", shard, "--results", file]).status);
    assert_eq!(statuses.iter().filter(|&&status| status != 0).count(), 1, "{statuses:?}");
    sandbox.run(&["report", "a.json", "b.json"]).exits(1).says("is now skipped");
}

fn a_narrower_selection_passes_and_says_so() {
    let sandbox = Sandbox::new();
    gate(scenarios(&sandbox, RUNS), UPDATE).exits(0);
    let recorded = sandbox.read("known.yaml");
    let one = ["run", "s/steady.yaml", "--expectations", "known.yaml"];
    sandbox.run_on_python(&one).exits(0).says("leaves out 1 case");
    sandbox.run_on_python(&[&one, UPDATE].concat()).exits(0);
    assert_eq!(sandbox.read("known.yaml"), recorded);
}

fn an_interpreter_that_is_gone_is_noticed() {
    let sandbox = Sandbox::new();
    let known = "ran:\n  - {subject: latchrig, python: '3.99', build: static, attached: [steady, moody]}\n";
    scenarios(&sandbox, LACKS_A_PROGRAM).write("known.yaml", known);
    sandbox.run(&["run", "s", "--expectations", "known.yaml"]).exits(3).says("ran on Python 3.99 (static)");
    gate(&sandbox, &[]).exits(0).says("do not record which cases ran");
}

fn an_entry_of_a_file_without_ran_shows_that_its_case_ran() {
    let sandbox = Sandbox::new();
    gate(scenarios(&sandbox, "steps: [{exec: 'raise KeyError'}]"), UPDATE).exits(0);
    let known = sandbox.read("known.yaml");
    gate(sandbox.write("known.yaml", known.split("ran:").next().unwrap()), &[]).exits(0);
    gate(scenarios(&sandbox, LACKS_A_PROGRAM), &[]).exits(1).says("is now skipped");
    // One that a person wrote for every interpreter does not.
    sandbox.write("known.yaml", "expectations:\n  - {scenario: moody, subject: latchrig, outcome: error}");
    gate(&sandbox, &[]).exits(0);
}

fn a_baseline_counts_a_new_skip_as_a_regression() {
    let sandbox = Sandbox::new();
    let run = |scenarios, file| {
        Ran::of(&mut sandbox.command(LATCHRIG, &["run", scenarios, "--python", python(), "--results", file])).exits(0)
    };
    scenarios(&sandbox, RUNS);
    run("s", "all.json");
    run("s/steady.yaml", "fewer.json");
    scenarios(&sandbox, LACKS_A_PROGRAM);
    run("s", "skips.json");
    sandbox.run(&["report", "fewer.json", "--baseline", "all.json"]).exits(0).says("No longer tried");
    sandbox.run(&["report", "skips.json", "--baseline", "all.json"]).exits(1).says("Now skipped");
}
