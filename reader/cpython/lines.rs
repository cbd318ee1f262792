//! From an instruction to its line, in the three formats that 3.8 to 3.15 use.

/// Runs of instructions that share a line.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Lines {
    first_line: i32,
    /// Where each run ends, in two-byte code units, and its line.
    runs: Vec<(u32, Option<i32>)>,
}

impl Lines {
    pub fn decode(minor: u8, first_line: i32, table: &[u8]) -> Self {
        let mut lines = Self { first_line, runs: Vec::new() };
        match minor {
            ..=9 => lines.decode_lnotab(table),
            10 => lines.decode_pairs(table),
            _ => lines.decode_locations(table),
        }
        lines
    }

    /// A negative `unit` is a frame that has not started.
    #[inline]
    pub fn at(&self, unit: i64) -> Option<i32> {
        if unit < 0 {
            return Some(self.first_line);
        }
        self.runs.get(self.runs.partition_point(|run| i64::from(run.0) <= unit))?.1
    }

    pub fn bytes_held(&self) -> usize {
        size_of_val(&self.runs[..])
    }

    fn push(&mut self, end: u32, line: Option<i32>) {
        match self.runs.last_mut() {
            Some(last) if last.1 == line => last.0 = end,
            _ => self.runs.push((end, line)),
        }
    }

    /// Each pair moves the address first, and gives the change of line from there on.
    fn decode_lnotab(&mut self, table: &[u8]) {
        let (mut address, mut line) = (0u32, self.first_line);
        for &[bytes, lines] in table.as_chunks().0 {
            address = address.saturating_add(bytes.into());
            self.push(address.div_ceil(2), Some(line));
            line = line.wrapping_add((lines as i8).into());
        }
        self.push(u32::MAX, Some(line));
    }

    /// Each pair is a length, and the change of line for that stretch.
    fn decode_pairs(&mut self, table: &[u8]) {
        let (mut address, mut line) = (0u32, self.first_line);
        for &[bytes, lines] in table.as_chunks().0 {
            let change = Some(lines as i8).filter(|&change| change != i8::MIN);
            line = line.wrapping_add(change.unwrap_or(0).into());
            address = address.saturating_add(bytes.into());
            self.push(address.div_ceil(2), change.map(|_| line));
        }
    }

    /// Each entry starts with a byte that has its top bit set, a four-bit form and a three-bit length.
    fn decode_locations(&mut self, table: &[u8]) {
        let (mut unit, mut line) = (0u32, self.first_line);
        for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
            let form = entry[0] >> 3 & 0xf;
            line = line.wrapping_add(match form {
                10..=12 => i32::from(form) - 10,
                13 | 14 => signed_varint(&entry[1..]),
                _ => 0,
            });
            unit = unit.saturating_add(u32::from(entry[0] & 7) + 1);
            self.push(unit, (form != 15 && line >= 0).then_some(line));
        }
    }
}

fn signed_varint(bytes: &[u8]) -> i32 {
    let mut value = 0u32;
    for (index, byte) in bytes.iter().take(6).enumerate() {
        value |= u32::from(byte & 0x3f) << (6 * index);
        if byte & 0x40 == 0 {
            break;
        }
    }
    if value & 1 == 1 { -((value >> 1) as i32) } else { (value >> 1) as i32 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use rstest::rstest;

    #[rstest]
    #[case::lnotab_with_a_long_jump(9, &[0, 1, 4, 127, 0, 73, 2, 0xff], [11, 11, 211, 210, 210].map(Some))]
    #[case::pairs_with_a_gap(10, &[4, 1, 2, 0x80, 0, 127, 2, 3], [Some(11), Some(11), None, Some(141), None])]
    #[case::locations(11, &[0xd9, 0, 1, 0xf8, 0xe8, 0x50, 6, 0xe8, 3], [Some(11), Some(11), None, Some(211), Some(210)])]
    fn each_format_gives_its_lines(#[case] minor: u8, #[case] table: &[u8], #[case] expected: [Option<i32>; 5]) {
        let lines = Lines::decode(minor, 10, table);
        assert_eq!([0, 1, 2, 3, 4].map(|unit| lines.at(unit)), expected);
        assert_eq!(lines.at(-1), Some(10));
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]
        #[test]
        fn any_table_decodes_to_ordered_runs(minor in 8..16u8, first: i32, table: Vec<u8>) {
            let lines = Lines::decode(minor, first, &table);
            prop_assert!(lines.runs.is_sorted_by_key(|run| run.0) && lines.runs.len() <= table.len() + 1);
        }
    }
}
