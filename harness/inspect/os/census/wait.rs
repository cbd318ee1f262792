//! What a sleeping thread waits for, as far as the kernel shows it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Wait {
    Futex(Futex),
    /// It will wake by itself.
    Timer,
    /// For the child with this pid to exit, or for any child.
    Child(Option<u32>),
    Descriptor(Descriptor),
    /// In an event loop that watches only its own wake-up descriptor, and perhaps a timer.
    IdleLoop,
    /// For input, a signal, or something else that may come from anywhere.
    Outside,
}

/// The kernel's part of a lock, a condition or a join.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Futex {
    pub address: u64,
    pub is_timed: bool,
    /// The thread that owns this pthread mutex.
    pub owner: Option<u32>,
    /// The thread that this `pthread_join` waits for.
    pub joins: Option<u32>,
    /// Where the memory is shared: each process that maps it, this one too, with the futex's address there.
    pub sharers: Vec<(u32, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Descriptor {
    pub blockage: Blockage,
    /// The processes that could end the wait, each with its descriptor: the other end, or the one that has the lock.
    /// They need not be in the census.
    pub peers: Vec<(u32, i32)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Blockage {
    Empty(Channel),
    Full(Channel),
    /// With the file's path.
    LockedFile(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Channel {
    Pipe,
    /// A Unix socket.
    Socket,
}
