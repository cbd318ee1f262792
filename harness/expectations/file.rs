//! The contents of an expectations file.

use super::coverage::Coverage;
use super::entry::Entry;
use crate::error::Result;
use crate::values::{Format, list_or_nothing};
use crate::yaml::Document;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::Path;

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectations {
    #[serde(default, rename = "version")]
    _version: Format,
    /// What is known not to pass.
    #[serde(default, rename = "expectations", deserialize_with = "list_or_nothing")]
    #[schemars(with = "Option<Vec<Entry>>", skip_serializing_if = "Vec::is_empty")]
    pub(super) entries: Vec<Entry>,
    /// The cases that ran when the file was written. Each must go on running.
    #[serde(default, deserialize_with = "list_or_nothing")]
    #[schemars(with = "Option<Vec<Coverage>>", skip_serializing_if = "Vec::is_empty")]
    pub(super) ran: Vec<Coverage>,
}

impl Expectations {
    pub fn read(path: &Path) -> Result<Self> {
        Document::read(path)?.parse()
    }

    /// For an update, which may be the first to write the file.
    pub fn read_or_start(path: &Path) -> Result<Self> {
        match path.exists().then(|| Document::read(path)).transpose()? {
            Some(document) if !document.is_empty() => document.parse(),
            _ => Ok(Self::default()),
        }
    }
}
