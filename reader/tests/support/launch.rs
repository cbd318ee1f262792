//! A process that a test started, and talks to through its standard input and output.

use super::{HANDSHAKE_TIMEOUT, Truth, until};
use latchrig_reader::target::Process;
use latchrig_reader::{Dump, Reader};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

pub struct Launch {
    pub child: Child,
    lines: Receiver<String>,
}

impl Launch {
    pub fn new(command: &mut Command) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&self, line: &str) {
        self.child.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn line(&self) -> String {
        self.lines.recv_timeout(HANDSHAKE_TIMEOUT).expect("the process should have answered")
    }

    /// Waits until the target has parked.
    #[track_caller]
    pub fn truth(&self) -> Truth {
        Truth::parse(&self.line())
    }

    pub fn truth_if_parked(&self) -> Option<Truth> {
        self.lines.try_recv().ok().map(|line| Truth::parse(&line))
    }

    #[track_caller]
    pub fn perform(&self, acts: &str) -> Truth {
        self.send(acts);
        self.truth()
    }

    pub fn process(&self) -> Arc<Process> {
        Arc::new(Process::open(self.pid()).unwrap())
    }

    #[track_caller]
    pub fn reader(&self) -> Reader {
        Reader::attach(self.pid()).unwrap()
    }

    #[track_caller]
    pub fn dump(&self) -> Dump {
        self.reader().dump().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// The letter that `ps` shows for each thread, the main one first.
    pub fn states(&self) -> String {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        let stats = tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("stat")).ok());
        stats.filter_map(|stat| stat.rsplit_once(") ")?.1.chars().next()).collect()
    }

    #[track_caller]
    pub fn await_sleep(&self) {
        until("every thread slept", || self.states().chars().all(|state| state == 'S'));
    }

    #[track_caller]
    pub fn await_stop(&self) {
        until("every thread stopped", || self.states().chars().all(|state| state == 'T'));
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
