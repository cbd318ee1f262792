//! Searches memory for the marks of a runtime, where no symbol points to them.

use super::Version;
use super::layout::Layout;
use super::offsets::COOKIE;
use crate::Result;
use crate::error::unless_torn;
use crate::memory::Fields;
use crate::memory::{PAGE, Span, Target};
use std::cell::Cell;

const WINDOW: u64 = 64 << 10;
/// Longer than any mark, so that none is cut in two by a window's edge.
const OVERLAP: u64 = 512;
const MAX_SCANNED_BYTES: u64 = 1 << 30;
const MAX_HITS: usize = 256;

/// The sizes of what it searches come from the target, so all its searches share one allowance.
pub(super) struct Scanner<'a> {
    pub target: &'a dyn Target,
    /// How far into each span it looks.
    reach: u64,
    allowance: Cell<u64>,
}

impl<'a> Scanner<'a> {
    pub fn new(target: &'a dyn Target, reach: u64) -> Self {
        Self { target, reach, allowance: Cell::new(MAX_SCANNED_BYTES) }
    }

    /// Calls `find` on each window of `spans`, and returns the address of each hit, with what `find` made of it.
    fn search<T>(&self, spans: &[Span], find: impl Fn(&[u8]) -> Vec<(usize, T)>) -> Result<Vec<(u64, T)>> {
        let (mut found, mut window) = (Vec::new(), Vec::new());
        for span in spans {
            // Windows start on a page, so that offsets keep their alignment and a hole costs only its own pages.
            let start = span.address / PAGE * PAGE;
            let len = (span.end() - start).min(self.reach).min(self.allowance.get());
            self.allowance.set(self.allowance.get() - len);
            for base in (start..start + len).step_by(WINDOW as usize) {
                window.resize((start + len - base).min(WINDOW + OVERLAP) as usize, 0);
                self.target.skim(base, &mut window)?;
                let hits = find(&window).into_iter().filter(|&(at, _)| (at as u64) < WINDOW);
                let hits = hits.map(|(at, value)| (base + at as u64, value)).filter(|hit| hit.0 >= span.address);
                found.extend(hits.take(MAX_HITS - found.len()));
            }
        }
        Ok(found)
    }

    fn addresses(&self, spans: &[Span], find: impl Fn(&[u8]) -> Vec<usize>) -> Result<Vec<u64>> {
        let hits = self.search(spans, |bytes| find(bytes).into_iter().map(|at| (at, ())).collect())?;
        Ok(hits.into_iter().map(|(address, ())| address).collect())
    }

    /// Where `_Py_DebugOffsets` may start.
    pub fn cookies(&self, spans: &[Span]) -> Result<Vec<u64>> {
        self.addresses(spans, |bytes| memchr::memmem::find_iter(bytes, COOKIE).filter(|at| at % 8 == 0).collect())
    }

    /// Where an initialized `_PyRuntime` of a version without a cookie may start.
    pub fn runtimes(&self, spans: &[Span], layout: &Layout) -> Result<Vec<u64>> {
        let at = &layout.runtime;
        let is_pointer = |word: u64| word >= PAGE && word.is_multiple_of(8);
        let is_runtime = |state: Fields| {
            state.int(at.core_initialized - 4) == 1
                && matches!((state.int(at.core_initialized), state.int(at.core_initialized + 4)), (0 | 1, 0 | 1))
                && is_pointer(state.word(at.head))
                && is_pointer(state.word(at.head + 8))
        };
        self.addresses(spans, |bytes| {
            (0..bytes.len()).step_by(8).filter(|&at| is_runtime(Fields(&bytes[at..]))).collect()
        })
    }

    /// The versions in `sys.version`'s text, which CPython formats into a static buffer as it starts.
    pub fn banners(&self, spans: &[Span]) -> Result<Vec<Version>> {
        let starts = |bytes: &[u8]| memchr::memchr_iter(b'.', bytes).filter_map(|dot| dot.checked_sub(1)).collect();
        self.versions(spans, starts, parse_banner)
    }

    /// The version of a runtime that never started, if only one string among its constants can be that.
    pub fn literal_version(&self, spans: &[Span]) -> Result<Option<Version>> {
        let starts =
            |bytes: &[u8]| memchr::memmem::find_iter(bytes, b"3.").filter_map(|at| at.checked_sub(1)).collect();
        let versions = self.versions(spans, starts, parse_literal)?;
        Ok(versions.first().copied().filter(|_| versions.len() == 1))
    }

    /// Each version, once, that `parse` finds at one of the `starts`.
    fn versions(
        &self,
        spans: &[Span],
        starts: impl Fn(&[u8]) -> Vec<usize>,
        parse: fn(&[u8]) -> Option<(Version, usize)>,
    ) -> Result<Vec<Version>> {
        let texts =
            |bytes: &[u8]| starts(bytes).into_iter().filter_map(|at| Some((at, parse(&bytes[at..])?))).collect();
        let mut versions = Vec::new();
        for (address, (version, len)) in self.search(spans, texts)? {
            // Read it again in the ordinary way, so that a snapshot holds it.
            if !versions.contains(&version) && unless_torn(self.target.read(address, &mut vec![0; len]))?.is_some() {
                versions.push(version);
            }
        }
        Ok(versions)
    }
}

/// A banner reads `3.9.18 (main, ...) [GCC ...]`. Returns its version, and its length with the NUL.
fn parse_banner(bytes: &[u8]) -> Option<(Version, usize)> {
    let bytes = &bytes[..bytes.len().min(OVERLAP as usize)];
    let (version, rest) = Version::parse_prefix(bytes)?;
    let text = &rest[..memchr::memchr(0, rest)?];
    let follows_build = |mark: &[u8]| memchr::memmem::find(text, mark).is_some();
    (text.starts_with(b" ") && (follows_build(b") [") || follows_build(b") \n[")))
        .then(|| (version, bytes.len() - rest.len() + text.len() + 1))
}

/// `PY_VERSION`, after one other byte, for the versions that have `_PyRuntime` but no `Py_Version`. The linker may have
/// made it the tail of a longer string, such as the prefix.
fn parse_literal(bytes: &[u8]) -> Option<(Version, usize)> {
    let (_, text) = bytes.split_first().filter(|(before, _)| !matches!(before, b'0'..=b'9' | b'.'))?;
    let (version, rest) = Version::parse_prefix(text)?;
    (rest.starts_with(b"\0") && (7..=10).contains(&version.minor())).then(|| (version, bytes.len() - rest.len() + 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(b"3.9.18 (main, Jan  1 2024, 00:00:00) \n[GCC 12.2.0]\0", Some("3.9.18"))]
    #[case(b"3.10.22 | packaged by conda-forge | (main, May 1 2026) [GCC 14.3.0]\0", Some("3.10.22"))]
    #[case(b"3.12.0rc1+ (heads/3.12:abc, Aug 1 2023) [Clang 16.0.0 ]\0", Some("3.12.0rc1"))]
    #[case(b"3.0.11 19 Sep 2023\0", None)]
    #[case(b"3.9.18 (main) [GCC", None)]
    fn only_a_whole_banner_gives_a_version(#[case] text: &[u8], #[case] version: Option<&str>) {
        let parsed = parse_banner(text).map(|(version, len)| (version.to_string(), len));
        assert_eq!(parsed, version.map(|version| (version.to_owned(), text.len())));
    }
}
