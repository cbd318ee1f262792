//! The row of builds to search, oldest first.

use crate::trial::interpreter::{Origin, Release, Requirement, Source, Spec, Supplier, on_machine};
use crate::trial::scenario::Scenario;
use crate::trial::subject::{Install, NOBODY, OURS, Subject};
use latchrig_base::error::{Cause, Error, Result};
use latchrig_base::version::Version;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Vary {
    /// The target's interpreter, and the subject's too if it runs on one
    Both,
    /// Only the target's interpreter
    Python,
    /// Only the subject: its release, or the interpreter that runs it
    Subject,
    /// Only the release of a package. Ends such as `numpy==2.0.0` choose this.
    #[value(skip)]
    Package,
}

/// What the user said of the builds.
pub struct Span<'a> {
    pub from: &'a str,
    pub via: &'a [String],
    pub to: &'a str,
    pub subject: Option<&'a str>,
    pub python: Option<&'a Spec>,
    pub vary: Option<Vary>,
}

#[derive(Clone, Debug)]
pub struct Build {
    /// A version, where that tells it from the others.
    pub name: String,
    /// What `--python` and `--subject` take.
    pub python: Spec,
    pub subject: String,
    /// Such as `numpy==2.0.0`, if a package varies.
    pub package: Option<Requirement>,
}

impl Build {
    /// What tells its trials from those of any other.
    pub fn key(&self) -> String {
        let package = self.package.as_ref().map(|package| format!(" {package}")).unwrap_or_default();
        format!("{} {}{package}", self.python, self.subject)
    }
}

pub struct History {
    pub builds: Vec<Build>,
    /// What does vary: a subject that is no part of the interpreter stays as it is.
    pub vary: Vary,
    /// The subject, without what varies.
    pub subject: Arc<Subject>,
}

fn input(message: impl std::fmt::Display, help: &str) -> Error {
    Error::input(message).help(help.to_owned())
}

