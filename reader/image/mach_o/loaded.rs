//! A Mach-O image as dyld has laid it out.

use super::commands::{Commands, Header, with_commands_len};
use super::trie::Trie;
use crate::Result;
use crate::image::loaded::{Image, MAX_SEGMENTS};
use crate::image::plan::Segment;
use crate::memory::{Region, Span, Target, read_vec, region_at};

/// The image whose header `first` maps, if its segments really lie where that header says.
pub(in crate::image) fn loaded_at<'a>(
    target: &dyn Target,
    regions: &[Region],
    first: &'a Region,
    header: &Header,
) -> Result<Option<Image<'a>>> {
    let commands = read_vec(target, first.start, with_commands_len(header))?;
    let Commands { segments, zeroed, trie: (trie_offset, trie_len), .. } = Commands::parse(header, &commands);
    let Some(text) = segments.iter().find(|segment| segment.offset == 0 && segment.file_len > 0) else {
        return Ok(None);
    };
    let slide = first.start.wrapping_sub(text.address);
    let slid = |span: Span| Span { address: span.address.wrapping_add(slide), ..span };
    let place = |segment: &Segment| slid(Span { address: segment.address, len: segment.len });
    let places = |writable: bool| -> Vec<_> {
        segments.iter().filter(|segment| segment.protection[1] == writable).take(MAX_SEGMENTS).map(place).collect()
    };

    // The kernel forgets which file a page came from once it is written to, so only the code is checked by its file.
    let last = place(text).end().wrapping_sub(1);
    let code_is_whole = region_at(regions, last).is_some_and(|region| {
        let distance = region.start.wrapping_sub(first.start);
        region.executable && region.file_id == first.file_id && region.offset == distance
    });
    let data = places(true);
    let is_writable = |span: &Span| region_at(regions, span.address).is_some_and(|region| region.writable);
    if !code_is_whole || !(data.is_empty() || data.iter().any(is_writable)) {
        return Ok(None);
    }
    let trie = segments.iter().find_map(|segment| {
        let within = u64::from(trie_offset).checked_sub(segment.offset).filter(|&within| within < segment.file_len)?;
        let span = Span { address: place(segment).address.wrapping_add(within), len: trie_len.into() };
        Some(Trie { header: first.start, span })
    });
    Ok(Some(Image {
        first,
        end: segments.iter().map(|segment| place(segment).end()).max().unwrap_or(first.end),
        constants: vec![place(text)],
        data,
        zeroed: zeroed.into_iter().take(MAX_SEGMENTS).map(slid).collect(),
        exports: trie.map(|trie| Box::new(trie) as _),
    }))
}
