//! The registers of a live thread.

use super::procfs::Procfs;
use crate::target::memory::Fields;
use crate::target::{Architecture, Registers};
use nix::libc;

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

/// The kernel answers only the thread that traces `tid`, and only while `tid` is stopped.
fn as_tracer(tid: u32) -> Option<Registers> {
    let mut bytes = [0u8; 512];
    let mut buffer = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let (request, set) = (libc::PTRACE_GETREGSET as libc::c_long, libc::c_long::from(libc::NT_PRSTATUS));
    // SAFETY: the kernel writes at most `iov_len` bytes to `bytes`, and then lowers `iov_len` to what it wrote.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request, libc::c_long::from(tid), set, &raw mut buffer) };
    if result != 0 {
        return None;
    }
    Registers::from_register_set(HOST?, Fields(bytes.get(..buffer.iov_len)?))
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
