//! Which files one launch used, worked out from what happened to the project's files while it ran.
//!
//! The program runs unchanged, so a file that C code or a shell opens counts too. But the kernel tells an ordinary user
//! only that a file was read, and not by whom. It does count each process's `read` calls, so a read at a moment when
//! the launch made none is another process's. Root is also told who opened the file, if that process is still there.

use super::File;
use latchrig_inspect::os::file_watch::{FileEvent, IoCalls, io_calls};
use latchrig_inspect::os::is_in_tree;
use latchrig_reader::target::Process;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

pub const BYTECODE_FOLDER: &str = "__pycache__";
/// An editor may read a file once by chance. A process that does so again and again will also do so as the launch reads.
const REPEATED_READS: u32 = 2;

/// What a launch used. The paths are relative to the project's root.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// What it read, and had not made itself.
    pub inputs: BTreeMap<PathBuf, Input>,
    pub output_folders: BTreeSet<PathBuf>,
    /// Top-level modules, from outside the project and the standard library.
    pub modules: BTreeSet<String>,
    /// Why this may not be all.
    pub gap: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub attribution: Attribution,
    /// Whether it was changed, replaced or deleted before the launch ended.
    pub is_rewritten: bool,
    /// What it held before that, if a copy was kept.
    pub before: Option<File>,
}

/// How sure it is that the launch itself read a file.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Attribution {
    /// As `Likely`, but another process is known to be reading there.
    Contested,
    /// It was read while the launch was reading something.
    Likely,
    /// The kernel named a process of the launch.
    Certain,
}

/// Whether the launch made such calls between two samples.
#[derive(Clone, Copy, Default)]
struct Activity {
    reads: bool,
    writes: bool,
}

/// What happened to one file during the launch.
#[derive(Default)]
pub struct FileHistory {
    read_by_anyone: bool,
    read_while_active: bool,
    closes_while_idle: u32,
    opened_by_launch: bool,
    opened_by_other: bool,
    /// By a process that had ended before it could be placed.
    opened_by_unknown: bool,
    /// These three are of the time before the launch first read it.
    created: bool,
    written_by_launch: bool,
    written_by_other: bool,
    changed_after_read: bool,
    opened_for_writing: bool,
}

impl FileHistory {
    /// `None` if the launch did not read it.
    pub fn attribution(&self) -> Option<Attribution> {
        let is_only_mapped = !self.read_by_anyone && self.closes_while_idle > 0;
        if !self.read_while_active && !is_only_mapped {
            None
        } else if self.opened_by_launch {
            Some(Attribution::Certain)
        } else if self.opened_by_other && !self.opened_by_unknown {
            None
        } else if is_only_mapped || self.closes_while_idle >= REPEATED_READS {
            Some(Attribution::Contested)
        } else {
            Some(Attribution::Likely)
        }
    }

    fn note_write(&mut self, activity: Activity) {
        if self.read_while_active {
            self.changed_after_read = true;
        } else if activity.writes {
            self.written_by_launch = true;
        } else {
            self.written_by_other = true;
        }
    }

    /// `None` unless it was an input of the launch. `copy` is the file at `path` as it was when the launch began.
    pub fn input(&self, path: &Path, copy: Option<&File>) -> Option<Input> {
        let attribution = self.attribution()?;
        let is_empty = || path.metadata().map_or(true, |metadata| metadata.len() == 0);
        if self.created && (self.written_by_launch || is_empty()) {
            return None;
        }
        let is_touched = self.written_by_launch || self.changed_after_read || self.opened_for_writing;
        let is_copy_stale = self.written_by_other && !self.written_by_launch;
        let Some(copy) = copy.filter(|_| is_touched && !is_copy_stale) else {
            let is_rewritten = self.written_by_launch || self.changed_after_read;
            return Some(Input { attribution, is_rewritten, before: None });
        };
        let now = std::fs::read(path).ok();
        let is_overwritten = now.as_ref().is_some_and(|now| !now.starts_with(&copy.contents));
        if self.written_by_launch && !self.changed_after_read && is_overwritten {
            return None;
        }
        let is_rewritten = now.as_deref() != Some(&copy.contents);
        Some(Input { attribution, is_rewritten, before: Some(copy.clone()) })
    }
}

