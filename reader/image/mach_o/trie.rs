//! Looks a name up in a loaded image's trie of exports, which survives stripping because dyld needs it.

use crate::Result;
use crate::image::read_vec;
use crate::target::{Span, Target};
use goblin::mach::exports::{EXPORT_SYMBOL_FLAGS_KIND_MASK, EXPORT_SYMBOL_FLAGS_REEXPORT};
use scroll::{Pread, Uleb128};

/// A node does not state its length. Most fit in the first of these, and one with long C++ names in the second.
const NODE_READS: [u64; 2] = [512, 64 << 10];

pub(in crate::image) struct Trie {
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

impl Trie {
    pub fn find(&self, target: &dyn Target, name: &str) -> Result<Option<u64>> {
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
    let at = &mut 0;
    let export_len = Uleb128::read(bytes, at).ok()?;
    if name.is_empty() && export_len > 0 {
        let is_own = |flags| flags & (EXPORT_SYMBOL_FLAGS_KIND_MASK | EXPORT_SYMBOL_FLAGS_REEXPORT) == 0;
        let is_defined = is_own(Uleb128::read(bytes, at).ok()?);
        return Some(if is_defined { Step::Found(Uleb128::read(bytes, at).ok()?) } else { Step::Absent });
    }
    *at = at.checked_add(export_len as usize)?;
    for _ in 0..bytes.gread::<u8>(at).ok()? {
        let (edge, child) = (bytes.gread::<&str>(at).ok()?, Uleb128::read(bytes, at).ok()?);
        // Some linkers hang a name that is the start of others on an empty edge.
        if let Some(rest) = name.strip_prefix(edge).filter(|rest| rest.is_empty() || !edge.is_empty()) {
            return Some(Step::Descend(child, rest));
        }
    }
    Some(Step::Absent)
}
