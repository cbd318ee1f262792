//! Keeps tokens, passwords and the user's environment out of what is made to be shared.
//!
//! A secret is recognised by its name or its form. Once a value is known to be one, it is hidden wherever it shows.
//! No redaction is complete: a secret with an innocent name and no telling form gets through.

mod assignments;
mod known;
mod patterns;
mod secrets;
mod source;
#[cfg(test)]
mod tests;
mod withheld;

pub use known::HIDDEN;
pub use known::{placeholder, remember, supplied};
pub use secrets::{Secrets, unset_variables, variables_in, with_secrets};
pub use source::{fill_source, is_dotenv, is_source, learn_from_file};
pub use withheld::learn_from_withheld_file;
