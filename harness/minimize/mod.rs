//! Reduces a failure to its cause.
