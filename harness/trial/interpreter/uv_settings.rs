//! The part of the user's uv settings that applies to our installs: where packages come from, and how to get there.
//!
//! All else is left out. Overrides, constraints, `exclude-newer` and the like change which versions uv installs, and a
//! cache entry must hold what its name says, for every project that shares the cache.

use latchrig_base::error::{Context, Error, Result};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::NamedTempFile;
use toml::{Table, Value};

/// The keys whose values are URLs, or paths from the folder of the file that holds them.
const LOCATION_KEYS: [&str; 4] = ["index", "index-url", "extra-index-url", "find-links"];
const CONNECTION_KEYS: [&str; 14] = [
    "allow-insecure-host",
    "concurrent-downloads",
    "http-proxy",
    "https-proxy",
    "index-strategy",
    "keyring-provider",
    "native-tls",
    "no-index",
    "no-proxy",
    "offline",
    "python-downloads",
    "python-downloads-json-url",
    "python-install-mirror",
    "system-certs",
];
/// A variable `UV_NAME` is kept if `NAME` holds one of these.
const KEPT_VARIABLES: [&str; 14] = [
    "INDEX",
    "FIND_LINKS",
    "MIRROR",
    "DOWNLOADS",
    "KEYRING",
    "CREDENTIALS",
    "TOKEN",
    "PREVIEW",
    "TLS",
    "CERT",
    "INSECURE",
    "HTTP",
    "TIMEOUT",
    "OFFLINE",
];

pub struct UvSettings {
    /// Readable by its owner alone, since a URL may hold a password.
    file: NamedTempFile,
}

impl UvSettings {
    /// From the files that uv itself would read in the current folder.
    pub fn read() -> Result<Self> {
        let mut merged = project_settings()?;
        for path in general_files() {
            merge(&mut merged, kept_settings(&path)?.unwrap_or_default());
        }
        log::debug!("of the user's uv settings, these apply: {:?}", Vec::from_iter(merged.keys()));
        let mut file = NamedTempFile::with_suffix("-uv.toml").doing("make a temporary file")?;
        file.write_all(merged.to_string().as_bytes()).doing("write uv's settings")?;
        Ok(Self { file })
    }

    pub fn apply_to(&self, uv: &mut Command) {
        for (variable, _) in std::env::vars_os() {
            let name = variable.to_str().and_then(|variable| variable.strip_prefix("UV_"));
            if name.is_some_and(|name| !KEPT_VARIABLES.iter().any(|part| name.contains(part))) {
                uv.env_remove(variable);
            }
        }
        // With a file of its own, uv looks for no other.
        uv.env("UV_CONFIG_FILE", self.file.path());
    }
}

/// The settings of the project that the current folder is in. Its index may have other contents under the same version.
pub fn project_settings() -> Result<Table> {
    if variable("UV_CONFIG_FILE").is_some() || reads_no_files() {
        return Ok(Table::new());
    }
    let here = std::env::current_dir().unwrap_or_default();
    let start = variable("UV_PROJECT").map_or(here.clone(), |project| here.join(project));
    let mut files = Vec::new();
    for folder in start.ancestors() {
        if read_table(&folder.join("pyproject.toml")).is_ok_and(|file| file.is_some_and(is_workspace)) {
            // A member of a workspace has no settings of its own.
            files.clear();
        }
        files.extend([folder.join("uv.toml"), folder.join("pyproject.toml")]);
    }
    let nearest = files.iter().find_map(|path| kept_settings(path).transpose());
    Ok(nearest.transpose()?.unwrap_or_default())
}

/// The user's file, and then the system's.
fn general_files() -> Vec<PathBuf> {
    if let Some(file) = variable("UV_CONFIG_FILE") {
        return vec![file];
    } else if reads_no_files() {
        return Vec::new();
    }
    let user = variable("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")));
    let system = variable("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    let system = std::env::split_paths(&system).chain(["/etc".into()]).find(|it| it.join("uv/uv.toml").is_file());
    user.into_iter().chain(system).map(|folder| folder.join("uv/uv.toml")).collect()
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn reads_no_files() -> bool {
    std::env::var("UV_NO_CONFIG").is_ok_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}

fn is_workspace(pyproject: Table) -> bool {
    pyproject.get("tool").and_then(|tool| tool.get("uv")?.get("workspace")).is_some()
}

/// `None` if there is no such file. The error leaves out the line, which may hold a password.
fn read_table(path: &Path) -> Result<Option<Table>> {
    let Ok(text) = std::fs::read_to_string(path) else { return Ok(None) };
    let malformed = |error: toml::de::Error| Error::unable(format!("{}: {}", path.display(), error.message()));
    text.parse().map(Some).map_err(malformed)
}

/// `None` if the file has no settings for uv.
fn kept_settings(path: &Path) -> Result<Option<Table>> {
    let settings = if path.ends_with("pyproject.toml") {
        // uv too passes over one that it cannot parse.
        read_table(path).unwrap_or_default().and_then(|file| file.get("tool")?.get("uv")?.as_table().cloned())
    } else {
        read_table(path)?
    };
    let path = std::path::absolute(path).on("find", path)?;
    Ok(settings.map(|settings| keep_sources(settings, path.parent().unwrap_or(&path))))
}

fn keep_sources(settings: Table, folder: &Path) -> Table {
    let kept = |(key, value): (String, Value)| match value {
        Value::Table(pip) if key == "pip" => {
            Some(keep_sources(pip, folder)).filter(|pip| !pip.is_empty()).map(|pip| (key, pip.into()))
        }
        value if LOCATION_KEYS.contains(&&*key) => Some((key, with_absolute_paths(value, folder))),
        value => CONNECTION_KEYS.contains(&&*key).then_some((key, value)),
    };
    settings.into_iter().filter_map(kept).collect()
}

/// `location` is a URL or a path, an index that has one, or a list of those.
fn with_absolute_paths(location: Value, folder: &Path) -> Value {
    match location {
        Value::String(path) if !path.contains("://") => folder.join(path).to_string_lossy().as_ref().into(),
        Value::Array(list) => Value::Array(list.into_iter().map(|one| with_absolute_paths(one, folder)).collect()),
        Value::Table(mut index) => {
            index.remove("exclude-newer");
            let url = index.remove("url").map(|url| with_absolute_paths(url, folder));
            index.extend(url.map(|url| ("url".to_owned(), url)));
            index.into()
        }
        other => other,
    }
}

/// As uv does it: lists are joined, and otherwise `first` wins. Of two indexes with one name, the first counts.
fn merge(first: &mut Table, second: Table) {
    for (key, value) in second {
        match (first.get_mut(&key), value) {
            (Some(Value::Array(list)), Value::Array(mut more)) => {
                more.retain(|new| {
                    new.get("name").is_none() || list.iter().all(|old| old.get("name") != new.get("name"))
                });
                list.extend(more);
            }
            (Some(Value::Table(table)), Value::Table(more)) => merge(table, more),
            (Some(_), _) => {}
            (None, value) => _ = first.insert(key, value),
        }
    }
}
