//! inotify tells anyone what happens to a file, but not which process did it. fanotify tells that too, but only to root.

use super::event::{FileEvent, IoCalls};
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use nix::fcntl::AT_FDCWD;
use nix::sys::fanotify::{EventFFlags, Fanotify, FanotifyEvent, InitFlags, MarkFlags, MaskFlags};
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// Events can come faster than they are read, so one call reads no more buffers than this. They hold a full queue.
const MAX_READS: usize = 32;

type MakeEvent = fn(PathBuf) -> FileEvent;
const KINDS: [(WatchMask, MakeEvent); 8] = [
    (WatchMask::ACCESS, FileEvent::Read),
    (WatchMask::CLOSE_NOWRITE, FileEvent::Closed),
    (WatchMask::MODIFY, FileEvent::Written),
    (WatchMask::CLOSE_WRITE, FileEvent::ClosedWritable),
    (WatchMask::CREATE, FileEvent::Created),
    (WatchMask::MOVED_TO, FileEvent::Created),
    (WatchMask::MOVED_FROM, FileEvent::Renamed),
    (WatchMask::DELETE, FileEvent::Deleted),
];

pub struct FileWatch {
    inotify: Inotify,
    /// Links can give one file or folder several paths.
    paths: HashMap<WatchDescriptor, BTreeSet<PathBuf>>,
}

impl FileWatch {
    pub fn new() -> io::Result<Self> {
        Ok(Self { inotify: Inotify::init()?, paths: HashMap::new() })
    }

    /// Watches a file, or the entries directly in a folder.
    pub fn add(&mut self, path: &Path) -> io::Result<()> {
        let mask = KINDS.iter().map(|(mask, _)| *mask).collect();
        let descriptor = self.inotify.watches().add(path, mask)?;
        self.paths.entry(descriptor).or_default().insert(path.into());
        Ok(())
    }

    /// What has happened since the last call. It does not wait, and of a folder it tells only that it was made.
    pub fn take_events(&mut self) -> Vec<FileEvent> {
        let mut found = Vec::new();
        let mut buffer = vec![0; 64 << 10];
        for _ in 0..MAX_READS {
            let Ok(events) = self.inotify.read_events(&mut buffer) else { break };
            for event in events {
                if event.mask.contains(EventMask::Q_OVERFLOW) {
                    found.push(FileEvent::Overflow);
                }
                if event.mask.contains(EventMask::ISDIR) && !event.mask.contains(EventMask::CREATE) {
                    continue;
                }
                let Some((_, kind)) = KINDS.iter().find(|(mask, _)| mask.bits() & event.mask.bits() != 0) else {
                    continue;
                };
                let watched = self.paths.get(&event.wd).into_iter().flatten();
                found.extend(watched.map(|path| kind(event.name.map_or(path.clone(), |name| path.join(name)))));
            }
        }
        found
    }
}

/// Tells which process opens a file. It needs `CAP_SYS_ADMIN`.
pub struct OpenWatch(Fanotify);

impl OpenWatch {
    pub fn new() -> io::Result<Self> {
        let flags = InitFlags::FAN_CLOEXEC | InitFlags::FAN_NONBLOCK | InitFlags::FAN_UNLIMITED_QUEUE;
        Ok(Self(Fanotify::init(flags, EventFFlags::O_RDONLY | EventFFlags::O_CLOEXEC | EventFFlags::O_NONBLOCK)?))
    }

    /// For regular files only: the kernel opens the file of each event for us, which would wake the writer of a pipe.
    pub fn add(&self, file: &Path) {
        let _ = self.0.mark(MarkFlags::FAN_MARK_ADD, MaskFlags::FAN_OPEN, AT_FDCWD, Some(file));
    }

    /// The files that were opened since the last call, each with the id of the process. It does not wait.
    pub fn take_opens(&self) -> Vec<(PathBuf, u32)> {
        let open = |event: FanotifyEvent| {
            let path = std::fs::read_link(format!("/proc/self/fd/{}", event.fd()?.as_raw_fd())).ok()?;
            Some((path, event.pid() as u32))
        };
        std::iter::from_fn(|| self.0.read_events().ok()).take(MAX_READS).flatten().filter_map(open).collect()
    }
}

/// `None` if the kernel does not tell, as for a set-user-ID program.
pub fn io_calls(pid: u32) -> Option<IoCalls> {
    let io = procfs::process::Process::new(pid as i32).ok()?.io().ok()?;
    Some(IoCalls { reads: io.syscr, writes: io.syscw })
}
