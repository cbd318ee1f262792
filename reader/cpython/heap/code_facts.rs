//! The names and the exception table of a code object.

use std::sync::Arc;

/// What a code object says of its frames.
#[derive(Default)]
pub(super) struct CodeFacts {
    /// The globals and attributes that it uses.
    pub names: Vec<Arc<str>>,
    /// In the order of their slots.
    pub variables: Vec<Arc<str>>,
    pub stack_size: u64,
    /// From 3.11.
    pub handlers: Vec<Handler>,
}

impl CodeFacts {
    pub fn uses(&self, name: &str) -> bool {
        self.names.iter().any(|used| **used == *name)
    }
}

/// An entry of a code object's exception table. Places are indices of instructions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Handler {
    start: u64,
    end: u64,
    target: u64,
    /// How many operands stay on the stack.
    depth: u64,
    /// It is set for the handler of a `with` block, but not for that of an `await`.
    keeps_instruction: bool,
}

/// Each entry is four numbers of six bits a byte, highest first. The next bit says that another byte follows.
pub(super) fn decode_handlers(table: &[u8]) -> Vec<Handler> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |value: u32, byte| value << 6 | u32::from(byte & 0x3f));
    let numbers: Vec<_> = table.split_inclusive(|byte| byte & 0x40 == 0).map(number).map(u64::from).collect();
    let handler = |&[start, len, target, rest]: &[u64; 4]| Handler {
        start,
        end: start + len,
        target,
        depth: rest >> 1,
        keeps_instruction: rest & 1 == 1,
    };
    numbers.as_chunks().0.iter().map(handler).collect()
}

/// How many operands belong to blocks that the instruction at `unit` is inside.
pub(super) fn entered_depth(handlers: &[Handler], mut unit: u64) -> u64 {
    const MAX_NESTING: usize = 128;
    let mut live = u64::MAX;
    // The handler that covers a handler's own code is that of the enclosing block, or its own clean-up, which is deeper.
    for _ in 0..MAX_NESTING {
        let Some(handler) = handlers.iter().find(|handler| (handler.start..handler.end).contains(&unit)) else { break };
        if handler.keeps_instruction && handler.depth <= live {
            return handler.depth;
        }
        live = live.min(handler.depth);
        unit = handler.target;
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_block_that_is_being_entered_is_not_counted() {
        // An outer `with` covers 10 to 200. Inside it, 20 awaits the `__aenter__` of a second one.
        let table = [0x8a, 10, 0x44, 0, 3, 0x94, 1, 0x42, 22, 6, 0x95, 0x42, 51, 0x44, 0, 3];
        let handlers = decode_handlers(&table);
        assert_eq!(handlers[1], Handler { start: 20, end: 21, target: 150, depth: 3, keeps_instruction: false });
        assert_eq!([5, 12, 20].map(|unit| entered_depth(&handlers, unit)), [0, 1, 1]);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]
        #[test]
        fn any_table_gives_a_depth_that_it_holds(table: Vec<u8>, unit in 0..64u64) {
            let handlers = decode_handlers(&table);
            let depth = entered_depth(&handlers, unit);
            prop_assert!(depth == 0 || handlers.iter().any(|handler| handler.depth == depth));
        }
    }
}
