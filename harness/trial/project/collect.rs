//! Choosing the files that a bundle holds.

use super::files::{File, files_below, is_python, read_start};
use super::mentions::Mentions;
use super::root::{is_watched, root_of};
use super::screening::Screening;
use super::usage::{Attribution, Input, Usage};
use super::{Environment, LeftOut, Project, Record};
use crate::trial::scenario::Scenario;
use latchrig_base::redaction::Secrets;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The most that a bundle takes of its own accord. The script and what the user includes are extra.
const MAX_BYTES: u64 = 10 << 20;
const MAX_LEFT_OUT_NAMED: usize = 100;

impl Project {
    /// The project as a launch has just used it, with its secrets still in it. `None` for steps.
    pub fn collect(environment: Environment, usage: Usage, secrets: &Secrets) -> Option<Self> {
        let scenario = environment.scenario;
        let root = root_of(scenario)?;
        let relative = |path: &Path| path.strip_prefix(&root).ok().map(Path::to_owned);
        let script = scenario.script();
        let command_folder = scenario.command().map(|command| command.folder.clone());
        let working_folder = command_folder.as_deref().and_then(relative);
        let mut project = Self {
            script: script.and_then(|script| relative(&script.path)),
            command_folder,
            record: Record { working_folder, output_folders: usage.output_folders, ..Record::default() },
            ..Self::default()
        };

        let included = scenario.origin.included.iter().flat_map(|path| files_below(path));
        let mut asked_for: BTreeSet<_> = included.filter_map(|path| relative(&path)).collect();
        let is_included = |path: &&PathBuf| scenario.origin.included.iter().any(|one| root.join(path).starts_with(one));
        asked_for.extend(usage.inputs.keys().filter(is_included).cloned());
        asked_for.extend(project.script.clone());
        let mut inputs = usage.inputs;
        // Its import statements stand in for reads that were missed, and for those of a script that an attach cut short.
        let is_partly_seen = usage.gap.is_some() || !is_watched(scenario) || scenario.is_script();
        let imports = script
            .filter(|_| is_partly_seen)
            .into_iter()
            .flat_map(|script| script.files().into_iter().filter_map(|file| relative(&script.folder().join(file))));
        for path in imports.chain(asked_for.iter().cloned()) {
            let unchanged = Input { attribution: Attribution::Certain, is_rewritten: false, before: None };
            inputs.entry(path).or_insert(unchanged).attribution = Attribution::Certain;
        }
        // The user may have edited the script meanwhile, and no bundle is of use without it.
        if let Some(input) = project.script.as_ref().and_then(|script| inputs.get_mut(script)) {
            input.is_rewritten &= input.before.is_some();
        }
        let start = project.record.working_folder.clone().unwrap_or_default();
        let (inputs, unplaced) = own_inputs(&root, scenario, Mentions::new(start), inputs);
        project.add_inputs(&root, inputs, &asked_for, secrets);
        if !is_watched(scenario) {
            return Some(project);
        }

        if unplaced > 0 {
            let files = latchrig_base::text::count(unplaced as u64, "file");
            project.leave_out(format!("{files} that it may have read"), "another process may have been the reader");
        }
        if let Some(gap) = usage.gap {
            project.leave_out("other files that it may have used", gap);
        }
        if scenario.is_command() && project.record.working_folder.is_none() {
            project.leave_out("the files of its working folder", "the script is in another folder");
        }
        match environment.imports(&root, &usage.modules) {
            Ok(imports) => {
                project.record.packages = imports.packages;
                project.record.import_paths = imports.import_paths;
            }
            Err(error) => project.leave_out("the list of its packages", error.message),
        }
        // JSON cannot hold any other path.
        project.record.output_folders.retain(|folder| folder.to_str().is_some());
        project.record.rewritten.retain(|file| file.to_str().is_some());
        project.record.root = root.to_str().map(PathBuf::from);
        Some(project)
    }

