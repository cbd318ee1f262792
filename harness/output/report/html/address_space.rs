//! A picture of the address space, low addresses on top. It is not to scale: one page beside terabytes would vanish.

use crate::trial::evidence::View;
use latchrig_base::text::count;
use latchrig_reader::{Candidate, Role};
use std::path::Path;

const MAX_CANDIDATES: usize = 24;
const CANDIDATE_HEIGHT: usize = 46;
const GAP_HEIGHT: usize = 22;

pub struct AddressSpace {
    pub bands: Vec<Band>,
    pub height: usize,
}

/// One row of the picture.
pub struct Band {
    pub top: usize,
    pub height: usize,
    pub content: Content,
}

pub enum Content {
    /// Mappings that are of no interest, such as `12 other mappings`.
    Gap(String),
    /// A mapping that could pass for Python.
    Candidate(Box<Candidate>),
}

impl AddressSpace {
    pub fn of(snapshot: &Path) -> Option<Self> {
        let view = View::of(&*latchrig_reader::target::open(snapshot).ok()?, "").ok()?;
        let mut picture = Self { bands: Vec::new(), height: 0 };
        let mut passed = 0;
        for candidate in view.candidates.iter().take(MAX_CANDIDATES).map(Some).chain([None]) {
            let next = candidate.map_or(u64::MAX, |candidate| candidate.region.start);
            let others = view.regions.iter().filter(|region| (passed..next).contains(&region.start)).count();
            if others > 0 {
                picture.add(GAP_HEIGHT, Content::Gap(count(others as u64, "other mapping")));
            }
            if let Some(candidate) = candidate {
                picture.add(CANDIDATE_HEIGHT, Content::Candidate(Box::new(candidate.clone())));
                passed = candidate.end;
            }
        }
        Some(picture)
    }

    fn add(&mut self, height: usize, content: Content) {
        self.bands.push(Band { top: self.height, height, content });
        self.height += height;
    }
}

pub fn label(candidate: &Candidate) -> String {
    if candidate.role == Role::Fragment { "stray".into() } else { candidate.role.to_string() }
}