/// The events of one launch's time, each set against what its processes were doing then.
#[derive(Default)]
pub struct LaunchLog {
    /// The ancestor of all its processes, once it has started.
    pub keeper: Option<u32>,
    pub files: HashMap<PathBuf, FileHistory>,
    pub written_folders: HashSet<PathBuf>,
    pub has_overflowed: bool,
    /// The files that it may have read, and that have not been searched for secrets.
    pub unscanned: HashSet<PathBuf>,
    /// The last sample of its processes, and what they did between that and the one before.
    calls: Vec<(u32, Option<IoCalls>)>,
    activity: Activity,
    seen_pids: HashSet<u32>,
    /// Collected after the last sample. They happened between the sample before that and the next.
    pub pending_events: Vec<FileEvent>,
}

impl LaunchLog {
    /// Samples the processes, and enters the pending events.
    pub fn advance(&mut self) {
        let earlier = self.activity;
        self.sample();
        let activity =
            Activity { reads: earlier.reads || self.activity.reads, writes: earlier.writes || self.activity.writes };
        for event in std::mem::take(&mut self.pending_events) {
            self.enter(event, activity);
        }
    }

    fn sample(&mut self) {
        let pids = self.keeper.into_iter().flat_map(|keeper| [vec![keeper], Process::descendants(keeper)].concat());
        let calls: Vec<_> = pids.map(|pid| (pid, io_calls(pid))).collect();
        // What cannot be seen may be active.
        let is_blind = calls.is_empty() || calls.iter().any(|(_, calls)| calls.is_none());
        let differ = |count: fn(IoCalls) -> u64| {
            let counted = |&(pid, calls): &(u32, Option<IoCalls>)| (pid, calls.map(count));
            is_blind || calls.iter().map(counted).ne(self.calls.iter().map(counted))
        };
        self.activity = Activity { reads: differ(|calls| calls.reads), writes: differ(|calls| calls.writes) };
        self.seen_pids.extend(calls.iter().map(|(pid, _)| *pid));
        self.calls = calls;
    }

    fn enter(&mut self, event: FileEvent, activity: Activity) {
        match event {
            FileEvent::Read(path) | FileEvent::Closed(path) if activity.reads => {
                let file = self.files.entry(path.clone()).or_default();
                if !std::mem::replace(&mut file.read_while_active, true) {
                    self.unscanned.insert(source_of(&path));
                }
            }
            FileEvent::Read(path) => self.files.entry(path).or_default().read_by_anyone = true,
            FileEvent::Closed(path) => self.files.entry(path).or_default().closes_while_idle += 1,
            FileEvent::Written(path) | FileEvent::Deleted(path) => self.changed(path).note_write(activity),
            FileEvent::ClosedWritable(path) => self.changed(path).opened_for_writing = true,
            FileEvent::Created(path) => {
                let file = self.changed(path);
                file.created |= !file.read_while_active;
                file.note_write(activity);
            }
            // It may be read under its new name, as when a job is taken from a queue.
            FileEvent::Renamed(path) => {
                let file = self.changed(path);
                file.read_while_active |= !file.created;
                file.note_write(activity);
            }
            FileEvent::Overflow => self.has_overflowed = true,
        }
    }

    fn changed(&mut self, path: PathBuf) -> &mut FileHistory {
        self.written_folders.extend(path.parent().map(Path::to_owned));
        self.files.entry(path).or_default()
    }

    pub fn note_open(&mut self, path: &Path, pid: u32) {
        let is_own = self.seen_pids.contains(&pid) || self.keeper.is_some_and(|keeper| is_in_tree(pid, keeper));
        let file = self.files.entry(path.into()).or_default();
        if is_own {
            file.opened_by_launch = true;
        } else if self.keeper.is_some() && io_calls(pid).is_some() {
            file.opened_by_other = true;
        } else {
            file.opened_by_unknown = true;
        }
    }
}

/// For `a/__pycache__/b.cpython-314.pyc` this is `a/b.py`, which Python does not open while the bytecode is fresh.
pub fn source_of(path: &Path) -> PathBuf {
    let folder = path.parent().filter(|folder| folder.ends_with(BYTECODE_FOLDER)).and_then(Path::parent);
    match folder.zip(path.file_prefix()) {
        Some((folder, module)) => folder.join(module).with_extension("py"),
        None => path.to_owned(),
    }
}
