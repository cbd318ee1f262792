//! The folders that trials use: the cache, the files that travel in the binary, and temporary ones.

pub mod cache;
pub mod embedded;
pub mod scratch;
pub mod tmpdir;
