//! Versions of interpreters and tools, and ranges of them.

use crate::yaml::stored_as_text;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

/// Such as `3.14`, `0.4.2` or `3.15.0rc1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    numbers: Vec<u32>,
    /// `a`, `b` or `rc`, and its number.
    pre_release: Option<(String, u32)>,
}

impl Version {
    /// Its first two numbers.
    pub fn series(&self) -> Self {
        Self { numbers: self.numbers.iter().copied().take(2).collect(), pre_release: None }
    }

    /// The first version in a program's answer to `--version`.
    pub fn find_in(text: &str) -> Option<Self> {
        let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '.'));
        words.filter(|word| word.contains('.')).find_map(|word| word.trim_start_matches('v').parse().ok())
    }

    /// Compares only as many numbers as `bound` has, so that 3.14.7 is equal to 3.14.
    fn against(&self, bound: &Self) -> Ordering {
        if bound.pre_release.is_some() {
            return self.cmp(bound);
        }
        self.numbers.iter().chain(std::iter::repeat(&0)).take(bound.numbers.len()).cmp(&bound.numbers)
    }

    pub fn is_within(&self, prefix: &Self) -> bool {
        self.against(prefix).is_eq()
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let key =
            |version: &'_ Self| (version.numbers.clone(), version.pre_release.is_none(), version.pre_release.clone());
        key(self).cmp(&key(other))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (release, rest) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
            let numbers = release.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
            let stage = |stage: &str| Some((stage.to_owned(), rest.strip_prefix(stage)?.parse().ok()?));
            let pre_release = if rest.is_empty() { None } else { Some(["a", "b", "rc"].into_iter().find_map(stage)?) };
            Some(Self { numbers, pre_release })
        };
        parse().ok_or_else(|| format!("`{text}` is not a version; help: write it like 3.14 or 3.14.7"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let numbers: Vec<_> = self.numbers.iter().map(u32::to_string).collect();
        let suffix = self.pre_release.as_ref().map(|(stage, number)| format!("{stage}{number}"));
        f.pad(&(numbers.join(".") + &suffix.unwrap_or_default()))
    }
}

stored_as_text!(Version);

/// Such as `>=3.9,<3.14`. A bare `3.14` means every 3.14 release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range(Vec<(&'static str, Version)>);

impl Range {
    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().all(|(operator, bound)| {
            let order = version.against(bound);
            match *operator {
                ">=" => order.is_ge(),
                "<=" => order.is_le(),
                ">" => order.is_gt(),
                "<" => order.is_lt(),
                "!=" => order.is_ne(),
                _ => order.is_eq(),
            }
        })
    }
}

impl From<Version> for Range {
    fn from(version: Version) -> Self {
        Self(vec![("", version)])
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bound = |clause: &str| {
            let operators = [">=", "<=", "==", "!=", ">", "<", ""].into_iter();
            let (operator, rest) = operators.into_iter().find_map(|op| Some((op, clause.trim().strip_prefix(op)?)))?;
            Some((operator, rest.trim().trim_end_matches(".*").parse().ok()?))
        };
        let problem =
            || format!("`{text}` is not a range of versions; help: write it like \">=3.9,<3.14\" or \"3.14\"");
        text.split(',').map(bound).collect::<Option<_>>().map(Self).ok_or_else(problem)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let clauses: Vec<_> = self.0.iter().map(|(operator, bound)| format!("{operator}{bound}")).collect();
        f.pad(&clauses.join(","))
    }
}

stored_as_text!(Range);

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("3.10", "3.10.13", true)]
    #[case("3.1", "3.10.13", false)]
    #[case(">=3.9,<3.14", "3.13.15", true)]
    #[case(">=3.9, <3.14", "3.14.0", false)]
    #[case("<=3.13", "3.13.5", true)]
    #[case(">3.13", "3.13.5", false)]
    #[case(">=3.15", "3.15.0rc1", true)]
    #[case(">=3.15.0rc2", "3.15.0b4", false)]
    #[case("!=3.14.3", "3.14.3", false)]
    #[case("==3.14.*", "3.14.3", true)]
    fn a_range_compares_the_numbers_that_it_names(#[case] range: Range, #[case] version: Version, #[case] held: bool) {
        assert_eq!(range.contains(&version), held);
    }

    #[rstest]
    #[case("py-spy 0.4.4\n", Some("0.4.4"))]
    #[case("tool (build 7) v1.2", Some("1.2"))]
    #[case("no number here.", None)]
    fn a_version_is_found_in_a_banner(#[case] banner: &str, #[case] version: Option<&str>) {
        assert_eq!(Version::find_in(banner).map(|found| found.to_string()).as_deref(), version);
    }
}
