//! What each thread of a tree of processes is doing. All of it comes from `/proc`: without one, a census is empty.

mod family;

pub use family::{Death, Family};

use latchrig_reader::target::Process;
use std::time::{Duration, Instant};

pub struct Census {
    pub taken: Instant,
    /// Parents before their children.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub pid: u32,
    pub parent: u32,
    pub command: Vec<String>,
    /// Bytes read and written.
    pub traffic: u64,
    /// Those that have not ended.
    pub threads: Vec<Thread>,
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub tid: u32,
    pub name: String,
    pub activity: Activity,
    /// How often it has gone to sleep.
    pub waits: u64,
    pub computed: Duration,
    /// How long it has been ready to run, with no processor free.
    pub queued: Duration,
    /// Signal 1 is the lowest bit.
    pub blocked: u64,
    pub pending: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    Running,
    /// By a signal or by a tracer.
    Stopped,
    /// In a wait that no signal ends, as for a disk.
    Device,
    /// On a futex with no timeout: only another thread or process can wake it.
    Lock,
    /// It will wake by itself.
    Timer,
    /// For input, a child, a signal, or something that we may not see.
    #[default]
    Waiting,
}

impl Census {
    /// Of the descendants of `root`.
    pub fn take(root: u32) -> Self {
        Self { members: Process::descendants(root).into_iter().filter_map(member).collect(), taken: Instant::now() }
    }

    pub fn member(&self, pid: u32) -> Option<&Member> {
        self.members.iter().find(|member| member.pid == pid)
    }

    pub fn threads(&self) -> impl Iterator<Item = (&Member, &Thread)> {
        self.members.iter().flat_map(|member| member.threads.iter().map(move |thread| (member, thread)))
    }
}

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

fn member(pid: u32) -> Option<Member> {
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