impl Span<'_> {
    pub fn history(&self, scenario: &Scenario, supplier: &Supplier) -> Result<History> {
        let default_subject = if scenario.is_command() { NOBODY } else { OURS };
        let history = if self.words().any(|word| word.contains("==") && !std::path::Path::new(word).exists()) {
            self.package_history(self.subject.unwrap_or(default_subject), scenario, supplier)?
        } else {
            self.interpreter_or_tool_history(default_subject, supplier)?
        };
        match &history.builds[..] {
            [first, .., last] if first.key() != last.key() => Ok(history),
            _ => Err(input("`--from` and `--to` name the same build", "give two builds that differ")),
        }
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.from).chain(self.via.iter().map(String::as_str)).chain([self.to])
    }

    fn package_history(&self, subject: &str, scenario: &Scenario, supplier: &Supplier) -> Result<History> {
        if self.vary.is_some() {
            return Err(input("the ends name a package, so only that varies", "leave out `--vary`"));
        }
        let package = self.from.split("==").next().unwrap_or_default();
        let version_in = |word: &str| match word.split_once("==") {
            Some((name, version)) if name == package => version.parse().map_err(Error::input),
            _ => Err(input(
                format!("`{}` and `{word}` are not releases of one package", self.from),
                "write each as NAME==VERSION, with the same name",
            )),
        };
        let mut versions = self.words().map(version_in).collect::<Result<Vec<Version>>>()?;
        let requirement: Requirement = package.parse().map_err(Error::input)?;
        let python: Spec = match self.python {
            Some(spec) => spec.clone(),
            None => scenario.own_python(supplier)?.spec.parse().map_err(Error::input)?,
        };
        if let [from, to] = &versions[..] {
            let offered = supplier.pypi_releases(requirement.name(), Some(&python.resolve(supplier)?.version))?;
            let lack = format!("the registry has no {}, or has yanked it, at", requirement.name());
            versions = between(&offered, [from, to], Ends::Exact, &lack)?;
        }
        let build = |version: Version| {
            Ok(Build {
                name: version.to_string(),
                python: python.clone(),
                subject: subject.to_owned(),
                package: Some(format!("{package}=={version}").parse().map_err(Error::input)?),
            })
        };
        let builds = versions.into_iter().map(build).collect::<Result<_>>()?;
        Ok(History { builds, vary: Vary::Package, subject: Subject::resolve(subject, supplier)? })
    }

    fn interpreter_or_tool_history(&self, default_subject: &str, supplier: &Supplier) -> Result<History> {
        // The ends may name the tool themselves, as in `py-spy@0.4.0`.
        let named = self.from.rsplit_once('@').filter(|_| !std::path::Path::new(self.from).exists());
        let named = named.map(|(tool, _)| tool);
        let argument = self.subject.or(named).unwrap_or(default_subject);
        let vary = self.vary.unwrap_or(if named.is_some() { Vary::Subject } else { Vary::Both });
        if named.is_some_and(|tool| tool != argument || vary != Vary::Subject) {
            return Err(input(
                "the ends name a subject, and the options disagree",
                "leave out `--subject` and `--vary`",
            ));
        }
        let prefix = format!("{argument}@");
        let words: Vec<_> = self.words().map(|word| word.strip_prefix(&prefix).unwrap_or(word)).collect();
        let subject = Subject::resolve(argument, supplier)?;
        if self.python.is_some() && vary != Vary::Subject {
            return Err(input("`--python` holds the target still, but the ends vary it", "add `--vary subject`"));
        }
        if subject.pin.is_some() && vary == Vary::Subject {
            return Err(input(format!("`{argument}` is one version, so it cannot vary"), "leave out the `@` part"));
        }
        let follows_python = subject.manifest.runs_on_python() && subject.pin.is_none();
        let builds = if vary == Vary::Subject && !follows_python {
            self.tool_builds(&subject, &words, supplier)?
        } else {
            let row = interpreters(&words, supplier)?;
            let first = row[0].1.clone();
            let build = |(name, spec): (String, Spec)| {
                let runner = if vary == Vary::Python { &first } else { &spec };
                let subject = if follows_python { format!("{prefix}{runner}") } else { argument.to_owned() };
                let python = if vary == Vary::Subject { self.python.unwrap_or(&first).clone() } else { spec };
                Build { name, python, subject, package: None }
            };
            row.into_iter().map(build).collect()
        };
        Ok(History { builds, vary: if vary == Vary::Both && !follows_python { Vary::Python } else { vary }, subject })
    }

    fn tool_builds(&self, subject: &Subject, words: &[&str], supplier: &Supplier) -> Result<Vec<Build>> {
        let name = &subject.manifest.name;
        let Some(install) = &subject.manifest.install else {
            let problem = format!("`{name}` has no releases to go over: its manifest has no `install`");
            return Err(input(problem, "choose another with `--subject`, or use `--vary python`"));
        };
        let given = words.iter().map(|word| word.parse().map_err(Error::input)).collect::<Result<Vec<Version>>>()?;
        let python = self.python.ok_or_else(|| {
            input(format!("the releases of {name} need one target"), "name its interpreter with `--python`")
        })?;
        let versions = match &given[..] {
            [from, to] => {
                let offered = match install {
                    Install::Pypi(package) | Install::PypiSource(package) => {
                        supplier.pypi_releases(&package.to_string(), None)?
                    }
                    Install::Conda(package) => supplier.conda_releases(&package.to_string())?,
                };
                between(&offered, [from, to], Ends::OrSeries, &format!("the registry has no {name}"))?
            }
            _ => given,
        };
        let build = |version: Version| Build {
            name: version.to_string(),
            python: python.clone(),
            subject: format!("{}@{version}", subject.argument()),
            package: None,
        };
        Ok(versions.into_iter().map(build).collect())
    }
}

fn is_installed_on_demand(release: &Release) -> bool {
    matches!(release.origin, Some(Origin::Conda | Origin::Uv))
}

/// Each with its name.
fn interpreters(words: &[&str], supplier: &Supplier) -> Result<Vec<(String, Spec)>> {
    let mut specs = words.iter().map(|word| word.parse().map_err(Error::input)).collect::<Result<Vec<Spec>>>()?;
    if let [Spec { source: Source::Release(from), build }, Spec { source: Source::Release(to), build: other }] =
        &specs[..]
        && (from.origin, &from.flags, build) == (to.origin, &to.flags, other)
    {
        let with = |version| Release { version, ..from.clone() };
        let (offered, lack) = match from.origin.filter(|_| is_installed_on_demand(from)) {
            Some(origin) => {
                (supplier.python_releases(origin, &from.flags)?, "the registry has no such build of Python")
            }
            None => {
                let like = on_machine()?.iter().filter(|one| with(one.version.clone()).describes(one));
                (like.map(|one| one.version.clone()).collect(), "this machine has no such build of Python")
            }
        };
        let spec = |version| Spec { source: Source::Release(with(version)), build: *build };
        let advice = "`conda:` or `uv:` before the ends installs them; for a tool's releases, add `--vary subject`";
        let advice = (!is_installed_on_demand(from)).then(|| advice.to_owned());
        specs = between(&offered, [&from.version, &to.version], Ends::OrSeries, lack)
            .map_err(|error| error.help(advice))?
            .into_iter()
            .map(spec)
            .collect();
    }
    let names = specs.iter().map(|spec| version_name(spec, supplier)).collect::<Result<Vec<_>>>()?;
    let is_telling = |name: &String| names.iter().filter(|other| *other == name).count() == 1;
    let named = |(name, spec): (&String, Spec)| (if is_telling(name) { name.clone() } else { spec.to_string() }, spec);
    Ok(names.iter().zip(specs).map(named).collect())
}

