pub use latchrig_reader::os::{State, Thread};
