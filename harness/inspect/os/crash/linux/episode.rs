//! A fault that went to a handler, from then until it is known whether the process survives it.
//!
//! A JVM's handler returns, and all is well. faulthandler's raises the signal again, and UCX's has it delivered only
//! after the handler has returned. So a thread is followed through its handler's system calls, and the stacks are read
//! when it begins to pass the fault on, while the handler and the fault are both still on its stack.
//!
//! That is when it puts another handler in its own place, or else when it raises a signal. The raise alone would be too
//! late for both of those handlers: it is their last call, and a tail call leaves no frame.

use crate::os::crash::{FaultSignal, is_fault};
use latchrig_reader::MergedDump;
use latchrig_reader::os::ptrace::{Position, Resume};
use nix::libc;

/// A handler that leaves by `longjmp` never returns, and its thread must not be followed for ever.
const MAX_STOPS: u32 = 100_000;

pub struct Episode {
    pub fault: FaultSignal,
    /// As they were when the handler began to pass the fault on.
    pub stacks: Option<MergedDump>,
    pub has_raised: bool,
    /// Whether a signal that a handler has raised is yet to be delivered.
    awaits_delivery: bool,
    /// How many handlers are running, one inside another.
    depth: u32,
    stops_left: u32,
}

/// What a system call of a handler means.
pub enum Progress {
    Handling,
    /// The action of a fault signal is being changed, and there are no stacks yet.
    SteppingAside,
    /// A fault signal is being raised, and there are no stacks yet.
    Raising,
    Recovered,
}

impl Episode {
    pub fn new(fault: FaultSignal) -> Self {
        Self { fault, stacks: None, has_raised: false, awaits_delivery: false, depth: 1, stops_left: MAX_STOPS }
    }

    pub fn resume(&self) -> Resume {
        if self.stops_left > 0 { Resume::ToNextSystemCall } else { Resume::Freely }
    }

    /// Takes note of a further fault signal that goes to a handler. Returns whether it is a part of this episode.
    pub fn absorbs_signal(&mut self) -> bool {
        // Once the fault has been passed on, the next handler may fault in turn, as the JVM's does while it writes its log.
        self.awaits_delivery = false;
        self.depth += 1;
        self.has_raised
    }

    pub fn at_system_call(&mut self, position: &Position) -> Progress {
        self.stops_left = self.stops_left.saturating_sub(1);
        let raised = match position.entering() {
            Some((libc::SYS_rt_sigreturn, _)) => {
                self.depth = self.depth.saturating_sub(1);
                return if self.depth > 0 || self.awaits_delivery { Progress::Handling } else { Progress::Recovered };
            }
            Some((libc::SYS_rt_sigaction, [signal, action, ..]))
                if is_fault(signal as i32) && action != 0 && self.stacks.is_none() =>
            {
                return Progress::SteppingAside;
            }
            Some((libc::SYS_kill | libc::SYS_tkill | libc::SYS_rt_sigqueueinfo, arguments)) => arguments[1],
            Some((libc::SYS_tgkill | libc::SYS_rt_tgsigqueueinfo, arguments)) => arguments[2],
            _ => return Progress::Handling,
        };
        if !is_fault(raised as i32) {
            return Progress::Handling;
        }
        self.has_raised = true;
        self.awaits_delivery = true;
        if self.stacks.is_none() { Progress::Raising } else { Progress::Handling }
    }

    /// Whether these stacks show that thread `tid` is still in the handler of this fault.
    pub fn is_shown_by(&self, stacks: &MergedDump, tid: u32) -> bool {
        let thread = stacks.threads.iter().find(|thread| thread.tid == Some(tid));
        let frames: Vec<_> = thread.into_iter().flat_map(|thread| thread.native_frames()).collect();
        frames.windows(2).any(|pair| pair[0].signal && pair[1].address == self.fault.program_counter)
    }
}
