//! Reads a tool's output. A decoder is data, so a manifest can describe a new format, and `repro.py` can use it too.

use super::{Frame, Stack};
use crate::text::{suggestion, without_colours};
use crate::values::{Pattern, is_default};
use regex::Captures;
use schemars::JsonSchema;
use serde::de::{Deserializer, Error as _, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const COLLAPSED_FRAME: &str = r"^(?P<function>.*?) \((?P<file>.*?)(?::(?P<line>-?\d+))?\)$";
const COLLAPSED_THREAD: &str = r#"^process \d+(?::".*")?;"#;

/// What kind of answer a subject gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Stacks,
    Tasks,
    /// It makes the target run a script, and its output does not matter.
    Script,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Syntax {
    #[default]
    Json,
    Text,
    Collapsed,
    Tasks,
    Script,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    format: Syntax,
    /// The line that starts a thread, or what a collapsed line has before its frames. It may have `tid` and `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<Pattern>,
    /// Has the group `function`, and may have `file` and `line`.
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<Pattern>,
    /// Has the group `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<Pattern>,
    /// Functions that the tool is documented to add, such as `<GC>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    ignore: Option<Pattern>,
    /// Collapsed stacks always are.
    #[serde(default, skip_serializing_if = "is_default")]
    root_first: bool,
    /// Each collapsed line is one sample, whatever number it ends in.
    #[serde(default, skip_serializing_if = "is_default")]
    sample_per_line: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    keys: Keys,
}

/// Where JSON keeps each thing, as names joined by dots. Empty `threads` is the document itself; anything else that
/// is empty is not given.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct Keys {
    threads: String,
    tid: String,
    name: String,
    frames: String,
    function: String,
    qualname: String,
    file: String,
    line: String,
}

impl Default for Keys {
    fn default() -> Self {
        let [threads, tid, name, frames, function, qualname, file, line] =
            ["threads", "tid", "name", "frames", "function", "qualname", "file", "line"].map(String::from);
        Self { threads, tid, name, frames, function, qualname, file, line }
    }
}

/// The default reads the format of `latchrig dump --json`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Decoder(Rules);

impl Decoder {
    pub(super) fn collapsed() -> Self {
        let (frame, thread) = (COLLAPSED_FRAME.parse().ok(), COLLAPSED_THREAD.parse().ok());
        Self(Rules { format: Syntax::Collapsed, frame, thread, ..Rules::default() })
    }

    fn named(name: &str) -> Result<Self, String> {
        match name {
            "latchrig-json" => return Ok(Self::default()),
            "collapsed" => return Ok(Self::collapsed()),
            "script" => return Ok(Self(Rules { format: Syntax::Script, ..Rules::default() })),
            _ => {}
        }
        let manifests = super::built_in().map_err(|error| error.message)?;
        let mut names = vec!["latchrig-json", "collapsed", "script"];
        names.extend(manifests.iter().map(|manifest| manifest.name.0.as_str()));
        let unknown = || format!("`{name}` is not a known output; help: {}", suggestion(name, &names));
        manifests
            .iter()
            .find(|manifest| manifest.name.0 == name)
            .map(|manifest| manifest.output.clone())
            .ok_or_else(unknown)
    }

    fn checked(rules: Rules) -> Result<Self, String> {
        let (key, pattern, group) = match rules.format {
            Syntax::Text | Syntax::Collapsed => ("frame", &rules.frame, "function"),
            Syntax::Tasks => ("task", &rules.task, "name"),
            Syntax::Json | Syntax::Script => return Ok(Self(rules)),
        };
        let help = format!("help: give `{key}` a regular expression with the group (?P<{group}>...)");
        match pattern {
            None => Err(format!("`{key}` is missing; {help}")),
            Some(pattern) if !has_group(pattern, group) => Err(format!("`{key}` has no group `{group}`; {help}")),
            Some(_) => Ok(Self(rules)),
        }
    }

