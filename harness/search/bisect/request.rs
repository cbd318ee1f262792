//! What the user asks of a search over builds.

use super::history::Span;
use super::strategy::Strategy;
use crate::trial::Settings;
use crate::trial::interpreter::Supplier;
use crate::trial::scenario::Scenario;
use std::path::Path;

pub struct Request<'a> {
    pub scenario: Scenario,
    pub span: Span<'a>,
    pub strategy: Strategy,
    /// Only a failure whose signature holds this text counts. Any other says nothing.
    pub matching: Option<&'a str>,
    /// The most launches to spend on the search, in this run.
    pub launches: u64,
    pub settings: Settings,
    pub out: &'a Path,
    pub supplier: &'a Supplier,
    pub note: &'a dyn Fn(&str),
}
