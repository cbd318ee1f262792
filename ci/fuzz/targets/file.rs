//! A snapshot, a core or a binary, through all that a user can do with it.
#![no_main]

use latchrig_reader::{Reader, survey, target};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("latchrig-fuzz-{}", std::process::id()));
    std::fs::write(&path, bytes).unwrap();
    if let Ok(target) = target::open(&path) {
        let regions = target.regions().unwrap();
        assert!(regions.is_sorted_by(|one, next| one.end <= next.start));
        _ = survey(&*target);
        _ = Reader::new(target.into()).and_then(|mut reader| reader.dump());
    }
    std::fs::remove_file(path).unwrap();
});
