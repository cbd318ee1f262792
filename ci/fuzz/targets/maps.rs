//! The text of `/proc/PID/maps`. The module is private to the reader, so it is compiled again here.
#![no_main]

use latchrig_reader::target;

#[path = "../../../reader/target/linux/maps.rs"]
mod maps;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    assert!(maps::parse(text).is_sorted_by(|one, next| one.end <= next.start));
});
