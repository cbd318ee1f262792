//! What a reproducer does about what its bundle does not hold as it was: secrets, rewritten inputs, and files left out.

use super::process::Start;
use super::python;
use crate::trial::project::Project;
use latchrig_base::redaction::placeholder;
use std::path::Path;

/// The statements that put the secrets back into a file of the script's folder. The script then asks for `variables`.
pub fn fill_in<'a>(start: &mut Start, path: &Path, variables: impl IntoIterator<Item = &'a String>) -> String {
    let mut statements = String::new();
    for variable in variables {
        start.secrets.insert(variable.clone());
        let placeholder = python::string(&placeholder(variable));
        let value = format!("os.fsencode(os.environ[{}])", python::string(variable));
        statements += &format!("source = {}\n", in_folder(path));
        statements += &format!("source.write_bytes(source.read_bytes().replace(b{placeholder}, {value}))\n");
    }
    statements
}

/// The statements that complete a fresh copy of the project. Each launch then gets its inputs as they were read.
pub fn complete_copy(start: &mut Start, project: &Project) -> String {
    let secrets = project.record.secrets.iter();
    let mut statements: String = secrets.map(|(path, variables)| fill_in(start, path, variables)).collect();
    if project.kept_inputs().next().is_some() {
        let inputs = python::list(project.kept_inputs().map(|path| in_folder(path)));
        statements += &format!("inputs = {{path: path.read_bytes() for path in {inputs}}}\n");
        start.setup += "for path, contents in inputs.items():  # The program rewrites them.\n";
        start.setup += "    path.write_bytes(contents)\n";
    }
    statements
}

/// The statement that lists, as `missing`, what the failing launch used and the folder lacks. Without those, a launch
/// that does not fail shows nothing.
pub fn list_missing(project: &Project, runs_in_original: bool) -> String {
    let record = &project.record;
    if record.left_out.is_empty() {
        return String::new();
    }
    let paths = record.left_out.iter().map(|one| &one.path);
    let rewritten = paths.clone().filter(|path| record.rewritten.contains(Path::new(path)));
    let [all, rewritten] = [Vec::from_iter(paths), Vec::from_iter(rewritten)]
        .map(|paths| python::list(paths.into_iter().map(|path| python::string(path))));
    match &record.root {
        Some(root) if runs_in_original => {
            format!("missing = {rewritten} if folder == {} else {all}\n", python::string(&root.to_string_lossy()))
        }
        _ => format!("missing = {all}\n"),
    }
}

fn in_folder(path: &Path) -> String {
    format!("pathlib.Path(folder, {})", python::string(&path.to_string_lossy()))
}
