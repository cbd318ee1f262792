//! `offsets.diff`: for each candidate, where a reader would look for the runtime, and what it would find there.

use super::view::{View, unified_diff};
use serde::Serialize;

pub fn offsets_diff(before: &View, after: &View) -> String {
    let summary = unified_diff([before, after], candidates, usize::MAX / 4);
    // With no change there are no hunks, and the candidates are worth seeing all the same.
    let same: String = candidates(after).iter().map(|line| format!(" {line}\n")).collect();
    let summary = summary.replace("(no difference)\n", &same);
    let moved = moved(before, after);
    let line = |sign, name: &str, offset: Option<u64>| {
        offset.map(|offset| format!("{sign}{name} = {offset}\n")).unwrap_or_default()
    };
    let lines: String =
        moved.iter().map(|one| line('-', one.name, one.before) + &line('+', one.name, one.after)).collect();
    match moved.len() {
        0 => format!("{summary}\nthe interpreter's {} offsets are the same\n", table(after).len()),
        count => format!("{summary}\n{count} of the interpreter's offsets differ:\n{lines}"),
    }
}

/// An offset that differs, or that only one side has.
#[derive(Serialize)]
pub struct Moved<'a> {
    pub name: &'a str,
    pub before: Option<u64>,
    pub after: Option<u64>,
}

fn table(view: &View) -> &[(String, u64)] {
    view.anchor().map(|anchor| &anchor.offsets[..]).unwrap_or_default()
}

pub fn moved<'a>(before: &'a View, after: &'a View) -> Vec<Moved<'a>> {
    let value = |view, name: &str| table(view).iter().find(|(known, _)| known == name).map(|(_, offset)| *offset);
    let dropped = table(before).iter().filter(|(name, _)| value(after, name).is_none());
    let all = table(after).iter().chain(dropped).map(|(name, _)| Moved {
        name,
        before: value(before, name),
        after: value(after, name),
    });
    all.filter(|one| one.before != one.after).collect()
}

fn candidates(view: &View) -> Vec<String> {
    let mut lines = Vec::new();
    for candidate in &view.candidates {
        let version = candidate.python.map(|version| format!(", Python {version}")).unwrap_or_default();
        let place = Some(view.place(candidate.region.start)).filter(|place| !place.is_empty());
        let place = place.map(|place| format!(", {place}")).unwrap_or_default();
        lines.push(format!("{}: {}{version}{place}", candidate.role, view.steady_path(&candidate.region)));
        lines.push(format!("    because: {}", candidate.evidence));
        if let (Some(runtime), Some(found)) = (candidate.runtime, &candidate.found_there) {
            let offset = runtime.wrapping_sub(candidate.region.start);
            lines.push(format!("    a reader looks at its start + {offset:#x}, and finds {found}"));
        }
    }
    if lines.is_empty() {
        lines.push("no candidate runtime".into());
    }
    lines
}
