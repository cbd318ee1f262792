//! Subjects that misbehave on purpose.

use super::{Sandbox, python};

impl Sandbox {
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
