use super::{Scenario, catalog, source};
use crate::trial::model::step::{KINDS, Otherwise, Type};
use crate::trial::model::{Program, Script, Step};
use latchrig_base::error::Result;
use latchrig_base::yaml::{self, Document};
use rstest::rstest;
use std::path::PathBuf;

fn parse(text: &str) -> Result<Vec<Scenario>> {
    Scenario::parse(&Document { label: "s.yaml".into(), text: text.into() }, &|| Ok("/nonexistent".into()))
}

#[rstest]
#[case("name: a\nstpes: []", 2, "unknown key `stpes`", "did you mean `steps`?")]
#[case("name: a\nsteps:\n  - attach\n  - imprt: json", 4, "unknown step `imprt`", "did you mean `import`?")]
#[case("name: a\nsteps:\n  - attach\n  - atach\n  - attach", 4, "unknown step `atach`", "did you mean `attach`?")]
#[case("name: a\nsteps:\n  - import json", 3, "unknown step", "write `- import: json`")]
#[case("name: a\nsteps:\n  - map_page:\n      of: runtime\n      at: belw", 5, "`at` cannot be `belw`", "`below`")]
#[case("name: a\nsteps:\n  - threads:\n      depth: 2\n      cuont: 2", 5, "no parameter `cuont`", "`count`")]
#[case("name: a\nsteps:\n  - threads:\n    count: 2", 4, "`count` stands beside", "indent it further")]
#[case("name: a\nsteps:\n  - threads: 0", 3, "`count` cannot be `0`", "from 1 to 10000")]
#[case("name: a\nsteps:\n  - import: a; b", 3, "not a module's name", "use `exec`")]
#[case("name: a\nsteps:\n  - dlopen", 3, "needs its library", "`- dlopen: LIBRARY`")]
#[case("name: a\nrequires:\n  python: new\nsteps: []", 3, "not a range of versions", ">=3.9")]
#[case("name: a\nrequires: {traits: [statik]}\nsteps: []", 2, "unknown value `statik`", "`static`")]
#[case("name: a\nsteps: []\nexpect: hnag", 3, "unknown value `hnag`", "`hang`")]
#[case("name: a\ntags: fork\nsteps: []", 2, "a list is expected", "[one, two]")]
#[case("name: a\nsteps: []\nname: b", 3, "duplicate", "keep one")]
#[case("name: a\nsteps:\n\t- attach", 3, "", "spaces, not tabs")]
#[case("name: a\nsteps: []\nscript: a.py", 3, "both `steps` and `script`", "keep one")]
#[case("name: a\nscript: a.py", 2, "cannot read /nonexistent/a.py", "relative to the scenario")]
#[case("name: a\nmatrix: {n: [1]}\nsteps: []", 2, "`n` is never used", "`$n`")]
#[case("name: a\nmatrix: {n: [1, x]}\nsteps:\n  - threads: $n", 4, "`count` cannot be `x`", "whole number")]
#[case("version: 2\nname: a\nsteps: []", 1, "format 2", "upgrade")]
fn a_mistake_is_shown_with_its_line_and_fix(
    #[case] text: &str,
    #[case] line: usize,
    #[case] problem: &str,
    #[case] fix: &str,
) {
    let error = parse(text).unwrap_err();
    let (heading, quoted) = error.message.split_once('\n').unwrap_or((&error.message, ""));
    assert!(heading.starts_with(&format!("s.yaml:{line}: ")) && heading.contains(problem), "{error}");
    assert!(quoted.starts_with(&format!("  {line} | ")), "{error}");
    assert!(error.help.as_ref().is_some_and(|help| help.contains(fix)), "{error:?}");
}

#[test]
fn a_bare_version_is_not_a_number() {
    let scenario = &parse("name: a\nrequires: {python: 3.10}\nsteps: []").unwrap()[0];
    assert_eq!(scenario.requires.python.as_ref().unwrap().to_string(), "3.10");
}