/// It installs nothing, and leaves it to the search to step over an interpreter that does not work.
fn version_name(spec: &Spec, supplier: &Supplier) -> Result<String> {
    match &spec.source {
        Source::Release(release) if is_installed_on_demand(release) => {
            Ok(format!("{}{}", release.version, release.flags))
        }
        source => match (Spec { source: source.clone(), build: None }).resolve(supplier) {
            Ok(python) => Ok(format!("{}{}", python.version, python.flags())),
            Err(error) if error.cause == Cause::Interrupted => Err(error),
            Err(_) => Ok(spec.to_string()),
        },
    }
}

/// How the version at an end is read.
#[derive(Clone, Copy)]
enum Ends {
    /// As in a requirement.
    Exact,
    /// Unless it is on offer itself, `3.14` is the newest release of that series.
    OrSeries,
}

/// Pre-releases count only if an end is one.
fn between(offered: &BTreeSet<Version>, [from, to]: [&Version; 2], ends: Ends, lack: &str) -> Result<Vec<Version>> {
    let end = |wanted: &Version| {
        let found = match ends {
            Ends::Exact => offered.iter().find(|version| version.is_same_release(wanted)),
            Ends::OrSeries => offered.get(wanted).or_else(|| offered.iter().rfind(|version| version.is_within(wanted))),
        };
        found.ok_or_else(|| {
            let older = offered.range(..wanted).next_back();
            let newer = offered.range(wanted..).next();
            let nearest: Vec<_> = older.into_iter().chain(newer).map(Version::to_string).collect();
            let help = (!nearest.is_empty()).then(|| format!("the nearest: {}", nearest.join(" and ")));
            Error::unable(format!("{lack} {wanted}")).help(help)
        })
    };
    let one = end(from)?;
    let other = end(to)?;
    let takes_all = one.is_pre_release() || other.is_pre_release();
    let row = offered.range(one.min(other)..=one.max(other));
    Ok(row.filter(|found| takes_all || !found.is_pre_release()).cloned().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("3.13.9", "3.14.1", "3.13.9 3.13.10 3.14.0 3.14.1")]
    #[case("3.14.1", "3.13.10", "3.13.10 3.14.0 3.14.1")]
    #[case("3.13", "3.14.0", "3.13.10 3.14.0")]
    #[case("3.14.0rc1", "3.14", "3.14.0rc1 3.14.0rc2 3.14.0 3.14.1")]
    #[case("3.13.11", "3.14", "no 3.13.11; the nearest: 3.13.10 and 3.14.0rc1")]
    fn the_row_is_what_is_offered_between_the_ends(#[case] from: Version, #[case] to: Version, #[case] expected: &str) {
        let offered = "3.13.9 3.13.10 3.14.0rc1 3.14.0rc2 3.14.0 3.14.1";
        assert_eq!(row(offered, [&from, &to], Ends::OrSeries), expected);
    }

    #[rstest]
    #[case("1", "1.1.0", "1.0 1.0.post1 1.0.1 1.1")]
    #[case("1.0.post1", "1.0.1", "1.0.post1 1.0.1")]
    #[case("1.0.1", "1.2", "no 1.2; the nearest: 1.1 and 1.2.1")]
    fn a_package_s_ends_are_exact_and_post_releases_count(
        #[case] from: Version,
        #[case] to: Version,
        #[case] expected: &str,
    ) {
        assert_eq!(row("1.0 1.0.post1 1.0.1 1.1.dev0 1.1 1.2.1", [&from, &to], Ends::Exact), expected);
    }

    fn row(offered: &str, versions: [&Version; 2], ends: Ends) -> String {
        let offered = offered.split(' ').map(|one| one.parse().unwrap()).collect();
        let words = |found: Vec<Version>| found.iter().map(Version::to_string).collect::<Vec<_>>().join(" ");
        between(&offered, versions, ends, "no").map_or_else(|error| error.with_remedy(), words)
    }
}
