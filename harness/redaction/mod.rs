//! Keeps tokens, passwords and the user's environment out of what is made to be shared.
//!
//! A secret is recognised by its name or its form. Once a value is known to be one, it is hidden wherever it shows.
//! No redaction is complete: a secret with an innocent name and no telling form gets through.

mod patterns;
mod secrets;
#[cfg(test)]
mod tests;

pub use secrets::{Secrets, unset_variables, with_secrets};
