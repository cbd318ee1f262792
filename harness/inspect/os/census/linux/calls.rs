//! From the system call that a thread is blocked in to what it waits for.

use super::end_watch::EndWatch;
use super::peers::{Peers, process};
use crate::os::census::{Blockage, Channel, Descriptor, Futex, Wait};
use latchrig_reader::target::{Process, Target};
use nix::libc::{self, c_int};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::time::TimeVal;
use procfs::process::FDTarget;

/// A blocking system call, with the arguments that matter.
#[derive(Debug, PartialEq)]
enum Call {
    Futex { address: u64, operation: c_int, value: u32, is_timed: bool },
    Sleep,
    Wait(Option<u32>),
    Read(c_int),
    Write(c_int),
    LockFile(c_int),
    Epoll(c_int),
    Other,
}

impl Call {
    fn decode(number: i64, arguments: [u64; 6]) -> Self {
        let [first, second, third, fourth, ..] = arguments;
        let fd = first as c_int;
        let command = second as c_int;
        match number {
            libc::SYS_futex => {
                Self::Futex { address: first, operation: command, value: third as u32, is_timed: fourth != 0 }
            }
            // A call that is restarted after a stop keeps its arguments. Only those of `poll` have a small count here.
            libc::SYS_restart_syscall if (1..libc::FUTEX_PRIVATE_FLAG as u64).contains(&second) => Self::Other,
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_restart_syscall => Self::Sleep,
            // Up to 3.10, `time.sleep` is a `select` on no descriptor.
            libc::SYS_pselect6 if fd == 0 => Self::Sleep,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select if fd == 0 => Self::Sleep,
            libc::SYS_wait4 => Self::Wait((fd > 0).then_some(first as u32)),
            libc::SYS_waitid => Self::Wait((first as u32 == libc::P_PID).then_some(second as u32)),
            libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg => Self::Read(fd),
            libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg => Self::Write(fd),
            libc::SYS_flock => Self::LockFile(fd),
            libc::SYS_fcntl if matches!(command, libc::F_SETLKW | libc::F_OFD_SETLKW) => Self::LockFile(fd),
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => Self::Epoll(fd),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => Self::Epoll(fd),
            _ => Self::Other,
        }
    }
}

pub(super) fn wait_in(pid: u32, number: i64, arguments: [u64; 6], peers: &mut Peers) -> Wait {
    let wait = match Call::decode(number, arguments) {
        Call::Futex { address, operation, value, is_timed } => {
            let futex = Futex { address, is_timed, ..Futex::default() };
            if is_timed { Some(futex) } else { explained(futex, pid, operation, value, peers) }.map(Wait::Futex)
        }
        Call::Sleep => Some(Wait::Timer),
        Call::Wait(child) => Some(Wait::Child(child)),
        Call::Read(fd) => channel(pid, fd, Blockage::Empty, peers),
        Call::Write(fd) => channel(pid, fd, Blockage::Full, peers),
        Call::LockFile(fd) => locked_file(pid, fd, peers),
        Call::Epoll(fd) => is_idle_loop(pid, fd).then_some(Wait::IdleLoop),
        Call::Other => None,
    };
    wait.unwrap_or(Wait::Outside)
}

/// Adds who can wake a futex, where the C library's own structures or the mapping tell.
fn explained(mut futex: Futex, pid: u32, operation: c_int, value: u32, peers: &mut Peers) -> Option<Futex> {
    /// The value of a glibc mutex that is locked and has waiters.
    const CONTENDED: u32 = 2;
    let process = Process::open(pid).ok()?;
    // The C library keeps ids as the process's own PID namespace numbers them.
    let outer_tid = |inner| Some(process.threads().ok()?.iter().find(|thread| thread.inner_tid == inner)?.tid);
    if operation & libc::FUTEX_PRIVATE_FLAG == 0 {
        futex.sharers = peers.sharers(pid, futex.address);
        futex.joins = outer_tid(value).filter(|_| futex.sharers.is_empty());
    } else if operation & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT && value == CONTENDED {
        let mut bytes = [0; 16];
        process.read(futex.address, &mut bytes).ok()?;
        let &[_lock, _count, owner, users] = bytes.as_chunks().0 else { return None };
        futex.owner = outer_tid(u32::from_ne_bytes(owner)).filter(|_| u32::from_ne_bytes(users) > 0);
    }
    Some(futex)
}

