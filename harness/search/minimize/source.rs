//! Source as a tree of statements. The target's own `ast` makes the tree, in `fixtures/minimize/parse.py`.
//!
//! Lines are bytes in the file's own encoding, so a tree is written out without knowing which that is.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Statement {
    /// One for a simple statement. An `else` or a decorator is another clause of the same statement.
    pub clauses: Vec<Clause>,
    /// The line less one of the names that it imports, or less one of the statements that `;` joins in it.
    pub shorter: Vec<Vec<u8>>,
    /// The variables that a simple statement mentions.
    pub names: Vec<String>,
    /// The expression of a `return`.
    pub returned: Option<Vec<u8>>,
    pub import: Option<Import>,
    /// The name of the function that it defines.
    pub function: Option<String>,
    /// The name of the class that it defines.
    pub class: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Clause {
    /// A logical line, without its indentation.
    pub line: Vec<u8>,
    /// `None` if no indented block follows.
    pub body: Option<Vec<Statement>>,
    /// Whether the statement may be valid without it.
    pub optional: bool,
}

/// An absolute import from one module.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Import {
    pub module: String,
    pub source: String,
}

impl Statement {
    pub fn simple(line: impl Into<Vec<u8>>) -> Self {
        Self { clauses: vec![Clause { line: line.into(), ..Clause::default() }], ..Self::default() }
    }

    pub fn is_test(&self) -> bool {
        self.function.as_ref().is_some_and(|name| name.starts_with("test"))
    }

    /// For a message.
    pub fn first_line(&self) -> String {
        let line = self.clauses.first().map(|clause| String::from_utf8_lossy(&clause.line)).unwrap_or_default();
        line.lines().next().unwrap_or_default().to_owned()
    }
}

/// For data, and for source that does not parse: each line stands alone.
pub fn lines(text: &[u8]) -> Vec<Statement> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines.map(|line| Statement::simple(line.strip_suffix(b"\n").unwrap_or(line))).collect()
}

pub fn render(block: &[Statement]) -> Vec<u8> {
    let mut text = Vec::new();
    write_block(block, 0, &mut text);
    text
}

fn write_block(block: &[Statement], depth: usize, text: &mut Vec<u8>) {
    for Clause { line, body, .. } in block.iter().flat_map(|statement| &statement.clauses) {
        text.extend(b"    ".repeat(depth));
        text.extend(line);
        text.push(b'\n');
        match body.as_deref() {
            Some([]) => write_block(&[Statement::simple("pass")], depth + 1, text),
            Some(body) => write_block(body, depth + 1, text),
            None => {}
        }
    }
}

/// The block that a list of statement and clause numbers leads to.
pub fn block_at<'a>(root: &'a mut Vec<Statement>, path: &[(usize, usize)]) -> Option<&'a mut Vec<Statement>> {
    path.iter()
        .try_fold(root, |block, &(statement, clause)| block.get_mut(statement)?.clauses.get_mut(clause)?.body.as_mut())
}
