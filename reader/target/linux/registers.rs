//! The registers of a live thread.

use super::procfs::Procfs;
use crate::memory::Fields;
use crate::memory::{Architecture, Registers};
use crate::os::ptrace;

const HOST: Option<Architecture> = if cfg!(target_arch = "x86_64") {
    Some(Architecture::X86_64)
} else if cfg!(target_arch = "aarch64") {
    Some(Architecture::Arm64)
} else {
    None
};

pub(super) fn read(procfs: &Procfs, tid: u32) -> Option<Registers> {
    as_tracer(tid).or_else(|| of_blocked_thread(procfs, tid))
}

fn as_tracer(tid: u32) -> Option<Registers> {
    let words = ptrace::registers(tid, nix::libc::NT_PRSTATUS)?;
    Registers::from_register_set(HOST?, Fields(object::pod::bytes_of_slice(&words)))
}

/// Of a thread that is not running, `/proc` shows the stack pointer and the program counter without any tracing.
fn of_blocked_thread(procfs: &Procfs, tid: u32) -> Option<Registers> {
    let line = std::io::read_to_string(procfs.file(tid, "syscall").ok()?).ok()?;
    let mut words = line.split_ascii_whitespace().rev();
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let program_counter = next()?;
    let stack_pointer = next()?;
    Some(Registers::at(HOST?, program_counter, stack_pointer))
}
