//! The bytes that a reader needed, kept so that the read can be repeated without the process.
//!
//! The file is a line of magic, a line of JSON, and then the bytes of each span that the JSON lists.

use crate::memory::{OsThread, Region, Span, Target, downcast, tidy};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) const MAGIC: &[u8] = b"latchrig-snapshot\n";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    pid: u32,
    regions: Vec<Region>,
    threads: Vec<OsThread>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    runnable: Vec<u32>,
    spans: Vec<Span>,
}

/// A [`Target`] that holds only what a [`Recorder`] saw being read.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pid: u32,
    regions: Vec<Region>,
    threads: Vec<OsThread>,
    runnable: Vec<u32>,
    /// Runs of bytes by their address. They neither overlap nor touch.
    runs: BTreeMap<u64, Vec<u8>>,
}

impl Snapshot {
    /// Reads a file that holds [`Snapshot::to_bytes`].
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::file(path, error))?;
        Self::parse(&bytes).map_err(|problem| Error::file(path, problem))
    }

    fn parse(bytes: &[u8]) -> std::result::Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = |error: serde_json::Error| format!("the snapshot's header is damaged: {error}");
        let bytes = bytes.strip_prefix(MAGIC).ok_or("it is not a snapshot")?;
        let end = memchr::memchr(b'\n', bytes).ok_or("the snapshot is cut short")?;
        let Versioned { format } = serde_json::from_slice(&bytes[..end]).map_err(damaged)?;
        if format != FORMAT {
            return Err(format!("the snapshot has format {format}, and this release reads format {FORMAT}"));
        }
        let Header { pid, regions, threads, runnable, spans, .. } =
            serde_json::from_slice(&bytes[..end]).map_err(damaged)?;
        if !spans.is_sorted_by(|one, next| one.end() <= next.address) {
            return Err("the snapshot's header is damaged: its spans are out of order".into());
        }
        let mut snapshot = Self { pid, regions: tidy(regions), threads, runnable, runs: BTreeMap::new() };
        let mut rest = &bytes[end + 1..];
        for span in spans {
            let (run, tail) = rest.split_at_checked(span.len as usize).ok_or("the snapshot is cut short")?;
            snapshot.write(span.address, run);
            rest = tail;
        }
        Ok(snapshot)
    }

    /// The contents of a snapshot file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { pid, regions, threads, runnable, .. } = self;
        let header = Header {
            format: FORMAT,
            pid: *pid,
            regions: regions.clone(),
            threads: threads.clone(),
            runnable: runnable.clone(),
            spans: self.spans().collect(),
        };
        let mut bytes = MAGIC.to_vec();
        bytes.extend(serde_json::to_vec(&header).expect("the header holds only numbers and strings"));
        bytes.push(b'\n');
        self.runs.values().for_each(|run| bytes.extend(run));
        bytes
    }

    /// The ranges that it holds.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.runs.iter().map(|(&address, run)| Span { address, len: run.len() as u64 })
    }

    pub(super) fn write(&mut self, address: u64, bytes: &[u8]) {
        let Some(end) = address.checked_add(bytes.len() as u64) else { return };
        let touching =
            self.runs.range(..=address).next_back().filter(|(start, run)| *start + run.len() as u64 >= address);
        let start = touching.map_or(address, |(start, _)| *start);
        let mut run = self.runs.remove(&start).unwrap_or_default();
        let at = (address - start) as usize;
        run.resize(run.len().max(at + bytes.len()), 0);
        run[at..at + bytes.len()].copy_from_slice(bytes);
        while let Some((&next, _)) = self.runs.range(start..=end).next() {
            let overlapped = self.runs.remove(&next).unwrap_or_default();
            run.extend(overlapped.get((end - next) as usize..).unwrap_or_default());
        }
        self.runs.insert(start, run);
    }
}

impl Target for Snapshot {
    fn pid(&self) -> u32 {
        self.pid
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let run = self.runs.range(..=address).next_back();
        let bytes = run.and_then(|(start, run)| run.get((address - start) as usize..)?.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(Error::Unreadable { address, len: buffer.len() as u64 })?);
        Ok(())
    }