    pub fn shape(&self) -> Shape {
        match self.0.format {
            Syntax::Json | Syntax::Text | Syntax::Collapsed => Shape::Stacks,
            Syntax::Tasks => Shape::Tasks,
            Syntax::Script => Shape::Script,
        }
    }

    pub fn tasks(&self, output: &str) -> Vec<String> {
        let task = |line| group(&self.0.task.as_ref()?.0.captures(line)?, "name");
        without_colours(output).lines().filter_map(task).collect()
    }

    /// Threads without frames are left out: tools differ on whether to list them.
    pub fn stacks(&self, output: &str) -> Result<Vec<Stack>, String> {
        let rules = &self.0;
        let mut stacks = match rules.format {
            _ if output.trim().is_empty() => Vec::new(),
            Syntax::Json => rules.keys.stacks(output)?,
            Syntax::Collapsed => output.lines().filter_map(|line| rules.collapsed_line(line)).collect(),
            _ => rules.text(&without_colours(output)),
        };
        for stack in &mut stacks {
            stack
                .frames
                .retain(|frame| !rules.ignore.as_ref().is_some_and(|ignore| ignore.0.is_match(&frame.function)));
            if rules.root_first || rules.format == Syntax::Collapsed {
                stack.frames.reverse();
            }
        }
        stacks.retain(|stack| !stack.frames.is_empty() && stack.count > 0);
        Ok(stacks)
    }
}

fn has_group(pattern: &Pattern, group: &str) -> bool {
    pattern.0.capture_names().any(|name| name == Some(group))
}

fn group(captures: &Captures, name: &str) -> Option<String> {
    captures.name(name).map(|found| found.as_str().to_owned())
}

impl Rules {
    fn thread(&self, text: &str) -> Option<Stack> {
        let found = self.thread.as_ref()?.0.captures(text)?;
        let tid = group(&found, "tid").and_then(|tid| tid.parse().ok());
        Some(Stack { tid, name: group(&found, "name"), frames: Vec::new(), count: 1 })
    }

    fn frame(&self, text: &str) -> Option<Frame> {
        let pattern = self.frame.as_ref()?;
        let found = pattern.0.captures(text)?;
        Some(Frame {
            function: group(&found, "function")?,
            qualname: None,
            file: group(&found, "file"),
            line: group(&found, "line").and_then(|line| line.parse().ok()),
            speaks_of_line: has_group(pattern, "line"),
        })
    }

    fn text(&self, output: &str) -> Vec<Stack> {
        let mut stacks = vec![Stack { count: 1, ..Stack::default() }];
        for line in output.lines() {
            match (self.thread(line), stacks.last_mut()) {
                (None, Some(stack)) => stack.frames.extend(self.frame(line)),
                (thread, _) => stacks.extend(thread),
            }
        }
        stacks
    }

    fn collapsed_line(&self, line: &str) -> Option<Stack> {
        let (parts, weight) = line.rsplit_once(' ').filter(|_| !line.starts_with('#'))?;
        let weight = weight.parse().ok()?;
        let heading = self.thread.as_ref().and_then(|thread| thread.0.find(parts)).map_or(0, |found| found.end());
        // What cannot be read as a frame must not vanish from the answer.
        let frame = |part: &str| self.frame(part).unwrap_or(Frame { function: part.into(), ..Frame::default() });
        let frames = parts[heading..].split(';').filter(|part| !part.is_empty()).map(frame).collect();
        Some(Stack {
            frames,
            count: if self.sample_per_line { 1 } else { weight },
            ..self.thread(parts).unwrap_or_default()
        })
    }
}

fn at<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(value, |inner, key| &inner[key])
}

