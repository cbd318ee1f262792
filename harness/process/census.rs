//! What each thread of a tree of processes is doing.
