//! What every part of latchrig's harness shares: errors, text, YAML, files, versions, statistics and redaction.
//!
//! It is a crate only so that `latchrig-inspect` can use it too. Its interface may change in any release.

pub mod error;
pub mod files;
pub mod redaction;
mod schema;
pub mod stats;
pub mod text;
pub mod values;
pub mod version;
mod word_table;
pub mod yaml;

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    pub fn seeded() -> Config {
        Config { rng_seed: RngSeed::Fixed(144_563), failure_persistence: None, ..Config::default() }
    }
}
