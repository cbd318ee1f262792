//! On macOS only a process's threads are compared. The judge shows the other aspects as not judged.

use super::Aspect;
use crate::os::Thread;
use latchrig_reader::target::Region;
use std::collections::BTreeMap;

pub fn aspects(_tid: u32, _threads: &[Thread]) -> BTreeMap<Aspect, String> {
    BTreeMap::new()
}

/// macOS has no namespaces, but its tools differ on what a thread's id is.
pub fn shares_pid_namespace(_pid: u32) -> bool {
    false
}

pub fn mapping(_line: &str) -> Option<(String, String)> {
    None
}

/// macOS has no page map.
pub enum PageMap {}

impl PageMap {
    pub fn open(_tid: u32) -> Option<Self> {
        None
    }

    pub fn written_pages(&self, _region: &Region, _page_size: u64) -> Option<Vec<u64>> {
        match *self {}
    }
}
