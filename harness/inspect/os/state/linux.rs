//! A process's state on Linux. Values are compared and shown but never computed with, so they stay the kernel's text.

use super::Aspect;
use super::items::{UNKNOWN, per_thread};
use crate::os::Thread;
use latchrig_reader::os::procfs::{Stat, Status};
use latchrig_reader::target::Region;
use nix::libc;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Signals 32 and 33. The C library installs its own handlers for them when the first thread starts.
const C_LIBRARY_SIGNALS: u64 = 0b11 << 31;
/// SIGCONT, which the harness itself sends after it has stopped a target.
const JOB_CONTROL: u64 = 1 << (nix::libc::SIGCONT - 1);
const CREDENTIALS: &[&str] = &[
    "Uid",
    "Gid",
    "Groups",
    "CapInh",
    "CapPrm",
    "CapEff",
    "CapBnd",
    "CapAmb",
    "NoNewPrivs",
    "Seccomp",
    "Seccomp_filters",
];

/// `tid` is any live thread: the process's own id names a zombie once its main thread has exited.
pub fn aspects(tid: u32, threads: &[Thread]) -> BTreeMap<Aspect, String> {
    let folder = ProcFolder(format!("/proc/{tid}").into());
    let Some(status) = Status::of(tid) else { return BTreeMap::new() };
    let fields = |names: &[&str]| {
        let lines = names
            .iter()
            .filter_map(|name| Some(format!("{name}\t{}\n", status.field(name)?.trim().replace('\t', " "))));
        Some(lines.collect::<String>()).filter(|text| !text.is_empty())
    };
    let shared_pending = status.mask("ShdPnd").unwrap_or(0);
    let dispositions = status.mask("SigIgn").zip(status.mask("SigCgt")).map(|(ignored, caught)| {
        format!(
            "the mask of ignored signals\t{ignored:#x}\nthe mask of handled signals\t{:#x}\n",
            caught & !C_LIBRARY_SIGNALS
        )
    });
    let mask = |thread: &Thread| {
        format!(
            "blocking {:#x}, with {:#x} pending",
            thread.blocked,
            (thread.pending | shared_pending) & thread.blocked & !JOB_CONTROL
        )
    };
    let folders = folder.link("cwd") + &folder.link("root") + &fields(&["Umask"]).unwrap_or_default();
    let aspects = [
        (Aspect::SignalDispositions, dispositions),
        (Aspect::SignalMasks, Some(per_thread(threads, mask))),
        (Aspect::Descriptors, folder.descriptors()),
        (Aspect::Children, folder.children(threads)),
        (Aspect::Mappings, folder.text("maps").filter(|maps| !maps.is_empty())),
        (Aspect::ProcessGroup, fields(&["NSpgid", "NSsid"])),
        (Aspect::Priority, Some(per_thread(threads, priority) + &folder.value("timerslack_ns"))),
        (Aspect::Affinity, Some(per_thread(threads, affinity))),
        (Aspect::Limits, folder.limits()),
        (Aspect::Credentials, fields(CREDENTIALS)),
        (Aspect::Folders, Some(folders)),
        (Aspect::Timers, Some(folder.value("timers"))),
        (Aspect::Namespaces, folder.namespaces()),
    ];
    aspects.into_iter().filter_map(|(aspect, text)| Some((aspect, text?))).collect()
}

/// Whether the process is known to be in our own PID namespace.
pub fn shares_pid_namespace(pid: u32) -> bool {
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/pid")).ok();
    namespace("self").is_some_and(|ours| namespace(&pid.to_string()) == Some(ours))
}

/// A line of `maps` as an item and its value. Anonymous data is left out, since the rig's own reports allocate some.
pub fn mapping(line: &str) -> Option<(String, String)> {
    let columns: Vec<_> = line.split_whitespace().collect();
    let [range, permissions, _offset, _device, inode, path @ ..] = &columns[..] else { return None };
    let is_anonymous_data = *inode == "0" && !permissions.contains('x');
    (!is_anonymous_data).then(|| (format!("the mapping at {range}"), format!("{permissions} {}", path.join(" "))))
}

/// The folder of one process under `/proc`.
struct ProcFolder(PathBuf);