#[test]
fn a_matrix_names_each_combination() {
    let text = "name: $at-page\nmatrix: {at: [above, below], n: [2]}\nsteps:\n  - map_page: {at: $at}\n  - exec: x = $n, '$no'";
    let scenarios = parse(text).unwrap();
    assert_eq!(scenarios.iter().map(|one| &*one.name.0).collect::<Vec<_>>(), ["above-page-2", "below-page-2"]);
    assert_eq!(scenarios[0].origin.base_name, "page");
    let steps: Vec<_> = scenarios[0].steps().iter().map(Step::to_string).collect();
    assert_eq!(steps, ["map_page: {of: runtime, at: above}", "exec: x = 2, '$no'"]);
}

#[test]
fn the_table_of_kinds_agrees_with_the_typed_steps() {
    for kind in KINDS {
        let required = kind.parameters.iter().filter(|parameter| parameter.otherwise == Otherwise::Required);
        let required: String = required.map(|parameter| format!("{}: x, ", parameter.name)).collect();
        let step = |extra: &str| {
            let text = format!("- {}: {{{required}{extra}}}", kind.name);
            let steps: Vec<super::step_syntax::WrittenStep> = Document { label: "s".into(), text }.parse().unwrap();
            steps[0].0.clone()
        };
        assert_eq!(step("").kind(), kind);
        for parameter in kind.parameters.iter().filter(|parameter| parameter.otherwise != Otherwise::Required) {
            let values = match parameter.takes {
                Type::Choice(among) => among,
                Type::Flag => &["true"],
                _ => &["7"],
            };
            for value in values {
                let stored = step(&format!("{}: {value}", parameter.name)).arguments()[parameter.name].to_string();
                assert_eq!(stored.trim_matches('"'), *value, "{} of {}", parameter.name, kind.name);
            }
        }
    }
}

#[rstest]
#[case("  x = 1\n\n\ty = '# no'  \n\n")]
#[case("null")]
#[case("1.50")]
#[case("a: b\r\nc\u{85}\u{2028}\x1b")]
fn any_code_survives_being_stored(#[case] code: &str) {
    let mut scenario = parse("name: a\nsteps:\n  - exec: x").unwrap().remove(0);
    scenario.program = Program::Steps(vec![Step::Exec { code: code.into() }]);
    assert_eq!(parse(&yaml::to_string(&scenario).unwrap()).unwrap()[0].program, scenario.program);
}

#[test]
fn every_built_in_scenario_survives_being_stored() {
    for mut scenario in catalog::select(&[], &[]).unwrap().into_iter().filter(|scenario| scenario.script().is_none()) {
        assert!(!scenario.description.is_empty(), "{} has no description", scenario.name);
        let stored = parse(&yaml::to_string(&scenario).unwrap()).unwrap().remove(0);
        scenario.origin = stored.origin.clone();
        assert_eq!(stored, scenario);
    }
}

#[test]
fn a_relaunch_starts_a_new_file_and_a_last_checkpoint_is_the_final_one() {
    let scenario = &parse("name: a\nsteps:\n  - import: json\n  - relaunch\n  - attach_stopped").unwrap()[0];
    let files = source::files(scenario.steps());
    assert!(files[0].1.ends_with("import json\n\nrig.step(2)\nrig.relaunch(\"exec\", \"target2.py\")\n"));
    assert_eq!(files[1].1, "import latchrig_target as rig\n\nrig.step(3)\nrig.park(\"attach_stopped\")\n");
}

#[test]
fn a_script_travels_with_what_it_imports_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("pkg")).unwrap();
    let files = [
        ("app.py", "import os, helper as h\n"),
        ("helper.py", "def f():\n    from pkg.deep import g\nimport app\n"),
        ("pkg/deep.py", ""),
        ("pkg/token.txt", ""),
        ("secrets.py", ""),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let taken = Script::open(&folder.path().join("app.py")).unwrap().files();
    assert_eq!(Vec::from_iter(taken), ["app.py", "helper.py", "pkg/deep.py"].map(PathBuf::from));
}
