//! Reads a running process as of one instant, with one short pause however long the reading takes.
//!
//! 1. The reading is rehearsed on the running process. Its answer is dropped; what counts is which pages it used.
//! 2. The process is paused, and those pages are copied, with its threads, registers and mappings.
//! 3. The reading starts on the copy. While the pause lasts, a page that the copy lacks is fetched. A small process is
//!    read to the end in this time.
//! 4. The process is released, and the reading goes on. A page that the copy lacks is now unreadable, since it may
//!    have changed. The exception is a read-only mapping of a file.

use crate::error::{Error, Result, unless_torn};
use crate::memory::{OsThread, PAGE, Region, Registers, Span, Target, read_in_parts, region_at};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

/// Copying ends this long after the first thread was asked to stop. A pause should stay under 250 ms, which leaves
/// 100 ms for [`READING_TIME`] and for releasing the threads.
const COPYING_DEADLINE: Duration = Duration::from_millis(150);
/// If the threads were slow to stop, copying still gets this long, or the pause would be for nothing.
const MIN_COPYING_TIME: Duration = Duration::from_millis(50);
/// How long the pause goes on once the reading has started. A process with ten threads takes about 1 ms.
/// After a reading that lacked pages, the next pause goes on until [`COPYING_DEADLINE`] if it must.
const READING_TIME: Duration = Duration::from_millis(20);
/// 512 MiB, which is more than can be copied by the deadline.
const MAX_PAGES: usize = 1 << 17;
/// 4 MiB: one system call's worth. The clock is checked between calls.
const PAGES_A_CALL: usize = 1024;
/// A reading of more pages than this (4 MiB) may outlast [`READING_TIME`].
const LARGE_READING_PAGES: usize = 1024;
/// A mapping of which a large reading uses one page in this many is a heap, and not a mostly empty stack. Tuned
/// on gunicorn and aiohttp under load.
const HEAP_DENSITY: u64 = 16;
/// How much of each native stack is copied even if the rehearsal did not read it. 500 calls through C take about this.
const STACK_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
enum PageState {
    /// The copy should have it, but holds no bytes of it or only old ones.
    Wanted,
    Copied,
    Unreadable,
}

/// What the kernel showed of the process during the pause.
struct KernelState {
    regions: Vec<Region>,
    threads: Vec<OsThread>,
    registers: FxHashMap<u32, Registers>,
}

#[derive(Default)]
struct Pages {
    /// In the order of first use, so that a copy which runs out of time has what is read first.
    list: Vec<(Span, PageState)>,
    index_by_address: FxHashMap<u64, usize>,
    /// One page for each entry of `list`.
    bytes: Vec<u8>,
}

impl Pages {
    /// The index of the page at `address`. `None` if the copy is full.
    fn want(&mut self, address: u64) -> Option<usize> {
        if let Some(&index) = self.index_by_address.get(&address) {
            return Some(index);
        }
        let index = Some(self.list.len()).filter(|&index| index < MAX_PAGES)?;
        self.list.push((Span { address, len: PAGE }, PageState::Wanted));
        self.index_by_address.insert(address, index);
        self.bytes.resize(self.bytes.len() + PAGE as usize, 0);
        Some(index)
    }

    fn want_range(&mut self, start: u64, end: u64) {
        for address in (start / PAGE * PAGE..end).step_by(PAGE as usize) {
            self.want(address);
        }
    }

    /// A busy process puts new objects between those that the rehearsal saw, so its heaps are wanted whole.
    fn want_heaps(&mut self, regions: &[Region]) {
        let mut used_bytes: FxHashMap<u64, u64> = FxHashMap::default();
        for region in self.list.iter().filter_map(|(span, _)| region_at(regions, span.address)) {
            *used_bytes.entry(region.start).or_default() += PAGE;
        }
        for region in regions.iter().filter(|region| region.writable) {
            if used_bytes.get(&region.start).is_some_and(|used| used * HEAP_DENSITY >= region.len()) {
                self.want_range(region.start, region.end);
            }
        }
    }

    fn forget_contents(&mut self) {
        self.list.iter_mut().for_each(|(_, state)| *state = PageState::Wanted);
    }

    fn copy_until(&mut self, live: &dyn Target, deadline: Instant) -> Result<()> {
        let spans: Vec<Span> = self.list.iter().map(|&(span, _)| span).collect();
        let mut next = 0;
        while next < spans.len() && (next < PAGES_A_CALL || Instant::now() < deadline) {
            let end = spans.len().min(next + PAGES_A_CALL);
            let buffer = &mut self.bytes[next * PAGE as usize..end * PAGE as usize];
            let copied = live.read_spans(&spans[next..end], buffer)?;
            self.list[next..next + copied].iter_mut().for_each(|(_, state)| *state = PageState::Copied);
            next += copied;
            if next < end {
                self.list[next].1 = PageState::Unreadable;
                next += 1;
            }
        }
        log::debug!("copied {next} of {} pages of process {}", spans.len(), live.pid());
        Ok(())
    }
}