    fn skim(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.fill(0);
        let end = address.saturating_add(buffer.len() as u64);
        for (&start, run) in self.runs.range(..end).rev() {
            let (from, to) = (start.max(address), (start + run.len() as u64).min(end));
            if to <= address {
                break;
            }
            buffer[(from - address) as usize..(to - address) as usize]
                .copy_from_slice(&run[(from - start) as usize..(to - start) as usize]);
        }
        Ok(())
    }

    fn regions(&self) -> Result<Vec<Region>> {
        Ok(self.regions.clone())
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        Ok(self.threads.clone())
    }

    fn runnable_threads(&self) -> Vec<u32> {
        self.runnable.clone()
    }
}

/// Passes reads on to another [`Target`], and keeps what they returned.
pub struct Recorder {
    inner: Arc<dyn Target>,
    seen: Arc<Mutex<Snapshot>>,
}

impl Recorder {
    /// Starts with nothing recorded.
    pub fn new(inner: Arc<dyn Target>) -> Self {
        let seen = Arc::new(Mutex::new(Snapshot { pid: inner.pid(), ..Snapshot::default() }));
        Self { inner, seen }
    }

    /// The target that `target` records, or else `target` itself.
    pub(crate) fn bypass(target: &Arc<dyn Target>) -> &Arc<dyn Target> {
        downcast::<Self>(target).map_or(target, |recorder| &recorder.inner)
    }

    /// `stand_in`, with its reads recorded wherever those of `target` are.
    pub(crate) fn redirect(target: &Arc<dyn Target>, stand_in: Arc<dyn Target>) -> Arc<dyn Target> {
        match downcast::<Self>(target) {
            Some(recorder) => Arc::new(Self { inner: stand_in, seen: recorder.seen.clone() }),
            None => stand_in,
        }
    }

    /// All that has been read so far. Where an address was read twice, it holds the later bytes.
    pub fn snapshot(&self) -> Snapshot {
        self.seen().clone()
    }

    fn seen(&self) -> MutexGuard<'_, Snapshot> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Target for Recorder {
    fn pid(&self) -> u32 {
        self.inner.pid()
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.inner.read(address, buffer)?;
        self.seen().write(address, buffer);
        Ok(())
    }

    fn skim(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.inner.skim(address, buffer)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        self.inner.regions().inspect(|regions| self.seen().regions.clone_from(regions))
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        self.inner.threads().inspect(|threads| self.seen().threads.clone_from(threads))
    }

    fn runnable_threads(&self) -> Vec<u32> {
        let runnable = self.inner.runnable_threads();
        self.seen().runnable.clone_from(&runnable);
        runnable
    }

    fn is_still(&self) -> bool {
        self.inner.is_still()
    }

    fn check_identity(&self) -> Result<()> {
        self.inner.check_identity()
    }

    fn paused(&self, work: &mut (dyn FnMut() + Send)) -> Result<()> {
        self.inner.paused(work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::tests::seeded())]
        #[test]
        fn overlapping_writes_read_back_like_flat_memory(
            writes in prop::collection::vec((0..200u64, prop::collection::vec(1..=255u8, 1..40)), 1..30)
        ) {
            let (mut snapshot, mut flat) = (Snapshot::default(), [0u8; 240]);
            for (address, bytes) in &writes {
                snapshot.write(*address, bytes);
                flat[*address as usize..][..bytes.len()].copy_from_slice(bytes);
            }
            let snapshot = Snapshot::parse(&snapshot.to_bytes()).unwrap();
            let mut skimmed = [9u8; 240];
            snapshot.skim(0, &mut skimmed).unwrap();
            prop_assert_eq!(skimmed, flat);
            for (address, window) in flat.windows(5).enumerate() {
                prop_assert_eq!(snapshot.read(address as u64, &mut [0; 5]).is_ok(), !window.contains(&0));
            }
        }
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let problem = Snapshot::parse(b"latchrig-snapshot\n{\"format\": 2}\n").unwrap_err();
        assert!(problem.contains("format 2"), "{problem}");
    }
}
