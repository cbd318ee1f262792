//! Searches memory for the marks of a runtime, where no symbol points to them.

use super::Version;
use super::layout::Layout;
use super::offsets::COOKIE;
use crate::Result;
use crate::target::memory::Fields;
use crate::target::{PAGE, Span, Target};

const WINDOW: u64 = 64 << 10;
/// Longer than any mark, so that none is cut in two by a window's edge.
const OVERLAP: u64 = 512;
pub(super) const MAX_SPAN: u64 = 64 << 20;
const MAX_HITS: usize = 256;

/// Calls `find` on each window of `span`, and returns the addresses of the offsets that it reports.
fn search(target: &dyn Target, span: Span, mut find: impl FnMut(&[u8], &mut Vec<usize>)) -> Result<Vec<u64>> {
    let (mut found, mut hits, mut window) = (Vec::new(), Vec::new(), Vec::new());
    // Windows start on a page, so that offsets keep their alignment and a hole costs only its own pages.
    let start = span.address / PAGE * PAGE;
    let end = span.end().min(start.saturating_add(MAX_SPAN));
    for base in (start..end).step_by(WINDOW as usize) {
        window.resize((end - base).min(WINDOW + OVERLAP) as usize, 0);
        target.skim(base, &mut window)?;
        find(&window, &mut hits);
        let addresses = hits.drain(..).map(|hit| hit as u64).filter(|&hit| hit < WINDOW).map(|hit| base + hit);
        found.extend(addresses.filter(|&address| address >= span.address).take(MAX_HITS - found.len()));
    }
    Ok(found)
}

/// Where `_Py_DebugOffsets` may start.
pub(super) fn cookies(target: &dyn Target, span: Span) -> Result<Vec<u64>> {
    search(target, span, |bytes, hits| hits.extend(memchr::memmem::find_iter(bytes, COOKIE).filter(|at| at % 8 == 0)))
}

/// The version in `sys.version`'s text, which CPython formats into a static buffer as it starts.
pub(super) fn banner(target: &dyn Target, span: Span) -> Result<Option<Version>> {
    let mut lengths = Vec::new();
    let found = search(target, span, |bytes, hits| {
        for start in memchr::memchr_iter(b'.', bytes).filter_map(|dot| dot.checked_sub(1)) {
            if let Some((_, len)) = parse_banner(&bytes[start..]) {
                hits.push(start);
                lengths.push(len);
            }
        }
    })?;
    // Read it again in the ordinary way, so that a snapshot holds it.
    for (address, len) in found.into_iter().zip(lengths) {
        let mut text = vec![0; len];
        if crate::error::unless_torn(target.read(address, &mut text))?.is_some()
            && let Some((version, _)) = parse_banner(&text)
        {
            return Ok(Some(version));
        }
    }
    Ok(None)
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

/// Where an initialized `_PyRuntime` of a version without a cookie may start.
pub(super) fn runtimes(target: &dyn Target, span: Span, layout: &Layout) -> Result<Vec<u64>> {
    let at = &layout.runtime;
    let is_pointer = |word: u64| word >= PAGE && word.is_multiple_of(8);
    search(target, span, |bytes, hits| {
        hits.extend((0..bytes.len()).step_by(8).filter(|&start| {
            let state = Fields(&bytes[start..]);
            state.int(at.core_initialized - 4) == 1
                && matches!((state.int(at.core_initialized), state.int(at.core_initialized + 4)), (0 | 1, 0 | 1))
                && is_pointer(state.word(at.head))
                && is_pointer(state.word(at.head + 8))
        }));
    })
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
