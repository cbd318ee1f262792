//! Parsers for the values of options.

use std::time::Duration;

/// Keeps `Instant + Duration` far from overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// `500ms`, `1.5s`, `2m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    match seconds.or_else(|| humantime::parse_duration(text).ok()) {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err(format!("`{text}` is longer than a year")),
        None => Err(format!("`{text}` is not a duration; write it like 500ms, 10s or 2m")),
    }
}
