//! What a reproducer compares of the target's stacks and the tool's, and how a recorded difference shows in that.

use super::python;
use crate::trial::model::Frame;
use std::collections::HashMap;
use std::path::Path;

/// One part of a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Function,
    File,
    Line,
}

/// The items that the script counts on both sides. Those that the tool lacks are `missing`, and its others `extra`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compared {
    /// This field of each frame of any thread.
    Field(Field),
    /// Each thread's functions, leaf first.
    Stacks,
    /// Each thread's id, with its functions.
    Threads,
}

impl Field {
    pub fn name(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::File => "file",
            Self::Line => "line",
        }
    }

    /// An expression for a tool's `value`, cut down as the true one is. Tools may qualify a name and shorten a path.
    pub fn shortened(self, value: &str) -> String {
        match self {
            Self::Function => format!("{value}.rpartition(\".\")[2]"),
            Self::File => format!("os.path.basename({value})"),
            Self::Line => format!("str({value})"),
        }
    }

    pub fn of(self, frame: &Frame) -> String {
        let file = Path::new(frame.file.as_deref().unwrap_or_default());
        match self {
            Self::Function => frame.function.rsplit('.').next().unwrap_or_default().to_owned(),
            Self::File => file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            Self::Line => frame.line.unwrap_or(0).to_string(),
        }
    }

    /// The frames whose value is left over when each of `others` takes one away.
    pub fn surplus<'a>(self, frames: &'a [Frame], others: &[Frame]) -> Vec<&'a Frame> {
        let mut counts = HashMap::<String, isize>::new();
        for other in others {
            *counts.entry(self.of(other)).or_default() += 1;
        }
        let is_left_over = |frame: &&Frame| {
            let count = counts.entry(self.of(frame)).or_default();
            *count -= 1;
            *count < 0
        };
        frames.iter().filter(is_left_over).collect()
    }

    /// A literal for the value of the first frame that the script's target has too.
    pub fn witness(self, frames: &[&Frame]) -> Option<String> {
        frames.iter().find(|frame| !is_of_the_rig(frame)).map(|frame| python::string(&self.of(frame)))
    }
}

impl Compared {
    /// An expression, for the target's `park`, that lists the true line of each frame.
    pub const TRUE_LINES: &str =
        "[str(frame.f_lineno) for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)]";

    /// The statements with which the target's `park` lists the true items in `truth`.
    pub fn statements_for_truth(self) -> String {
        const FRAMES: &str = "for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)";
        const STACK: &str = "tuple(frame.f_code.co_name for frame, _ in traceback.walk_stack(top))";
        match self {
            Self::Field(Field::Function) => format!("truth = [frame.f_code.co_name {FRAMES}]"),
            Self::Field(Field::File) => format!(
                "paths = [frame.f_code.co_filename {FRAMES}]\n\
                 truth = [os.path.basename(path).encode(errors=\"backslashreplace\").decode() for path in paths]"
            ),
            Self::Field(Field::Line) => format!("truth = {}", Self::TRUE_LINES),
            Self::Stacks => format!("truth = [{STACK} for top in sys._current_frames().values()]"),
            Self::Threads => format!(
                "import threading\n\
                 native_ids = {{one.ident: one.native_id for one in threading.enumerate()}}\n\
                 tids = {{top: native_ids.get(ident) for ident, top in sys._current_frames().items()}}\n\
                 tids[sys._getframe()] = _thread.get_native_id()  # Python's record of this thread may be stale.\n\
                 truth = [(str(tid), {STACK}) for top, tid in tids.items() if tid]"
            ),
        }
    }
}

/// The script's checkpoints have other frames than the target's, and its rig is in another file.
pub fn is_of_the_rig(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(|file| file.contains("latchrig_target/"))
}

/// What to compare, and the condition under which `got` differs from `expected` as it did.
///
/// Where threads move, the two sides always differ a little, so only a missing function or file of the program counts.
pub fn difference(expected: &[Frame], got: &[Frame], threads_move: bool) -> Option<(Compared, String)> {
    let functions = |frames: &[Frame]| Vec::from_iter(frames.iter().map(|frame| Field::Function.of(frame)));
    for field in [Field::Function, Field::File, Field::Line] {
        let missing = field.surplus(expected, got);
        let extra = field.surplus(got, expected);
        let shows = match (field.witness(&missing), field.witness(&extra)) {
            _ if missing.is_empty() && extra.is_empty() && functions(expected) != functions(got) && !threads_move => {
                return Some((
                    Compared::Stacks,
                    "any(sorted(stack) in map(sorted, extra) for stack in missing)".into(),
                ));
            }
            _ if missing.is_empty() && extra.is_empty() => continue,
            _ if threads_move && (field == Field::Line || missing.is_empty()) => break,
            // The script's lines have other numbers.
            _ if field == Field::Line => "missing and extra".to_owned(),
            _ if got.is_empty() && expected.iter().any(|frame| frame.function == "park") => {
                "\"park\" in missing".into()
            }
            (Some(value), _) => format!("{value} in missing"),
            (None, Some(value)) if missing.is_empty() => format!("{value} in extra"),
            _ if threads_move => break,
            _ if missing.is_empty() => "extra and not missing".into(),
            _ if extra.is_empty() => "missing and not extra".into(),
            _ => "missing and extra".into(),
        };
        return Some((Compared::Field(field), shows));
    }
    None
}

/// A name from a stack that the script's target will have too, and that is in no sample at all.
pub fn unsampled_word(expected: &[Frame], reported: &[&Frame]) -> Option<String> {
    let is_a_step = |frame: &Frame| frame.file.as_deref().is_some_and(|file| file.contains("latchrig_target/steps/"));
    let is_shared = |frame: &Frame, field| !is_of_the_rig(frame) || (field == Field::Function && is_a_step(frame));
    let pairs = expected.iter().flat_map(|frame| [(frame, Field::Function), (frame, Field::File)]);
    let mut words =
        pairs.filter(|&(frame, field)| is_shared(frame, field)).map(|(frame, field)| (field, field.of(frame)));
    words.find(|(field, word)| reported.iter().all(|frame| field.of(frame) != *word)).map(|(_, word)| word)
}
