//! What a target says of itself.

use latchrig_reader::Dump;
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize)]
pub struct Truth {
    pub pid: u32,
    /// What the last act returned.
    pub result: Value,
    pub threads: Vec<Thread>,
}

#[derive(Debug, Deserialize)]
pub struct Thread {
    ident: u64,
    pub tid: Option<u32>,
    pub name: Option<String>,
    frames: Value,
}

impl Truth {
    #[track_caller]
    pub fn parse(line: &str) -> Self {
        serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line}"))
    }

    #[track_caller]
    pub fn check(&self, dump: &Dump) {
        assert_eq!(dump.warnings, [""; 0]);
        assert_eq!(dump.pid, self.pid);
        assert_eq!(dump.threads.len(), self.threads.len(), "{dump:#?}");
        for expected in &self.threads {
            let thread =
                dump.threads.iter().find(|thread| thread.ident == expected.ident).expect("a thread is missing");
            assert_eq!((thread.tid, &thread.name), (expected.tid, &expected.name));
            assert_eq!(serde_json::to_value(&thread.frames).unwrap(), expected.frames);
        }
    }
}
