//! Reducing the files that are not Python: JSON by its members, and other text by its lines.

use super::candidate::{Candidate, Place};
use super::reducer::{Reducer, prune};
use latchrig_base::error::Result;
use serde_json::Value;
use std::path::Path;

/// The attempts that may fail, for one file in one round. Data that is needed whole
/// would otherwise cost two launches for each of its lines.
const MAX_ATTEMPTS: u32 = 100;
const MAX_GROUPS: usize = 256;

/// The reduction of one file.
struct DataFile {
    place: Place,
    how: String,
    attempts_left: u32,
}

impl DataFile {
    /// Like [`prune`], until the attempts are used up. Of a long list it removes groups, and the next round goes on.
    fn prune<T: Clone>(&mut self, items: Vec<T>, mut holds: impl FnMut(&mut Self, &[T]) -> Result<bool>) -> Result<()> {
        let groups: Vec<_> = items.chunks(items.len().div_ceil(MAX_GROUPS).max(1)).collect();
        prune(groups, |kept| if self.attempts_left == 0 { Ok(false) } else { holds(self, &kept.concat()) }).map(drop)
    }
}

impl Reducer<'_> {
    pub fn reduce_data(&mut self, path: &Path) -> Result<()> {
        let how = format!("removed a part of {}", path.display());
        let mut file = DataFile { place: Place::File(path.into()), how, attempts_left: MAX_ATTEMPTS };
        let contents = self.best.code(&file.place).to_vec();
        if let Ok(mut document @ (Value::Array(_) | Value::Object(_))) = serde_json::from_slice(&contents) {
            self.reduce_json(&mut file, &mut document, "")
        } else if Candidate::is_text(&contents) {
            let lines: Vec<_> = contents.split_inclusive(|&byte| byte == b'\n').collect();
            file.prune(lines, |file, kept| self.attempt_data(file, kept.concat()))
        } else {
            Ok(())
        }
    }

    fn attempt_data(&mut self, file: &mut DataFile, contents: Vec<u8>) -> Result<bool> {
        let is_taken = self.attempt(self.best.with_code(&file.place, contents), &file.how)?;
        file.attempts_left -= u32::from(!is_taken);
        Ok(is_taken)
    }

    /// Removes members of the array or object at a JSON pointer, and then members of those that stay.
    fn reduce_json(&mut self, file: &mut DataFile, document: &mut Value, pointer: &str) -> Result<()> {
        let Some(value) = document.pointer(pointer).filter(|_| file.attempts_left > 0) else { return Ok(()) };
        let is_array = value.is_array();
        file.prune(members(value), |file, kept| {
            let mut smaller = document.clone();
            if let Some(value) = smaller.pointer_mut(pointer) {
                let kept = kept.iter().cloned();
                *value = if is_array { kept.map(|(_, member)| member).collect() } else { kept.collect() };
            }
            let is_taken = self.attempt_data(file, format!("{smaller}\n").into_bytes())?;
            if is_taken {
                *document = smaller;
            }
            Ok(is_taken)
        })?;
        for (key, _) in document.pointer(pointer).map(members).unwrap_or_default() {
            let inner = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
            self.reduce_json(file, document, &inner)?;
        }
        Ok(())
    }
}

/// Each with its key or its index.
fn members(value: &Value) -> Vec<(String, Value)> {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item.clone())).collect()
        }
        Value::Object(entries) => entries.clone().into_iter().collect(),
        _ => Vec::new(),
    }
}
