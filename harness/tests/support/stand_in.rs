//! Subjects that misbehave on purpose.

use super::{Sandbox, python};

impl Sandbox {
    /// Writes `tool/tool.yaml`, for a sampler with one of the faults in `fixtures/stand_in_sampler.py`.
    pub fn stand_in_sampler(&self, fault: &str) -> &Self {
        let manifest = serde_json::json!({
            "name": "tool",
            "command": ["{latchrig}", "dump", "--json", "{pid}"],
            "sample": {
                "command": [python(), "stand_in_sampler.py", fault, "{latchrig}", "{rate}", "{file}", "{pid}"],
                "ready": "sampling process",
                "errors": r"(?P<good>\d+) samples?, (?P<failed>\d+) dropped",
            },
        });
        self.write("tool/stand_in_sampler.py", include_str!("../fixtures/stand_in_sampler.py"));
        self.write("tool/tool.yaml", manifest.to_string())
    }

    /// Writes `tool/tool.yaml`, for a subject with one of the faults in `fixtures/stand_in.py`.
    pub fn stand_in(&self, fault: &str) -> &Self {
        let timeout = if fault == "hangs" { "2s" } else { "60s" };
        let command = serde_json::json!([python(), "stand_in.py", fault, super::LATCHRIG, "{pid}"]);
        self.write("tool/stand_in.py", include_str!("../fixtures/stand_in.py"));
        self.write(
            "tool/tool.yaml",
            format!("name: tool\ncommand: {command}\noutput: latchrig-json\ntimeout: {timeout}\n"),
        )
    }
}
