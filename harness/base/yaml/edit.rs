//! Changes a YAML text in place, so that its comments, layout and line endings stay as the author wrote them.
//!
//! An edit gives `None` where it does not understand the layout. It knows nothing of anchors, so a caller must read
//! the result back before storing it.

use super::outline::{Kind, Node, Outline};
use super::write::to_string;
use serde_json::Value;
use std::ops::Range;

/// One part of the path from the top of a document to a value.
#[derive(Clone, Copy)]
pub enum Segment<'a> {
    Key(&'a str),
    Item(usize),
}

pub struct Editor {
    text: String,
    outline: Outline,
    newline: &'static str,
}

/// A part of the text, and what takes its place.
type Splice = (Range<usize>, String);

impl Editor {
    pub fn new(text: String) -> Option<Self> {
        let newline = ["\r\n", "\r"].into_iter().find(|ending| text.contains(ending)).unwrap_or("\n");
        Some(Self { outline: Outline::of(&text)?, text, newline })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn comments(&self) -> Vec<&str> {
        self.outline.comments.iter().map(|range| &self.text[range.clone()]).collect()
    }

    /// Gives a key of a mapping this value. A new key goes last.
    pub fn set(&mut self, mapping: &[Segment], key: &str, value: &Value) -> Option<()> {
        let node = self.find(mapping).filter(|node| node.kind == Kind::Mapping)?;
        let splices = match node.position_of(key) {
            Some(position) => self.replace_value(node, position, value)?,
            None if node.is_flow => self.add_to_flow(node, &[format!("{}: {value}", Value::from(key))]),
            None => {
                let pair = to_string(&serde_json::json!({ key: value })).ok()?;
                vec![self.lines_after(node.range.end, self.column(node.children.first()?.range.start), &pair)]
            }
        };
        self.apply(splices)
    }

    /// Adds items to the list that a key of a mapping holds. The list, and the key, are made if they are missing.
    pub fn append(&mut self, mapping: &[Segment], key: &str, items: &[Value]) -> Option<()> {
        if items.is_empty() {
            return Some(());
        }
        let parent = self.find(mapping)?;
        let list = parent.position_of(key).map(|position| &parent.children[position + 1]);
        let splices = match list {
            Some(list) if list.kind == Kind::Alias => return None,
            Some(list) if list.is_flow && (!list.children.is_empty() || self.spans_lines(&list.range)) => {
                self.add_to_flow(list, &Vec::from_iter(items.iter().map(Value::to_string)))
            }
            Some(list) if !list.children.is_empty() => {
                let column = self.column(self.dash_of(list, 0)?);
                vec![self.lines_after(list.range.end, column, &to_string(&items).ok()?)]
            }
            _ => return self.set(mapping, key, &Value::from(items)),
        };
        self.apply(splices)
    }

    /// Removes an item of a list, or a key of a mapping. The comments on its lines stay.
    pub fn remove(&mut self, path: &[Segment]) -> Option<()> {
        let (last, parents) = path.split_last()?;
        let parent = self.find(parents)?;
        let mut range = match *last {
            Segment::Item(index) if parent.is_flow => parent.children.get(index)?.range.clone(),
            Segment::Item(index) => self.dash_of(parent, index)?..parent.children.get(index)?.range.end,
            Segment::Key(key) => {
                let position = parent.position_of(key)?;
                parent.children[position].range.start..parent.children[position + 1].range.end
            }
        };
        let mut splices = Vec::new();
        if parent.is_flow {
            match self.comma_after(range.end) {
                Some(comma) => range.end = comma + 1,
                // JSON allows no comma after the last item, so the one before this item goes too.
                None => {
                    let previous = parent.children.iter().rfind(|child| child.range.end <= range.start);
                    let comma = previous.and_then(|previous| self.comma_after(previous.range.end));
                    splices.extend(comma.map(|comma| (comma..comma + 1, String::new())));
                }
            }
        }
        splices.push(self.erase(range));
        self.apply(splices)
    }

    fn find(&self, path: &[Segment]) -> Option<&Node> {
        path.iter().try_fold(&self.outline.root, |node, segment| match *segment {
            Segment::Key(key) => node.children.get(node.position_of(key)? + 1),
            Segment::Item(index) => node.children.get(index),
        })
    }

    /// The splices must be in the order of the text.
    fn apply(&mut self, splices: Vec<Splice>) -> Option<()> {
        for (range, replacement) in splices.into_iter().rev() {
            self.text.replace_range(range, &replacement.replace('\n', self.newline));
        }
        self.outline = Outline::of(&self.text)?;
        Some(())
    }

    /// Replaces all from a key's colon to the end of its value, which takes a `|` or a tag along.
    fn replace_value(&self, mapping: &Node, position: usize, value: &Value) -> Option<Vec<Splice>> {
        let key = &mapping.children[position].range;
        let start = self.next_symbol(key.end).filter(|&colon| self.text[colon..].starts_with(':'))? + 1;
        let old = start..mapping.children[position + 1].range.end.max(start);
        let column = self.column(key.start);
        let comments: String =
            self.comments_within(&old).map(|comment| format!("  {comment}\n{:column$}", "")).collect();
        let block = to_string(value).ok()?;
        if mapping.is_flow {
            Some(vec![(old, format!("{comments} {value}"))])
        } else if value.is_array() || value.is_object() {
            let lines = self.lines_after(old.end, column + 2, &block);
            Some(vec![(old, comments.trim_end().to_owned()), lines])
        } else {
            let scalar = if block.lines().count() == 1 { block.trim_end().to_owned() } else { value.to_string() };
            Some(vec![(old, format!(" {scalar}{}", comments.trim_end()))])
        }
    }

    /// Adds items or pairs between brackets: each on a line of its own if the closing bracket has one.
    fn add_to_flow(&self, collection: &Node, additions: &[String]) -> Vec<Splice> {
        let bracket = collection.range.end - 1;
        let last_end = collection.children.last().map(|last| last.range.end);
        if !self.starts_its_line(bracket) {
            let place = last_end.unwrap_or(bracket);
            let comma = if last_end.is_some() { ", " } else { "" };
            return vec![(place..place, format!("{comma}{}", additions.join(", ")))];
        }
        let lacks_comma = last_end.filter(|&end| self.comma_after(end).is_none());
        let mut splices = Vec::from_iter(lacks_comma.map(|end| (end..end, ",".to_owned())));
        let first = collection.children.first().map(|first| first.range.start);
        let column = first
            .filter(|&first| self.starts_its_line(first))
            .map_or(self.column(bracket) + 2, |first| self.column(first));
        let lines: Vec<_> = additions.iter().map(|addition| format!("{:column$}{addition}", "")).collect();
        let place = self.line_start(bracket);
        splices.push((place..place, lines.join(",\n") + "\n"));
        splices
    }

    /// Inserts indented lines below the line that holds `position`, and below any deeper comments that follow it.
    fn lines_after(&self, position: usize, column: usize, lines: &str) -> Splice {
        let mut place = self.line_end(position);
        for comment in &self.outline.comments {
            let is_next = comment.start > place && self.line_start(comment.start) == place + self.newline.len();
            if is_next && self.starts_its_line(comment.start) && self.column(comment.start) > column {
                place = self.line_end(comment.start);
            }
        }
        (place..place, lines.lines().map(|line| format!("\n{:column$}{line}", "")).collect())
    }

    /// Takes out a part of the text but for its comments, and its lines too if nothing else is on them.
    fn erase(&self, range: Range<usize>) -> Splice {
        let column = self.column(range.start);
        let comments: String =
            self.comments_within(&range).map(|comment| format!("{comment}\n{:column$}", "")).collect();
        let line_end = self.line_end(range.end);
        let rest = self.text[range.end..line_end].trim_start();
        if !rest.is_empty() {
            (range.start..line_end - rest.len(), comments)
        } else if !comments.is_empty() || !self.starts_its_line(range.start) {
            (range.start..line_end, comments.trim_end().to_owned())
        } else {
            let line_break = if self.text[line_end..].starts_with("\r\n") { 2 } else { 1 };
            (self.line_start(range.start)..(line_end + line_break).min(self.text.len()), String::new())
        }
    }

    fn comments_within(&self, range: &Range<usize>) -> impl Iterator<Item = &str> {
        let inside = self.outline.comments.iter().filter(|comment| range.contains(&comment.start));
        inside.map(|comment| &self.text[comment.clone()])
    }

    /// The first position from `start` that is neither blank nor in a comment.
    fn next_symbol(&self, start: usize) -> Option<usize> {
        let mut position = start;
        loop {
            position += self.text[position..].find(|character: char| !character.is_whitespace())?;
            if !self.text[position..].starts_with('#') {
                return Some(position);
            }
            position = self.line_end(position);
        }
    }

    fn comma_after(&self, position: usize) -> Option<usize> {
        self.next_symbol(position).filter(|&next| self.text[next..].starts_with(','))
    }

    /// The `-` that starts an item of a block list.
    fn dash_of(&self, list: &Node, index: usize) -> Option<usize> {
        let start = match index.checked_sub(1) {
            Some(previous) => list.children.get(previous)?.range.end,
            None => self.line_start(list.range.start),
        };
        self.next_symbol(start).filter(|&dash| self.text[dash..].starts_with('-'))
    }

    fn line_start(&self, position: usize) -> usize {
        self.text[..position].rfind(['\n', '\r']).map_or(0, |line_break| line_break + 1)
    }

    fn line_end(&self, position: usize) -> usize {
        self.text[position..].find(['\n', '\r']).map_or(self.text.len(), |length| position + length)
    }

    fn column(&self, position: usize) -> usize {
        self.text[self.line_start(position)..position].chars().count()
    }

    fn starts_its_line(&self, position: usize) -> bool {
        self.text[self.line_start(position)..position].trim().is_empty()
    }

    fn spans_lines(&self, range: &Range<usize>) -> bool {
        self.line_end(range.start) < range.end
    }
}

#[cfg(test)]
mod tests {
    use super::Segment::{Item, Key};
    use super::*;
    use proptest::prelude::*;
    use rstest::rstest;
    use serde_json::json;

