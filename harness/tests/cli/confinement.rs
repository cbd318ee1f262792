//! A reduced program reaches no file, server or process of the user's. Each program here would, if it were not confined.

use crate::support::needs::Need;
use crate::support::{LATCHRIG, Ran, Sandbox, tests};
use serde_json::{Value, json};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

tests! {
    a_reduced_command_changes_no_file_in_its_folder_or_outside [Need::Mounts, Need::Program(PYTHON)],
    nor_does_it_for_an_ordinary_user [Need::Mounts, Need::Program(PYTHON)],
    reduced_steps_change_no_file_and_can_still_be_attached_to [Need::Mounts, Need::Program(PYTHON)],
    without_confinement_minimize_goes_on_only_when_told_to [Need::Mounts, Need::Program(PYTHON), Need::Program("unshare")],
    no_way_to_run_a_reduced_program_reaches_a_server_or_a_process [Need::Mounts, Need::Program(PYTHON)],
    nor_does_one_as_an_ordinary_user [Need::Mounts, Need::Program(PYTHON)],
    nor_does_one_without_landlock [Need::Mounts, Need::Program(PYTHON)],
    a_program_that_needs_a_server_is_reduced_only_when_that_is_allowed [Need::Mounts, Need::Program(PYTHON)],
    a_subject_reaches_a_confined_target_over_loopback [Need::Mounts, Need::Program(PYTHON)],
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
    let user = User::ordinary();
    if user.id.is_some() {
        // A group that the user's namespace does not map.
        std::os::unix::fs::chown(user.sandbox.path("project/job.py"), None, Some(0)).unwrap();
    }
    check_command(&user);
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

/// Runs `outside.py`, which starts servers and a bystander, has latchrig catch and reduce a program that tries to reach
/// them, and reports what reached them. All is in a PID namespace, so a stray signal can hit nothing else.
fn outside_world(user: &User, arguments: &[&str]) -> Value {
    user.sandbox.write("outside.py", include_str!("../fixtures/confinement/outside.py"));
    user.sandbox.write("project/job.py", include_str!("../fixtures/confinement/reaches_out.py"));
    let latchrig = if user.id.is_some() { user.sandbox.path("latchrig") } else { LATCHRIG.into() };
    let is_root = user.id.is_none() && nix::unistd::geteuid().is_root();
    let mut words = if is_root { Vec::new() } else { vec!["--map-current-user"] };
    words.extend(["--pid", "--kill-child", "--mount-proc", PYTHON, "../outside.py", latchrig.to_str().unwrap()]);
    Ran::of(&mut user.command("unshare", &[&words, arguments].concat())).exits(0).json()
}

fn check_nothing_is_reached(user: &User, arguments: &[&str]) {
    let mut reached = outside_world(user, arguments);
    if reached["has-landlock"] == false {
        // The manual gives this limit.
        reached["repro.py"].as_array_mut().unwrap().retain(|way| way != "fifo");
    }
    let all = ["abstract", "fifo", "group", "kill-all", "pid", "tcp", "udp", "unix", "unix-read-only", "unix-relative"];
    assert_eq!(reached["stress"], json!(all), "unconfined, each way works");
    for way in ["minimize", "replay", "repro.py"] {
        assert_eq!(reached[way], json!([]), "{way}");
    }
}

fn no_way_to_run_a_reduced_program_reaches_a_server_or_a_process() {
    check_nothing_is_reached(&User::new(None), &[]);
}

fn nor_does_one_as_an_ordinary_user() {
    check_nothing_is_reached(&User::ordinary(), &[]);
}

fn nor_does_one_without_landlock() {
    check_nothing_is_reached(&User::ordinary(), &["--without-landlock"]);
}

fn a_program_that_needs_a_server_is_reduced_only_when_that_is_allowed() {
    let user = User::ordinary();
    let socket = user.sandbox.path("project/db.sock");
    let server = UnixListener::bind(&socket).unwrap();
    std::fs::set_permissions(&socket, std::fs::Permissions::from_mode(0o777)).unwrap();
    server.set_nonblocking(true).unwrap();
    let connections = || server.incoming().map_while(Result::ok).count();
    let program = "unused = 1\n__import__('socket').socket(1).connect('db.sock') or 1 / 0\n";
    user.sandbox.write("project/job.py", program);
    let bundle = user.catch(&["--", PYTHON, "job.py"]);
    connections();

    let refused = user.run(&["minimize", &bundle, "--json"]).exits(3).says("--allow-network");
    assert_eq!(refused.json()["error"]["kind"], "needs-network");
    assert_eq!(connections(), 0);

    let stress = ["stress", "--until-fail", "--minimize", "--allow-network", "--json", "--out", "../out", "--"];
    let report = user.run(&[&stress[..], &[PYTHON, "job.py"]].concat()).exits(1).json()["minimized"].take();
    assert_eq!(report["after"]["lines"], 1);
    let reduced = report["bundle"].as_str().unwrap();
    assert_eq!(user.run(&["replay", reduced, "--json"]).exits(1).json()["reproduced"], true);
    assert!(connections() > 0);
    user.run(&["minimize", reduced]).exits(3).says("--allow-network");
    assert_eq!(connections(), 0, "each reduction takes a permission of its own");
}

fn a_subject_reaches_a_confined_target_over_loopback() {
    let user = User::ordinary();
    let listen = "import socket; server = socket.create_server(('127.0.0.1', 0)); \
                  open(__import__('os').environ['TMPDIR'] + '/port', 'w').write(str(server.getsockname()[1]))";
    user.sandbox.write("s.yaml", format!("name: listens\nconfined: true\nsteps:\n  - exec: {listen}\n"));
    let connect = "import socket, sys; port = open(f'/proc/{sys.argv[1]}/cwd/port').read(); \
                   socket.create_connection(('127.0.0.1', int(port))); sys.exit('connected')";
    user.sandbox.write("connect.py", connect);
    let command = json!([PYTHON, user.sandbox.path("connect.py"), "{pid}"]);
    user.sandbox.write("tool.yaml", format!("name: tool\ncommand: {command}\n"));
    let case = user.run(&["run", "../s.yaml", "--python", PYTHON, "--subject", "../tool.yaml", "--json"]).case();
    assert_eq!(case["message"], "connected", "{case}");
}
