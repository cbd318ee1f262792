//! Files as people really save them, mistyped names, and input past the limits.

use crate::support::{Sandbox, tests};

tests! {
    every_way_of_saving_a_scenario_gives_the_same_one [],
    input_past_a_limit_is_refused [],
    aliases_are_read_up_to_their_limit [],
    a_value_of_the_wrong_type_gets_help [],
    a_mistyped_name_gets_a_suggestion [],
    only_report_files_are_listed_under_reports [],
    every_command_has_an_example_and_completions [],
}

fn every_way_of_saving_a_scenario_gives_the_same_one() {
    let clean =
        "name: é\nsteps:\n  - threads: {count: 2}\n  - threads: {count: 2}\n  - exec: |\n      a = 'é'\n      b = 2\n";
    let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let anchored = clean.replacen("- threads", "- &twice\n    threads", 1).replace("- threads: {count: 2}", "- *twice");
    let forms = [
        ("clean.yaml", clean.into()),
        ("my folder é/windows.YML", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes()),
        ("wide.yml", utf16),
        ("marked.yaml", format!("%YAML 1.2\n---\n{clean}...\n").into()),
        ("anchored.yaml", anchored.into()),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("no.yaml", "name: no\ncommand: ['false']");
    let stored = forms.map(|(name, bytes): (_, Vec<u8>)| {
        let case = sandbox.write(name, bytes).run_on_python(&["run", name, "--subject", "no.yaml"]).exits(1).case();
        sandbox.read(format!("{}/scenario.yaml", case["bundle"].as_str().unwrap()))
    });
    assert!(stored.iter().all(|one| *one == stored[0]), "{stored:#?}");
}

fn input_past_a_limit_is_refused() {
    let laughs: String = (1..30).map(|level| format!("  - &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    let files = [
        (format!("name: s\n{}", "# padding\n".repeat(200_000)), "1 MiB"),
        (format!("name: s\nmore: {}{}", "[".repeat(5000), "]".repeat(5000)), "limit"),
        (format!("name: s\nmore:\n  - &a0 x\n{laughs}"), "limit"),
        ("name: $a$b$c\nmatrix: {a: &v [1,2,3,4,5,6,7], b: *v, c: *v}\nsteps: []".into(), "256 combinations"),
        ("name: a\nsteps: []\n---\nname: b\nsteps: []".into(), "own file"),
        ("# nothing yet\n".into(), "is empty"),
    ];
    for (text, cause) in files {
        Sandbox::new().write("s.yaml", text).run(&["list", "s.yaml"]).exits(2).says(cause);
    }
}

fn a_mistyped_name_gets_a_suggestion() {
    let mistakes: [(&[&str], _); 6] = [
        (&["run", "stray-page-belwo"], "`stray-page-below`"),
        (&["run", "duplicate"], "`--tag duplicate`"),
        (&["run", "--tag", "frok"], "`fork`"),
        (&["run", "--subject", "pyspy"], "`py-spy`"),
        (&["run", "--python", "codna:3.14"], "`conda`"),
        (&["strses"], "'stress'"),
    ];
    for (arguments, meant) in mistakes {
        let ran = Sandbox::new().run(&[arguments, &["--json"]].concat()).exits(2).says(meant);
        assert_eq!(ran.json()["error"]["kind"], "input");
    }
}

fn every_command_has_an_example_and_completions() {
    let sandbox = Sandbox::new();
    let (help, completions) =
        (sandbox.run(&["--help"]).exits(0).stdout, sandbox.run(&["completions", "bash"]).exits(0).stdout);
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !matches!(*name, "" | "help"))
        .collect();
    assert!(commands.len() > 10, "{help}");
    for command in commands {
        sandbox.run(&[command, "--help"]).exits(0).says("Example").says(&format!("latchrig {command}"));
        assert!(completions.contains(&format!("latchrig,{command})")));
    }
}

fn aliases_are_read_up_to_their_limit() {
    let sandbox = Sandbox::new();
    for (aliases, status) in [(100, 0), (1000, 0), (1001, 2)] {
        sandbox.write("s.yaml", format!("name: s\nsteps:\n- &step {{exec: pass}}\n{}", "- *step\n".repeat(aliases)));
        sandbox.run(&["list", "s.yaml"]).exits(status);
    }
}

fn a_value_of_the_wrong_type_gets_help() {
    let mistakes = [
        ("attaches: \"1\"", "a whole number is expected", "without quotes"),
        ("attaches: many", "a whole number is expected", "write it like 3"),
        ("attaches: 0", "s.yaml:3", "write 1 or more"),
        ("unprivileged: 'true'", "`true` or `false` is expected", "without quotes"),
    ];
    for (line, problem, help) in mistakes {
        let sandbox = Sandbox::new();
        sandbox.write("s.yaml", format!("name: s\nsteps: []\n{line}\n"));
        sandbox.run(&["list", "s.yaml"]).exits(2).says(problem).says(help);
    }
}

fn only_report_files_are_listed_under_reports() {
    for command in ["run", "stress", "report"] {
        let help = Sandbox::new().run(&[command, "--help"]).exits(0).stdout;
        let section = help.split("Reports:\n").nth(1).unwrap().split("\n\n").next().unwrap();
        let flags: Vec<_> = section.lines().filter_map(|line| line.split_whitespace().next()).collect();
        assert_eq!(flags, ["--results", "--junit", "--markdown", "--html"], "{help}");
    }
}
