//! The interface to an address space, whatever holds it.

use super::region::{PAGE, Region, Span};
use super::registers::Registers;
use crate::error::{Error, Result, unless_torn};
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A thread of the operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OsThread {
    /// Its id for the reader.
    pub tid: u32,
    /// Its id in the target's own PID namespace.
    pub inner_tid: u32,
}

/// An address space to read. Nothing that it returns is trusted.
pub trait Target: Any + Send + Sync {
    /// The process that this is, or was taken from.
    fn pid(&self) -> u32;

    /// Fills `buffer`, or fails with [`Error::Unreadable`].
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()>;

    /// Every mapping, in address order.
    fn regions(&self) -> Result<Vec<Region>>;

    /// The mappings of loaded images alone, where those can be had for less than [`Target::regions`] costs.
    fn image_regions(&self) -> Option<Vec<Region>> {
        None
    }

    /// Every thread.
    fn threads(&self) -> Result<Vec<OsThread>>;

    /// A thread's registers. A live process gives all of them only during [`Target::paused`], or to its tracer.
    fn registers(&self, _tid: u32) -> Option<Registers> {
        None
    }

    /// A thread's name in the operating system.
    fn thread_name(&self, _tid: u32) -> Option<String> {
        None
    }

    /// The threads that are on a core or wait for one, if that is known.
    fn runnable_threads(&self) -> Vec<u32> {
        Vec::new()
    }

    /// Where to look for the file that the target knows by this path. What is found there may be another file.
    fn locate(&self, path: &Path) -> Vec<PathBuf> {
        vec![path.to_owned()]
    }

    /// Reads `spans` back to back into `buffer`, as nearly at one instant as it can.
    /// Returns how many were read before the first that is unreadable.
    fn read_spans(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize> {
        read_each(self, spans, buffer)
    }

    /// Reads in order to search: what is unreadable becomes zeros, and a [`crate::target::Recorder`] keeps none of it.
    fn skim(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        if unless_torn(self.read(address, buffer))?.is_some() {
            return Ok(());
        }
        for (index, page) in buffer.chunks_mut(PAGE as usize).enumerate() {
            if unless_torn(self.read(address.wrapping_add(index as u64 * PAGE), page))?.is_none() {
                page.fill(0);
            }
        }
        Ok(())
    }

    /// Whether a read costs so much more than its bytes that reading a whole page ahead pays.
    fn reads_ahead(&self) -> bool {
        false
    }

    /// Whether its memory cannot change at present.
    fn is_still(&self) -> bool {
        true
    }

    /// Fails if the address space is no longer the one that was opened. After [`Error::Replaced`] it is the new one.
    fn check_identity(&self) -> Result<()> {
        Ok(())
    }

    /// Calls `work` while no thread of the target runs.
    fn paused(&self, work: &mut (dyn FnMut() + Send)) -> Result<()> {
        work();
        Ok(())
    }

    /// Calls `work` while at least these threads are stopped.
    #[doc(hidden)]
    fn threads_paused(&self, _tids: &[u32], work: &mut (dyn FnMut() + Send)) -> Result<()> {
        self.paused(work)
    }
}

/// The target as its own type, if that is `T`.
pub(crate) fn downcast<T: Target>(target: &Arc<dyn Target>) -> Option<&T> {
    (&**target as &dyn Any).downcast_ref()
}

pub(crate) fn read_each(target: &(impl Target + ?Sized), spans: &[Span], mut buffer: &mut [u8]) -> Result<usize> {
    for (index, span) in spans.iter().enumerate() {
        let Some((part, rest)) = buffer.split_at_mut_checked(span.len as usize) else { return Ok(index) };
        if unless_torn(target.read(span.address, part))?.is_none() {
            return Ok(index);
        }
        buffer = rest;
    }
    Ok(spans.len())
}

/// Fills `buffer` through `part`, which reads as much as one mapping holds and returns how much that was.
pub(crate) fn read_in_parts(
    address: u64,
    buffer: &mut [u8],
    part: impl Fn(u64, &mut [u8]) -> Option<usize>,
) -> Result<()> {
    let (mut done, len) = (0, buffer.len() as u64);
    while done < buffer.len() {
        let read = address.checked_add(done as u64).and_then(|at| part(at, &mut buffer[done..]));
        done += read.filter(|&read| read > 0).ok_or(Error::Unreadable { address, len })?;
    }
    Ok(())
}

pub(crate) fn read_array<const N: usize>(target: &dyn Target, address: u64) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    target.read(address, &mut bytes).map(|()| bytes)
}

pub(crate) fn read_vec(target: &dyn Target, address: u64, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    target.read(address, &mut bytes).map(|()| bytes)
}

/// A core names files at will, and opening a FIFO or a device could block or have effects.
pub(crate) fn open_regular(path: &Path) -> std::io::Result<std::fs::File> {
    if !std::fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    std::fs::File::open(path)
}
