//! A census from `/proc`.

mod calls;
mod end_watch;
mod peers;

pub(super) use end_watch::EndWatch;

use super::{Details, Member};
use crate::os::State;
use latchrig_reader::os::procfs::{Stat, Status};
use nix::libc;
use peers::{Peers, process};
use procfs::process::Syscall;
use procfs::{Current, LoadAverage};

/// The bytes that a process has read and written.
pub(super) fn traffic(pid: u32) -> u64 {
    process(pid).and_then(|process| process.io().ok()).map_or(0, |io| io.rchar + io.wchar)
}

/// Whether the kernel shows which system call a thread is in. gVisor does not.
pub fn shows_waits() -> bool {
    std::path::Path::new("/proc/self/syscall").exists()
}

pub(super) fn add_details(members: &mut [Member]) {
    let Some(mut peers) = members.first().map(|top| Peers::new(top.pid)) else { return };
    for member in members {
        member.details = details(member, &mut peers).unwrap_or_default();
    }
}

fn details(member: &Member, peers: &mut Peers) -> Option<Details> {
    let process = process(member.pid)?;
    let mut details = Details {
        is_fork: Stat::of(member.pid)?.has_flag(libc::PF_FORKNOEXEC),
        caught: Status::of(member.pid)?.mask("SigCgt").unwrap_or(0),
        ..Details::default()
    };
    for thread in &member.threads {
        let Ok(task) = process.task_from_tid(thread.tid as i32) else { continue };
        details.traffic.extend(task.io().ok().map(|io| (thread.tid, io.rchar + io.wchar)));
        // gVisor has no such file, and Linux shows it only to those who may trace the process.
        if let Ok(Syscall::Blocked { syscall_number, argument_registers, .. }) = task.syscall()
            && thread.state != State::Stopped
        {
            details.waits.insert(thread.tid, calls::wait_in(member.pid, syscall_number, argument_registers, peers));
        }
    }
    Some(details)
}

pub(super) fn newest_pid() -> Option<u32> {
    LoadAverage::current().ok().map(|load| load.latest_pid)
}

/// As `wait` would give it, for as long as the process is a zombie. gVisor always gives 0.
pub(super) fn zombie_status(pid: u32) -> Option<i32> {
    Stat::of(pid).filter(|stat| stat.letter == b'Z').map(|stat| stat.exit_status)
}
