//! The secrets in a project's source: taken out for a bundle, and put back to run it.

use super::files::File;
use super::screening::Places;
use super::secret_scan::{dotenv_files_for, learn_secrets_in};
use super::stored::{Project, stays_inside};
use latchrig_base::redaction::{self, Secrets, is_source, placeholder};
use std::collections::BTreeSet;
use std::path::Path;

impl Project {
    /// The project with `{env:NAME}` for each secret in its source.
    pub fn without_secrets(&self, secrets: &Secrets) -> Self {
        let mut project = self.clone();
        for (path, file) in project.files.iter_mut().filter(|(path, file)| is_source(path, &file.contents)) {
            let redacted = secrets.hide_in_source(path, &file.contents);
            redacted.remember(path);
            file.contents = redacted.contents.into();
            if !redacted.values.is_empty() && path.to_str().is_some() {
                project.record.secrets.entry(path.clone()).or_default().extend(redacted.values.into_keys());
            }
        }
        // A reduction may have removed the lines that needed them.
        project.record.secrets.retain(|path, variables| {
            let text = project.files.get(path).map(|file| String::from_utf8_lossy(&file.contents)).unwrap_or_default();
            variables.retain(|variable| text.contains(&placeholder(variable)));
            !variables.is_empty()
        });
        project
    }

    /// The variables that its source needs.
    pub fn secret_variables(&self) -> BTreeSet<&String> {
        self.record.secrets.values().flatten().collect()
    }

    /// The file at `path`, ready to run.
    pub(super) fn with_secrets(&self, path: &Path) -> File {
        let file = self.files[path].clone();
        match self.record.secrets.get(path) {
            Some(variables) => File { contents: redaction::fill_source(&file.contents, variables).into(), ..file },
            None => file,
        }
    }

    /// Comes to know the secrets that the failing launch knew: from the original project if it is there, from the
    /// bundle's own files, and from the environment. They are then supplied, and hidden as they were.
    pub fn learn_secrets(&self, secrets: &Secrets) {
        if let Some(root) = self.record.root.as_deref().filter(|root| root.is_dir()) {
            let left_out =
                self.record.left_out.iter().map(|one| Path::new(&one.path)).filter(|path| stays_inside(path));
            let used = self.files.keys().map(AsRef::as_ref).chain(left_out).map(|path| root.join(path));
            let mut places = Places::new(root);
            for path in used.chain(dotenv_files_for(root)) {
                let is_left_out =
                    |relative: &Path| !self.files.contains_key(relative) && places.check(relative).is_err();
                learn_secrets_in(root, &path, path.strip_prefix(root).map_or(true, is_left_out));
            }
            for path in self.record.secrets.keys() {
                if let Ok(original) = File::read(&root.join(path)) {
                    secrets.hide_in_source(path, &original.contents).remember(path);
                }
            }
        }
        self.files.iter().for_each(|(path, file)| redaction::learn_from_file(path, &file.contents, &|_| false));
        for variable in self.secret_variables() {
            if let Ok(value) = std::env::var(variable) {
                redaction::remember(variable, &value, &format!("the value of `{variable}`"));
            }
        }
    }
}
