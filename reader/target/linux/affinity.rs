//! Puts the calling thread on one core, so that its timer interrupts whatever runs there.

use nix::libc;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::unistd::Pid;

/// The shortest time slice that the kernel grants.
const SHORTEST_SLICE_NS: u64 = 100_000;

/// Returns false if a cpuset or a sandbox keeps us from the core.
pub fn move_to_core(core: usize) -> bool {
    ask_to_preempt();
    // With slack, the kernel fires our timer together with another, which may be one that wakes the target.
    _ = nix::sys::prctl::set_timerslack(1);
    let mut cores = CpuSet::new();
    cores.set(core).is_ok() && sched_setaffinity(Pid::from_raw(0), &cores).is_ok()
}

/// Whether the kernel granted what [`move_to_core`] asked for. Before 6.12 it ignores a time slice, and reports none.
pub fn preempts_on_waking() -> bool {
    // SAFETY: all zeros is a valid `sched_attr`.
    let mut granted: libc::sched_attr = unsafe { std::mem::zeroed() };
    // SAFETY: the kernel writes at most the given size, which is that of the struct.
    unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut granted, size_of::<libc::sched_attr>(), 0) };
    granted.sched_policy == libc::SCHED_FIFO as u32 || granted.sched_runtime == SHORTEST_SLICE_NS
}

pub fn runs_on(core: usize) -> bool {
    sched_getcpu() == Ok(core)
}

/// Asks to get the core as soon as we wake. A real-time thread always does, but that takes `CAP_SYS_NICE` or an
/// `RLIMIT_RTPRIO`. From Linux 6.12, so does nearly always an ordinary thread whose time slice is the shorter one.
fn ask_to_preempt() {
    // SAFETY: all zeros is a valid `sched_attr`.
    let mut ordinary: libc::sched_attr = unsafe { std::mem::zeroed() };
    ordinary.size = size_of::<libc::sched_attr>() as u32;
    ordinary.sched_flags = libc::SCHED_FLAG_RESET_ON_FORK as u64;
    let real_time = libc::sched_attr { sched_policy: libc::SCHED_FIFO as u32, sched_priority: 1, ..ordinary };
    // Under this limit, the kernel signals or kills a real-time thread in the middle of one long read.
    let is_unlimited = getrlimit(Resource::RLIMIT_RTTIME).is_ok_and(|(soft_limit, _)| soft_limit == RLIM_INFINITY);
    if !(is_unlimited && set_attributes(&real_time)) {
        // SAFETY: the call takes no pointer.
        ordinary.sched_nice = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
        ordinary.sched_runtime = SHORTEST_SLICE_NS;
        set_attributes(&ordinary);
    }
}

fn set_attributes(attributes: &libc::sched_attr) -> bool {
    // SAFETY: the kernel reads `attributes.size` bytes, which is the size of the struct.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, std::ptr::from_ref(attributes), 0) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_stays_ordinary_under_a_limit_on_real_time() {
        let (_, hard_limit) = getrlimit(Resource::RLIMIT_RTTIME).unwrap();
        nix::sys::resource::setrlimit(Resource::RLIMIT_RTTIME, hard_limit.min(1_000_000), hard_limit).unwrap();
        let is_real_time = std::thread::spawn(|| {
            ask_to_preempt();
            crate::os::procfs::Stat::of(nix::unistd::gettid().as_raw() as u32).unwrap().is_real_time()
        });
        assert!(!is_real_time.join().unwrap());
    }
}
