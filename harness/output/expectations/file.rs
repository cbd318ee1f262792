//! The contents of an expectations file.

use super::coverage::Coverage;
use super::entry::Entry;
use latchrig_base::error::Result;
use latchrig_base::values::{RevisedFormat, list_or_nothing};
use latchrig_base::yaml::Document;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::Path;

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectations {
    pub(super) version: Option<RevisedFormat>,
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
        Self::load(&Document::read(path)?, true)
    }

    /// An update records what is seen today, and so makes no allowance for what the first release could not see.
    pub(super) fn load(document: &Document, allows_for_first_release: bool) -> Result<Self> {
        let mut file: Self = document.parse()?;
        // It was the only one that did not record which cases ran.
        let is_of_the_first_release = file.version == Some(RevisedFormat::FIRST) && file.ran.is_empty();
        file.entries.iter_mut().for_each(|entry| entry.load(allows_for_first_release && is_of_the_first_release));
        Ok(file)
    }

    /// For an update, which may be the first to write the file.
    pub fn read_or_start(path: &Path) -> Result<Self> {
        match path.exists().then(|| Document::read(path)).transpose()? {
            Some(document) if !document.is_empty() => Self::load(&document, false),
            _ => Ok(Self::default()),
        }
    }
}
