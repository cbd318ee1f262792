//! A picture of the address space, low addresses on top. It is not to scale: one page beside terabytes would vanish.

use crate::evidence::View;
use crate::report::markup;
use crate::text::count;
use latchrig_reader::{Candidate, Role};
use std::path::Path;

const MAX_CANDIDATES: usize = 24;
const CANDIDATE_HEIGHT: usize = 46;
const GAP_HEIGHT: usize = 22;

pub fn render(snapshot: &Path) -> Option<String> {
    let view = View::of(&*latchrig_reader::target::open(snapshot).ok()?, "").ok()?;
    let (mut shapes, mut top, mut passed) = (String::new(), 0, 0);
    for candidate in view.candidates.iter().take(MAX_CANDIDATES).map(Some).chain([None]) {
        let next = candidate.map_or(u64::MAX, |candidate| candidate.region.start);
        let others = view.regions.iter().filter(|region| (passed..next).contains(&region.start)).count();
        if others > 0 {
            let label = count(others as u64, "other mapping");
            shapes += &format!(
                "<g class=\"gap\" transform=\"translate(0 {top})\"><rect x=\"150\" width=\"90\" height=\"{GAP_HEIGHT}\"/><text x=\"255\" y=\"16\">{label}</text></g>"
            );
            top += GAP_HEIGHT;
        }
        if let Some(candidate) = candidate {
            shapes += &block(candidate, top);
            (top, passed) = (top + CANDIDATE_HEIGHT, candidate.end);
        }
    }
    Some(format!(
        "<h3>Address space</h3><svg role=\"img\" aria-label=\"the mappings in address order\" viewBox=\"0 -2 800 {}\">{shapes}</svg>",
        top + 4
    ))
}

fn block(candidate: &Candidate, top: usize) -> String {
    let (role, start) = (candidate.role, candidate.region.start);
    let word = if role == Role::Fragment { "stray".into() } else { role.to_string() };
    let (name, evidence) = (markup(candidate.region.file_name()), markup(&candidate.evidence));
    format!(
        "<g class=\"{role}\" transform=\"translate(0 {top})\"><text x=\"140\" y=\"14\" text-anchor=\"end\">{start:#x}</text>\
         <rect x=\"150\" width=\"90\" height=\"{CANDIDATE_HEIGHT}\"/><text class=\"role\" x=\"195\" y=\"28\">{word}</text>\
         <text class=\"name\" x=\"255\" y=\"19\">{name}</text><text x=\"255\" y=\"37\">{evidence}</text></g>"
    )
}
