//! The list of loaded images that macOS's loader keeps in the target's memory. It needs no Mac, so it is tested here.

use crate::Result;
use crate::error::unless_torn;
use crate::memory::Fields;
use crate::memory::{PAGE, Region, Target};

const MAX_IMAGES: usize = 1 << 16;
/// A `dyld_image_info`: the address of the header, that of the path, and a time.
const ENTRY_LEN: usize = 24;
const MAX_PATH: usize = 1024;

/// Makes each image's header show as offset 0 of a file, which is how images are found. The kernel alone gives a
/// header in a universal file the offset of its slice, and may know no file for one that was deleted.
///
/// `list` is the address of `dyld_all_image_infos`.
pub(super) fn mark_images(target: &dyn Target, list: u64, regions: &mut [Region]) -> Result<()> {
    for entry in unless_torn(entries(target, list))?.unwrap_or_default().chunks_exact(ENTRY_LEN).map(Fields) {
        // An image in the system's shared cache has no region of its own, and none of them is Python.
        let Ok(index) = regions.binary_search_by_key(&entry.word(0), |region| region.start) else { continue };
        let (header, rest) = regions[index..].split_first_mut().expect("the index was found in this list");
        if header.path.is_empty() {
            header.path = unless_torn(path(target, entry.word(8)))?.unwrap_or_default();
        }
        if header.file_id == 0 {
            header.file_id = header.start;
        }
        let slice = std::mem::take(&mut header.offset);
        for region in rest.iter_mut().take_while(|next| next.file_id == header.file_id && next.offset > slice) {
            region.offset -= slice;
        }
    }
    Ok(())
}

/// While dyld changes the list, its pointer is null and so unreadable.
fn entries(target: &dyn Target, list: u64) -> Result<Vec<u8>> {
    let mut head = [0; 16];
    target.read(list, &mut head)?;
    let (count, array) = (Fields(&head).int(4) as u32 as usize, Fields(&head).word(8));
    let mut entries = vec![0; count.min(MAX_IMAGES) * ENTRY_LEN];
    target.read(array, &mut entries).map(|()| entries)
}

fn path(target: &dyn Target, address: u64) -> Result<String> {
    // The page after the text may be unmapped.
    let mut bytes = [0; MAX_PATH];
    let (first, second) = bytes.split_at_mut(MAX_PATH.min((PAGE - address % PAGE) as usize));
    target.read(address, first)?;
    if !first.contains(&0) {
        target.read(address.wrapping_add(first.len() as u64), second)?;
    }
    Ok(String::from_utf8_lossy(&bytes[..memchr::memchr(0, &bytes).unwrap_or(MAX_PATH)]).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::Snapshot;

    const LIST: u64 = 0x1000;

    /// dyld lists a slice of a universal file, a deleted library, and an image in the shared cache.
    fn marked(array: u64) -> Vec<(u64, bool, String)> {
        let words = [3 << 32 | 17, array, 0x10_0000, 0, 0, 0x20_0000, 0x1ff8, 0, 0x30_4000, 0x1ff8, 0];
        let mut memory = Snapshot::default();
        memory.write(LIST, &[0; 2 * PAGE as usize]);
        memory.write(LIST, words.map(u64::to_le_bytes).as_flattened());
        memory.write(0x1ff8, b"/gone/libpython3.14.dylib");
        let region = |(start, offset, file_id, path): (u64, u64, u64, &str)| Region {
            start,
            end: start + 0x8000,
            offset,
            file_id,
            path: path.into(),
            ..Region::default()
        };
        let mut regions = [
            (0x10_0000, 0x4000, 7, "Python"),
            (0x10_8000, 0xc000, 7, "Python"),
            (0x20_0000, 0, 0, ""),
            (0x30_0000, 0, 0, ""),
        ]
        .map(region);
        mark_images(&memory, LIST, &mut regions).unwrap();
        regions.into_iter().map(|region| (region.offset, region.file_id != 0, region.path)).collect()
    }

    #[test]
    fn each_listed_header_becomes_the_start_of_a_file() {
        let expected =
            [(0, true, "Python"), (0x8000, true, "Python"), (0, true, "/gone/libpython3.14.dylib"), (0, false, "")];
        assert_eq!(marked(LIST + 16), expected.map(|(offset, is_file, path)| (offset, is_file, path.into())));
    }

    #[test]
    fn a_list_that_is_being_changed_leaves_the_kernels_word() {
        assert_eq!(marked(0).iter().map(|region| region.0).collect::<Vec<_>>(), [0x4000, 0xc000, 0, 0]);
    }
}