fn target_of(pid: u32, fd: c_int) -> Option<FDTarget> {
    Some(process(pid)?.fd_from_fd(fd).ok()?.target)
}

fn channel(pid: u32, fd: c_int, blockage: fn(Channel) -> Blockage, peers: &mut Peers) -> Option<Wait> {
    let descriptor = match target_of(pid, fd)? {
        FDTarget::Pipe(inode) => {
            let blockage = blockage(Channel::Pipe);
            Descriptor { peers: peers.of_pipe(inode, &blockage), blockage }
        }
        FDTarget::Socket(inode) => {
            let blockage = blockage(Channel::Socket);
            let peers = peers.of_socket(inode);
            if !peers.is_empty() && has_timeout(pid, fd, &blockage) != Some(false) {
                return None;
            }
            Descriptor { blockage, peers }
        }
        _ => return None,
    };
    (!descriptor.peers.is_empty()).then_some(Wait::Descriptor(descriptor))
}

/// Whether `SO_RCVTIMEO` or `SO_SNDTIMEO` will end the call. Only the socket itself can be asked.
fn has_timeout(pid: u32, fd: c_int, blockage: &Blockage) -> Option<bool> {
    let socket = EndWatch::on(pid)?.copy_descriptor(fd)?;
    let timeout = match blockage {
        Blockage::Empty(_) => getsockopt(&socket, sockopt::ReceiveTimeout),
        _ => getsockopt(&socket, sockopt::SendTimeout),
    };
    timeout.ok().map(|timeout| timeout != TimeVal::new(0, 0))
}

fn locked_file(pid: u32, fd: c_int, peers: &mut Peers) -> Option<Wait> {
    let FDTarget::Path(path) = target_of(pid, fd)? else { return None };
    let mut holders = peers.with_lock_on(&path);
    holders.retain(|&holder| holder != (pid, fd));
    let blockage = Blockage::LockedFile(path.to_string_lossy().into_owned());
    (!holders.is_empty()).then_some(Wait::Descriptor(Descriptor { blockage, peers: holders }))
}

fn is_idle_loop(pid: u32, fd: c_int) -> bool {
    super::peers::descriptor_lines(pid, fd, "tfd:").is_some_and(|watched| watched <= 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(libc::SYS_futex, [64, 128, 2, 0], Call::Futex { address: 64, operation: 128, value: 2, is_timed: false })]
    #[case(libc::SYS_futex, [64, 137, 0, 96], Call::Futex { address: 64, operation: 137, value: 0, is_timed: true })]
    #[case(libc::SYS_pselect6, [0, 0, 0, 0], Call::Sleep)]
    #[case(libc::SYS_pselect6, [4, 96, 0, 0], Call::Other)]
    #[case(libc::SYS_wait4, [41, 0, 0, 0], Call::Wait(Some(41)))]
    #[case(libc::SYS_wait4, [0xffff_ffff, 0, 0, 0], Call::Wait(None))]
    #[case(libc::SYS_fcntl, [3, libc::F_SETLKW as u64, 0, 0], Call::LockFile(3))]
    #[case(libc::SYS_fcntl, [3, libc::F_GETFD as u64, 0, 0], Call::Other)]
    fn the_arguments_decide_what_a_call_waits_for(#[case] number: i64, #[case] start: [u64; 4], #[case] call: Call) {
        let [first, second, third, fourth] = start;
        assert_eq!(Call::decode(number, [first, second, third, fourth, 0, 0]), call);
    }
}
