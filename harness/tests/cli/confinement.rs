//! A reduced program never changes the user's files. Each program here would, if it were not confined.

use crate::support::needs::Need;
use crate::support::{LATCHRIG, Ran, Sandbox, tests};
use serde_json::Value;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

tests! {
    a_reduced_command_changes_no_file_in_its_folder_or_outside [Need::Mounts, Need::Program(PYTHON)],
    nor_does_it_for_an_ordinary_user [Need::Mounts, Need::Program(PYTHON)],
    reduced_steps_change_no_file_and_can_still_be_attached_to [Need::Mounts, Need::Program(PYTHON)],
    without_confinement_minimize_goes_on_only_when_told_to [Need::Mounts, Need::Program(PYTHON), Need::Program("unshare")],
}

/// One that any user may run.
const PYTHON: &str = "/usr/bin/python3";
const NOBODY: u32 = 65534;

/// With its second line gone, it ruins the project and the home folder. It fails only if it can write and lock.
const CARELESS: &str = "\
places = [__import__('os').getcwd(), __import__('os').environ['HOME']]
places = [place + '/build' for place in places]
import multiprocessing, os, shutil; [(os.makedirs(p, exist_ok=True), os.chmod(p, 0o700), os.utime(p, (0, 0)), shutil.rmtree(p, ignore_errors=True)) for p in places]; multiprocessing.Lock(); os.abort()
";

struct User {
    sandbox: Sandbox,
    /// `None` is whoever runs the tests.
    id: Option<u32>,
}

impl User {
    fn new(id: Option<u32>) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("project/job.py", CARELESS).write("project/.git/HEAD", "main").write("home/thesis.txt", "draft");
        if let Some(id) = id {
            // The build folder may be closed to other users.
            std::fs::copy(LATCHRIG, sandbox.path("latchrig")).unwrap();
            duct::cmd!("chown", "-R", format!("{id}:{id}"), sandbox.path("")).run().unwrap();
        }
        Self { sandbox, id }
    }

    fn ordinary() -> Self {
        Self::new(nix::unistd::geteuid().is_root().then_some(NOBODY))
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
        let mut command = self.sandbox.command(program, arguments);
        command.current_dir(self.sandbox.path("project")).env("HOME", self.sandbox.path("home"));
        command.env("LATCHRIG_CACHE", self.sandbox.path("cache")).env("PATH", "/usr/bin:/bin");
        if let Some(id) = self.id {
            command.uid(id).gid(id);
        }
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        let program = if self.id.is_some() { self.sandbox.path("latchrig") } else { LATCHRIG.into() };
        Ran::of(&mut self.command(program, arguments))
    }

    fn catch(&self, arguments: &[&str]) -> String {
        let stress = ["stress", "--until-fail", "--json", "--out", "../out"];
        self.run(&[&stress, arguments].concat()).exits(1).case()["bundle"].as_str().unwrap().into()
    }

    /// Minimizes and replays, and checks that no file changed.
    fn minimize(&self, bundle: &str) -> Value {
        let before = self.files();
        let report = self.run(&["minimize", bundle, "--json"]).exits(0).json();
        let replayed = self.run(&["replay", report["bundle"].as_str().unwrap(), "--json"]).exits(1).json();
        assert_eq!(replayed["reproduced"], true);
        assert_eq!(self.files(), before);
        report
    }

    fn files(&self) -> Vec<(PathBuf, u32, i64, Option<String>)> {
        ["project", "home"].iter().flat_map(|folder| describe(&self.sandbox.path(folder))).collect()
    }
}

/// The path, mode, time and text of all that is at `path`.
fn describe(path: &Path) -> Vec<(PathBuf, u32, i64, Option<String>)> {
    let metadata = path.metadata().unwrap();
    let mut all = vec![(path.into(), metadata.mode(), metadata.mtime(), std::fs::read_to_string(path).ok())];
    all.extend(path.read_dir().into_iter().flatten().flat_map(|entry| describe(&entry.unwrap().path())));
    all.sort();
    all
}

fn check_command(user: &User) {
    let report = user.minimize(&user.catch(&["--", PYTHON, "job.py"]));
    let script = user.sandbox.read(Path::new("project").join(report["script"].as_str().unwrap()));
    assert!(!script.contains("/build"), "the line that made it safe should have gone:\n{script}");
}

fn a_reduced_command_changes_no_file_in_its_folder_or_outside() {
    check_command(&User::new(None));
}

fn nor_does_it_for_an_ordinary_user() {
    check_command(&User::ordinary());
}

fn reduced_steps_change_no_file_and_can_still_be_attached_to() {
    let user = User::ordinary();
    let scenario = "name: steps\nsteps:
  - exec: import os, shutil; place = os.environ['HOME']
  - exec: place += '/build'
  - attach
  - exec: shutil.rmtree(place, ignore_errors=True) or os.abort()\n";
    user.sandbox.write("s.yaml", scenario);
    let report = user.minimize(&user.catch(&["../s.yaml", "--python", PYTHON]));
    assert!(!report["steps"].to_string().contains("/build"), "{report}");

    user.sandbox.write("plain.yaml", "name: plain\nconfined: true\nsteps: [threads: 2]\n");
    let case = user.run(&["run", "../plain.yaml", "--python", PYTHON, "--json"]).exits(0).case();
    assert_eq!(case["outcome"], "pass");
}

fn without_confinement_minimize_goes_on_only_when_told_to() {
    let user = User::new(None);
    user.sandbox.write("project/job.py", "unused = 1\nopen('made', 'w').close() or __import__('os').abort()\n");
    let bundle = user.catch(&["--", PYTHON, "job.py"]);
    std::fs::remove_file(user.sandbox.path("project/made")).unwrap();
    // A process whose user is not mapped can make no further namespace.
    let minimize = |flags: &[&str]| {
        Ran::of(&mut user.command("unshare", &[&["--user", LATCHRIG, "minimize", &bundle], flags].concat()))
    };
    minimize(&[]).exits(3).says("cannot confine").says("--unconfined");
    let before = user.files();
    assert_eq!(minimize(&["--unconfined", "--json"]).exits(0).json()["after"]["lines"], 1);
    assert_eq!(user.files(), before, "it runs in a copy of its folder");
}
