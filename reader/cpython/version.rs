//! CPython's version numbers.

use std::fmt;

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

    /// Why we do not read this version, if we do not.
    pub(crate) fn refusal(self) -> Option<String> {
        // Structures are frozen with the first release candidate, except that 3.13's table changed once more.
        let settled = self.level() >= CANDIDATE && self.0 != 0x030d_00c1;
        match (self.major(), self.minor()) {
            (3, 8..=15) if settled => None,
            (3, 8..=15) => {
                Some(format!("Python {self}, a pre-release whose structures differ from those of the release"))
            }
            (2, _) | (3, ..8) => Some(format!("Python {self}, which is older than 3.8")),
            _ => Some(format!("Python {self}, which is newer than 3.15 and has a table of offsets that is not known")),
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
    #[case("2.7.18", Some("older"))]
    #[case("3.7.16", Some("older"))]
    #[case("3.8.0", None)]
    #[case("3.13.0rc1", Some("pre-release"))]
    #[case("3.13.0rc2", None)]
    #[case("3.15.0b3", Some("pre-release"))]
    #[case("3.15.1", None)]
    #[case("3.16.0a1", Some("newer"))]
    fn only_known_layouts_are_accepted(#[case] text: &str, #[case] reason: Option<&str>) {
        let (version, rest) = Version::parse_prefix(text.as_bytes()).unwrap();
        assert_eq!((version.to_string().as_str(), rest), (text, &b""[..]));
        match (version.refusal(), reason) {
            (Some(refusal), Some(reason)) => assert!(refusal.contains(reason), "{refusal}"),
            (refusal, reason) => assert_eq!(refusal.as_deref(), reason),
        }
    }
}
