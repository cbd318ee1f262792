//! Gives each launch our own standard input, from its start.
//!
//! A file is opened again. A pipe can be read only once, so what launches take from it is kept in a spool for later ones.

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

/// The default capacity of a pipe on Linux.
const CHUNK: usize = 64 << 10;
/// The wait for a launch to take a chunk doubles from the first of these to the second.
const MIN_PAUSE: Duration = Duration::from_micros(100);
const MAX_PAUSE: Duration = Duration::from_millis(10);

static SPOOL: Mutex<Option<Spool>> = Mutex::new(None);

/// One launch's input. Dropping it ends the feeding.
pub enum Input {
    /// A terminal, which a launch does not get, or a device, which has no start.
    NotRepeated,
    /// It shares its position with the launch.
    File {
        file: File,
        start: u64,
    },
    Pipe(Feeder),
}

pub struct Feeder {
    is_ending: Arc<AtomicBool>,
    /// It returns how many bytes the launch took.
    thread: Option<JoinHandle<u64>>,
    taken: u64,
}

impl Input {
    pub fn open() -> io::Result<(Self, Stdio)> {
        let mut ours = our_input()?;
        let kind = ours.metadata()?.file_type();
        if ours.is_terminal() {
            Ok((Self::NotRepeated, Stdio::null()))
        } else if kind.is_file() {
            let start = ours.stream_position()?;
            let mut file = File::open("/dev/stdin")?;
            file.seek(SeekFrom::Start(start))?;
            Ok((Self::File { file: file.try_clone()?, start }, file.into()))
        } else if kind.is_fifo() || kind.is_socket() {
            let (reader, writer) = io::pipe()?;
            Ok((Self::Pipe(Feeder::start(reader.try_clone()?, writer)?), reader.into()))
        } else {
            Ok((Self::NotRepeated, Stdio::inherit()))
        }
    }

    /// Whether the launch read any of it. It gets no more after this.
    pub fn was_read(&mut self) -> bool {
        match self {
            Self::NotRepeated => false,
            Self::File { file, start } => file.stream_position().is_ok_and(|position| position != *start),
            Self::Pipe(feeder) => feeder.finish() > 0,
        }
    }
}

/// Whether our own standard input is a file or a pipe that has something in it, or soon has.
pub fn has_input() -> bool {
    const WRITER_START_UP: Duration = Duration::from_secs(1);
    let Ok(found) = our_input().and_then(|ours| ours.metadata()) else { return false };
    if !found.file_type().is_fifo() && !found.file_type().is_socket() {
        return found.is_file() && found.len() > 0;
    }
    is_readable(&io::stdin(), WRITER_START_UP);
    with_spool(|spool| spool.chunk_at(0)).is_ok_and(|chunk| chunk.is_some_and(|chunk| !chunk.is_empty()))
}

fn our_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

impl Feeder {
    fn start(reader: PipeReader, writer: PipeWriter) -> io::Result<Self> {
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let is_ending = Arc::new(AtomicBool::new(false));
        let flag = is_ending.clone();
        let thread = std::thread::Builder::new().name("input".into()).spawn(move || {
            let mut taken = 0;
            if let Err(error) = feed(&reader, writer, &flag, &mut taken) {
                log::warn!("the command's input ended early, after {taken} bytes: {error}");
            }
            taken
        })?;
        Ok(Self { is_ending, thread: Some(thread), taken: 0 })
    }

    fn finish(&mut self) -> u64 {
        self.is_ending.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            self.taken = thread.join().unwrap_or(0);
        }
        self.taken
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Offers a chunk at a time, and takes from our input only what the launch has read. The rest may be meant for another
/// program, as when a shell reads its script from the same pipe.
fn feed(reader: &PipeReader, mut writer: PipeWriter, is_ending: &AtomicBool, taken: &mut u64) -> io::Result<()> {
    while !is_ending.load(Relaxed) {
        let Some(chunk) = with_spool(|spool| spool.chunk_at(*taken))? else {
            is_readable(&io::stdin(), MAX_PAUSE);
            continue;
        };
        if chunk.is_empty() {
            break;
        }
        let offered = writer.write(&chunk)?;
        let mut pause = MIN_PAUSE;
        while unread_bytes(reader) > 0 && !is_ending.load(Relaxed) {
            std::thread::park_timeout(pause);
            pause = MAX_PAUSE.min(pause * 2);
        }
        *taken += offered.saturating_sub(unread_bytes(reader)) as u64;
        with_spool(|spool| spool.fill_to(*taken))?;
    }
    Ok(())
}

/// What has been taken from our input so far, in a file without a name.
struct Spool {
    source: File,
    file: File,
    length: u64,
}

fn with_spool<T>(work: impl FnOnce(&mut Spool) -> io::Result<T>) -> io::Result<T> {
    let mut spool = SPOOL.lock().unwrap_or_else(PoisonError::into_inner);
    match &mut *spool {
        Some(spool) => work(spool),
        None => work(spool.insert(Spool { source: our_input()?, file: tempfile::tempfile()?, length: 0 })),
    }
}

impl Spool {
    /// `None` if nothing has come yet, and empty at the end of the input.
    fn chunk_at(&mut self, offset: u64) -> io::Result<Option<Vec<u8>>> {
        let mut chunk = vec![0; CHUNK];
        let length = if offset < self.length {
            self.file.read_at(&mut chunk, offset)?
        } else if !is_readable(&self.source, Duration::ZERO) {
            return Ok(None);
        } else if let Some(length) = peek(&self.source, &mut chunk) {
            length
        } else {
            let length = self.source.read(&mut chunk)?;
            self.file.write_all(&chunk[..length])?;
            self.length += length as u64;
            length
        };
        chunk.truncate(length);
        Ok(Some(chunk))
    }

    fn fill_to(&mut self, length: u64) -> io::Result<()> {
        self.length += io::copy(&mut (&self.source).take(length.saturating_sub(self.length)), &mut self.file)?;
        Ok(())
    }
}

fn is_readable(source: &impl AsFd, wait: Duration) -> bool {
    let timeout = PollTimeout::try_from(wait).unwrap_or(PollTimeout::ZERO);
    poll(&mut [PollFd::new(source.as_fd(), PollFlags::POLLIN)], timeout) == Ok(1)
}

pub(super) fn unread_bytes(pipe: &impl AsRawFd) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: the kernel writes one integer.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &raw mut count) };
    count as usize
}

/// Reads from a pipe, and leaves the bytes in it. `None` for a socket.
#[cfg(target_os = "linux")]
fn peek(pipe: &File, buffer: &mut [u8]) -> Option<usize> {
    let (mut copy, writer) = io::pipe().ok()?;
    // SAFETY: the call takes no pointer.
    let copied = unsafe { libc::tee(pipe.as_raw_fd(), writer.as_raw_fd(), buffer.len(), libc::SPLICE_F_NONBLOCK) };
    let length = usize::try_from(copied).ok()?;
    copy.read_exact(&mut buffer[..length]).ok().map(|()| length)
}

/// macOS has no way to.
#[cfg(not(target_os = "linux"))]
fn peek(_pipe: &File, _buffer: &mut [u8]) -> Option<usize> {
    None
}