/// A [`Target`] that keeps the pages which are read through it. Until the first pause it shows the running process.
pub(crate) struct InstantCopy {
    live: Arc<dyn Target>,
    pages: Mutex<Pages>,
    /// `None` during a rehearsal.
    kernel_state: Mutex<Option<KernelState>>,
    /// Whether the process runs again after the pause, so that its memory no longer counts.
    is_released: AtomicBool,
    has_missed: AtomicBool,
    /// That the process has ended or called exec. It reports an exec only once, and a reading may pass over the error.
    failure: Mutex<Option<Error>>,
}

/// What a reading of one instant gave.
pub(crate) struct InstantReading<T> {
    pub answer: T,
    /// Whether it needed memory that was not copied, and so lacks something.
    pub has_missed: bool,
    /// How long the process was paused.
    pub held: Duration,
}

impl InstantCopy {
    pub fn new(live: Arc<dyn Target>) -> Self {
        Self {
            live,
            pages: Mutex::default(),
            kernel_state: Mutex::default(),
            is_released: AtomicBool::new(false),
            has_missed: AtomicBool::new(false),
            failure: Mutex::default(),
        }
    }

    /// Has the reads that follow go to the running process. Pages that earlier readings used stay wanted.
    pub fn begin_rehearsal(&self) {
        lock(&self.pages).forget_contents();
        *lock(&self.kernel_state) = None;
        self.is_released.store(false, SeqCst);
    }

    /// Pauses the process, copies it, and calls `read`, which must read through `self`.
    pub fn read_paused<T: Send>(
        &self,
        with_native_stacks: bool,
        read: impl FnOnce() -> T + Send,
    ) -> Result<InstantReading<T>> {
        let has_missed_before = self.has_missed.swap(false, SeqCst);
        self.check_identity()?;
        self.prepare()?;
        let began = Instant::now();
        std::thread::scope(|scope| {
            let mut read = Some(read);
            let mut reading = Err(Error::Exited { pid: self.pid() });
            self.live.paused(&mut || {
                reading = self.copy(began, with_native_stacks).and_then(|()| {
                    let read = read.take().expect("a pause does its work once");
                    let (running, ended) = mpsc::channel::<()>();
                    let read_then_hang_up = move || {
                        let _running = running;
                        read()
                    };
                    let thread = std::thread::Builder::new().spawn_scoped(scope, read_then_hang_up);
                    let time_left = COPYING_DEADLINE.saturating_sub(began.elapsed());
                    _ = ended.recv_timeout(if has_missed_before { time_left.max(READING_TIME) } else { READING_TIME });
                    thread.map_err(|error| Error::os("start a thread", error))
                });
                self.is_released.store(true, SeqCst);
            })?;
            let held = began.elapsed();
            let answer = reading?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            self.check_identity()?;
            Ok(InstantReading { answer, has_missed: self.has_missed.load(SeqCst), held })
        })
    }

    /// All that can be done before the pause, such as allocating the copy.
    fn prepare(&self) -> Result<()> {
        let mut pages = lock(&self.pages);
        if pages.list.len() > LARGE_READING_PAGES {
            pages.want_heaps(&self.live.regions()?);
        }
        pages.forget_contents();
        Ok(())
    }

    /// Runs on the tracing thread, since the kernel gives registers to no other.
    fn copy(&self, began: Instant, with_native_stacks: bool) -> Result<()> {
        let regions = self.live.regions()?;
        let threads = self.live.threads()?;
        let registers: FxHashMap<_, _> =
            threads.iter().filter_map(|thread| Some((thread.tid, self.live.registers(thread.tid)?))).collect();
        let mut pages = lock(&self.pages);
        // A rehearsal knows at most two registers of a thread, so its unwinding may have ended early.
        for top in registers.values().filter(|_| with_native_stacks).map(Registers::stack_pointer) {
            if let Some(stack) = region_at(&regions, top) {
                pages.want_range(top, stack.end.min(top.saturating_add(STACK_BYTES)));
            }
        }
        pages.copy_until(&*self.live, (began + COPYING_DEADLINE).max(Instant::now() + MIN_COPYING_TIME))?;
        *lock(&self.kernel_state) = Some(KernelState { regions, threads, registers });
        Ok(())
    }

    /// Fills `buffer` with the bytes at `address`, which lie in one page. Returns whether they are readable.
    fn read_within_page(&self, address: u64, buffer: &mut [u8]) -> Result<bool> {
        let page_address = address / PAGE * PAGE;
        let mut pages = lock(&self.pages);
        let Some(index) = pages.want(page_address) else { return self.fetch(address, buffer) };
        let Pages { list, bytes, .. } = &mut *pages;
        let page = &mut bytes[index * PAGE as usize..][..PAGE as usize];
        let state = &mut list[index].1;
        if *state == PageState::Wanted {
            *state = if self.fetch(page_address, page)? { PageState::Copied } else { PageState::Unreadable };
        }
        buffer.copy_from_slice(&page[(address - page_address) as usize..][..buffer.len()]);
        Ok(*state == PageState::Copied)
    }

