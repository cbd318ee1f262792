//! The mappings of loaded images alone, through `PROCMAP_QUERY` (Linux 6.11).
//!
//! The kernel spends over a microsecond on each line of `/proc/PID/maps`, and next to nothing on a mapping that a
//! query skips.

use super::maps::file_id;
use crate::target::Region;
use nix::errno::Errno;
use nix::libc;
use std::fs::File;
use std::os::fd::AsRawFd;

const PROCMAP_QUERY: u32 = 0xc068_6611;
const READABLE: u64 = 0x01;
const WRITABLE: u64 = 0x02;
const EXECUTABLE: u64 = 0x04;
const SHARED: u64 = 0x08;
const OR_NEXT: u64 = 0x10;
const FILE_BACKED: u64 = 0x20;
/// With more queries than this, the text is no slower.
const MAX_QUERIES: u32 = 20_000;

/// `struct procmap_query`.
#[derive(Default)]
#[repr(C)]
struct Query {
    size: u64,
    filter: u64,
    address: u64,
    start: u64,
    end: u64,
    flags: u64,
    page_size: u64,
    offset: u64,
    inode: u64,
    device: [u32; 2],
    name_size: u32,
    build_id_size: u32,
    name: u64,
    build_id: u64,
}

struct Mappings<'a> {
    maps: &'a File,
    queries: u32,
}

impl Mappings<'_> {
    fn find(&mut self, address: u64, filter: u64) -> nix::Result<Option<Region>> {
        self.queries += 1;
        if self.queries > MAX_QUERIES {
            return Err(Errno::E2BIG);
        }
        let mut name = [0u8; libc::PATH_MAX as usize];
        let mut query = Query {
            size: size_of::<Query>() as u64,
            filter: filter | FILE_BACKED,
            address,
            name: name.as_mut_ptr() as u64,
            name_size: name.len() as u32,
            ..Query::default()
        };
        // SAFETY: the kernel writes only to `query` and to `name`, within the sizes that `query` gives for them.
        match Errno::result(unsafe { libc::ioctl(self.maps.as_raw_fd(), PROCMAP_QUERY as _, &raw mut query) }) {
            Err(Errno::ENOENT) => return Ok(None),
            outcome => outcome?,
        };
        let path = name.get(..query.name_size.saturating_sub(1) as usize).unwrap_or_default();
        Ok(Some(Region {
            start: query.start,
            end: query.end,
            readable: query.flags & READABLE != 0,
            writable: query.flags & WRITABLE != 0,
            executable: query.flags & EXECUTABLE != 0,
            shared: query.flags & SHARED != 0,
            offset: query.offset,
            file_id: file_id(query.device[0].into(), query.device[1].into(), query.inode),
            path: String::from_utf8_lossy(path).replace('\n', "\\012"),
        }))
    }
}

/// Each private mapping of code with its neighbours from the same file, in address order.
/// `None` if the kernel cannot say, or if some code has no header and data beside it, so that this might miss an image.
pub(super) fn image_regions(maps: &File) -> Option<Vec<Region>> {
    let mut mappings = Mappings { maps, queries: 0 };
    let (mut regions, mut searched) = (Vec::new(), 0);
    while let Some(code) = mappings.find(searched, OR_NEXT | EXECUTABLE).ok()? {
        let (first, floor) = (regions.len(), std::mem::replace(&mut searched, code.end));
        if code.shared {
            continue;
        }
        let (mut start, id) = (code.start, code.file_id);
        let same_file = |region: &Region| region.file_id == id;
        regions.push(code);
        while start > floor
            && let Some(before) = mappings.find(start - 1, 0).ok()?.filter(same_file)
        {
            start = before.start;
            regions.push(before);
        }
        regions[first..].reverse();
        while let Some(after) = mappings.find(searched, OR_NEXT).ok()?.filter(same_file) {
            searched = after.end;
            regions.push(after);
        }
        let image = &regions[first..];
        (image[0].offset == 0 && image.iter().any(|region| region.writable)).then_some(())?;
    }
    regions.is_sorted_by(|one, next| one.end <= next.start).then_some(regions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_images_of_this_process_are_those_in_its_maps() {
        let maps = File::open("/proc/self/maps").unwrap();
        let supported = Mappings { maps: &maps, queries: 0 }.find(0, OR_NEXT).is_ok();
        let mut listed = super::super::maps::parse(&std::fs::read("/proc/self/maps").unwrap());
        let code: Vec<_> = listed.iter().filter(|region| region.executable).map(|region| region.file_id).collect();
        listed.retain(|region| region.file_id != 0 && code.contains(&region.file_id));
        assert_eq!(image_regions(&maps), supported.then_some(listed));
    }
}
