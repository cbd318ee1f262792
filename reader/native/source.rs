//! From addresses to source: the file and line of each, and the calls that were inlined there.

use super::debug_info::{DebugInfo, Reference, covered};
use super::rules::Bytes;
use super::symbols::{MAX_NAME_BYTES, demangle};
use gimli::{AttributeValue, DebuggingInformationEntry, EntriesTreeNode, UnitRef};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// How deeply namespaces, functions, blocks and inlined calls may nest.
const MAX_NESTING: u32 = 128;
const MAX_CALLS_AN_ADDRESS: usize = 64;

/// One call, as the debug information has it.
#[derive(Default)]
pub(super) struct SourceCall {
    pub function: Option<String>,
    pub line: SourceLine,
}

#[derive(Clone, Default)]
pub(super) struct SourceLine {
    pub file: Option<String>,
    pub number: Option<u32>,
}

/// A function that covers an address.
#[derive(Clone)]
struct Scope {
    function: Option<Reference>,
    /// Where it is called, if it is inlined.
    call: SourceLine,
}

/// For each of the sorted `addresses`, its calls, innermost first. There are none where the file does not cover it.
pub(super) fn calls_at(debug: &mut DebugInfo, addresses: &[u64]) -> Vec<Vec<SourceCall>> {
    let mut by_unit: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (index, unit) in debug.units_of(addresses).into_iter().enumerate() {
        if let Some(unit) = unit {
            by_unit.entry(unit).or_default().push(index);
        }
    }
    let mut calls: Vec<Vec<SourceCall>> = addresses.iter().map(|_| Vec::new()).collect();
    for (unit, indices) in by_unit {
        let wanted: Vec<u64> = indices.iter().map(|&index| addresses[index]).collect();
        let found = debug.with_unit(unit, |unit| Some((scopes(unit, &wanted)?, lines(unit, &wanted))));
        let Some((scopes, lines)) = found else { continue };
        for ((index, scopes), line) in indices.into_iter().zip(scopes).zip(lines) {
            calls[index] = named_calls(debug, scopes, line);
        }
    }
    calls
}

/// The innermost function is at `line`, and each other one is where it calls the next.
fn named_calls(debug: &mut DebugInfo, scopes: Vec<Scope>, mut line: SourceLine) -> Vec<SourceCall> {
    if scopes.is_empty() {
        return vec![SourceCall { function: None, line }];
    }
    let mut calls = Vec::new();
    for scope in scopes.into_iter().rev() {
        let name = scope.function.and_then(|function| debug.function_name(function));
        calls.push(SourceCall { function: name.map(|name| demangle(&name)), line });
        line = scope.call;
    }
    calls
}

/// For each address, the function that holds it and then those inlined there, outermost first.
fn scopes(unit: UnitRef<Bytes>, addresses: &[u64]) -> Option<Vec<Vec<Scope>>> {
    let mut search = ScopeSearch { unit, addresses, scopes: vec![Vec::new(); addresses.len()] };
    search.visit_children(unit.entries_tree(None).ok()?.root().ok()?, 0).ok()?;
    Some(search.scopes)
}

struct ScopeSearch<'a, 'data> {
    unit: UnitRef<'a, Bytes<'data>>,
    addresses: &'a [u64],
    scopes: Vec<Vec<Scope>>,
}

impl<'data> ScopeSearch<'_, 'data> {
    /// It enters only the functions that cover an address, which is what makes it quick.
    fn visit_children(&mut self, node: EntriesTreeNode<Bytes<'data>>, depth: u32) -> gimli::Result<()> {
        let mut children = node.children();
        while let Some(child) = children.next()? {
            let is_entered = match child.entry().tag() {
                gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine => self.note(child.entry())?,
                gimli::DW_TAG_lexical_block
                | gimli::DW_TAG_namespace
                | gimli::DW_TAG_module
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type => true,
                _ => false,
            };
            if is_entered && depth < MAX_NESTING {
                self.visit_children(child, depth + 1)?;
            }
        }
        Ok(())
    }

    /// Returns whether this function covers any of the addresses.
    fn note(&mut self, entry: &DebuggingInformationEntry<Bytes<'data>>) -> gimli::Result<bool> {
        let mut ranges = self.unit.die_ranges(entry)?;
        let mut indices = Vec::new();
        while let Some(range) = ranges.next()? {
            indices.extend(covered(self.addresses, range));
        }
        if indices.is_empty() {
            return Ok(false);
        }
        indices.sort_unstable();
        indices.dedup();
        let file = match entry.attr_value(gimli::DW_AT_call_file) {
            Some(AttributeValue::FileIndex(index)) => file_path(self.unit, index),
            _ => None,
        };
        let number = entry.attr_value(gimli::DW_AT_call_line).and_then(|line| line_number(line.udata_value()?));
        let function = Reference::new(&self.unit, AttributeValue::UnitRef(entry.offset()));
        for index in indices {
            let scopes = &mut self.scopes[index];
            // Aliases of one function each have an entry of their own.
            if entry.tag() == gimli::DW_TAG_subprogram {
                scopes.clear();
            }
            if scopes.len() < MAX_CALLS_AN_ADDRESS {
                scopes.push(Scope { function, call: SourceLine { file: file.clone(), number } });
            }
        }
        Ok(true)
    }
}

/// Runs the unit's line program until it has passed every address. A row holds until the next one.
fn lines(unit: UnitRef<Bytes>, addresses: &[u64]) -> Vec<SourceLine> {
    let mut lines = vec![SourceLine::default(); addresses.len()];
    let Some(program) = unit.line_program.clone() else { return lines };
    let mut rows = program.rows();
    let mut previous: Option<gimli::LineRow> = None;
    let mut is_discarded = false;
    let mut left = addresses.len();
    // The first address that the sequence has not passed.
    let mut next = 0;
    while let (Ok(Some((_, &row))), 1..) = (rows.next_row(), left) {
        match previous {
            None => {
                is_discarded = row.address() == 0;
                next = addresses.partition_point(|&address| address < row.address());
            }
            Some(previous) => {
                while !is_discarded && addresses.get(next).is_some_and(|&address| address < row.address()) {
                    let number = previous.line().and_then(|line| line_number(line.get()));
                    lines[next] = SourceLine { file: file_path(unit, previous.file_index()), number };
                    next += 1;
                    left = left.saturating_sub(1);
                }
            }
        }
        previous = (!row.end_sequence()).then_some(row);
    }
    lines
}

/// 0 stands for code that belongs to no line.
fn line_number(line: u64) -> Option<u32> {
    u32::try_from(line).ok().filter(|&line| line > 0)
}

/// A file's name is relative to its folder, and that to where the compiler ran.
fn file_path(unit: UnitRef<Bytes>, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let folder = folder.and_then(|folder| unit.attr_string(folder).ok());
    let parts = unit.comp_dir.into_iter().chain(folder).chain([unit.attr_string(file.path_name()).ok()?]);
    let path: PathBuf = parts.map(|part| part.to_string_lossy().into_owned()).collect();
    let path = path.to_str()?;
    Some(path[..path.floor_char_boundary(MAX_NAME_BYTES)].to_owned())
}
