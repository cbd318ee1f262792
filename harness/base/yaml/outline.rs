//! Where each value and each comment of a YAML text is, in bytes.

use serde_saphyr::granit_parser::{Event, Parser, StructureStyle};
use std::ops::Range;

pub struct Outline {
    pub root: Node,
    /// Each starts at its `#`, and ends before its line break.
    pub comments: Vec<Range<usize>>,
}

pub struct Node {
    /// Empty for a value that is left out, as in `key:`.
    pub range: Range<usize>,
    pub kind: Kind,
    /// Whether it is written in brackets or braces.
    pub is_flow: bool,
    /// A list's items, or a mapping's keys and values in turn.
    pub children: Vec<Node>,
}

#[derive(PartialEq)]
pub enum Kind {
    Scalar(String),
    Alias,
    List,
    Mapping,
}

impl Node {
    /// The position of a key among `children`. Its value is the next child.
    pub fn position_of(&self, key: &str) -> Option<usize> {
        let is_key = |&index: &usize| matches!(&self.children[index].kind, Kind::Scalar(text) if text == key);
        (0..self.children.len()).step_by(2).find(is_key).filter(|_| self.kind == Kind::Mapping)
    }
}

impl Outline {
    /// `None` if the text is not YAML.
    pub fn of(text: &str) -> Option<Self> {
        let mut scalars = Vec::new();
        // The collections that have begun and not ended, inside one that stands for the whole text.
        let mut open = vec![Node { range: 0..0, kind: Kind::List, is_flow: false, children: Vec::new() }];
        // Where the last value or bracket ended. The parser puts a block's end at whatever follows it.
        let mut written_end = 0;
        for parsed in Parser::new_from_str(text) {
            let (event, span) = parsed.ok()?;
            let range = span.byte_range()?;
            let trimmed = range.start..range.start + text.get(range.clone())?.trim_end().len();
            let node = |range, kind, is_flow| Node { range, kind, is_flow, children: Vec::new() };
            let finished = match event {
                Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } => {
                    let kind = if matches!(event, Event::SequenceStart { .. }) { Kind::List } else { Kind::Mapping };
                    open.push(node(range, kind, style == StructureStyle::Flow));
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let mut collection = open.pop()?;
                    collection.range.end = if collection.is_flow { range.start + 1 } else { written_end };
                    collection
                }
                Event::Scalar { value, .. } if is_left_out(text, &trimmed) => {
                    let after_colon = written_end + text[written_end..].find(':').map_or(0, |colon| colon + 1);
                    node(after_colon..after_colon, Kind::Scalar(value.into_owned()), false)
                }
                Event::Scalar { value, .. } => {
                    scalars.push(trimmed.clone());
                    node(trimmed, Kind::Scalar(value.into_owned()), false)
                }
                Event::Alias { .. } => node(trimmed, Kind::Alias, false),
                _ => continue,
            };
            written_end = finished.range.end;
            open.last_mut()?.children.push(finished);
        }
        Some(Self { root: open.pop()?.children.pop()?, comments: comments_outside(text, &scalars) })
    }
}

/// The parser gives a missing value no width, or the place of the punctuation beside it.
fn is_left_out(text: &str, range: &Range<usize>) -> bool {
    matches!(&text[range.clone()], "" | ":" | "," | "}")
}

/// Outside a scalar, a `#` starts a comment. The scalars are in the order of the text.
fn comments_outside(text: &str, scalars: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut comments: Vec<Range<usize>> = Vec::new();
    for (start, _) in text.match_indices('#') {
        let next_scalar = scalars.get(scalars.partition_point(|scalar| scalar.end <= start));
        if [next_scalar, comments.last()].into_iter().flatten().any(|range| range.contains(&start)) {
            continue;
        }
        let line = text[start..].split(['\n', '\r']).next().unwrap_or_default();
        comments.push(start..start + line.trim_end().len());
    }
    comments
}
