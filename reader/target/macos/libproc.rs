//! What the BSD side of the kernel says about a process.

use crate::target::Region;
use nix::libc::{self, c_int, proc_bsdinfo, proc_bsdshortinfo, proc_regionwithpathinfo};

/// `PROC_FLAG_INEXIT` in `sys/proc_info.h`.
pub(super) const IN_EXIT: u32 = 4;
/// As the argument of the two flavors that describe a process, this makes them find a zombie too.
const ALSO_ZOMBIES: u64 = 1;

/// `T` is the structure of integers that belongs to `flavor`.
fn info<T>(pid: u32, flavor: c_int, argument: u64) -> Option<T> {
    let (pid, size) = (c_int::try_from(pid).ok()?, size_of::<T>() as c_int);
    // SAFETY: any bits are valid in the three structures that are used, and the call writes at most `size` bytes.
    unsafe {
        let mut info: T = std::mem::zeroed();
        (libc::proc_pidinfo(pid, flavor, argument, (&raw mut info).cast(), size) == size).then_some(info)
    }
}

/// Any user may ask this of any process.
pub(super) fn summary(pid: u32) -> Option<proc_bsdshortinfo> {
    info(pid, libc::PROC_PIDT_SHORTBSDINFO, ALSO_ZOMBIES)
}

pub(super) fn start_time(pid: u32) -> Option<[u64; 2]> {
    info::<proc_bsdinfo>(pid, libc::PROC_PIDTBSDINFO, ALSO_ZOMBIES).map(|at| [at.pbi_start_tvsec, at.pbi_start_tvusec])
}

/// Fills in the file that a region maps, if it maps one.
pub(super) fn name_file(pid: u32, region: &mut Region) {
    let Some(found) = info::<proc_regionwithpathinfo>(pid, libc::PROC_PIDREGIONPATHINFO, region.start) else { return };
    let file = found.prp_vip.vip_vi.vi_stat;
    // If the region is gone, the answer is about the next one.
    if found.prp_prinfo.pri_address == region.start && file.vst_ino != 0 {
        let path = found.prp_vip.vip_path.iter().flatten().map(|&byte| byte as u8).take_while(|&byte| byte != 0);
        region.path = String::from_utf8_lossy(&path.collect::<Vec<_>>()).into_owned();
        region.file_id = u64::from(file.vst_dev).rotate_right(32) ^ file.vst_ino;
        region.offset = found.prp_prinfo.pri_offset;
    }
}

pub(super) fn all_pids() -> Vec<u32> {
    // SAFETY: without a buffer, the call only says how many there may be.
    let expected = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut pids = vec![0u32; 2 * expected.max(0) as usize];
    // SAFETY: the call takes the buffer's size in bytes, and returns how many pids it wrote.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int) };
    pids.truncate(count.max(0) as usize);
    pids
}
