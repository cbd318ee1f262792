//! Reads a tool's output. A decoder is data, so a manifest can describe a new format.

use crate::model::{Answer, Fields, Frame, Stack, Stacks, Unmatched};
use crate::text::{suggestion, without_colours};
use crate::values::{Pattern, is_default};
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::de::{Deserializer, Error as _, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::LazyLock;

const COLLAPSED_FRAME: &str = r"^(?P<function>.*?) \((?P<file>.*?)(?::(?P<line>-?\d+))?\)$";
const COLLAPSED_THREAD: &str = r#"^process \d+(?::".*")?;"#;
/// The function that ends an incomplete stack in latchrig's own formats.
const CUT_MARKER: &str = "<cut>";

/// A Python file with a line's number, in any of the ways that tools write them.
static LOOKS_LIKE_A_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\.pyw?|<string>|<frozen [\w.]+>)["']?(:\w*:?|\(|,? line | L|#L?)\d"#).expect("the pattern is fixed")
});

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
    /// Functions that the tool adds to say that a stack is incomplete. Such a stack counts as a failed read.
    #[serde(skip_serializing_if = "Option::is_none")]
    cut: Option<Pattern>,
    /// Lines that are no frames even if they look like one, such as lines of source code.
    #[serde(skip_serializing_if = "Option::is_none")]
    skip: Option<Pattern>,
    /// Whether the leaf comes last. In collapsed stacks it always does.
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

    pub fn decode(&self, output: &str) -> Answer {
        let rules = &self.0;
        match self.shape() {
            Shape::Script => Answer::Script(output.into()),
            Shape::Tasks => {
                let task = |line| group(&rules.task.as_ref()?.0.captures(line)?, "name");
                Answer::Tasks(without_colours(output).lines().filter_map(task).collect())
            }
            Shape::Stacks => rules.stacks(output).map_or_else(Answer::Unreadable, Answer::Stacks),
        }
    }
}

fn has_group(pattern: &Pattern, group: &str) -> bool {
    pattern.0.capture_names().any(|name| name == Some(group))
}

fn group(captures: &Captures, name: &str) -> Option<String> {
    captures.name(name).map(|found| found.as_str().to_owned())
}

fn is_match(pattern: &Option<Pattern>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.0.is_match(text))
}

fn note_unmatched(unmatched: &mut Option<Unmatched>, text: &str, count: u64) {
    let known = unmatched.get_or_insert_with(|| Unmatched { text: text.into(), count: 0 });
    known.count = known.count.saturating_add(count);
}

impl Rules {
    /// Threads without frames are left out: tools differ on whether to list them.
    fn stacks(&self, output: &str) -> Result<Stacks, String> {
        let mut unmatched = None;
        let mut stacks = match self.format {
            _ if output.trim().is_empty() => Vec::new(),
            Syntax::Json => self.keys.stacks(output)?,
            Syntax::Collapsed => output.lines().filter_map(|line| self.collapsed_line(line, &mut unmatched)).collect(),
            _ => self.text(&without_colours(output), &mut unmatched),
        };
        for stack in &mut stacks {
            stack.is_cut = stack.frames.iter().any(|frame| self.marks_a_cut(&frame.function));
            stack.frames.retain(|frame| !is_match(&self.ignore, &frame.function));
            if self.root_first || self.format == Syntax::Collapsed {
                stack.frames.reverse();
            }
        }
        stacks.retain(|stack| !stack.frames.is_empty() && stack.count > 0);
        Ok(Stacks { stacks, fields: self.fields(), unmatched })
    }

    fn fields(&self) -> Fields {
        if self.format == Syntax::Json {
            let Keys { tid, file, line, .. } = &self.keys;
            return Fields { tid: !tid.is_empty(), file: !file.is_empty(), line: !line.is_empty() };
        }
        let has = |pattern: &Option<Pattern>, name| pattern.as_ref().is_some_and(|pattern| has_group(pattern, name));
        Fields { tid: has(&self.thread, "tid"), file: has(&self.frame, "file"), line: has(&self.frame, "line") }
    }

    fn marks_a_cut(&self, function: &str) -> bool {
        function == CUT_MARKER || is_match(&self.cut, function)
    }

    fn is_stray_frame(&self, line: &str) -> bool {
        !is_match(&self.skip, line) && LOOKS_LIKE_A_FRAME.is_match(line)
    }

    fn thread(&self, text: &str) -> Option<Stack> {
        let found = self.thread.as_ref()?.0.captures(text)?;
        let tid = group(&found, "tid").and_then(|tid| tid.parse().ok());
        Some(Stack { tid, name: group(&found, "name"), count: 1, ..Stack::default() })
    }

    fn frame(&self, text: &str) -> Option<Frame> {
        let found = self.frame.as_ref()?.0.captures(text)?;
        Some(Frame {
            function: group(&found, "function")?,
            qualname: None,
            file: group(&found, "file"),
            line: group(&found, "line").and_then(|line| line.parse().ok()),
        })
    }

