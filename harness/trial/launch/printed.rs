//! Looks at all that a command prints, of which only the two ends are kept.

use latchrig_base::text::without_colours;
use latchrig_base::values::Pattern;
use latchrig_inspect::os::Tap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Of a longer line, the pattern sees this much at a time.
const MAX_LINE: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Printed(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    bytes: u64,
    /// The last line of each stream, if it has no end yet.
    unfinished: [Vec<u8>; 2],
    matched: Option<String>,
}

impl Printed {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tap(&self, pattern: Option<Pattern>) -> Tap {
        let printed = self.clone();
        Arc::new(move |stream, bytes| printed.state().take_in(stream, bytes, pattern.as_ref()))
    }

    pub fn bytes(&self) -> u64 {
        self.state().bytes
    }

    /// The first line that matched.
    pub fn matched(&self) -> Option<String> {
        self.state().matched.clone()
    }
}

impl State {
    /// No bytes mean the end of the stream.
    fn take_in(&mut self, stream: usize, bytes: &[u8], pattern: Option<&Pattern>) {
        self.bytes += bytes.len() as u64;
        let Some(pattern) = pattern.filter(|_| self.matched.is_none()) else { return };
        let pending = &mut self.unfinished[stream];
        pending.extend(bytes);
        // Half a line may match where the whole does not, so it waits for its end.
        let whole = pending.iter().rposition(|&byte| matches!(byte, b'\n' | b'\r')).map_or(0, |end| end + 1);
        let is_due = bytes.is_empty() || pending.len() - whole > MAX_LINE;
        let text = without_colours(&String::from_utf8_lossy(&pending[..if is_due { pending.len() } else { whole }]));
        self.matched =
            text.lines().flat_map(|line| line.split('\r')).find(|line| pattern.0.is_match(line)).map(String::from);
        pending.drain(..if is_due { whole.max(pending.len().saturating_sub(MAX_LINE / 2)) } else { whole });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(&["ok\nlost 1", "2\nok\n"], Some("lost 12"))]
    #[case(&["lost 1", " and found\n"], None)]
    #[case(&["\x1b[31mlost 3\x1b[0m", ""], Some("lost 3"))]
    fn a_line_is_matched_whole_however_it_arrives(#[case] pieces: &[&str], #[case] line: Option<&str>) {
        let printed = Printed::default();
        let tap = printed.tap(r"^lost \d+$".parse().ok());
        pieces.iter().for_each(|piece| tap(0, piece.as_bytes()));
        assert_eq!(printed.matched().as_deref(), line);
    }

    #[test]
    fn a_line_without_end_takes_bounded_memory() {
        let printed = Printed::default();
        let tap = printed.tap("never".parse().ok());
        (0..100).for_each(|_| tap(1, &[b'x'; 5000]));
        assert!(printed.state().unfinished[1].len() <= MAX_LINE && printed.bytes() == 500_000);
    }
}
