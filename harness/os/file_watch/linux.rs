//! Watching by inotify, which does not say which process it was.

use super::FileEvent;
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

/// Events can come faster than they are read, so one call reads no more buffers than this. They hold a full queue.
const MAX_READS: usize = 32;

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
        // A file that is empty, or only mapped, is closed without ever being read.
        let reads = WatchMask::ACCESS | WatchMask::CLOSE_NOWRITE;
        let writes = WatchMask::CLOSE_WRITE | WatchMask::CREATE | WatchMask::MOVED_TO;
        let descriptor = self.inotify.watches().add(path, reads | writes)?;
        self.paths.entry(descriptor).or_default().insert(path.into());
        Ok(())
    }

    /// What has happened since the last call. It does not wait, and leaves out the listing of folders.
    pub fn take_events(&mut self) -> Vec<FileEvent> {
        let mut found = Vec::new();
        let mut buffer = vec![0; 64 << 10];
        for _ in 0..MAX_READS {
            let Ok(events) = self.inotify.read_events(&mut buffer) else { break };
            for event in events {
                let kind = if event.mask.contains(EventMask::Q_OVERFLOW) {
                    found.push(FileEvent::Overflow);
                    continue;
                } else if event.mask.intersects(EventMask::CREATE | EventMask::MOVED_TO) {
                    FileEvent::Created
                } else if event.mask.contains(EventMask::CLOSE_WRITE) {
                    FileEvent::Written
                } else if event.mask.intersects(EventMask::ISDIR | EventMask::IGNORED) {
                    continue;
                } else {
                    FileEvent::Read
                };
                let watched = self.paths.get(&event.wd).into_iter().flatten();
                found.extend(watched.map(|path| kind(event.name.map_or(path.clone(), |name| path.join(name)))));
            }
        }
        found
    }
}