    fn text(&self, output: &str, unmatched: &mut Option<Unmatched>) -> Vec<Stack> {
        let mut stacks = Vec::new();
        let mut current = Stack { count: 1, ..Stack::default() };
        for line in output.lines() {
            if let Some(next) = self.thread(line) {
                stacks.push(current);
                current = next;
            } else if let Some(frame) = self.frame(line) {
                current.frames.push(frame);
            } else if self.is_stray_frame(line) {
                note_unmatched(unmatched, line, 1);
            }
        }
        stacks.push(current);
        stacks
    }

    fn collapsed_line(&self, line: &str, unmatched: &mut Option<Unmatched>) -> Option<Stack> {
        if line.starts_with('#') {
            return None;
        }
        let Some((parts, weight)) =
            line.rsplit_once(' ').and_then(|(parts, weight)| Some((parts, weight.parse().ok()?)))
        else {
            if self.is_stray_frame(line) {
                note_unmatched(unmatched, line, 1);
            }
            return None;
        };
        let count = if self.sample_per_line { 1 } else { weight };
        // A line may have a heading and no frame, and the pattern for a heading may include the `;` after it.
        let parts = &format!("{parts};");
        let heading = self.thread.as_ref().and_then(|thread| thread.0.find(parts)).map_or(0, |found| found.end());
        let mut frames = Vec::new();
        let mut stray = None;
        for part in parts[heading..].split(';').filter(|part| !part.is_empty()) {
            let frame = self.frame(part);
            if frame.is_none() && !is_match(&self.ignore, part) && !self.marks_a_cut(part) {
                stray.get_or_insert(part);
            }
            // What cannot be read as a frame must not vanish from the answer.
            frames.push(frame.unwrap_or_else(|| Frame { function: part.into(), ..Frame::default() }));
        }
        if let Some(part) = stray.filter(|_| count > 0) {
            note_unmatched(unmatched, part, count);
        }
        Some(Stack { frames, count, ..self.thread(parts).unwrap_or_default() })
    }
}

/// A JSON number, or a string that holds one.
fn number<T: std::str::FromStr>(value: &Value) -> Option<T> {
    match value {
        Value::String(text) => text.parse().ok(),
        other => other.to_string().parse().ok(),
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
                line: number(at(frame, &self.line)),
            })
        };
        let stack = |thread: &Value| {
            let frames =
                at(thread, &self.frames).as_array().ok_or_else(|| format!("a thread has no `{}`", self.frames))?;
            let frames = frames.iter().map(frame).collect::<Result<_, String>>()?;
            let (tid, name) = (number(at(thread, &self.tid)), text(thread, &self.name));
            Ok(Stack { tid, name, frames, count: 1, is_cut: false })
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

    fn decoded(decoder: &Decoder, output: &str) -> Stacks {
        decoder.0.stacks(output).unwrap()
    }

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
        let stacks = decoded(&Decoder::named(name).unwrap(), output).stacks;
        let frames: Vec<_> = stacks[0].frames.iter().map(Frame::to_string).collect();
        assert_eq!(
            (stacks.len(), stacks[0].tid, frames.join(" ")),
            (1, Some(7), "f (a.py:2) <module> (a.py:5)".into())
        );
    }

    #[test]
    fn a_collapsed_part_that_is_no_frame_stays_in_the_stack() {
        let Stacks { stacks, unmatched, .. } =
            decoded(&Decoder::collapsed(), "process 4:\"sh -c a;b\";process (a (1).py:9);??? 12\n");
        assert_eq!(unmatched, Some(Unmatched { text: "???".into(), count: 12 }));
        let frames: Vec<_> = stacks[0].frames.iter().map(Frame::to_string).collect();
        assert_eq!((stacks[0].count, frames.join(" ")), (12, "??? () process (a (1).py:9)".into()));
    }

    #[rstest]
    #[case("    (Python) File 'a.py', line 2, in f", true)]
    #[case("  f (a.py:2)", true)]
    #[case("<frozen runpy>:88", true)]
    #[case("Process 12: python app.py 8000", false)]
    #[case("        raise Error('a.py:2')", false)]
    fn a_line_that_looks_like_a_frame_is_not_passed_over(#[case] line: &str, #[case] is_reported: bool) {
        let answer = decoded(&Decoder::named("pystack").unwrap(), &format!("Traceback for thread 7\n{line}\n"));
        assert_eq!(answer.unmatched.map(|unmatched| unmatched.text), is_reported.then(|| line.into()));
    }

    #[test]
    fn a_marker_frame_makes_a_stack_incomplete() {
        let answer = decoded(&Decoder::collapsed(), "f (a.py:1);<cut> (latchrig:0) 2\nf (a.py:1) 3\n");
        assert_eq!(answer.stacks.iter().map(|stack| stack.is_cut).collect::<Vec<_>>(), [true, false]);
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
                let stacks = decoder.0.stacks(&pieces.concat()).map(|answer| answer.stacks).unwrap_or_default();
                prop_assert!(stacks.iter().all(|stack| !stack.frames.is_empty()));
            }
        });
    }
}