impl ProcFolder {
    fn text(&self, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&std::fs::read(self.0.join(name)).ok()?).into_owned())
    }

    /// A short file as one item, or nothing if it cannot be read.
    fn value(&self, name: &str) -> String {
        self.text(name).map(|text| format!("{name}\t{:?}\n", text.trim())).unwrap_or_default()
    }

    /// A link as one item, or nothing if it cannot be read.
    fn link(&self, name: &str) -> String {
        std::fs::read_link(self.0.join(name)).map(|target| format!("{name}\t{target:?}\n")).unwrap_or_default()
    }

    fn names_in(&self, folder: &str) -> Option<Vec<String>> {
        let entries = std::fs::read_dir(self.0.join(folder)).ok()?.flatten();
        Some(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
    }

    fn descriptors(&self) -> Option<String> {
        let describe = |number: &String| {
            let target = std::fs::read_link(self.0.join("fd").join(number)).ok()?;
            let info = self.text(&format!("fdinfo/{number}"))?;
            let flags = info.lines().find_map(|line| line.strip_prefix("flags:\t"))?;
            Some(format!("descriptor {number}\t{target:?} with flags {flags}\n"))
        };
        Some(self.names_in("fd")?.iter().filter_map(describe).collect())
    }

    fn limits(&self) -> Option<String> {
        let describe = |line: &str| {
            let (name, values) = line.split_once("  ")?;
            Some(format!("{name}\t{}\n", values.split_whitespace().collect::<Vec<_>>().join(" ")))
        };
        let limits: String = self.text("limits")?.lines().filter_map(describe).collect();
        Some(limits + &self.value("oom_score_adj") + &self.value("coredump_filter") + &self.value("personality"))
    }

    fn namespaces(&self) -> Option<String> {
        let namespaces: String = self.names_in("ns")?.iter().map(|name| self.link(&format!("ns/{name}"))).collect();
        Some(namespaces + &self.value("cgroup"))
    }

    /// `None` on a kernel that does not list children.
    fn children(&self, threads: &[Thread]) -> Option<String> {
        let lists: Vec<_> =
            threads.iter().filter_map(|thread| self.text(&format!("task/{}/children", thread.tid))).collect();
        let describe = |child: u32| {
            let is_running = Stat::of(child).is_some_and(|stat| stat.state().is_some());
            format!("process {child}\t{}\n", if is_running { "running" } else { "ended" })
        };
        let children = lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|child| child.parse().ok());
        (!lists.is_empty()).then(|| children.map(describe).collect())
    }
}

fn priority(thread: &Thread) -> String {
    const IOPRIO_WHO_PROCESS: libc::c_int = 1;
    // SAFETY: none of these calls takes a pointer.
    let (nice, policy, io) = unsafe {
        (
            libc::getpriority(libc::PRIO_PROCESS, thread.tid),
            libc::sched_getscheduler(thread.tid as libc::pid_t),
            libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, thread.tid),
        )
    };
    // The policy is -1 for a thread that has just ended, which then has no priority to compare.
    if policy < 0 || io < 0 { UNKNOWN.into() } else { format!("nice {nice}, policy {policy}, I/O priority {io}") }
}

fn affinity(thread: &Thread) -> String {
    let cores = crate::os::placement::affinity(thread.tid);
    if cores.is_empty() { UNKNOWN.into() } else { format!("on the cores {cores:?}") }
}

/// Tells which pages of a process are its own, and not those of a file or never touched.
pub struct PageMap(File);

impl PageMap {
    pub fn open(tid: u32) -> Option<Self> {
        File::open(Path::new("/proc").join(tid.to_string()).join("pagemap")).ok().map(Self)
    }

    /// The addresses of the region's pages that the process has written to, or had written for it.
    pub fn written_pages(&self, region: &Region, page_size: u64) -> Option<Vec<u64>> {
        const ENTRY: usize = size_of::<u64>();
        const BLOCK: usize = 64 * ENTRY;
        const FILE_OR_SHARED: u64 = 1 << 61;
        const SWAPPED_OR_PRESENT: u64 = 3 << 62;
        let first_page = region.start / page_size;
        let mut entries = vec![0; ((region.end - region.start) / page_size) as usize * ENTRY];
        self.0.read_exact_at(&mut entries, first_page * ENTRY as u64).ok()?;
        let mut pages = Vec::new();
        // A thread's stack has thousands of untouched pages. Their entries are all alike, so they are skipped in blocks.
        for (block_index, block) in entries.chunks(BLOCK).enumerate() {
            let flags = |entry: &[u8; ENTRY]| u64::from_ne_bytes(*entry);
            let (block_entries, _) = block.as_chunks::<ENTRY>();
            let is_uniform = block[ENTRY..] == block[..block.len() - ENTRY];
            if is_uniform && flags(&block_entries[0]) & SWAPPED_OR_PRESENT == 0 {
                continue;
            }
            for (index, entry) in block_entries.iter().enumerate() {
                if flags(entry) & SWAPPED_OR_PRESENT != 0 && flags(entry) & FILE_OR_SHARED == 0 {
                    pages.push((first_page + (block_index * BLOCK / ENTRY + index) as u64) * page_size);
                }
            }
        }
        Some(pages)
    }
}
