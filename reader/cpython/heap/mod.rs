//! Python's objects as a graph to explore: tasks, greenlets, locks, and the frames that refer to them.
//!
//! Many addresses here are guesses, such as a stale operand or a word of a private structure. So a read that fails
//! gives `None`, and an address counts as an object only if it leads to a type.

mod asyncio;
mod code_facts;
mod frames;
mod greenlets;
mod locks;
mod objects;
mod reach;
mod threads;

pub(crate) use greenlets::GreenletSearch;
pub(crate) use objects::Heap;

use crate::Thread;
use crate::strands::{Request, Strand};
use frames::{LiveStrand, own_depth};
use objects::MAX_FRAMES;

impl Heap {
    /// `threads` are those of one interpreter. They come first in the answer.
    pub fn strands(
        &mut self,
        threads: &[Thread],
        request: &Request,
        search: Option<&GreenletSearch>,
        warnings: &mut Vec<String>,
    ) -> Vec<Strand> {
        let interpreter = threads.iter().find_map(|thread| self.word(thread.state, self.layout.thread.interpreter));
        self.interpreter = interpreter.unwrap_or(0);
        self.library = self.library_folder();
        let mut live: Vec<_> = threads.iter().map(|thread| self.thread(thread, request)).collect();
        let tasks = self.tasks(threads, &live, warnings);
        let greenlets = self.greenlets(&live, search, warnings);
        live.extend(tasks.into_iter().chain(greenlets));
        if self.frames_left == 0 {
            warnings.push(format!("some tasks are left out: one read holds at most {MAX_FRAMES} frames"));
        }
        for one in &mut live {
            self.describe(one);
        }
        if request.with_reach {
            self.find_reaches(&mut live, request.own_code_only);
        }
        live.into_iter().map(|one| one.strand).collect()
    }

    fn describe(&mut self, LiveStrand { strand, frames }: &mut LiveStrand) {
        strand.frames = frames.iter().map(|live| live.frame.clone()).collect();
        strand.program_frames =
            (0..own_depth(frames)).filter(|&index| !self.is_library(&frames[index].frame.file)).collect();
        if !strand.is_running {
            strand.holds.extend(self.holds(frames));
        }
        if let Some(wait) = strand.wait.as_mut().filter(|wait| wait.name.is_none() && wait.object != 0) {
            wait.name = self.name_of(wait.object, frames);
        }
    }
}
