//! A target that runs under debugpy, and what the transcript of its sessions shows.
//!
//! The client is `fixtures/subjects/debugpy_client.py`: like every subject it is a process of its own, and in Python a
//! bundle's `repro.py` can run it.

use latchrig_base::values::word;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

pub const CLIENT: &str = "subjects/debugpy_client.py";
pub const TRANSCRIPT: &str = "dap.jsonl";
pub const PACKAGE: &str = "debugpy";
const MAX_TRANSCRIPT: u64 = 8 << 20;

/// How the client behaves as it launches a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Debugger {
    pub children: Children,
    pub announced_by: Announcement,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Children {
    #[default]
    Attach,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Announcement {
    /// debugpy's own `debugpyAttach`.
    #[default]
    Event,
    /// The protocol's `startDebugging`.
    Request,
}

impl Debugger {
    /// What the client takes between the trial's folder and the target's command.
    pub fn options(self) -> [String; 2] {
        [word(&self.children), word(&self.announced_by)]
    }
}

/// Empty if no client has run in that trial's folder.
pub fn transcript(folder: &Path) -> String {
    let mut bytes = Vec::new();
    let _ =
        std::fs::File::open(folder.join(TRANSCRIPT)).and_then(|file| file.take(MAX_TRANSCRIPT).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A line for each child that was announced, and for which the client opened no session.
pub fn neglected(transcript: &str) -> Vec<String> {
    let mut waiting = BTreeMap::new();
    for entry in transcript.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let received = &entry["received"];
        let sent = &entry["sent"];
        let child = |configuration: &Value| configuration["subProcessId"].as_u64();
        if received["event"] == "debugpyAttach" {
            waiting.extend(child(&received["body"]).map(|pid| (pid, "a `debugpyAttach` event")));
        } else if received["command"] == "startDebugging" {
            waiting
                .extend(child(&received["arguments"]["configuration"]).map(|pid| (pid, "a `startDebugging` request")));
        } else if let Some(pid) = child(&sent["arguments"]).filter(|_| sent["command"] == "attach") {
            waiting.remove(&pid);
        }
    }
    waiting.iter().map(|(pid, how)| format!("nobody attached to child process {pid}, which {how} announced")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_child_without_a_session_is_neglected() {
        let transcript = r#"{"received": {"event": "debugpyAttach", "body": {"subProcessId": 11}}}
            {"received": {"command": "startDebugging", "arguments": {"configuration": {"subProcessId": 12}}}}
            {"sent": {"command": "startDebugging", "success": true}}
            [1, "cut short
            {"sent": {"command": "attach", "arguments": {"subProcessId": 11}}}"#;
        let line = "nobody attached to child process 12, which a `startDebugging` request announced";
        assert_eq!(super::neglected(transcript), [line]);
    }
}
