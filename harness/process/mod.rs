//! Starting, watching and ending processes. The harness's `unsafe` code and its knowledge of the system live here.
#![allow(unsafe_code)]

pub mod interrupt;
