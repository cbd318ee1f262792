//! The Mach calls, one safe function each.

use crate::target::Region;
use mach2::kern_return::{KERN_INVALID_ADDRESS, KERN_SUCCESS, kern_return_t};
use mach2::mach_port::mach_port_deallocate;
use mach2::port::{MACH_PORT_NULL, mach_port_t};
use mach2::task::{task_info, task_resume2, task_suspend2, task_threads};
use mach2::task_info::{MACH_TASK_BASIC_INFO, TASK_DYLD_ALL_IMAGE_INFO_64, TASK_DYLD_INFO};
use mach2::task_info::{mach_task_basic_info, task_dyld_info};
use mach2::traps::{mach_task_self, task_for_pid};
use mach2::vm::{mach_vm_deallocate, mach_vm_read_overwrite, mach_vm_region};
use mach2::vm_inherit::VM_INHERIT_SHARE;
use mach2::vm_prot::{VM_PROT_EXECUTE, VM_PROT_READ, VM_PROT_WRITE};
use mach2::vm_region::{VM_REGION_BASIC_INFO_64, vm_region_basic_info_64};
use nix::libc;
use std::io;

fn check(status: kern_return_t) -> io::Result<()> {
    if status == KERN_SUCCESS { Ok(()) } else { Err(io::Error::other(format!("Mach error {status:#x}"))) }
}

/// Mach measures the structures that it fills in words of 32 bits.
const fn words<T>() -> u32 {
    (size_of::<T>() / 4) as u32
}

/// A send right that we own.
struct Port(mach_port_t);

impl Drop for Port {
    fn drop(&mut self) {
        // SAFETY: the right is ours, and nothing uses its name after this.
        unsafe { mach_port_deallocate(mach_task_self(), self.0) };
    }
}

pub(super) struct Task(Port);

/// A hold on a task. The token is a send-once right, so the kernel also lifts the hold if we die. Holds are counted,
/// so a task that was stopped stays stopped.
pub(super) struct Suspension(mach_port_t);

impl Drop for Suspension {
    fn drop(&mut self) {
        // SAFETY: the token is ours, and this call uses it up.
        unsafe { task_resume2(self.0) };
    }
}

impl Task {
    pub fn of(pid: u32) -> io::Result<Self> {
        let mut port = MACH_PORT_NULL;
        // SAFETY: the call writes only to `port`.
        check(unsafe { task_for_pid(mach_task_self(), pid as libc::pid_t, &mut port) })?;
        // For a process that has lost its task, it succeeds and gives no port.
        (port != MACH_PORT_NULL).then(|| Self(Port(port))).ok_or(io::ErrorKind::NotFound.into())
    }

    /// `T` is the structure of integers that belongs to `flavor`.
    fn info<T: Default>(&self, flavor: u32) -> io::Result<T> {
        let (mut info, mut count) = (T::default(), words::<T>());
        // SAFETY: the call writes at most `count` words, and any bits are valid in both structures that are used.
        check(unsafe { task_info(self.0.0, flavor, (&raw mut info).cast(), &mut count) }).map(|()| info)
    }

    pub fn exists(&self) -> bool {
        self.info::<mach_task_basic_info>(MACH_TASK_BASIC_INFO).is_ok()
    }

    /// The address of `dyld_all_image_infos`, unless the task is a 32-bit one or has no dyld.
    pub fn image_list(&self) -> io::Result<Option<u64>> {
        let task_dyld_info { all_image_info_addr: address, all_image_info_format: format, .. } =
            self.info(TASK_DYLD_INFO)?;
        Ok((address != 0 && format as u32 == TASK_DYLD_ALL_IMAGE_INFO_64).then_some(address))
    }

    /// It reads all of the range or fails.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (len, mut read) = (buffer.len() as u64, 0);
        // SAFETY: the call writes at most `len` bytes to our exclusive buffer, and their count to `read`.
        check(unsafe { mach_vm_read_overwrite(self.0.0, address, len, buffer.as_mut_ptr() as u64, &mut read) })
    }

    /// Without their files. The system's shared cache shows as a few large regions.
    pub fn regions(&self) -> io::Result<Vec<Region>> {
        let mut regions: Vec<Region> = Vec::new();
        loop {
            // The call moves `start` up to the next region.
            let (mut start, mut len, mut object) = (regions.last().map_or(0, |last| last.end), 0, MACH_PORT_NULL);
            let (mut info, mut count) = (vm_region_basic_info_64::default(), words::<vm_region_basic_info_64>());
            let (flavor, filled) = (VM_REGION_BASIC_INFO_64, (&raw mut info).cast());
            // SAFETY: the call writes at most `count` words to `info`, and one value through each other pointer.
            match unsafe { mach_vm_region(self.0.0, &mut start, &mut len, flavor, filled, &mut count, &mut object) } {
                KERN_INVALID_ADDRESS => return Ok(crate::memory::tidy(regions)),
                status => check(status)?,
            }
            let [readable, writable, executable] =
                [VM_PROT_READ, VM_PROT_WRITE, VM_PROT_EXECUTE].map(|bit| info.protection & bit != 0);
            let (end, shared) = (start.saturating_add(len), info.inheritance == VM_INHERIT_SHARE);
            regions.push(Region { start, end, readable, writable, executable, shared, ..Region::default() });
        }
    }

    /// What `pthread_threadid_np` gives in each thread, and so `threading.get_native_id`.
    pub fn thread_ids(&self) -> io::Result<Vec<u64>> {
        let (mut list, mut count) = (std::ptr::null_mut(), 0);
        // SAFETY: the call writes only to `list` and `count`.
        check(unsafe { task_threads(self.0.0, &mut list, &mut count) })?;
        // SAFETY: the kernel mapped `count` rights at `list` for us. Each is taken once, before the list is unmapped.
        let threads = unsafe {
            let threads: Vec<_> = (0..count as usize).map(|index| Port(*list.add(index))).collect();
            mach_vm_deallocate(mach_task_self(), list as u64, u64::from(count) * size_of::<mach_port_t>() as u64);
            threads
        };
        Ok(threads.iter().filter_map(thread_id).collect())
    }

    /// Returns once no thread runs the task's own code.
    pub fn suspend(&self) -> io::Result<Suspension> {
        let mut token = MACH_PORT_NULL;
        // SAFETY: the call writes only to `token`.
        check(unsafe { task_suspend2(self.0.0, &mut token) }).map(|()| Suspension(token))
    }
}

/// `None` if the thread has ended.
fn thread_id(thread: &Port) -> Option<u64> {
    let mut count = libc::THREAD_IDENTIFIER_INFO_COUNT;
    // SAFETY: the structure holds only integers, and the call writes at most `count` words, which is its size.
    unsafe {
        let mut info: libc::thread_identifier_info = std::mem::zeroed();
        let status = libc::thread_info(thread.0, libc::THREAD_IDENTIFIER_INFO as _, (&raw mut info).cast(), &mut count);
        check(status).ok().map(|()| info.thread_id)
    }
}
