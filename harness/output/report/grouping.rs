//! Cases arranged in rows and columns.

use crate::output::results::{CaseResult, Results};
use std::collections::HashMap;

/// Items with equal keys together, in the order in which each key first appears.
pub fn grouped<'a, T, K: Eq + std::hash::Hash + Clone>(
    items: impl IntoIterator<Item = &'a T>,
    key: impl Fn(&'a T) -> K,
) -> Vec<(K, Vec<&'a T>)> {
    let mut groups = Vec::<(K, Vec<_>)>::new();
    let mut places = HashMap::new();
    for item in items {
        let place = *places.entry(key(item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

/// An interpreter and a subject.
pub type Column<'a> = (&'a str, &'a str);

pub fn column(case: &CaseResult) -> Column<'_> {
    (&case.python, &case.subject)
}

pub fn columns(results: &Results) -> Vec<Column<'_>> {
    grouped(&results.cases, column).into_iter().map(|(column, _)| column).collect()
}