    /// Reads from the process. Returns whether that gave bytes which are of the right time.
    fn fetch(&self, address: u64, buffer: &mut [u8]) -> Result<bool> {
        let is_read = unless_torn(self.live.read(address, buffer))?.is_some();
        // Asked after the read, so that bytes which came too late are never used.
        if !self.is_released.load(SeqCst) {
            return Ok(is_read);
        }
        let kernel_state = lock(&self.kernel_state);
        let region = kernel_state.as_ref().and_then(|state| region_at(&state.regions, address));
        let Some(region) = region.filter(|region| region.readable) else { return Ok(false) };
        let is_constant = region.file_id != 0 && !region.writable && !region.shared;
        let is_unchanged = is_read && is_constant && region_at(&self.live.regions()?, address) == Some(region);
        if !is_unchanged {
            log::debug!("the page at {address:#x} in {:?} was not copied", region.path);
            self.has_missed.store(true, SeqCst);
        }
        Ok(is_unchanged)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Target for InstantCopy {
    fn pid(&self) -> u32 {
        self.live.pid()
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        read_in_parts(address, buffer, |at, rest| {
            let len = rest.len().min((PAGE - at % PAGE) as usize);
            let outcome = self.read_within_page(at, &mut rest[..len]);
            outcome.map_err(|error| *lock(&self.failure) = Some(error)).ok()?.then_some(len)
        })
    }

    fn regions(&self) -> Result<Vec<Region>> {
        lock(&self.kernel_state).as_ref().map_or_else(|| self.live.regions(), |state| Ok(state.regions.clone()))
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        lock(&self.kernel_state).as_ref().map_or_else(|| self.live.threads(), |state| Ok(state.threads.clone()))
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        match &*lock(&self.kernel_state) {
            Some(state) => state.registers.get(&tid).copied(),
            None => self.live.registers(tid),
        }
    }

    /// A label, and no part of the instant: to read thousands would lengthen the pause.
    fn thread_name(&self, tid: u32) -> Option<String> {
        self.live.thread_name(tid)
    }

    fn locate(&self, path: &Path) -> Vec<PathBuf> {
        self.live.locate(path)
    }

    fn reads_ahead(&self) -> bool {
        self.live.reads_ahead()
    }

    fn check_identity(&self) -> Result<()> {
        lock(&self.failure).take().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Barrier;
    use std::sync::atomic::AtomicU8;

    const HEAP: u64 = 0x10_0000;
    const CODE: u64 = 0x20_0000;
    const BEFORE: u8 = 1;
    const PAUSED: u8 = 2;
    const AFTER: u8 = 3;

    /// Each of its bytes tells when it was read.
    struct Clock {
        time: AtomicU8,
        released: Barrier,
    }

    impl Target for Clock {
        fn pid(&self) -> u32 {
            1
        }

        fn read(&self, _address: u64, buffer: &mut [u8]) -> Result<()> {
            buffer.fill(self.time.load(SeqCst));
            Ok(())
        }

        fn regions(&self) -> Result<Vec<Region>> {
            let region = |start| Region { start, end: start + 16 * PAGE, readable: true, ..Region::default() };
            Ok(vec![Region { writable: true, ..region(HEAP) }, Region { file_id: 1, ..region(CODE) }])
        }

        fn threads(&self) -> Result<Vec<OsThread>> {
            Ok(Vec::new())
        }

        fn paused(&self, work: &mut (dyn FnMut() + Send)) -> Result<()> {
            self.time.store(PAUSED, SeqCst);
            work();
            self.time.store(AFTER, SeqCst);
            self.released.wait();
            Ok(())
        }
    }

    /// Rehearses a read of `HEAP`, and reads `address` in a reading that outlasts the pause.
    fn read_after_release(address: u64) -> (Option<u8>, bool) {
        let clock = Arc::new(Clock { time: AtomicU8::new(BEFORE), released: Barrier::new(2) });
        let copy = InstantCopy::new(clock.clone());
        let byte_at = |address| {
            let mut byte = [0];
            copy.read(address, &mut byte).ok().map(|()| byte[0])
        };
        assert_eq!(byte_at(HEAP), Some(BEFORE));
        let read = || {
            clock.released.wait();
            byte_at(address)
        };
        let reading = copy.read_paused(false, read).unwrap();
        (reading.answer, reading.has_missed)
    }

    #[rstest::rstest]
    #[case::rehearsed(HEAP + 8, Some(PAUSED), false)]
    #[case::may_have_changed(HEAP + PAGE, None, true)]
    #[case::cannot_have_changed(CODE, Some(AFTER), false)]
    #[case::was_not_mapped(PAGE, None, false)]
    fn a_slow_reading_ends_the_pause_and_gets_no_later_bytes(
        #[case] address: u64,
        #[case] byte: Option<u8>,
        #[case] has_missed: bool,
    ) {
        assert_eq!(read_after_release(address), (byte, has_missed));
    }
}
