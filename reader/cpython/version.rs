//! CPython's version numbers.

use std::fmt;

/// The newest series whose structures we know.
pub(crate) const NEWEST_MINOR: u8 = 15;

const ALPHA: u32 = 0xa;
const BETA: u32 = 0xb;
const CANDIDATE: u32 = 0xc;
const FINAL: u32 = 0xf;
const SUFFIXES: [(u32, &str); 3] = [(ALPHA, "a"), (BETA, "b"), (CANDIDATE, "rc")];

/// A CPython version, such as `3.14.8` or `3.15.0rc2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(u32);

impl Version {
    /// From a `PY_VERSION_HEX`, if it is a plausible one.
    pub(crate) fn from_hex(hex: u64) -> Option<Self> {
        let version = Self(u32::try_from(hex).ok()?);
        (matches!(version.major(), 2..=4) && matches!(version.level(), ALPHA | BETA | CANDIDATE | FINAL))
            .then_some(version)
    }

    /// Parses the version that `text` starts with, and returns what follows it.
    pub(crate) fn parse_prefix(text: &[u8]) -> Option<(Self, &[u8])> {
        fn number(text: &[u8]) -> Option<(u32, &[u8])> {
            let (digits, rest) = text.split_at(text.iter().take(4).take_while(|byte| byte.is_ascii_digit()).count());
            Some((str::from_utf8(digits).ok()?.parse::<u8>().ok()?.into(), rest))
        }
        let (major, rest) = number(text)?;
        let (minor, rest) = number(rest.strip_prefix(b".")?)?;
        let (micro, rest) = number(rest.strip_prefix(b".")?)?;
        let pre =
            SUFFIXES.iter().find_map(|(level, suffix)| Some((*level, number(rest.strip_prefix(suffix.as_bytes())?)?)));
        let (level, (serial, rest)) = pre.unwrap_or((FINAL, (0, rest)));
        let hex = major << 24 | minor << 16 | micro << 8 | level << 4 | serial.min(15);
        Some((Self::from_hex(hex.into())?, rest.strip_prefix(b"+").unwrap_or(rest)))
    }

    pub(crate) fn major(self) -> u8 {
        (self.0 >> 24) as u8
    }

    pub(crate) fn minor(self) -> u8 {
        (self.0 >> 16) as u8
    }

    fn level(self) -> u32 {
        self.0 >> 4 & 0xf
    }

    /// Whether its structures are those of a release that we know.
    pub(crate) fn is_known(self) -> bool {
        // Structures are frozen with the first release candidate, except that 3.13's table changed once more.
        let is_settled = self.level() >= CANDIDATE && self.0 != 0x030d_00c1;
        is_settled && self.major() == 3 && (8..=NEWEST_MINOR).contains(&self.minor())
    }

    /// Why we do not read this version, whatever its memory holds. From 3.13 its own table of offsets decides.
    pub(crate) fn refusal(self) -> Option<String> {
        match (self.major(), self.minor()) {
            (2, _) | (3, ..8) => Some(format!("Python {self}, which is older than 3.8")),
            (3, 8..13) if !self.is_known() => {
                Some(format!("Python {self}, a pre-release whose structures differ from those of the release"))
            }
            _ => None,
        }
    }

    /// The version, and why it is not known.
    pub(crate) fn as_unknown(self) -> String {
        match (self.major(), self.minor()) {
            (3, ..=NEWEST_MINOR) => format!("Python {self}, a pre-release"),
            _ => format!("Python {self}, which is newer than 3.{NEWEST_MINOR}"),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major(), self.minor(), (self.0 >> 8) as u8)?;
        match SUFFIXES.iter().find(|(level, _)| *level == self.level()) {
            Some((_, suffix)) => write!(f, "{suffix}{}", self.0 & 0xf),
            None => Ok(()),
        }
    }
}

impl serde::Serialize for Version {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("2.7.18", false, Some("older"))]
    #[case("3.7.16", false, Some("older"))]
    #[case("3.8.0", true, None)]
    #[case("3.12.0b1", false, Some("pre-release"))]
    #[case("3.13.0rc1", false, None)]
    #[case("3.13.0rc2", true, None)]
    #[case("3.15.0b3", false, None)]
    #[case("3.15.1", true, None)]
    #[case("3.16.0a1", false, None)]
    fn only_a_version_without_a_table_is_refused_by_its_number(
        #[case] text: &str,
        #[case] is_known: bool,
        #[case] reason: Option<&str>,
    ) {
        let (version, rest) = Version::parse_prefix(text.as_bytes()).unwrap();
        assert_eq!((version.to_string().as_str(), rest, version.is_known()), (text, &b""[..], is_known));
        match (version.refusal(), reason) {
            (Some(refusal), Some(reason)) => assert!(refusal.contains(reason), "{refusal}"),
            (refusal, reason) => assert_eq!(refusal.as_deref(), reason),
        }
    }
}
