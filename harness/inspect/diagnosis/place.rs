//! Where a crash or a hang is, in terms that stay the same from launch to launch: no pids, addresses, folders or lines.

use latchrig_base::word_table;
use latchrig_reader::{Frame, Provenance};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// The innermost function of the user's own, or failing that of a package or the standard library.
    pub function: String,
    /// The innermost function of a package that it had called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
}

impl Place {
    pub fn new(function: impl Into<String>) -> Self {
        Self { function: function.into(), inside: None }
    }

    /// `frames` are leaf first.
    pub fn of<'a>(frames: impl Iterator<Item = &'a Frame> + Clone) -> Option<Self> {
        let frame = most_telling(frames.clone())?;
        let beyond_standard = frames.into_iter().find(|frame| Provenance::of(&frame.file) != Provenance::Standard);
        let inside = beyond_standard.filter(|inner| inner.function != frame.function);
        Some(Self { function: frame.function.clone(), inside: inside.map(|inner| inner.function.clone()) })
    }
}

/// The innermost of the frames that are most nearly the user's own. They are leaf first.
pub fn most_telling<'a>(frames: impl Iterator<Item = &'a Frame>) -> Option<&'a Frame> {
    frames.min_by_key(|frame| Provenance::of(&frame.file))
}

/// One party's part in a hang.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct WaitSite {
    pub action: Action,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    /// Where it took the very lock that it waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_in: Option<Place>,
}

impl fmt::Display for WaitSite {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.action.words())?;
        self.place.iter().try_for_each(|place| write!(f, " in {}", place.function))?;
        self.taken_in.iter().try_for_each(|place| write!(f, ", which it took in {}", place.function))
    }
}

word_table! {
    /// What a thread, task or greenlet does, without the name of anything.
    Action {
        Run = "runs",
        Spin = "spins",
        Stop = "is stopped",
        Sleep = "sleeps",
        IdleLoop = "is idle in an event loop",
        Device = "waits for a device",
        Input = "waits for input or a signal",
        Gil = "waits for the GIL",
        Lock = "waits for a lock",
        Import = "waits for the import of a module",
        Semaphore = "waits for a semaphore",
        Event = "waits for an event",
        Condition = "waits for a condition",
        Barrier = "waits for a barrier",
        QueueItem = "waits for an item in a queue",
        QueueRoom = "waits for room in a queue",
        QueueDone = "waits for the last `task_done` of a queue",
        Future = "waits for a future",
        Timer = "waits for a timer",
        Join = "waits for others to finish",
        NativeJoin = "joins a thread",
        NativeLock = "waits for a native lock",
        Child = "waits for a child",
        ReadPipe = "is blocked reading an empty pipe",
        ReadSocket = "is blocked reading an empty socket",
        WritePipe = "is blocked writing to a full pipe",
        WriteSocket = "is blocked writing to a full socket",
        FileLock = "waits for a lock on a file",
    }
}

word_table! {
    /// What a program that has used up its time is found to be doing.
    HangKind {
        Stopped = "the target stopped making progress: it is stopped",
        AwaitingDebugger = "the target stopped making progress: it is waiting for a debugger",
        Spinning = "the target stopped making progress: it is spinning",
        Deadlocked = "the target stopped making progress: it is deadlocked",
        Waiting = "the target stopped making progress: it is waiting",
        Progressing = "the target is still working, and ran out of time",
        Unknown = "the target stopped making progress",
    }
}

impl HangKind {
    pub fn is_stuck(self) -> bool {
        matches!(self, Self::Stopped | Self::AwaitingDebugger | Self::Spinning | Self::Deadlocked)
    }
}
