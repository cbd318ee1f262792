//! A census from `/proc`.

use super::{Activity, Member, Thread};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

fn read(path: String) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

fn number(text: &str, name: &str) -> Option<u64> {
    field(text, name)?.parse().ok()
}

/// A field of a `stat` file, numbered as in proc(5). The name in the second may hold anything.
fn stat_field(stat: &str, number: usize) -> Option<&str> {
    stat.rsplit(')').next()?.split_whitespace().nth(number - 3)
}

/// Empty once the process has ended.
pub fn command_of(pid: u32) -> Vec<String> {
    read(format!("/proc/{pid}/cmdline")).unwrap_or_default().split_terminator('\0').map(String::from).collect()
}

pub(super) fn member(pid: u32) -> Option<Member> {
    let parent = stat_field(&read(format!("/proc/{pid}/stat"))?, 4)?.parse().ok()?;
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let threads: Vec<_> = tasks.filter_map(|task| thread(pid, task.file_name().to_str()?.parse().ok()?)).collect();
    let io = read(format!("/proc/{pid}/io")).unwrap_or_default();
    let traffic = ["rchar", "wchar"].iter().filter_map(|name| number(&io, name)).sum();
    (!threads.is_empty()).then(|| Member { pid, parent, command: command_of(pid), traffic, threads })
}

pub fn thread(pid: u32, tid: u32) -> Option<Thread> {
    let file = |name| read(format!("/proc/{pid}/task/{tid}/{name}"));
    let status = file("status")?;
    let activity = match field(&status, "State")?.chars().next()? {
        'Z' | 'X' => return None,
        'R' => Activity::Running,
        'T' | 't' => Activity::Stopped,
        'D' => Activity::Device,
        _ => wait_in(&file("syscall").unwrap_or_default(), std::env::consts::ARCH),
    };
    let schedule = file("schedstat").unwrap_or_default();
    let mut times = schedule.split_whitespace().filter_map(|nanos| nanos.parse().ok()).map(Duration::from_nanos);
    // Not every kernel keeps the scheduler's statistics. Its ticks are always hundredths of a second.
    let by_ticks = || {
        let stat = file("stat").unwrap_or_default();
        let ticks = [14, 15].into_iter().filter_map(|number| stat_field(&stat, number)?.parse::<u64>().ok());
        Duration::from_millis(ticks.sum::<u64>() * 10)
    };
    let mask = |name| field(&status, name).and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0);
    Some(Thread {
        tid,
        is_main: tid == pid,
        name: field(&status, "Name").unwrap_or_default().into(),
        activity,
        waits: number(&status, "voluntary_ctxt_switches").unwrap_or(0),
        computed: times.next().filter(|time| !time.is_zero()).unwrap_or_else(by_ticks),
        queued: times.next().unwrap_or_default(),
        blocked: mask("SigBlk"),
        pending: mask("SigPnd"),
    })
}

/// `call` is the text of a thread's `syscall` file: a number, then the arguments.
fn wait_in(call: &str, architecture: &str) -> Activity {
    let words: Vec<_> = call.split_whitespace().collect();
    let is_zero = |argument: usize| words.get(argument + 1) == Some(&"0x0");
    let (futex, sleeps, selects): (_, &[_], &[_]) = match architecture {
        // The sleeps are nanosleep, clock_nanosleep and restart_syscall.
        "x86_64" => ("202", &["35", "230", "219"], &["23", "270"]),
        "aarch64" | "riscv64" => ("98", &["101", "115", "128"], &["72"]),
        _ => return Activity::Waiting,
    };
    match words.first().copied().unwrap_or_default() {
        "running" => Activity::Running,
        call if call == futex && is_zero(3) => Activity::Lock,
        // Up to 3.10, `time.sleep` is a `select` on no descriptor.
        call if call == futex || sleeps.contains(&call) || (selects.contains(&call) && is_zero(0)) => Activity::Timer,
        _ => Activity::Waiting,
    }
}

pub(super) fn newest_pid() -> Option<u32> {
    read("/proc/loadavg".into())?.split_whitespace().next_back()?.parse().ok()
}

/// `None` for a thread, which draws its id from the same numbers.
pub(super) fn parent_of(pid: u32) -> Option<u32> {
    let status = read(format!("/proc/{pid}/status"))?;
    number(&status, "PPid").filter(|_| number(&status, "Tgid") == Some(pid.into())).map(|parent| parent as u32)
}

/// As `wait` would give it, for as long as the process is a zombie.
pub(super) fn zombie_status(pid: u32) -> Option<i32> {
    let stat = read(format!("/proc/{pid}/stat")).filter(|stat| stat_field(stat, 3) == Some("Z"))?;
    stat_field(&stat, 52)?.parse().ok()
}

/// A pidfd. From Linux 6.15 it keeps the status of a process that its parent has reaped.
pub(super) struct EndWatch(OwnedFd);

impl EndWatch {
    pub fn on(pid: u32) -> Option<Self> {
        // SAFETY: the call takes no pointer, and the descriptor that it returns is new.
        unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0);
            (fd >= 0).then(|| Self(OwnedFd::from_raw_fd(fd as i32)))
        }
    }

    pub fn has_ended(&mut self) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    }

    /// As `wait` gives it.
    pub fn status(&self) -> Option<i32> {
        /// The first version of the kernel's `struct pidfd_info`.
        #[repr(C)]
        #[derive(Default)]
        struct Info {
            mask: u64,
            cgroup: u64,
            ids: [u32; 11],
            exit_code: i32,
        }
        const GET_INFO: u32 = 0xc040_ff0b;
        const INFO_EXIT: u64 = 1 << 3;

        let mut info = Info { mask: INFO_EXIT, ..Info::default() };
        // SAFETY: the request's number holds the size of `Info`, and the kernel writes no more than that.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), GET_INFO as _, &raw mut info) };
        (result == 0 && info.mask & INFO_EXIT != 0).then_some(info.exit_code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("202 0x55d0 0x189 0x0 0x0 0x0 0xffffffff 0x7ffc 0x7f7d", "x86_64", Activity::Lock)]
    #[case("202 0x55d0 0x189 0x0 0x7ffc20 0x0 0xffffffff 0x7ffc 0x7f7d", "x86_64", Activity::Timer)]
    #[case("98 0x55d0 0x189 0x0 0x0 0x0 0xffffffff 0x7ffc 0x7f7d", "aarch64", Activity::Lock)]
    #[case("270 0x0 0x0 0x0 0x0 0x7ffc 0x0 0x7ffc 0x7f7d", "x86_64", Activity::Timer)]
    #[case("270 0x4 0x7ffc 0x0 0x0 0x0 0x0 0x7ffc 0x7f7d", "x86_64", Activity::Waiting)]
    #[case("", "x86_64", Activity::Waiting)]
    fn only_a_futex_without_a_timeout_is_a_lock(#[case] call: &str, #[case] machine: &str, #[case] wait: Activity) {
        assert_eq!(wait_in(call, machine), wait);
    }
}
