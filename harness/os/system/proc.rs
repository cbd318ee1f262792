//! Threads and processes on Linux, from `/proc`.

use procfs::process::{Process, Status, Task};
use procfs::{FromRead, ProcResult};
use std::io::Read;

/// A file as text. Names and command lines need not be UTF-8, and `procfs` refuses those that are not.
struct Text(String);

impl FromRead for Text {
    fn from_read<R: Read>(mut file: R) -> ProcResult<Self> {
        let mut bytes = Vec::with_capacity(2048);
        file.read_to_end(&mut bytes)?;
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }
}

pub fn process(pid: u32) -> Option<Process> {
    Process::new(pid.try_into().ok()?).ok()
}

/// `None` on gVisor too, whose file lacks the signal masks.
pub fn status(task: &Task) -> Option<Status> {
    let Text(text) = task.read("status").ok()?;
    let mut status = Status::from_read(text.as_bytes()).ok()?;
    // The parser cuts a name at its first colon.
    status.name = text.lines().next()?.strip_prefix("Name:\t")?.into();
    Some(status)
}
