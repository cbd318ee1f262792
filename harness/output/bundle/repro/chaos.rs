//! How a reproducer makes the choices of chaos that its failure was seen with.

use super::process::Start;
use super::python;
use crate::trial::chaos::{CHOICES_VARIABLE, Choices, FOLDER_VARIABLE, HOOK};
use latchrig_inspect::os::placement::Layout;
use std::collections::BTreeMap;

/// Adds the statements to `start`, and to `environment` an expression for each variable.
/// Returns an expression for the folder that must go on `PYTHONPATH`, if one must.
pub fn apply(
    choices: &Choices,
    seed: u64,
    start: &mut Start,
    environment: &mut BTreeMap<String, String>,
) -> Option<String> {
    if !choices.kinds().is_empty() {
        start.notes.insert(python::in_docstring(&format!("It runs with {}.", choices.descriptions().join("; "))));
    }
    if let Some(hash_seed) = choices.hash_seed {
        environment.insert("PYTHONHASHSEED".into(), format!("os.getenv(\"PYTHONHASHSEED\", \"{hash_seed}\")"));
    }
    let mut on_linux = String::new();
    if let Some(cores) = choices.cores {
        on_linux += &format!("    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}])\n");
    }
    if let Some(layout) = choices.layout {
        let name = match layout {
            Layout::Fixed => "ADDR_NO_RANDOMIZE",
            Layout::BottomUp => "ADDR_COMPAT_LAYOUT",
        };
        start.constants.push(format!("{name} = {:#x}", layout.personality()));
        on_linux += &format!("    ctypes.CDLL(None).personality({name})\n");
    }
    if !on_linux.is_empty() {
        start.setup += &format!("if sys.platform == \"linux\":  # The target inherits these settings.\n{on_linux}");
    }
    let words = choices.hook_words()?;
    start.needs_bundle();
    start.constants.push(format!("SEEDS = itertools.count({seed})  # Each decides where a launch is paused."));
    start.setup += "chaos = cleanup.enter_context(tempfile.TemporaryDirectory())\n";
    start.setup += &format!("shutil.copytree(f\"{{HERE}}/{HOOK}\", chaos, dirs_exist_ok=True)\n");
    environment.insert(CHOICES_VARIABLE.into(), format!("f\"seed={{next(SEEDS)}} {words}\""));
    environment.insert(FOLDER_VARIABLE.into(), "chaos".into());
    Some("chaos".into())
}
