//! A confined process's view of the files. Every mount becomes read-only, which also stops `chmod` and `utime`. The
//! folders that programs write in then get an overlay, whose upper layer is in memory and goes with the namespace.

use super::endpoints;
use crate::os::confinement::Confinement;
use latchrig_base::error::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, open};
use nix::libc::{self, c_int, c_uint, c_ulong};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, fstat, stat};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{Gid, Uid, chdir, chown, getegid, mkdir, unlink, write};
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsString};
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

/// The folders of `/` that belong to the system. They stay read-only, and the others get an overlay.
const SYSTEM_FOLDERS: [&str; 15] = [
    "bin",
    "boot",
    "dev",
    "etc",
    "lib",
    "lib32",
    "lib64",
    "lost+found",
    "nix",
    "proc",
    "run",
    "sbin",
    "sys",
    "usr",
    "var",
];
const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// The parts of `/proc` through which root changes the kernel.
const KERNEL_SETTINGS: [&CStr; 2] = [c"/proc/sys", c"/proc/sysrq-trigger"];
/// A program that writes without end gets ENOSPC before the machine runs out of memory.
const UPPER_LAYER_OPTIONS: &CStr = c"size=25%";

pub struct Mounts {
    /// The one folder whose changes are real.
    own_folder: CString,
    working_folder: CString,
    /// Parents come before their children.
    overlays: Vec<Overlay>,
    /// The sockets, named pipes and disks to put out of reach.
    hidden: Vec<CString>,
    edits: Vec<(CString, Option<Vec<u8>>)>,
}

struct Overlay {
    folder: CString,
    /// Relative to the file system of the upper layers.
    upper: CString,
    work: CString,
    /// If not, the original is put back read-only, over its parent's overlay.
    is_writable: bool,
    /// The folder, and a read-only copy of its mounts, opened before a parent's overlay hides them.
    opened: Option<(OwnedFd, OwnedFd)>,
}

fn c_string(text: impl AsRef<Path>) -> Result<CString> {
    CString::new(text.as_ref().as_os_str().as_bytes()).on("use", text.as_ref())
}

impl Mounts {
    pub fn plan(confinement: &Confinement, own_folder: &Path, working_folder: &Path) -> Result<Self> {
        let mount_points = mount_points()?;
        let is_foreign = |folder: &&Path| folder.metadata().is_ok_and(|found| found.gid() != getegid().as_raw());
        let edited_folders = confinement.edits.keys().filter_map(|path| path.parent()).filter(is_foreign);
        let wanted = confinement.project.as_deref().into_iter().chain(edited_folders).chain([working_folder]);
        let wanted = wanted.map(Path::to_owned);
        let mut folders = folders_to_overlay(wanted, &mount_points)?;
        let read_only: BTreeSet<_> =
            confinement.without_overlay.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let mut read_only = &read_only - &folders;
        let mut servers = endpoints::server_sockets(&mount_points);
        let mut hidden = endpoints::of_the_system();
        if confinement.allows_network {
            // The kernel finds a socket by its inode, which an overlay changes. So each is mounted back in its place.
            read_only.append(&mut servers);
            hidden.retain(|path| !path.metadata().is_ok_and(|found| found.file_type().is_socket()));
        }
        hidden.append(&mut servers);
        hidden.retain(|path| !path.starts_with(own_folder));
        folders.extend(read_only.iter().cloned());
        folders.retain(|folder| !folder.starts_with(own_folder));
        let overlay = |(number, folder): (usize, &PathBuf)| {
            let upper = c_string(format!("upper{number}"))?;
            let work = c_string(format!("work{number}"))?;
            Ok(Overlay {
                folder: c_string(folder)?,
                upper,
                work,
                is_writable: !read_only.contains(folder),
                opened: None,
            })
        };
        let edit = |(path, contents): (&PathBuf, &Option<Vec<u8>>)| Ok((c_string(path)?, contents.clone()));
        Ok(Self {
            own_folder: c_string(own_folder)?,
            working_folder: c_string(working_folder)?,
            overlays: folders.iter().enumerate().map(overlay).collect::<Result<_>>()?,
            hidden: hidden.iter().map(c_string).collect::<Result<_>>()?,
            edits: confinement.edits.iter().map(edit).collect::<Result<_>>()?,
        })
    }