    fn edited(text: &str, edit: impl FnOnce(&mut Editor) -> Option<()>) -> String {
        let mut editor = Editor::new(text.into()).unwrap();
        edit(&mut editor).unwrap();
        editor.text
    }

    #[rstest]
    #[case("l:\n  - a: é # x\nv: 1\n", "l:\n  - a: é # x\n  - b: 2\nv: 1\n")]
    #[case("l:\n- a: 1\n  # x\n# y\n...\n", "l:\n- a: 1\n  # x\n- b: 2\n# y\n...\n")]
    #[case("l:\r\n  -\r\n    a: 1\r\n", "l:\r\n  -\r\n    a: 1\r\n  - b: 2\r\n")]
    #[case("l:\n  - a: |\n      # text\n\nv: 1", "l:\n  - a: |\n      # text\n  - b: 2\n\nv: 1")]
    #[case("l: # x\nv: 1\n", "l: # x\n  - b: 2\nv: 1\n")]
    #[case("l:", "l:\n  - b: 2")]
    #[case("l: [] # x\n", "l: # x\n  - b: 2\n")]
    #[case("l: ~\n", "l:\n  - b: 2\n")]
    #[case("v: 1\n", "v: 1\nl:\n  - b: 2\n")]
    #[case("l: [{a: 1}] # x\n", "l: [{a: 1}, {\"b\":2}] # x\n")]
    #[case("l: [\n  {a: 1} # x\n]\n", "l: [\n  {a: 1}, # x\n  {\"b\":2}\n]\n")]
    #[case("{\"v\": 1}", "{\"v\": 1, \"l\": [{\"b\":2}]}")]
    fn an_item_is_added_in_the_layout_that_is_there(#[case] before: &str, #[case] after: &str) {
        assert_eq!(edited(before, |editor| editor.append(&[], "l", &[json!({"b": 2})])), after);
    }

