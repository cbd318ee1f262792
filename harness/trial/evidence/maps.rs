//! `maps.diff`. It holds no address, and anonymous memory is left out: both differ between any two launches.

use super::view::{View, unified_diff};
use latchrig_reader::Role;
use latchrig_reader::target::Region;
use std::collections::BTreeSet;

/// Above this many, anonymous mappings are no longer an allocator's noise.
const MANY_ANONYMOUS: usize = 1000;

pub fn maps_diff(before: &View, after: &View) -> String {
    unified_diff([before, after], lines, 2)
}

/// Mappings that could pass for Python come in address order, since that decides which one a careless reader takes.
/// Other files come by name, a line each, since where the loader puts them varies.
fn lines(view: &View) -> Vec<String> {
    let mut lines = Vec::new();
    let mut others = BTreeSet::new();
    let mut anonymous = 0;
    for region in &view.regions {
        let holder = view.candidates.iter().find(|candidate| {
            (candidate.region.start..candidate.end).contains(&region.start)
                && candidate.region.file_id == region.file_id
        });
        match holder {
            _ if region.file_id == 0 || region.path.starts_with("/dev/zero") => anonymous += 1,
            Some(candidate) => {
                let place = view.place(region.start);
                let note =
                    if place.is_empty() { candidate.role.to_string() } else { format!("{}, {place}", candidate.role) };
                let note = if candidate.role == Role::Live && place.is_empty() {
                    String::new()
                } else {
                    format!("  <- {note}")
                };
                lines.push(format!("{}  {}{note}", extent(region), view.steady_path(region)));
            }
            None => _ = others.insert(view.steady_path(region)),
        }
    }
    lines.push("other files:".into());
    lines.extend(others.iter().map(|path| format!("  {path}")));
    if anonymous > MANY_ANONYMOUS {
        lines.push(format!("more than {MANY_ANONYMOUS} anonymous mappings"));
    }
    lines
}

fn extent(region: &Region) -> String {
    let pages = region.end.saturating_sub(region.start) / 4096;
    format!(
        "{}  offset {:#09x}  {:>11}",
        region.permissions(),
        region.offset,
        latchrig_base::text::count(pages, "page")
    )
}
