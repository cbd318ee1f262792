//! An odd machine must not raise a false alarm. `ci/odd-tmpdirs` runs the whole catalog in such places.

use crate::commands::bundle;
use crate::support::needs::{CONDA, Need};
use crate::support::{LATCHRIG, Ran, Sandbox, python, tests};

tests! {
    a_long_tmpdir_or_one_with_a_space_fails_no_scenario [],
    a_noexec_tmpdir_fails_no_scenario [Need::Mounts],
    a_build_that_unpacks_itself_runs_under_a_noexec_tmpdir
        [Need::Mounts, Need::Program("objdump"), Need::Downloads, CONDA],
    a_cached_build_that_has_stopped_working_skips_only_its_cases [Need::Program("cc"), Need::Downloads, CONDA],
    more_workers_than_descriptors_are_no_failure [],
    start_up_hooks_stay_out_of_a_second_runtime [Need::Linux, Need::Program("cc"), Need::Downloads, CONDA],
    a_libpython_named_from_the_executable_s_folder_works_from_a_memfd
        [Need::Linux, Need::Program("cc"), Need::Downloads, CONDA],
}

/// It needs room for a socket's path, a program that can be run, and a path that `LD_PRELOAD` can hold.
const DEMANDING: &str =
    "name: demanding\nattaches: 1\nsteps:\n  - relaunch: copy\n  - fork: {method: forkserver, workers: 1}";

fn a_long_tmpdir_or_one_with_a_space_fails_no_scenario() {
    let sandbox = Sandbox::new();
    let long = "x".repeat(60_usize.saturating_sub(sandbox.path("").as_os_str().len()).max(1));
    for name in [&long, "a b"] {
        std::fs::create_dir(sandbox.path(name)).unwrap();
        let mut run = sandbox.write("s.yaml", DEMANDING).command(LATCHRIG, &["run", "s.yaml", "--python", python()]);
        Ran::of(run.env("TMPDIR", sandbox.path(name))).exits(0).says("1 passed");
    }
}

fn run_with_noexec_tmpdir(sandbox: &Sandbox, arguments: &[&str]) -> Ran {
    let script = "mount -t tmpfs -o noexec none \"$TMPDIR\"; exec \"$0\" run \"$@\"";
    let mut command = sandbox.command("unshare", &["--map-root-user", "--mount", "sh", "-ec", script, LATCHRIG]);
    Ran::of(command.args(arguments))
}

fn a_noexec_tmpdir_fails_no_scenario() {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", DEMANDING);
    run_with_noexec_tmpdir(&sandbox, &["s.yaml", "--python", python()]).exits(0).says("1 passed");
}

/// PyInstaller's one file loads its libraries from `TMPDIR`, even when it is only asked what it is.
fn a_build_that_unpacks_itself_runs_under_a_noexec_tmpdir() {
    let arguments = ["pyinstaller", "--python", "conda:3.14.3", "--install"];
    run_with_noexec_tmpdir(&Sandbox::new(), &arguments).exits(0).says("1 passed");
}

fn a_cached_build_that_has_stopped_working_skips_only_its_cases() {
    let sandbox = Sandbox::new();
    let listed = sandbox.run(&["list", "--pythons", "--python", "conda:3.14.3", "--json"]).exits(0).json();
    let plain = listed["pythons"][0]["path"].as_str().unwrap();
    sandbox.write("s.yaml", "name: built\nbuild: embedded\nattaches: 1\nsteps: []");
    let run = || {
        let mut command = sandbox.command(LATCHRIG, &["run", "plain", "s.yaml", "--python", plain]);
        Ran::of(command.env("LATCHRIG_CACHE", sandbox.path("cache")))
    };
    run().exits(0).says("2 passed");

    let mut builds = std::fs::read_dir(sandbox.path("cache/builds")).unwrap().map(|entry| entry.unwrap().path());
    let program = builds.find(|path| path.is_symlink()).unwrap().join("bin/app");
    std::fs::write(program, "#!/bin/sh\necho 'error: a library has gone' >&2; exit 127\n").unwrap();
    run().exits(0).says("1 passed, 1 skipped").says("a library has gone").says("remove ");
}

/// macOS allows 256 by default.
fn more_workers_than_descriptors_are_no_failure() {
    let workers = "import os\n\
                   gate, opener = os.pipe()\n\
                   for _ in range(120):\n    \
                       if not os.fork(): os.close(opener); os.read(gate, 1); os._exit(0)\n\
                   os.close(opener)\n\
                   for _ in range(120): os.wait()";
    let script = "ulimit -n 64; exec \"$0\" stress --launches 2 -- \"$1\" -c \"$2\"";
    Ran::of(&mut Sandbox::new().command("sh", &["-ec", script, LATCHRIG, python(), workers])).exits(0);
}

/// An extension module that such a hook imports would bind to the first runtime, and crash the target.
/// A bundle's `repro.py` starts the second runtime with code of its own, so a refusing tool is used to get one.
fn start_up_hooks_stay_out_of_a_second_runtime() {
    let scenario = "name: hooked\nbuild: shared\nattaches: 1\nsteps:\n  - exec: |\n      \
                    import os, pathlib\n      \
                    pathlib.Path('sitecustomize.py').write_text('import os; os.abort()')\n      \
                    os.environ['PYTHONPATH'] = os.getcwd()\n  \
                    - exec: rig.second_runtime()";
    let run = ["run", "s.yaml", "--python", "conda:3.14.3"];
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", scenario).run(&run).exits(0).says("1 passed");

    sandbox.write("tool.yaml", "name: refuser\ncommand: [sh, -c, 'echo error: refused >&2; exit 1', '{pid}']");
    let case = sandbox.run(&[&run[..], &["--subject", "tool.yaml", "--json"]].concat()).exits(1).case();
    let script = format!("{}/repro.py", bundle(&case));
    Ran::of(&mut sandbox.command(python(), &[&script, "--launches", "1"])).exits(1).says("the recorded error shows");
}

/// As uv's builds were linked until May 2025.
fn a_libpython_named_from_the_executable_s_folder_works_from_a_memfd() {
    let sandbox = Sandbox::new();
    let listed = sandbox.run(&["list", "--pythons", "--python", "conda:3.14.3", "--json"]).exits(0).json();
    let libpython = listed["pythons"][0]["libpython"].as_str().unwrap();
    sandbox.write("stub.c", "int Py_BytesMain(int count, char **words) { return 1; }");
    sandbox.write("main.c", "int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }");
    let build = r#"mkdir bin; ln -s "$(dirname "$0")" lib
        cc -shared -fPIC stub.c -o stub.so -Wl,-soname,'$ORIGIN/../lib/libpython3.14.so.1.0'
        cc main.c ./stub.so -o bin/python3"#;
    Ran::of(&mut sandbox.command("sh", &["-ec", build, libpython])).exits(0);
    sandbox.run(&["run", "memfd-executable", "--python", "bin/python3"]).exits(0).says("1 passed");
}
