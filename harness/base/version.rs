//! Versions of interpreters and tools, and ranges of them.

use crate::yaml::stored_as_text;
use pep440_rs::Operator;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

/// A PEP 440 version, such as `3.14`, `0.4.2` or `3.15.0rc1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    inner: pep440_rs::Version,
    /// How many numbers were written. PEP 440 takes 3.14 for 3.14.0, but here the first names a whole series.
    precision: usize,
}

impl Version {
    fn new(inner: pep440_rs::Version) -> Self {
        Self { precision: inner.release().len(), inner }
    }

    /// Its first two numbers.
    pub fn series(&self) -> Self {
        Self::new(pep440_rs::Version::new(self.inner.release().iter().take(2)))
    }

    /// The first version in a program's answer to `--version`.
    pub fn find_in(text: &str) -> Option<Self> {
        let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '.'));
        words.filter(|word| word.contains('.')).find_map(|word| word.parse().ok())
    }

    /// Compares only as many numbers as `bound` has, so that 3.14.7 is equal to 3.14.
    /// A bound with a suffix, such as `rc1`, names one release and is compared whole.
    fn against(&self, bound: &Self) -> Ordering {
        if bound.inner != bound.inner.only_release() {
            return self.inner.cmp(&bound.inner);
        }
        pep440_rs::Version::new(self.inner.release().iter().take(bound.precision)).cmp(&bound.inner)
    }

    /// An alpha, a beta, a release candidate or a development release. A post-release is none.
    pub fn is_pre_release(&self) -> bool {
        self.inner.any_prerelease()
    }

    /// As `==` means it in a requirement, where 1.2 is 1.2.0.
    pub fn is_same_release(&self, other: &Self) -> bool {
        self.inner == other.inner
    }

    pub fn is_within(&self, prefix: &Self) -> bool {
        self.against(prefix).is_eq()
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse()
            .map(Self::new)
            .map_err(|_| format!("`{text}` is not a version; help: write it like 3.14 or 3.14.7"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.inner.to_string())
    }
}

stored_as_text!(Version);

/// Such as `>=3.9,<3.14`. Unlike in PEP 440, `3.14` stands for every 3.14 release, so `<=3.14` includes 3.14.7.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range(Vec<Clause>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Clause {
    /// `None` for a bare version, which means the same as `==`.
    operator: Option<Operator>,
    bound: Version,
}

impl Clause {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (symbols, bound) = text.split_at(text.find(|c| !"<>=!".contains(c))?);
        let operator = if symbols.is_empty() { None } else { Some(symbols.parse().ok()?) };
        Some(Self { operator, bound: bound.trim_end_matches(".*").parse().ok()? })
    }

    fn contains(&self, version: &Version) -> bool {
        let order = version.against(&self.bound);
        match self.operator {
            Some(Operator::GreaterThanEqual) => order.is_ge(),
            Some(Operator::LessThanEqual) => order.is_le(),
            Some(Operator::GreaterThan) => order.is_gt(),
            Some(Operator::LessThan) => order.is_lt(),
            Some(Operator::NotEqual) => order.is_ne(),
            _ => order.is_eq(),
        }
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.operator {
            Some(operator) => write!(f, "{operator}{}", self.bound),
            None => write!(f, "{}", self.bound),
        }
    }
}

impl Range {
    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().all(|clause| clause.contains(version))
    }
}

impl From<Version> for Range {
    fn from(bound: Version) -> Self {
        Self(vec![Clause { operator: None, bound }])
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let problem =
            || format!("`{text}` is not a range of versions; help: write it like \">=3.9,<3.14\" or \"3.14\"");
        text.split(',').map(Clause::parse).collect::<Option<_>>().map(Self).ok_or_else(problem)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let clauses: Vec<_> = self.0.iter().map(Clause::to_string).collect();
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
    #[case(">= 3.14.*", "3.14.3", true)]
    #[case("3.14.0", "3.14.3", false)]
    #[case("3.14.0", "3.14", true)]
    #[case("<=1.2", "1.2.0.post1", true)]
    #[case(">=1.2.post2", "1.2.post1", false)]
    fn a_range_compares_the_numbers_that_it_names(#[case] range: Range, #[case] version: Version, #[case] held: bool) {
        assert_eq!(range.contains(&version), held);
    }

    #[test]
    fn a_series_is_not_its_first_release() {
        let first: Version = "3.14.0".parse().unwrap();
        assert_ne!(first, first.series());
        assert_eq!(Range::from(first.series()).to_string(), "3.14");
    }

    #[rstest]
    #[case("py-spy 0.4.4\n", Some("0.4.4"))]
    #[case("tool (build 7) v1.2", Some("1.2"))]
    #[case("tool 0.5.0.dev3", Some("0.5.0.dev3"))]
    #[case("no number here.", None)]
    fn a_version_is_found_in_a_banner(#[case] banner: &str, #[case] version: Option<&str>) {
        assert_eq!(Version::find_in(banner).map(|found| found.to_string()).as_deref(), version);
    }
}