impl Keys {
    fn stacks(&self, output: &str) -> Result<Vec<Stack>, String> {
        let document: Value = serde_json::from_str(output).map_err(|error| format!("it is not JSON: {error}"))?;
        let threads = if self.threads.is_empty() { &document } else { at(&document, &self.threads) };
        let threads =
            threads.as_array().ok_or_else(|| format!("it has no list of threads under `{}`", self.threads))?;
        let text = |value: &Value, path: &str| at(value, path).as_str().map(String::from);
        let needed = |frame: &Value, path: &str| text(frame, path).ok_or_else(|| format!("a frame has no `{path}`"));
        let frame = |frame: &Value| {
            Ok(Frame {
                function: needed(frame, &self.function)?,
                qualname: text(frame, &self.qualname),
                file: (!self.file.is_empty()).then(|| needed(frame, &self.file)).transpose()?,
                line: at(frame, &self.line).as_i64(),
                speaks_of_line: !self.line.is_empty(),
            })
        };
        let stack = |thread: &Value| {
            let frames =
                at(thread, &self.frames).as_array().ok_or_else(|| format!("a thread has no `{}`", self.frames))?;
            let frames = frames.iter().map(frame).collect::<Result<_, String>>()?;
            Ok(Stack { tid: at(thread, &self.tid).as_u64(), name: text(thread, &self.name), frames, count: 1 })
        };
        threads.iter().map(stack).collect()
    }
}

impl<'de> Deserialize<'de> for Decoder {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrRules;
        impl<'de> Visitor<'de> for NameOrRules {
            type Value = Decoder;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("the name of an output, or `format:` with its rules")
            }

            fn visit_str<E: serde::de::Error>(self, name: &str) -> Result<Decoder, E> {
                Decoder::named(name).map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Decoder, A::Error> {
                Decoder::checked(Rules::deserialize(MapAccessDeserializer::new(map))?).map_err(A::Error::custom)
            }
        }
        deserializer.deserialize_any(NameOrRules)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use rstest::rstest;

    #[rstest]
    #[case(
        "latchrig-json",
        r#"{"threads":[{"tid":7,"frames":[{"function":"f","file":"a.py","line":2},
        {"function":"<module>","file":"a.py","line":5}]},{"frames":[]}]}"#
    )]
    #[case(
        "py-spy",
        r#"[{"os_thread_id":7,"frames":[{"name":"f","filename":"a.py","line":2},
        {"name":"<module>","filename":"a.py","line":5}]}]"#
    )]
    #[case(
        "pystack",
        "Traceback for thread 7 (python) [] (most recent call last):\n    (Python) File \"a.py\", \
        line 5, in <module>\n        f()\n    (Python) File \"a.py\", line 2, in f\n        pass\n"
    )]
    fn each_format_gives_the_same_stack(#[case] name: &str, #[case] output: &str) {
        let stacks = Decoder::named(name).unwrap().stacks(output).unwrap();
        let frames: Vec<_> = stacks[0].frames.iter().map(Frame::to_string).collect();
        assert_eq!(
            (stacks.len(), stacks[0].tid, frames.join(" ")),
            (1, Some(7), "f (a.py:2) <module> (a.py:5)".into())
        );
    }

    #[test]
    fn a_collapsed_part_that_is_no_frame_stays_in_the_stack() {
        let stacks = Decoder::collapsed().stacks("process 4:\"sh -c a;b\";process (a (1).py:9);??? 12\n").unwrap();
        let frames: Vec<_> = stacks[0].frames.iter().map(Frame::to_string).collect();
        assert_eq!((stacks[0].count, frames.join(" ")), (12, "??? () process (a (1).py:9)".into()));
    }

    #[test]
    fn no_output_makes_a_decoder_panic() {
        let manifests = crate::subject::built_in().unwrap();
        let decoders =
            manifests.iter().flat_map(|one| [Some(&one.output), one.sample.as_ref().map(|sample| &sample.output)]);
        let decoders: Vec<_> = decoders.flatten().collect();
        let piece =
            r#"\[|\]|\{|\}|"threads":|"frames":|;| |\n|\x1b\[|:|-?[0-9]{1,22}|\(|\)|é|T0:|tid:|  File "|", line "#;
        proptest!(crate::tests::seeded(), |(pieces in prop::collection::vec(piece, 0..30))| {
            for decoder in &decoders {
                let stacks = decoder.stacks(&pieces.concat()).unwrap_or_default();
                prop_assert!(stacks.iter().all(|stack| !stack.frames.is_empty()));
            }
        });
    }
}
