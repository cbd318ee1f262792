//! The calls of macOS's libproc, one safe function each.

use nix::libc::{self, c_int, pid_t, proc_bsdshortinfo, proc_taskinfo, proc_threadinfo};

// From `sys/proc_info.h`; the last is from its private part.
const PROC_PIDTHREADID64INFO: c_int = 15;
const PROC_PIDLISTTHREADIDS: c_int = 28;

/// `T` is the structure of integers that belongs to `flavor`.
fn info<T>(pid: u32, flavor: c_int, argument: u64) -> Option<T> {
    let size = size_of::<T>() as c_int;
    // SAFETY: any bits are valid in the three structures that are used, and the call writes at most `size` bytes.
    unsafe {
        let mut info: T = std::mem::zeroed();
        (libc::proc_pidinfo(pid as c_int, flavor, argument, (&raw mut info).cast(), size) == size).then_some(info)
    }
}

/// `None` for a zombie too.
pub fn summary(pid: u32) -> Option<proc_bsdshortinfo> {
    info(pid, libc::PROC_PIDT_SHORTBSDINFO, 0)
}

pub fn task(pid: u32) -> Option<proc_taskinfo> {
    info(pid, libc::PROC_PIDTASKINFO, 0)
}

/// As many as fit, newest first. It does not allocate.
pub fn newest_pids(room: &mut [pid_t]) -> &[pid_t] {
    // SAFETY: the call takes the buffer's size in bytes, and returns how many pids it wrote.
    let count = unsafe { libc::proc_listallpids(room.as_mut_ptr().cast(), size_of_val(room) as c_int) };
    &room[..room.len().min(count.max(0) as usize)]
}

/// The threads that have not ended, oldest first, each with the low half of its id.
pub fn threads(pid: u32) -> Vec<(u32, proc_threadinfo)> {
    let Some((process, task)) = summary(pid).zip(task(pid)) else { return Vec::new() };
    let mut ids = vec![0_u64; 2 * task.pti_threadnum as usize + 16];
    let (buffer, size) = (ids.as_mut_ptr().cast(), size_of_val(&ids[..]) as c_int);
    // SAFETY: the call writes at most `size` bytes, and returns how many.
    let filled = unsafe { libc::proc_pidinfo(pid as c_int, PROC_PIDLISTTHREADIDS, 0, buffer, size) };
    ids.truncate(filled.max(0) as usize / size_of::<u64>());
    let thread = |id: u64| {
        let mut thread = info::<proc_threadinfo>(pid, PROC_PIDTHREADID64INFO, id)?;
        (thread.pth_run_state != libc::TH_STATE_HALTED).then_some(())?;
        // A signal stops the whole process, whose threads then show as waiting.
        if process.pbsi_status == libc::SSTOP {
            thread.pth_run_state = libc::TH_STATE_STOPPED;
        }
        Some((id as u32, thread))
    };
    ids.into_iter().filter_map(thread).collect()
}
