//! A live process on Linux.
#![allow(unsafe_code)]

mod maps;
mod pause;
mod procfs;
mod query;

use super::{OsThread, Region, Span, Target, read_each};
use crate::{Error, Result};
use nix::errno::Errno;
use nix::libc;
use procfs::Procfs;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

const IOV_MAX: usize = 1024;

/// A running process. Reading it never stops it or writes to it.
pub struct Process {
    procfs: Procfs,
    /// `/proc/PID/mem`. It stays tied to the address space that it was opened on, so it also reveals an exec, an exit
    /// or a reused pid. `None` where a sandbox hides the file.
    mem: RwLock<Option<File>>,
    /// `process_vm_readv` takes many ranges at once, but sandboxes filter it and it needs a living main thread.
    vectored: AtomicBool,
}

impl Process {
    /// Opens a process, or the process that has a thread with this id.
    pub fn open(pid: u32) -> Result<Self> {
        let procfs = Procfs::open(pid)?;
        let mem = procfs.open_memory();
        let process = Self { procfs, mem: RwLock::new(None), vectored: AtomicBool::new(true) };
        match mem {
            Ok(file) => *process.mem.write().unwrap_or_else(PoisonError::into_inner) = Some(file),
            // Address 0 is never mapped, so EFAULT means that we were let in.
            Err(_) if process.read_vectored(&[Span { address: 0, len: 1 }], &mut [0]) == Err(Errno::EFAULT) => {}
            Err(error) => return Err(error),
        }
        Ok(process)
    }

    /// The processes that `pid` started, those that they started, and so on.
    pub fn descendants(pid: u32) -> Vec<u32> {
        procfs::descendants(pid)
    }

    /// The process that traces this one, such as a debugger.
    pub fn tracer(&self) -> Option<u32> {
        self.procfs.tracer(self.pid())
    }

    fn mem(&self) -> RwLockReadGuard<'_, Option<File>> {
        self.mem.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn read_vectored(&self, spans: &[Span], buffer: &mut [u8]) -> nix::Result<u64> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        // SAFETY: the kernel writes only within `local`, which is our exclusive buffer, and only reads `spans`, whose
        // elements have the layout of `iovec` on the 64-bit systems that this crate builds for.
        let read =
            unsafe { libc::process_vm_readv(self.pid() as _, &local, 1, spans.as_ptr().cast(), spans.len() as _, 0) };
        Errno::result(read).map(|read| read as u64)
    }

    /// How many spans were read whole, or `None` if this way of reading is closed.
    fn try_vectored(&self, spans: &[Span], mut buffer: &mut [u8]) -> Option<usize> {
        let mut complete = 0;
        for group in spans.chunks(IOV_MAX) {
            let mut read = match self.read_vectored(group, buffer) {
                Ok(read) => read,
                Err(Errno::EFAULT | Errno::EINVAL | Errno::ENOMEM) => 0,
                Err(_) => {
                    self.vectored.store(false, Relaxed);
                    return None;
                }
            };
            buffer = &mut buffer[read as usize..];
            for span in group {
                let Some(rest) = read.checked_sub(span.len) else { return Some(complete) };
                read = rest;
                complete += 1;
            }
        }
        Some(complete)
    }

    fn read_file(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let len = buffer.len() as u64;
        let result = self.mem().as_ref().map(|file| file.read_exact_at(buffer, address));
        match result {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) if error.kind() != std::io::ErrorKind::UnexpectedEof => {
                Err(Error::Unreadable { address, len })
            }
            _ => Err(self.reopen()),
        }
    }

    /// Finds out what became of the address space that we had, and moves on to its successor if there is one.
    fn reopen(&self) -> Error {
        match self.procfs.open_memory() {
            Ok(file) => {
                *self.mem.write().unwrap_or_else(PoisonError::into_inner) = Some(file);
                self.vectored.store(true, Relaxed);
                Error::Replaced { pid: self.pid() }
            }
            Err(error) => error,
        }
    }
}

const _: () = assert!(size_of::<Span>() == size_of::<libc::iovec>(), "only 64-bit systems are supported");

impl Target for Process {
    fn pid(&self) -> u32 {
        self.procfs.pid
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let len = buffer.len() as u64;
        match self.vectored.load(Relaxed).then(|| self.try_vectored(&[Span { address, len }], buffer)).flatten() {
            Some(1) => Ok(()),
            Some(_) => Err(Error::Unreadable { address, len }),
            None => self.read_file(address, buffer),
        }
    }

    fn read_spans(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize> {
        match self.vectored.load(Relaxed).then(|| self.try_vectored(spans, buffer)).flatten() {
            Some(complete) => Ok(complete),
            None => read_each(self, spans, buffer),
        }
    }

    fn regions(&self) -> Result<Vec<Region>> {
        Ok(maps::parse(&self.procfs.maps()?))
    }

    fn image_regions(&self) -> Option<Vec<Region>> {
        query::image_regions(&File::open(format!("/proc/{}/maps", self.pid())).ok()?)
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        self.procfs.threads()
    }

    fn reads_ahead(&self) -> bool {
        true
    }

    fn is_still(&self) -> bool {
        self.procfs.all_stopped()
    }

    fn check_identity(&self) -> Result<()> {
        // Address 0 gives an I/O error while the address space exists, and end-of-file once it is gone.
        let probe = self.mem().as_ref().map(|file| file.read_at(&mut [0], 0));
        match probe {
            Some(Ok(0)) => Err(self.reopen()),
            Some(_) => Ok(()),
            None => self.procfs.living_thread().map(drop),
        }
    }

    fn paused(&self, work: &mut (dyn FnMut() + Send)) -> Result<()> {
        pause::during(&self.procfs, work)
    }
}
