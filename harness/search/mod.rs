//! The searches, and the one question that they all ask of a trial: does this still fail, in the same way?

pub mod bisect;
pub mod explore;
pub mod minimize;
mod question;
mod runner;

pub use question::Sought;
