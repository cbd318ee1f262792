//! The profile format of pprof. The rule `thread` is matched against each label of a sample, as `key=value`.

use super::listing::{Tally, samples_per};
use super::rules::Rules;
use crate::trial::model::{Frame, Stacks};
use crate::trial::subject::pprof::{Label, Profile};
use flate2::read::MultiGzDecoder;
use prost::Message;
use std::collections::HashMap;
use std::io::Read;

/// Once unpacked. A message of two bytes takes some fifty in memory.
const MAX_BYTES: u64 = 16 << 20;
/// Of the names in all frames together. Many lines may name one long text.
const MAX_TEXT: usize = 256 << 20;
/// A label that gives a thread's id is short.
const MAX_LABEL: usize = 256;
/// Of one stack.
const MAX_FRAMES: usize = 1 << 20;

pub(super) fn stacks(rules: &Rules, output: &[u8], rate: u64) -> Result<Stacks, String> {
    let profile = unpack(output)?;
    let (frames, locations) = frames_of(&profile)?;
    let mut tally = Tally::new(rules, frames);
    // A profile may have a time beside its counts, or nothing else.
    let units: Vec<_> = profile.sample_type.iter().map(|kind| string(&profile, kind.unit)).collect();
    let column = units.iter().position(|&unit| unit == "count").unwrap_or(0);
    let scale = samples_per(units.get(column).unwrap_or(&""), rate);
    for sample in &profile.sample {
        let mut stack = Vec::new();
        for id in &sample.location_id {
            stack.extend(locations.get(id).ok_or("a sample names a location that is not in its table")?.clone());
            if stack.len() > MAX_FRAMES {
                return Err(format!("a stack has more than {MAX_FRAMES} frames"));
            }
        }
        stack.reverse();
        let tid = sample.label.iter().find_map(|label| rules.heading(&spelt(&profile, label)?)?.tid);
        tally.add(tid, stack, sample.value.get(column).map_or(0.0, |&value| value as f64 * scale))?;
    }
    Ok(tally.finish())
}

fn unpack(output: &[u8]) -> Result<Profile, String> {
    let mut bytes = Vec::new();
    let unpacked = MultiGzDecoder::new(output).take(MAX_BYTES + 1).read_to_end(&mut bytes);
    if unpacked.map_err(|error| format!("it is not compressed with gzip, as a pprof file is: {error}"))? as u64
        > MAX_BYTES
    {
        return Err("it unpacks to more than 16 MiB".into());
    }
    Profile::decode(&bytes[..]).map_err(|error| format!("it is no pprof profile: {error}"))
}

/// The frames of each location, by its id. They are innermost first.
type Locations = HashMap<u64, std::ops::Range<usize>>;

fn frames_of(profile: &Profile) -> Result<(Vec<Frame>, Locations), String> {
    let functions: HashMap<_, _> = profile.function.iter().map(|function| (function.id, function)).collect();
    let mut frames = Vec::new();
    let mut locations = HashMap::new();
    let mut text_len = 0;
    for location in &profile.location {
        let first = frames.len();
        for line in &location.line {
            let function =
                functions.get(&line.function_id).ok_or("a line names a function that is not in its table")?;
            let name = string(profile, function.name);
            let file = string(profile, function.filename);
            text_len += name.len() + file.len();
            if text_len > MAX_TEXT {
                return Err("its names come to more than 256 MiB".into());
            }
            frames.push(Frame {
                function: name.into(),
                qualname: None,
                file: Some(file.into()),
                line: Some(line.line),
            });
        }
        locations.insert(location.id, first..frames.len());
    }
    Ok((frames, locations))
}

fn string(profile: &Profile, index: i64) -> &str {
    usize::try_from(index).ok().and_then(|index| profile.string_table.get(index)).map_or("", String::as_str)
}

fn spelt(profile: &Profile, label: &Label) -> Option<String> {
    let key = string(profile, label.key);
    let text = string(profile, label.text);
    (key.len() + text.len() <= MAX_LABEL)
        .then(|| if label.text == 0 { format!("{key}={}", label.number) } else { format!("{key}={text}") })
}
