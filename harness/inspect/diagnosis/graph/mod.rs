//! The wait-for graph of a tree of processes: a node for each thread, task and greenlet, and edges to those that could
//! end its wait. It is a pure function of two looks.

mod edges;
mod knots;
mod nodes;
#[cfg(test)]
mod tests;
mod words;

pub(super) use knots::KnotKind;
pub(super) use nodes::{Activity, Graph, NodeId};
use nodes::{Node, Wakers};