    /// The calling process must be in a mount namespace of its own.
    pub fn apply(&mut self) -> nix::Result<()> {
        mount(c"none", c"/", libc::MS_REC | libc::MS_PRIVATE, c"")?;
        let own_folder = copy_mounts(&self.own_folder)?;
        set_attributes(c"/", libc::AT_RECURSIVE, libc::MOUNT_ATTR_RDONLY, 0)?;
        // Programs write to /proc/self. It holds none of the user's files.
        for place in KERNEL_SETTINGS {
            let _ = bind(place, place);
        }
        let _ = set_attributes(c"/proc", 0, 0, libc::MOUNT_ATTR_RDONLY);

        for overlay in &mut self.overlays {
            let lower = open(&*overlay.folder, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
            overlay.opened = lower.ok().zip(copy_mounts(&overlay.folder).ok());
        }
        // The upper layers need a mount point for a moment. The real folder goes back on top of it.
        mount(c"tmpfs", &self.own_folder, 0, UPPER_LAYER_OPTIONS)?;
        chdir(&*self.own_folder)?;
        for overlay in &self.overlays {
            let Some((lower, read_only)) = &overlay.opened else { continue };
            // A file or a file system that takes no overlay stays read-only.
            if !overlay.is_writable || overlay.mount(lower).is_err() {
                let _ = attach_mounts(read_only, &overlay.folder);
            }
        }
        attach_mounts(&own_folder, &self.own_folder)?;
        chdir(&*self.working_folder)?;

        // Through an overlay a socket or a pipe leads nowhere already, and the program must be able to replace it.
        let is_on_real_mount =
            |path: &&CString| statvfs(&***path).is_ok_and(|it| it.flags().contains(FsFlags::ST_RDONLY));
        for path in self.hidden.iter().filter(is_on_real_mount) {
            match bind(c"/dev/null", path) {
                Ok(()) | Err(Errno::ENOENT) => {}
                Err(error) => return Err(error),
            }
        }

        for (path, contents) in &self.edits {
            let write = |contents| write_file(path, OFlag::O_CREAT | OFlag::O_TRUNC, contents);
            match contents {
                // A user namespace cannot copy up a file of a stranger's group, but it can replace one.
                Some(contents) => write(contents).or_else(|_| {
                    let mode = Mode::from_bits_truncate(stat(&**path)?.st_mode);
                    unlink(&**path)?;
                    write(contents)?;
                    fchmodat(AT_FDCWD, &**path, mode, FchmodatFlags::FollowSymlink)
                })?,
                None => unlink(&**path).or_else(|error| if error == Errno::ENOENT { Ok(()) } else { Err(error) })?,
            }
        }
        Ok(())
    }
}

impl Overlay {
    /// The current folder must be that of the upper layers.
    fn mount(&self, lower: &OwnedFd) -> nix::Result<()> {
        mkdir(&*self.upper, Mode::S_IRWXU)?;
        mkdir(&*self.work, Mode::S_IRWXU)?;
        // The overlay's root shows the upper layer's mode and owner. Only root can give a folder away.
        let original = fstat(lower)?;
        fchmodat(AT_FDCWD, &*self.upper, Mode::from_bits_truncate(original.st_mode), FchmodatFlags::FollowSymlink)?;
        let _ = chown(&*self.upper, Some(Uid::from_raw(original.st_uid)), Some(Gid::from_raw(original.st_gid)));
        // `redirect_dir` lets folders be renamed. A user namespace may not have it, and needs `userxattr`.
        self.mount_with(lower, "redirect_dir=on").or_else(|_| self.mount_with(lower, "userxattr"))
    }

