//! The three formats of line table. The module is private to the reader, so it is compiled again here.
#![no_main]

#[path = "../../../reader/cpython/lines.rs"]
#[allow(dead_code)]
mod lines;

libfuzzer_sys::fuzz_target!(|input: (i32, i64, &[u8])| {
    let (first_line, unit, table) = input;
    for minor in 9..=11 {
        let lines = lines::Lines::decode(minor, first_line, table);
        lines.at(unit);
        assert!(lines.bytes_held() <= 16 * (table.len() + 1));
    }
});
