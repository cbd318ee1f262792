//! The text of `/proc/PID/maps`.

use crate::target::Region;

pub(super) fn parse(text: &[u8]) -> Vec<Region> {
    let mut regions: Vec<Region> = Vec::new();
    for region in text.split(|&byte| byte == b'\n').filter_map(parse_line) {
        // The file is read in pieces, and mappings that change in between can show twice. The later one is right.
        while regions.last().is_some_and(|last| last.end > region.start) {
            regions.pop();
        }
        regions.push(region);
    }
    regions
}

fn parse_line(mut line: &[u8]) -> Option<Region> {
    let start = number(&mut line, 16, b'-')?;
    let end = number(&mut line, 16, b' ')?;
    let (&[read, write, execute, sharing, _], mut line) = line.split_first_chunk()?;
    let offset = number(&mut line, 16, b' ')?;
    let (major, minor) = (number(&mut line, 16, b':')?, number(&mut line, 16, b' ')?);
    let inode = number(&mut line, 10, b' ')?;
    Some(Region {
        start,
        end,
        readable: read == b'r',
        writable: write == b'w',
        executable: execute == b'x',
        shared: sharing == b's',
        offset,
        file_id: file_id(major, minor, inode),
        path: String::from_utf8_lossy(line.trim_ascii_start()).into_owned(),
    })
}

pub(super) fn file_id(major: u64, minor: u64, inode: u64) -> u64 {
    if inode == 0 { 0 } else { major.rotate_right(12) ^ minor.rotate_right(28) ^ inode }
}

fn number(text: &mut &[u8], radix: u32, terminator: u8) -> Option<u64> {
    let mut value = 0u64;
    while let Some((&byte, rest)) = text.split_first() {
        *text = rest;
        if byte == terminator {
            break;
        }
        value = value.checked_mul(radix.into())?.checked_add(char::from(byte).to_digit(radix)?.into())?;
    }
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(b"1000-3000 r-xp 00002000 fe:00 77    /opt/my python/bin/python3 (deleted)", "r-xp", "python3")]
    #[case(b"1000-3000 rw-s 00002000 00:01 9 /caf\xe9", "rw-s", "caf\u{fffd}")]
    #[case(b"1000-3000 ---p 00002000 00:00 0", "---p", "")]
    fn a_line_gives_its_region(#[case] line: &[u8], #[case] permissions: &str, #[case] name: &str) {
        let [region] = &parse(line)[..] else { panic!("expected one region") };
        assert_eq!((region.start, region.end, region.offset), (0x1000, 0x3000, 0x2000));
        assert_eq!((region.permissions().as_str(), region.file_name()), (permissions, name));
        assert_eq!(region.file_id == 0, name.is_empty());
    }

    #[test]
    fn a_mapping_that_grew_while_being_read_shows_once() {
        let regions = parse(b"1000-2000 rw-p 0 00:00 0\n1000-3000 rw-p 0 00:00 0\nnonsense\n");
        assert_eq!(regions.iter().map(|region| region.end).collect::<Vec<_>>(), [0x3000]);
    }
}
