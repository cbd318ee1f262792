//! Reducing Python source: by statement, by block, and by the parts of a line.

use super::candidate::{Candidate, Place};
use super::imports::Import;
use super::search::Search;
use super::source::{self, Statement, first_word};
use crate::error::Result;

/// One block of one piece of source.
#[derive(Clone)]
pub struct Block {
    place: Place,
    path: Vec<(usize, usize)>,
}

impl Block {
    pub fn top(place: &Place) -> Self {
        Self { place: place.clone(), path: Vec::new() }
    }

    /// A lone `pass` is how an empty block is written.
    pub fn read(&self, candidate: &Candidate) -> Vec<Statement> {
        let mut root = source::parse(candidate.code(&self.place));
        let statements = source::block_at(&mut root, &self.path).map(std::mem::take).unwrap_or_default();
        if !self.path.is_empty() && statements == [Statement::simple("pass")] { Vec::new() } else { statements }
    }

    pub fn write(&self, candidate: &Candidate, statements: &[Statement]) -> Candidate {
        let mut root = source::parse(candidate.code(&self.place));
        if let Some(block) = source::block_at(&mut root, &self.path) {
            *block = statements.to_vec();
        }
        candidate.with_code(&self.place, source::render(&root))
    }

    /// The blocks directly inside it.
    pub fn inner(&self, candidate: &Candidate) -> Vec<Self> {
        let mut blocks = Vec::new();
        for (index, statement) in self.read(candidate).iter().enumerate() {
            let opening = statement.clauses.iter().enumerate().filter(|(_, clause)| clause.body.is_some());
            let path = |clause| [&self.path[..], &[(index, clause)]].concat();
            blocks.extend(opening.map(|(clause, _)| Self { place: self.place.clone(), path: path(clause) }));
        }
        blocks
    }
}

pub fn replaced<T: Clone>(items: &[T], index: usize, with: &[T]) -> Vec<T> {
    [&items[..index], with, &items[index + 1..]].concat()
}

impl Search<'_> {
    pub fn reduce_source(&mut self, place: &Place) -> Result<()> {
        let top = Block::top(place);
        self.reduce_block(&top)?;
        self.attempt(top.write(&self.best, &top.read(&self.best)), "removed comments").map(drop)
    }

    fn reduce_block(&mut self, block: &Block) -> Result<()> {
        loop {
            let statements = block.read(&self.best);
            let statements = self.prune_list("statements", statements, |base, fewer| block.write(base, fewer))?;
            if !self.simplify(block, &statements)? {
                break;
            }
        }
        block.inner(&self.best).iter().rev().try_for_each(|inner| self.reduce_block(inner))
    }

    /// Takes the first simpler form of the block that holds.
    fn simplify(&mut self, block: &Block, statements: &[Statement]) -> Result<bool> {
        for index in (0..statements.len()).rev() {
            let forms = unwrapped(&statements[index]).into_iter().chain(shortened(&statements[index]));
            let in_place = forms.map(|form| replaced(statements, index, &form));
            // Such as taking a lock and releasing it, which can only go together.
            let without_pair = statements.get(index + 2..).map(|rest| [&statements[..index], rest].concat());
            for simpler in in_place.chain(inlined(statements, index)).chain(without_pair) {
                if self.attempt(block.write(&self.best, &simpler), "simplified a statement")? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// The body of each clause by itself, and the statement less one clause.
fn unwrapped(statement: &Statement) -> Vec<Vec<Statement>> {
    let clauses = &statement.clauses;
    let bodies = clauses.iter().filter_map(|clause| clause.body.clone());
    let is_optional = |&index: &usize| match &clauses[index].line {
        line if line.starts_with('@') => index + 1 < clauses.len(),
        line => index > 0 && matches!(first_word(line), "elif" | "else" | "except" | "finally"),
    };
    let without = |index| vec![Statement { clauses: replaced(clauses, index, &[]) }];
    bodies.chain((0..clauses.len()).filter(is_optional).map(without)).collect()
}

/// A line less one of the names that it imports, or less one of the statements that `;` joins in it.
fn shortened(statement: &Statement) -> Vec<Vec<Statement>> {
    let Some(line) = statement.as_simple() else { return Vec::new() };
    let (head, parts, joint) = match Import::parse(line) {
        Some(import) => (import.head, import.names, ", "),
        None => (String::new(), source::split(line, b';').iter().map(|part| part.trim().to_owned()).collect(), "; "),
    };
    let without = |index| vec![Statement::simple(head.clone() + &replaced(&parts, index, &[]).join(joint))];
    (0..parts.len()).rev().filter(|_| parts.len() > 1).map(without).collect()
}

/// The block with a function's body in place of the function and its first call.
fn inlined(statements: &[Statement], index: usize) -> Option<Vec<Statement>> {
    let definition = statements[index].clauses.last()?;
    let name = first_word(definition.line.trim_start_matches("async ").strip_prefix("def ")?.trim_start());
    let calls = |line: &str| line.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
    let call = (index + 1..statements.len()).find(|&later| statements[later].as_simple().is_some_and(calls))?;
    let without_return = |statement: &Statement| {
        let value = statement.as_simple().and_then(|line| line.strip_prefix("return "));
        value.map_or(statement.clone(), |value| Statement::simple(value.trim_start()))
    };
    let body: Vec<_> = definition.body.as_ref()?.iter().map(without_return).collect();
    Some(replaced(&replaced(statements, call, &body), index, &[]))
}
