//! Starts, watches and ends a tree of processes, and says from outside why it hangs or how it crashed.
//!
//! It knows nothing of scenarios, subjects or verdicts. Its interface may change in any release.

pub mod diagnosis;
pub mod os;
