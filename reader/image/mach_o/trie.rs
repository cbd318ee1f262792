//! Looks a name up in a loaded image's trie of exports, which survives stripping because dyld needs it.

use crate::Result;
use crate::image::loaded::Exports;
use crate::memory::{Span, Target, read_vec};
use object::Bytes;
use object::macho::{EXPORT_SYMBOL_FLAGS_KIND_MASK, EXPORT_SYMBOL_FLAGS_REEXPORT};

/// A node does not state its length. Most fit in the first of these, and one with long C++ names in the second.
const NODE_READS: [u64; 2] = [512, 64 << 10];

pub(super) struct Trie {
    /// Exported addresses count from the image's header.
    pub header: u64,
    pub span: Span,
}

enum Step<'a> {
    Found(u64),
    Absent,
    /// To the node at this offset, with what is left of the name.
    Descend(u64, &'a str),
}

impl Exports for Trie {
    fn find(&self, target: &dyn Target, name: &str) -> Result<Option<u64>> {
        let name = format!("_{name}");
        let mut next = Step::Descend(0, &name);
        // A trie that loops cannot hold us: every step but the last two uses up some of the name.
        for _ in 0..name.len() + 2 {
            let Step::Descend(node, rest) = next else { break };
            next = Step::Absent;
            for len in NODE_READS.map(|len| len.min(self.span.len.saturating_sub(node))) {
                if let Some(step) = step(&read_vec(target, self.span.address.wrapping_add(node), len as usize)?, rest) {
                    next = step;
                    break;
                }
            }
        }
        Ok(if let Step::Found(offset) = next { Some(self.header.wrapping_add(offset)) } else { None })
    }
}

/// `None` if the node is longer than `bytes`.
fn step<'a>(bytes: &[u8], name: &'a str) -> Option<Step<'a>> {
    let mut bytes = Bytes(bytes);
    let export_len = bytes.read_uleb128().ok()?;
    if name.is_empty() && export_len > 0 {
        let is_own = |flags| flags & (EXPORT_SYMBOL_FLAGS_KIND_MASK | EXPORT_SYMBOL_FLAGS_REEXPORT.0) == 0;
        let is_defined = is_own(bytes.read_uleb128().ok()?);
        return Some(if is_defined { Step::Found(bytes.read_uleb128().ok()?) } else { Step::Absent });
    }
    bytes.skip(export_len as usize).ok()?;
    for _ in 0..*bytes.read::<u8>().ok()? {
        let edge = str::from_utf8(bytes.read_string().ok()?).ok()?;
        let child = bytes.read_uleb128().ok()?;
        // Some linkers hang a name that is the start of others on an empty edge.
        if let Some(rest) = name.strip_prefix(edge).filter(|rest| rest.is_empty() || !edge.is_empty()) {
            return Some(Step::Descend(child, rest));
        }
    }
    Some(Step::Absent)
}
