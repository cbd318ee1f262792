//! Frames up to 3.10, which are objects on the heap.

use super::{Frames, LoopGuard, StackTop, torn_frame};
use crate::Result;
use crate::cpython::code::Location;

/// Values of 3.10's `f_state`.
const EXECUTING: u8 = 0;
const UNWINDING: u8 = 2;

impl Frames<'_> {
    pub(super) fn walk_objects(&mut self, top: StackTop) -> Result<()> {
        let (at, is_3_10) = (&self.layout.frame, self.layout.minor == 10);
        let mut guard = LoopGuard::new("chain of frames");
        let mut address = top.frame;
        while address != 0 {
            guard.visit(address)?;
            let frame = self.memory.fields(address, at.len)?;
            let state = frame.byte(at.state);
            let executing = if is_3_10 { matches!(state, EXECUTING | UNWINDING) } else { state != 0 };
            // A trace function also runs just before and after its frame executes.
            if top.running && !executing && !(top.tracing && frame.word(0) != 0) {
                return Err(torn_frame(address));
            }
            let (lasti, lineno) = (i64::from(frame.int(at.lasti)), frame.int(at.lineno));
            // `f_lineno` holds the line only while the frame is traced.
            let line_is_stored = if is_3_10 { lineno != 0 } else { frame.word(at.trace) != 0 };
            let (previous, code) = (frame.word(at.previous), frame.word(at.code));
            let code = self.codes.get(self.memory, self.layout, self.functions, code)?;
            let line = if line_is_stored { Some(lineno) } else { code.line(if is_3_10 { lasti } else { lasti >> 1 }) };
            let location = Location::new(code.function, line);
            self.push(location)?;
            address = previous;
        }
        Ok(())
    }
}
