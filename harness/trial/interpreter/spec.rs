//! What `--python` takes.

use super::{Build, Interpreter, Origin, Release, Supplier, on_machine, probe::probe};
use latchrig_base::error::{Error, Result};
use latchrig_base::values::from_word;
use latchrig_base::version::Version;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    pub source: Source,
    pub build: Option<Build>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A file, a folder with a `bin/python3`, or a name on the PATH.
    Path(PathBuf),
    Release(Release),
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let is_path = |text: &str| text.contains('/') || text.starts_with("python");
        let (text, build) = match text.rsplit_once('+') {
            Some((base, kind)) if !is_path(text) || !Path::new(text).exists() && from_word::<Build>(kind).is_ok() => {
                (base, Some(from_word(kind)?))
            }
            _ => (text, None),
        };
        if is_path(text) {
            return Ok(Self { source: Source::Path(text.into()), build });
        }
        let (origin, rest) = match text.split_once(':') {
            Some((origin, rest)) => (Some(from_word(origin)?), rest),
            None => (None, text),
        };
        let numbers = rest.trim_end_matches(['t', 'd']);
        let version: Version = numbers.parse().map_err(|_| {
            format!(
                "`{text}` names no interpreter; help: give a path, or a version like 3.14, uv:3.14 or conda:3.14.7t"
            )
        })?;
        Ok(Self { source: Source::Release(Release { origin, version, flags: rest[numbers.len()..].into() }), build })
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.source {
            Source::Path(path) => path.display().fmt(f),
            Source::Release(release) => release.fmt(f),
        }?;
        self.build.map_or(Ok(()), |build| write!(f, "+{build}"))
    }
}

impl Spec {
    pub fn resolve(&self, supplier: &Supplier) -> Result<Arc<Interpreter>> {
        let plain = match &self.source {
            Source::Path(path) => Arc::new(probe(&locate(path)?)?),
            Source::Release(release @ Release { origin: Some(Origin::Uv | Origin::Conda), .. }) => {
                supplier.python(release)?
            }
            Source::Release(release) => find_on_machine(release)?,
        };
        self.build.map_or_else(|| Ok(plain.clone()), |build| build.make(&plain, supplier))
    }
}

fn locate(path: &Path) -> Result<PathBuf> {
    let candidate = if path.is_dir() { path.join("bin/python3") } else { path.into() };
    which::which(&candidate).map_err(|_| {
        let problem = if candidate.exists() { "is not executable" } else { "does not exist" };
        Error::input(format!("the interpreter {} {problem}", candidate.display()))
    })
}

fn find_on_machine(release: &Release) -> Result<Arc<Interpreter>> {
    on_machine()?.iter().find(|interpreter| release.describes(interpreter)).cloned().ok_or_else(|| {
        let wanted = format!("{}{}", release.version, release.flags);
        let help = format!("`--python uv:{wanted}` or `--python conda:{wanted}` installs one into latchrig's cache");
        Error::unable(format!("there is no Python {release} on this machine")).help(help)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("3.10", "3.10", None)]
    #[case("conda:3.14.7t", "conda:3.14.7t", None)]
    #[case("uv:3.15.0rc1+shared", "uv:3.15.0rc1", Some(Build::Shared))]
    #[case("/opt/c++/bin/python", "/opt/c++/bin/python", None)]
    #[case("python3.12+embedded", "python3.12", Some(Build::Embedded))]
    fn a_spec_is_a_source_and_a_build(#[case] spec: Spec, #[case] source: &str, #[case] build: Option<Build>) {
        let shown = match &spec.source {
            Source::Path(path) => path.display().to_string(),
            Source::Release(release) => release.to_string(),
        };
        assert_eq!((&*shown, spec.build), (source, build));
    }

    #[rstest]
    #[case("cnda:3.14", "did you mean `conda`?")]
    #[case("3.14+sahred", "did you mean `shared`?")]
    #[case("conda:latest", "names no interpreter")]
    fn a_bad_spec_says_what_is_meant(#[case] text: &str, #[case] problem: &str) {
        assert!(text.parse::<Spec>().unwrap_err().contains(problem));
    }
}
