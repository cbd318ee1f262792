//! A large debug section, of which only the parts that are asked for are read or decompressed.

use super::files::{Contents, Elf, MAX_SECTION_BYTES, section};
use flate2::read::ZlibDecoder;
use object::{CompressionFormat, Object, ObjectSection};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub(super) struct LazySection<'a> {
    /// As long as the whole section, with zeros where nothing was asked for. Untouched pages cost nothing.
    bytes: Vec<u8>,
    source: Source<'a>,
}

enum Source<'a> {
    Complete,
    Plain(FileTail<'a>),
    /// A stream can only be decompressed from its start. With how much of it has been.
    Zlib(Box<ZlibDecoder<FileTail<'a>>>, usize),
}

/// A file from some offset on.
struct FileTail<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for FileTail<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let len = self.file.read_at(buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}

impl<'a> LazySection<'a> {
    /// Empty if the section is absent or damaged.
    pub fn new(contents: &'a Contents, elf: &Elf, name: &str) -> Self {
        let range = elf.section_by_name(name).and_then(|section| section.compressed_file_range().ok());
        let Some(range) = range.filter(|range| range.uncompressed_size <= MAX_SECTION_BYTES) else {
            return Self { bytes: Vec::new(), source: Source::Complete };
        };
        let tail = FileTail { file: &contents.file, offset: range.offset };
        let source = match range.format {
            CompressionFormat::None => Source::Plain(tail),
            CompressionFormat::Zlib => Source::Zlib(Box::new(ZlibDecoder::new(tail)), 0),
            _ => return Self { bytes: section(elf, name).into_owned(), source: Source::Complete },
        };
        Self { bytes: vec![0; range.uncompressed_size as usize], source }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where the record at `start` ends. DWARF's units and line programs begin with their length.
    pub fn record_end(&mut self, start: usize) -> Option<usize> {
        let short = u32::from_le_bytes(*self.fill(start..start.checked_add(4)?)?.first_chunk()?);
        if short != u32::MAX {
            return Some(start + 4 + short as usize);
        }
        let long = u64::from_le_bytes(*self.fill(start + 4..start + 12)?.first_chunk()?);
        (start + 12).checked_add(long as usize)
    }

    pub fn fill_record(&mut self, start: usize) -> Option<()> {
        let end = self.record_end(start)?;
        self.fill(start..end).map(drop)
    }

    fn fill(&mut self, range: Range<usize>) -> Option<&[u8]> {
        self.bytes.get(range.clone())?;
        match &mut self.source {
            Source::Plain(tail) => {
                let offset = tail.offset.checked_add(range.start as u64)?;
                tail.file.read_exact_at(&mut self.bytes[range.clone()], offset).ok()?;
            }
            Source::Zlib(stream, done) if *done < range.end => {
                stream.read_exact(&mut self.bytes[*done..range.end]).ok()?;
                *done = range.end;
            }
            Source::Zlib(..) | Source::Complete => {}
        }
        Some(&self.bytes[range])
    }
}