    #[rstest]
    #[case("l:\n  - a\n  - b: 1\n    c: 2\n  - d\n", "l:\n  - a\n  - d\n")]
    #[case("l:\n- a\n# x\n-\n  b: 1 # y\n  c: '#' # z\n", "l:\n- a\n# x\n# y\n# z\n")]
    #[case("l:\r\n  - a\r\n  - b\r\nv: 1\r\n", "l:\r\n  - a\r\nv: 1\r\n")]
    #[case("l: [a, b, c]\n", "l: [a, c]\n")]
    #[case("l: [\n  a, # x\n  {b: 1}\n]\n", "l: [\n  a # x\n]\n")]
    fn an_item_is_removed_and_its_comments_stay(#[case] before: &str, #[case] after: &str) {
        assert_eq!(edited(before, |editor| editor.remove(&[Key("l"), Item(1)])), after);
    }

    #[rstest]
    #[case("- m: old # x\n  n: 1\n", "- m: \"a: b\" # x\n  n: 1\n")]
    #[case("- m: 'old'   # x\n", "- m: \"a: b\"   # x\n")]
    #[case("- m: >- # x\n    old\n    text\n  n: 1\n", "- m: \"a: b\"  # x\n  n: 1\n")]
    #[case("- n: 1 # x\n- o: 2\n", "- n: 1 # x\n  m: \"a: b\"\n- o: 2\n")]
    #[case("- {m: old, n: 1}\n", "- {m: \"a: b\", n: 1}\n")]
    fn a_value_is_set_where_it_stands(#[case] before: &str, #[case] after: &str) {
        assert_eq!(edited(before, |editor| editor.set(&[Item(0)], "m", &json!("a: b"))), after);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]
        #[test]
        fn any_series_of_edits_gives_the_right_values_and_loses_no_comment(
            layout in prop::sample::select(vec![
                "l: # a\n  - m: x # b\n  # c\n  - m: 'y' # d\nv: 1 # e\n",
                "v: 1\nl:\n- m: \"x\" # a\n-   # b\n  m: | # c\n    y\n...\n",
                "l: # a\r\n    - {m: x} # b\r\n    - {m: 'y', # c\r\n       k: 1}",
                "l: [ # a\n  {m: x}, # b\n  {m: 'y'} # c\n]\n",
                "{\"l\": [{\"m\": \"x\"}, {\"m\": \"y\"}]}",
            ]),
            edits in prop::collection::vec((0..4, 0..2_usize, "[a-c#:' é-]{0,4}"), 1..8),
        ) {
            let read = |text: &str| serde_saphyr::from_str::<Value>(text).unwrap()["l"].as_array().cloned().unwrap_or_default();
            let mut editor = Editor::new(layout.into()).unwrap();
            let comments = editor.comments().concat();
            let mut items = read(layout);
            for (kind, index, text) in edits {
                if kind == 0 || index >= items.len() {
                    items.push(json!({"m": text}));
                    editor.append(&[], "l", &items[items.len() - 1..]).unwrap();
                } else if kind == 1 {
                    items.remove(index);
                    editor.remove(&[Key("l"), Item(index)]).unwrap();
                } else {
                    let key = if kind == 2 { "m" } else { "other" };
                    items[index][key] = json!(text);
                    editor.set(&[Key("l"), Item(index)], key, &json!(text)).unwrap();
                }
                prop_assert_eq!(&read(editor.text()), &items, "{}", editor.text());
                prop_assert_eq!(&editor.comments().concat(), &comments, "{}", editor.text());
            }
        }
    }
}
