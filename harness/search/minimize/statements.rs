//! Reducing source: by statement, by block, and by the parts of a line.

use super::candidate::{Candidate, Place};
use super::reducer::Reducer;
use super::source::{self, Statement};
use latchrig_base::error::Result;
use std::rc::Rc;

/// One block of one piece of source, as the best candidate had it when it was read.
#[derive(Clone)]
pub struct Block {
    place: Place,
    root: Rc<Vec<Statement>>,
    /// The numbers of the statements and clauses that lead to it.
    path: Vec<(usize, usize)>,
    /// A lone `pass` is how an empty block is written, so it is not among them.
    pub statements: Vec<Statement>,
}

impl Block {
    fn new(place: &Place, root: Rc<Vec<Statement>>, path: Vec<(usize, usize)>) -> Self {
        let mut statements = source::block_at(&mut root.to_vec(), &path).map(std::mem::take).unwrap_or_default();
        if !path.is_empty() && source::render(&statements) == b"pass\n" {
            statements.clear();
        }
        Self { place: place.clone(), root, path, statements }
    }

    /// The candidate with other statements in this block.
    pub fn write(&self, candidate: &Candidate, statements: &[Statement]) -> Candidate {
        let mut root = self.root.to_vec();
        if let Some(block) = source::block_at(&mut root, &self.path) {
            *block = statements.to_vec();
        }
        candidate.with_code(&self.place, source::render(&root))
    }

    /// The blocks directly inside it.
    pub fn inner(&self) -> Vec<Self> {
        let block = |path| Self::new(&self.place, self.root.clone(), path);
        self.inner_paths().into_iter().map(block).collect()
    }

    fn inner_paths(&self) -> Vec<Vec<(usize, usize)>> {
        let mut paths = Vec::new();
        for (index, statement) in self.statements.iter().enumerate() {
            let opening = statement.clauses.iter().enumerate().filter(|(_, clause)| clause.body.is_some());
            paths.extend(opening.map(|(clause, _)| [&self.path[..], &[(index, clause)]].concat()));
        }
        paths
    }
}

pub fn replaced<T: Clone>(items: &[T], index: usize, with: &[T]) -> Vec<T> {
    [&items[..index], with, &items[index + 1..]].concat()
}

impl Reducer<'_> {
    /// With no `path`, it is the outermost.
    pub fn block(&mut self, place: &Place, path: &[(usize, usize)]) -> Result<Block> {
        Ok(Block::new(place, self.oracle.parse(self.best.code(place))?, path.to_vec()))
    }

    pub fn reduce_source(&mut self, place: &Place) -> Result<()> {
        self.reduce_block(place, &[])?;
        let top = self.block(place, &[])?;
        self.attempt(top.write(&self.best, &top.statements), "removed comments").map(drop)
    }

    fn reduce_block(&mut self, place: &Place, path: &[(usize, usize)]) -> Result<()> {
        loop {
            let block = self.block(place, path)?;
            let kept = self.prune_list("statements", block.statements.clone(), |base, kept| block.write(base, kept))?;
            if !self.simplify(&block, &kept)? {
                break;
            }
        }
        self.block(place, path)?.inner_paths().iter().rev().try_for_each(|inner| self.reduce_block(place, inner))
    }

    /// Takes the first simpler form of the block that holds.
    fn simplify(&mut self, block: &Block, statements: &[Statement]) -> Result<bool> {
        for (index, statement) in statements.iter().enumerate().rev() {
            let shortened = statement.shorter.iter().map(|line| vec![Statement::simple(line.clone())]);
            let forms = unwrapped(statement).into_iter().chain(shortened);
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

/// The body of each clause by itself, and the statement less one clause. A test stays a test.
fn unwrapped(statement: &Statement) -> Vec<Vec<Statement>> {
    let clauses = &statement.clauses;
    let bodies = clauses.iter().filter(|_| !statement.is_test()).filter_map(|clause| clause.body.clone());
    let without = |index| vec![Statement { clauses: replaced(clauses, index, &[]), ..statement.clone() }];
    bodies.chain((0..clauses.len()).filter(|&index| clauses[index].optional).map(without)).collect()
}

/// The block with a function's body in place of the function and its first use.
fn inlined(statements: &[Statement], index: usize) -> Option<Vec<Statement>> {
    let name = statements[index].function.as_ref()?;
    let call = (index + 1..statements.len()).find(|&later| statements[later].names.contains(name))?;
    let without_return =
        |statement: &Statement| statement.returned.clone().map_or(statement.clone(), Statement::simple);
    let body: Vec<_> = statements[index].clauses.last()?.body.as_ref()?.iter().map(without_return).collect();
    Some(replaced(&replaced(statements, call, &body), index, &[]))
}