    /// Takes Python source first, and then the smallest files, for as long as there is room.
    fn add_inputs(
        &mut self,
        root: &Path,
        mut inputs: Vec<(PathBuf, Input)>,
        asked_for: &BTreeSet<PathBuf>,
        secrets: &Secrets,
    ) {
        inputs.sort_by_cached_key(|(path, input)| (!is_python(path), size_of(root, path, input), path.clone()));
        let mut screening = Screening::new(root, secrets);
        let mut room = MAX_BYTES;
        let mut unnamed = 0;
        for (path, input) in inputs {
            if input.is_rewritten {
                self.record.rewritten.insert(path.clone());
            }
            let taken = if asked_for.contains(&path) {
                as_read(root, &path, &input)
            } else {
                let screened = screened(&mut screening, root, &path, &input, room);
                screened.inspect(|file| room = room.saturating_sub(file.contents.len() as u64))
            };
            match taken {
                Ok(file) => _ = self.files.insert(path, file),
                Err(_) if self.record.left_out.len() >= MAX_LEFT_OUT_NAMED => unnamed += 1,
                Err(reason) => self.leave_out(path.to_string_lossy(), reason),
            }
        }
        if unnamed > 0 {
            self.leave_out(format!("{unnamed} more files"), "they are too many to name");
        }
    }

    fn leave_out(&mut self, path: impl Into<String>, reason: impl Into<String>) {
        let left_out = LeftOut { path: path.into(), reason: reason.into() };
        log::debug!("{} is left out of the bundle, since {}", left_out.path, left_out.reason);
        self.record.left_out.push(left_out);
    }
}

/// The inputs whose reads count as the launch's own, and how many others there are. Each one may name further ones.
fn own_inputs(
    root: &Path,
    scenario: &Scenario,
    mut mentions: Mentions,
    inputs: BTreeMap<PathBuf, Input>,
) -> (Vec<(PathBuf, Input)>, usize) {
    let words = scenario.command_words().iter().chain(scenario.script_args()).chain(scenario.env.values());
    words.for_each(|word| mentions.add(word));
    let mut own = Vec::new();
    let mut unplaced = Vec::from_iter(inputs);
    loop {
        let placed: Vec<_> =
            unplaced.extract_if(.., |(path, input)| mentions.account_for(path, input.attribution)).collect();
        if placed.is_empty() {
            break;
        }
        for (path, input) in placed.iter().filter(|_| !unplaced.is_empty()) {
            let contents = input.before.as_ref().map(|file| file.contents.to_vec());
            let contents = contents.or_else(|| read_start(&root.join(path))).unwrap_or_default();
            mentions.add(str::from_utf8(&contents).unwrap_or_default());
        }
        own.extend(placed);
    }
    for (path, input) in &unplaced {
        log::debug!(
            "{} is not taken: its read is {:?}, and the program does not name it",
            path.display(),
            input.attribution
        );
    }
    (own, unplaced.len())
}

fn size_of(root: &Path, relative: &Path, input: &Input) -> u64 {
    let now = || root.join(relative).metadata().map_or(0, |metadata| metadata.len());
    input.before.as_ref().map_or_else(now, |file| file.contents.len() as u64)
}

/// The file as the launch read it. The error is the reason for leaving it out.
fn as_read(root: &Path, relative: &Path, input: &Input) -> Result<File, String> {
    let path = root.join(relative);
    match &input.before {
        Some(file) => Ok(file.clone()),
        None if input.is_rewritten => Err("it changed during the launch, and no copy of it had been kept".into()),
        None if !path.exists() => Err("it was gone when the launch ended".into()),
        None if !path.is_file() => Err("it is not a regular file".into()),
        None => File::read(&path).map_err(|error| error.message),
    }
}

/// Like [`as_read`], for a file that nobody asked for.
fn screened(screening: &mut Screening, root: &Path, relative: &Path, input: &Input, room: u64) -> Result<File, String> {
    screening.check_place(relative)?;
    let size = size_of(root, relative, input);
    if size > room {
        return Err(format!("its {size} bytes do not fit in a bundle's {} MiB", MAX_BYTES >> 20));
    }
    let file = as_read(root, relative, input)?;
    screening.check_contents(relative, &file)?;
    Ok(file)
}
