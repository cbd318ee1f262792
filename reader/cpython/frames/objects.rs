//! Frames up to 3.10, which are objects on the heap.

use super::chunk::{Base, Chunk};
use super::running::{Handle, MAX_FRAME_BYTES, Sighting};
use super::{Frames, LoopGuard, StackTop};
use crate::Result;
use crate::cpython::code::Location;
use crate::cpython::opcodes::Instruction;
use crate::target::memory::View;

/// Values of 3.10's `f_state`.
const EXECUTING: u8 = 0;
const UNWINDING: u8 = 2;
const MAX_PREFIXES: i64 = 3;

impl Frames<'_> {
    pub(super) fn walk_objects(&mut self, top: StackTop) -> Result<()> {
        self.recall.check(self.memory, self.codes, Chunk::default());
        if top.running {
            return self.chain_running(top, Chunk::default(), top.frame);
        }
        let mut guard = LoopGuard::new("chain of frames");
        let mut address = top.frame;
        self.begin_route();
        while address != 0 {
            if let Some(outside) = self.recall.find(address) {
                return self.join_recalled(outside + 1);
            }
            guard.visit(address)?;
            let copy = self.memory.view(address, self.layout.frame.len)?;
            let frame = self.sight_object(top, address, copy)?;
            self.push(frame.step())?;
            address = frame.previous;
        }
        self.end_route(Base::of(Chunk::default()));
        Ok(())
    }

    #[inline]
    pub(super) fn sight_object(&mut self, top: StackTop, address: u64, copy: View) -> Result<Sighting> {
        let (at, is_3_10) = (&self.layout.frame, self.layout.minor == 10);
        let code_address = self.memory.get(copy).word(at.code);
        let code = self.codes.get(self.memory, self.layout, self.functions, code_address)?;
        let frame = self.memory.get(copy);
        let state = frame.byte(at.state);
        let executing = if is_3_10 { matches!(state, EXECUTING | UNWINDING) } else { state != 0 };
        let (lasti, lineno) = (i64::from(frame.int(at.lasti)), frame.int(at.lineno));
        let unit = if is_3_10 { lasti } else { lasti >> 1 };
        // `f_lineno` holds the line only while the frame is traced.
        let line_is_stored = if is_3_10 { lineno != 0 } else { frame.word(at.trace) != 0 };
        let line = if line_is_stored { Some(lineno) } else { code.line(unit) };
        let stack = frame.word(at.value_stack).wrapping_sub(address).clamp(at.len, MAX_FRAME_BYTES);
        let len = (stack + 8 * code.stack_size).min(MAX_FRAME_BYTES);
        let (previous, generator) = (frame.word(at.previous), frame.word(at.generator));
        let arguments =
            [0, 1].map(|index| if index < code.parameters { frame.word(at.first_local + 8 * index) } else { 0 });
        let last_local = if stack > at.first_local { frame.word(stack - 8) } else { 0 };
        let alive = frame.word(0) != 0;
        let mut instruction = Instruction::Other;
        for unit in (unit..unit + MAX_PREFIXES + 1).take_while(|_| top.running && executing && unit >= 0) {
            instruction = code.instruction(self.memory, self.layout, unit)?;
            if instruction != Instruction::Prefix {
                break;
            }
        }
        Ok(Sighting {
            instruction,
            arguments,
            last_local,
            address,
            previous,
            // A trace function also runs just before and after its frame executes.
            live: executing || (top.tracing && alive),
            location: Some(Location::new(code.function, line)),
            function: code.first_line(),
            code: code_address,
            code_id: Some(code.id),
            unit,
            handle: if generator == 0 { Handle::Unknown } else { Handle::Generator(generator) },
            operands: copy.within(stack, len),
            len,
            copy,
            ..Sighting::default()
        })
    }
}