    fn mount_with(&self, lower: &OwnedFd, option: &str) -> nix::Result<()> {
        let name = |layer| CStr::to_str(layer).unwrap_or_default();
        let lower = lower.as_raw_fd();
        let upper = name(&self.upper);
        let work = name(&self.work);
        let mut options = [0_u8; 160];
        write!(&mut options[..], "lowerdir=/proc/self/fd/{lower},upperdir={upper},workdir={work},{option}")
            .map_err(|_| Errno::E2BIG)?;
        mount(c"overlay", &self.folder, 0, CStr::from_bytes_until_nul(&options).map_err(|_| Errno::E2BIG)?)
    }
}

/// `wanted`, the places where programs usually write, and the mounts inside those, which an overlay would hide.
///
/// A folder inside another gets an overlay of its own, since a user namespace cannot write below a stranger's folder.
fn folders_to_overlay(wanted: impl Iterator<Item = PathBuf>, mount_points: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let usual =
        TEMPORARY_FOLDERS.map(PathBuf::from).into_iter().chain([std::env::temp_dir()]).chain(std::env::home_dir());
    let real = wanted.chain(usual).filter_map(|folder| folder.canonicalize().ok());
    let mut folders: BTreeSet<_> = real.filter(|folder| folder.parent().is_some()).collect();

    let is_inside = |point: &&PathBuf| folders.iter().any(|folder| point.starts_with(folder));
    let inner: Vec<_> = mount_points.iter().filter(is_inside).cloned().collect();
    folders.extend(inner);

    for entry in std::fs::read_dir("/").doing("list /")?.flatten() {
        let folder = entry.path();
        let is_system = SYSTEM_FOLDERS.iter().any(|name| entry.file_name() == *name);
        let holds_mounts = mount_points.iter().any(|point| point.starts_with(&folder) && *point != folder);
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_system && !holds_mounts {
            folders.insert(folder);
        }
    }
    Ok(folders)
}

fn mount_points() -> Result<Vec<PathBuf>> {
    let table = std::fs::read("/proc/self/mounts").doing("read /proc/self/mounts")?;
    let fields = table.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b' ').nth(1));
    Ok(fields.map(unescape).collect())
}

/// The kernel writes a space, a tab, a newline or a backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.extend(str::from_utf8(digits).ok().and_then(|digits| u8::from_str_radix(digits, 8).ok()));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

pub fn write_file(path: &CStr, flags: OFlag, mut contents: &[u8]) -> nix::Result<()> {
    let file = open(path, flags | OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::from_bits_truncate(0o666))?;
    while !contents.is_empty() {
        contents = &contents[write(&file, contents)?..];
    }
    Ok(())
}

fn bind(source: &CStr, place: &CStr) -> nix::Result<()> {
    attach_mounts(&copy_mounts(source)?, place)
}

fn mount(kind: &CStr, place: &CStr, flags: c_ulong, options: &CStr) -> nix::Result<()> {
    // SAFETY: the strings are NUL-terminated, and outlive the call.
    let status = unsafe { libc::mount(kind.as_ptr(), place.as_ptr(), kind.as_ptr(), flags, options.as_ptr().cast()) };
    Errno::result(status).map(drop)
}

fn set_attributes(place: &CStr, flags: c_int, set: u64, clear: u64) -> nix::Result<()> {
    let attributes = libc::mount_attr { attr_set: set, attr_clr: clear, propagation: 0, userns_fd: 0 };
    let size = size_of::<libc::mount_attr>();
    // SAFETY: the path is NUL-terminated, and `size` is that of `attributes`.
    let status =
        unsafe { libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, place.as_ptr(), flags, &attributes, size) };
    Errno::result(status).map(drop)
}

/// A detached copy of the mounts at `place` and below it.
fn copy_mounts(place: &CStr) -> nix::Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_RECURSIVE as c_uint;
    // SAFETY: the path is NUL-terminated, and nothing else owns the descriptor that comes back.
    unsafe {
        let descriptor = Errno::result(libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, place.as_ptr(), flags))?;
        Ok(OwnedFd::from_raw_fd(descriptor as c_int))
    }
}

fn attach_mounts(copy: &OwnedFd, place: &CStr) -> nix::Result<()> {
    let from = copy.as_raw_fd();
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH;
    // SAFETY: both paths are NUL-terminated.
    let status =
        unsafe { libc::syscall(libc::SYS_move_mount, from, c"".as_ptr(), libc::AT_FDCWD, place.as_ptr(), flags) };
    Errno::result(status).map(drop)
}
