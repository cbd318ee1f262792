//! Why a tree of processes crashed or hangs.
