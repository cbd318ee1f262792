//! Python source as a tree of statements. It knows strings, brackets and indentation, and no grammar beyond them:
//! so it takes code for any version of Python, and an edit that is not valid is found out by running it.

use std::iter::Peekable;

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// One for a simple statement. An `else` or a decorator is another clause of the same statement.
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    /// A logical line, without its indentation.
    pub line: String,
    /// `None` if no indented block follows.
    pub body: Option<Vec<Statement>>,
}

/// Blocks nest at most 100 deep in Python.
const MAX_DEPTH: usize = 100;

impl Statement {
    pub fn simple(line: impl Into<String>) -> Self {
        Self { clauses: vec![Clause { line: line.into(), body: None }] }
    }

    /// The line of a statement that has no block.
    pub fn as_simple(&self) -> Option<&str> {
        match &self.clauses[..] {
            [Clause { line, body: None }] => Some(line),
            _ => None,
        }
    }
}

/// The bytes that are neither in a string nor in a comment, each with its place and the depth of brackets after it.
fn code_bytes(text: &str) -> Vec<(usize, u8, usize)> {
    let (bytes, mut found, mut at, mut depth) = (text.as_bytes(), Vec::new(), 0, 0_usize);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        found.push((at, byte, depth));
        at = match byte {
            b'#' => bytes[at..].iter().position(|&next| next == b'\n').map_or(bytes.len(), |length| at + length),
            b'\\' => at + 2,
            b'"' | b'\'' => end_of_string(bytes, at),
            _ => at + 1,
        };
    }
    found
}

fn end_of_string(bytes: &[u8], start: usize) -> usize {
    let triple = [bytes[start]; 3];
    let quote = if bytes[start..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
    let mut at = start + quote.len();
    while at < bytes.len() && (quote.len() == 3 || bytes[at] != b'\n') {
        if bytes[at..].starts_with(quote) {
            return at + quote.len();
        }
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    at
}

/// The pieces between the separators that are outside strings, comments and brackets.
pub fn split(text: &str, separator: u8) -> Vec<&str> {
    let cuts = code_bytes(text).into_iter().filter(|&(_, byte, depth)| byte == separator && depth == 0);
    let mut start = 0;
    let piece = |end: usize| &text[std::mem::replace(&mut start, end + 1)..end];
    cuts.map(|(at, ..)| at).chain([text.len()]).map(piece).collect()
}

/// A logical line on one line, without comments. Only for a line that holds no string.
pub fn flattened(line: &str) -> String {
    let lines = line.lines().map(|line| line.split('#').next().unwrap_or_default().trim_end_matches('\\'));
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

pub fn first_word(line: &str) -> &str {
    line.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// Comments on lines of their own are left out, but for those that name the interpreter or the encoding.
pub fn parse(text: &str) -> Vec<Statement> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let lines = split(&text, b'\n').into_iter().enumerate().filter_map(|(number, line)| {
        let code = line.trim_start_matches([' ', '\t', '\x0c']);
        let is_directive = number < 2 && (code.starts_with("#!") || code.contains("coding"));
        let matters = if code.starts_with('#') { is_directive } else { !code.is_empty() };
        matters.then(|| (line.len() - code.len(), code.trim_end()))
    });
    parse_block(&mut lines.peekable(), 0, 0)
}

fn parse_block<'a>(
    lines: &mut Peekable<impl Iterator<Item = (usize, &'a str)>>,
    least_indent: usize,
    depth: usize,
) -> Vec<Statement> {
    let mut block: Vec<Statement> = Vec::new();
    while let Some((indent, line)) = lines.next_if(|&(indent, _)| indent >= least_indent) {
        let opens = depth < MAX_DEPTH && lines.peek().is_some_and(|&(next, _)| next > indent);
        let clause = Clause { line: line.into(), body: opens.then(|| parse_block(lines, indent + 1, depth + 1)) };
        let continues = |last: &Statement| {
            matches!(first_word(line), "elif" | "else" | "except" | "finally")
                || last.clauses.last().is_some_and(|clause| clause.line.starts_with('@'))
        };
        match block.last_mut() {
            Some(last) if continues(last) => last.clauses.push(clause),
            _ => block.push(Statement { clauses: vec![clause] }),
        }
    }
    block
}

pub fn render(block: &[Statement]) -> String {
    let mut text = String::new();
    write_block(block, "", &mut text);
    text
}

fn write_block(block: &[Statement], indent: &str, text: &mut String) {
    for Clause { line, body } in block.iter().flat_map(|statement| &statement.clauses) {
        *text += &format!("{indent}{line}\n");
        match body.as_deref() {
            Some([]) => *text += &format!("{indent}    pass\n"),
            Some(body) => write_block(body, &format!("{indent}    "), text),
            None => {}
        }
    }
}

/// The block that a list of statement and clause numbers leads to.
pub fn block_at<'a>(root: &'a mut Vec<Statement>, path: &[(usize, usize)]) -> Option<&'a mut Vec<Statement>> {
    path.iter()
        .try_fold(root, |block, &(statement, clause)| block.get_mut(statement)?.clauses.get_mut(clause)?.body.as_mut())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use rstest::rstest;

    #[rstest]
    #[case("a = 1\nb = 2  # why\n", 2)]
    #[case("a = '''\n  (\n# x\n'''\nb = \"\\\"(\"\n", 2)]
    #[case("a = [  # it's\n1,\n]\nb = 1 + \\\n  2\n", 2)]
    #[case("@one\n@two\ndef f():\n    s = '''\nx'''\n    return s\nf()\n", 2)]
    #[case("try:\n    a\nexcept E: b\nelse:\n    c\nelsewhere = 1\n", 2)]
    #[case("# coding: latin-1\nx = f\"{d[\"k\"]}\"\n", 2)]
    fn a_statement_is_kept_whole(#[case] text: &str, #[case] statements: usize) {
        assert_eq!((parse(text).len(), &*render(&parse(text))), (statements, text));
    }

    #[test]
    fn layout_and_lone_comments_go() {
        assert_eq!(render(&parse("\u{feff}# a\r\n\r\nif a:\r\n# b\r\n\tb\r\n")), "if a:\n    b\n");
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]
        #[test]
        fn no_text_loses_its_code(text in "[a é:'\"()\\\\\n\t]{0,60}") {
            let letters = |text: &str| text.chars().filter(|c| !c.is_whitespace()).collect::<String>();
            prop_assert_eq!(letters(&render(&parse(&text))), letters(&text));
        }
    }
}
