//! The file format of the speedscope viewer. The rule `thread` is matched against each profile's name.

use super::listing::{Tally, samples_per};
use super::rules::Rules;
use crate::trial::model::{Frame, Stacks};
use serde::Deserialize;

#[derive(Deserialize)]
struct File {
    shared: Shared,
    profiles: Vec<Profile>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<SharedFrame>,
}

#[derive(Deserialize)]
struct SharedFrame {
    name: String,
    file: Option<String>,
    line: Option<i64>,
}

/// A sampled profile has `samples` and `weights`, and an evented one has `events`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Profile {
    name: String,
    unit: String,
    /// Each is root first.
    samples: Vec<Vec<usize>>,
    weights: Vec<f64>,
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: EventKind,
    frame: usize,
    at: f64,
}

#[derive(Deserialize)]
enum EventKind {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

pub(super) fn stacks(rules: &Rules, output: &str, rate: u64) -> Result<Stacks, String> {
    let file: File = serde_json::from_str(output).map_err(|error| format!("it is no speedscope file: {error}"))?;
    let frame = |SharedFrame { name, file, line }| Frame { function: name, qualname: None, file, line };
    let mut tally = Tally::new(rules, file.shared.frames.into_iter().map(frame).collect());
    for profile in file.profiles {
        let tid = rules.heading(&profile.name).and_then(|heading| heading.tid);
        let scale = samples_per(&profile.unit, rate);
        if profile.samples.len() != profile.weights.len() {
            return Err("a profile does not have one weight for each sample".into());
        }
        for (stack, weight) in profile.samples.into_iter().zip(profile.weights) {
            tally.add(tid, stack, weight * scale)?;
        }
        let mut open = Vec::new();
        for (event, next) in profile.events.iter().zip(profile.events.iter().skip(1)) {
            match event.kind {
                EventKind::Open => open.push(event.frame),
                EventKind::Close => _ = open.pop(),
            }
            if next.at > event.at {
                tally.add(tid, open.clone(), (next.at - event.at) * scale)?;
            }
        }
    }
    Ok(tally.finish())
}
