//! Which files may go into a bundle unasked. Each error is the reason for leaving one out.

use super::File;
use latchrig_base::redaction::{Secrets, is_dotenv, is_source};
use regex::Regex;
use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const HARMLESS_HIDDEN_FILES: [&str; 3] = [".coveragerc", ".pytest.ini", ".python-version"];
const READABLE_BY_GROUP_AND_OTHERS: u32 = 0o044;

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?i)secret|credential|passw(or)?d|(^|[/_.-])tokens?(\.txt|\.json)?$|id_(rsa|ecdsa|ed25519)|\.(pem|key|p12)$";
    Regex::new(pattern).expect("the pattern is fixed")
});

pub struct Screening<'a> {
    places: Places,
    secrets: &'a Secrets,
}

/// Judges a file by where it is and who may read it, without opening it.
pub(super) struct Places {
    root: PathBuf,
    /// `None` if it cannot be told what git ignores.
    git: Option<ignore::IncrementalIgnore>,
    /// Who else may read a new file of this user's.
    usual_readers: u32,
}

impl Places {
    pub fn new(root: &Path) -> Self {
        let root = root.canonicalize().unwrap_or(root.into());
        let checkout = root.ancestors().find(|folder| folder.join(".git").exists());
        let top = checkout.unwrap_or(&root);
        let mut rules = ignore::WalkBuilder::new(top);
        // A `.gitignore` says what is not for publishing, whether or not there is a repository yet.
        rules.hidden(false).ignore(false).require_git(checkout.is_some()).current_dir(top);
        let probe = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile();
        let usual_mode = probe.and_then(|file| file.as_file().metadata()).map_or(0o644, |new| new.permissions().mode());
        Self { git: rules.build_matchers().pop(), usual_readers: usual_mode & READABLE_BY_GROUP_AND_OTHERS, root }
    }

    /// A link must pass, and so must what it leads to.
    pub fn check(&mut self, relative: &Path) -> Result<(), String> {
        let path = self.root.join(relative);
        let real =
            path.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?)));
        let real: PathBuf = real.unwrap_or(path).components().collect();
        let real = real.strip_prefix(&self.root).map_err(|_| "it is a link to a file outside the project")?;
        self.check_path(relative)?;
        self.check_path(real)
    }

    fn check_path(&mut self, relative: &Path) -> Result<(), String> {
        let name = relative.to_str().ok_or("its name is not UTF-8")?;
        let path = self.root.join(relative);
        if name.split('/').any(|part| part.starts_with('.') && !HARMLESS_HIDDEN_FILES.contains(&part)) {
            return Err("it is hidden, and may be private".into());
        }
        if is_dotenv(relative) || (!super::is_python(relative) && SECRET_NAME.is_match(name)) {
            return Err("it is named like a secret".into());
        }
        // A home and a temporary folder are private as a rule, so the root's own mode says nothing of its files.
        if path.ancestors().take_while(|part| *part != self.root).any(|part| self.is_private(part)) {
            return Err("its owner keeps it private".into());
        }
        let git = self.git.as_mut().ok_or("it cannot be told whether git ignores it")?;
        let in_checkout = path.strip_prefix(git.root()).unwrap_or(relative).to_owned();
        if git.matched(in_checkout, false).is_ignore() {
            return Err("git ignores it".into());
        }
        Ok(())
    }

    /// Whether nobody else may read it, or fewer than may read a new file.
    fn is_private(&self, path: &Path) -> bool {
        let Ok(metadata) = path.metadata() else { return false };
        let readers = metadata.permissions().mode() & READABLE_BY_GROUP_AND_OTHERS;
        readers == 0 || readers & self.usual_readers != self.usual_readers
    }
}

impl<'a> Screening<'a> {
    pub fn new(root: &Path, secrets: &'a Secrets) -> Self {
        Self { places: Places::new(root), secrets }
    }

    pub fn check_place(&mut self, relative: &Path) -> Result<(), String> {
        if is_standard_input(&self.places.root.join(relative)) {
            return Err("it is the redirected input".into());
        }
        self.places.check(relative)
    }

    /// By what the file holds. Source always passes, since its secrets are replaced.
    pub fn check_contents(&self, relative: &Path, file: &File) -> Result<(), String> {
        if is_source(relative, &file.contents) {
            return Ok(());
        }
        let is_compiled_code = file.contents.starts_with(b"\x7fELF") && !is_core_dump(&file.contents);
        let holds_secret = match str::from_utf8(&file.contents) {
            _ if is_compiled_code => !self.secrets.held_in(&file.contents).is_empty(),
            Ok(text) if !text.contains('\0') => self.secrets.is_in_data(text),
            _ => return Err("it is not UTF-8 text, and cannot be searched for secrets".into()),
        };
        if holds_secret { Err("it seems to hold a secret".into()) } else { Ok(()) }
    }
}

fn is_standard_input(path: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(path).is_some_and(|file| Some(file) == identity(Path::new("/dev/stdin")))
}

/// An ELF file's type is at offset 16, and `ET_CORE` is 4.
fn is_core_dump(elf: &[u8]) -> bool {
    elf.get(16) == Some(&4)
}
