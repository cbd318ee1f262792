//! Rates, with honest bounds.

use serde::{Deserialize, Serialize};
use std::fmt;

const Z_95: f64 = 1.96;
/// A verdict rests on a stricter bound than the one shown, since a catalog takes hundreds of them.
const Z_VERDICT: f64 = 3.29;

/// `count` of `of`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Rate {
    pub count: u64,
    pub of: u64,
}

impl Rate {
    pub fn add(&mut self, other: Self) {
        (self.count, self.of) = (self.count.saturating_add(other.count), self.of.saturating_add(other.of));
    }

    pub fn record(&mut self, hit: bool) {
        self.add(Self { count: hit.into(), of: 1 });
    }

    /// How many it takes, on average.
    pub fn launches_to_see_one(self) -> u64 {
        self.of.div_ceil(self.count.max(1)).max(1)
    }

    /// Wilson's 95% interval.
    pub fn interval(self) -> (f64, f64) {
        self.wilson(Z_95)
    }

    /// Whether chance cannot explain how far it is above `ceiling`.
    pub fn exceeds(self, ceiling: f64) -> bool {
        self.count > 0 && self.wilson(Z_VERDICT).0 > ceiling
    }

    fn wilson(self, z: f64) -> (f64, f64) {
        if self.of == 0 {
            return (0.0, 1.0);
        }
        let n = self.of as f64;
        let share = self.count.min(self.of) as f64 / self.of as f64;
        let spread = z * (share * (1.0 - share) / n + z * z / (4.0 * n * n)).sqrt();
        let bound = |offset: f64| ((share + z * z / (2.0 * n) + offset) / (1.0 + z * z / n)).clamp(0.0, 1.0);
        (if self.count == 0 { 0.0 } else { bound(-spread) }, if self.count >= self.of { 1.0 } else { bound(spread) })
    }

    /// Such as `95% interval 0.5% to 7.0%`.
    pub fn interval_text(self) -> String {
        let percent = |share: f64| format!("{:.*}%", if share > 0.0 && share < 0.01 { 2 } else { 1 }, share * 100.0);
        format!("95% interval {} to {}", percent(self.interval().0), percent(self.interval().1))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {} ({})", self.count, self.of, self.interval_text())
    }
}

impl Serialize for Rate {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({"count": self.count, "of": self.of, "interval": self.interval()}).serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(0, 100, "0 of 100 (95% interval 0.0% to 3.7%)")]
    #[case(3, 10, "3 of 10 (95% interval 10.8% to 60.3%)")]
    #[case(1, 1, "1 of 1 (95% interval 20.7% to 100.0%)")]
    fn the_interval_is_wilson_s(#[case] count: u64, #[case] of: u64, #[case] shown: &str) {
        assert_eq!(Rate { count, of }.to_string(), shown);
    }

    #[rstest]
    #[case(1, 1000, 0.0, true)]
    #[case(0, 1000, 0.0, false)]
    #[case(60, 1000, 0.05, false)]
    #[case(100, 1000, 0.05, true)]
    fn chance_alone_does_not_break_a_ceiling(
        #[case] count: u64,
        #[case] of: u64,
        #[case] ceiling: f64,
        #[case] over: bool,
    ) {
        assert_eq!(Rate { count, of }.exceeds(ceiling), over);
    }
}
