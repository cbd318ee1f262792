//! Seccomp filters, for what neither namespaces nor an older Landlock can keep in. A denied call fails with `EPERM`.

use latchrig_base::error::{Context, Result};
use nix::errno::Errno;
use nix::libc::{self, c_long, sock_filter};
use std::collections::BTreeSet;
use std::mem::offset_of;

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`. A 32-bit program has other numbers for its system calls.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// A filter may have 4,096 instructions. Each value takes two, and the rest of a filter fewer than 96.
const MAX_VALUES: usize = 2000;
/// The calls whose first argument is the process, or the negated process group, that a signal is for.
const SIGNALLING_CALLS: [c_long; 6] = [
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_pidfd_open,
];

const ALLOW: sock_filter = instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW);
const DENY: sock_filter = instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);

const fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: usize) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32)
}

/// Skips `jt` instructions if the loaded word is `value`, and otherwise `jf`.
fn compare(value: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..instruction(libc::BPF_JMP | libc::BPF_JEQ, value) }
}

pub struct Filter(Vec<sock_filter>);

impl Filter {
    /// A socket of this family leads to a virtual machine's host, whatever the network namespace.
    pub fn denying_vsock() -> Self {
        Self::denying(&[libc::SYS_socket], &[libc::AF_VSOCK])
    }

    /// Denies signals to every process and process group that exists now, and to "all processes", which is -1.
    pub fn shielding_existing_processes() -> Result<Vec<Self>> {
        let processes = procfs::process::all_processes().doing("list the processes")?;
        let stats = processes.filter_map(|process| process.ok()?.stat().ok());
        let mut targets: BTreeSet<_> = stats.flat_map(|stat| [stat.pid, -stat.pgrp]).collect();
        targets.insert(-1);
        // Kernel threads have the group 0, and to `kill` that means the caller's own.
        targets.remove(&0);
        let targets = Vec::from_iter(targets);
        Ok(targets.chunks(MAX_VALUES).map(|targets| Self::denying(&SIGNALLING_CALLS, targets)).collect())
    }

    /// Denies each of `calls` whose first argument is one of `values`.
    fn denying(calls: &[c_long], values: &[i32]) -> Self {
        let mut program = vec![load(offset_of!(libc::seccomp_data, arch)), compare(ARCHITECTURE, 1, 0), ALLOW];
        program.push(load(offset_of!(libc::seccomp_data, nr)));
        // Signal 0 only asks whether a process exists.
        let second_argument = offset_of!(libc::seccomp_data, args) + size_of::<u64>();
        program.extend([compare(libc::SYS_kill as u32, 0, 3), load(second_argument), compare(0, 0, 1), ALLOW]);
        program.push(load(offset_of!(libc::seccomp_data, nr)));
        for (index, &call) in calls.iter().enumerate() {
            // A match skips the remaining comparisons, and the `ALLOW` after them.
            program.push(compare(call as u32, (calls.len() - index) as u8, 0));
        }
        program.extend([ALLOW, load(offset_of!(libc::seccomp_data, args))]);
        program.extend(values.iter().flat_map(|&value| [compare(value as u32, 0, 1), DENY]));
        program.push(ALLOW);
        Self(program)
    }

    pub fn install(&self) -> nix::Result<()> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // It keeps older kernels from slowing the process with mitigations.
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the kernel only reads `program` and the instructions that it points to.
        let result = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
        Errno::result(result).map(drop)
    }
}
