//! A client of the Debug Adapter Protocol.
