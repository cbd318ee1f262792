//! The search against simulated histories.

use super::strategy::{Boundary, BuildCounts, Change, Strategy};
use rstest::rstest;

const BISECT: Strategy = Strategy { scan: false, confidence: 0.99, rarest: 0.05 };
const SCAN: Strategy = Strategy { scan: true, ..BISECT };

/// `rates` has `None` for a build that will not install. Returns the builds in the order tried.
fn run(strategy: Strategy, rates: &[Option<f64>], builds: &mut [BuildCounts], seed: u64, most: usize) -> Vec<usize> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut order = Vec::new();
    while let Some(index) = strategy.next(builds).filter(|_| order.len() < most) {
        order.push(index);
        match rates[index] {
            Some(rate) => builds[index].failed.record(random.f64() < rate),
            None => builds[index].stepped_over = true,
        }
    }
    order
}

/// `F` always fails, `.` never does, and `x` will not install.
fn history(row: &str) -> (Vec<Option<f64>>, Vec<BuildCounts>) {
    let rates = row.chars().map(|mark| (mark != 'x').then_some(f64::from(mark == 'F')));
    (rates.collect(), vec![BuildCounts::default(); row.len()])
}

fn places(boundaries: &[Boundary]) -> Vec<(usize, usize, Change)> {
    boundaries.iter().map(|found| (found.before, found.after, found.change)).collect()
}

#[rstest]
#[case(BISECT, "FFFF.....", &[(3, 4, Change::Fixed)])]
#[case(BISECT, ".....FFFF", &[(4, 5, Change::Broke)])]
#[case(BISECT, "F.", &[(0, 1, Change::Fixed)])]
#[case(BISECT, "FFFFFFFF.", &[(7, 8, Change::Fixed)])]
#[case(BISECT, "FFFxx....", &[(2, 5, Change::Fixed)])]
#[case(BISECT, "FFxFx..x.", &[(3, 5, Change::Fixed)])]
#[case(BISECT, ".xxxxxxxF", &[(0, 8, Change::Broke)])]
#[case(BISECT, "FFFFF..FF", &[])]
#[case(BISECT, ".........", &[])]
#[case(SCAN, "FFFFF..FF", &[(4, 5, Change::Fixed), (6, 7, Change::Broke)])]
#[case(SCAN, "..xF.x...", &[(1, 3, Change::Broke), (3, 4, Change::Fixed)])]
#[case(SCAN, "FFFFxFFFF", &[])]
fn a_steady_history_is_read_right(
    #[case] strategy: Strategy,
    #[case] row: &str,
    #[case] found: &[(usize, usize, Change)],
) {
    let (rates, mut builds) = history(row);
    let order = run(strategy, &rates, &mut builds, 0, 1000);
    assert_eq!(order[..2], [0, row.len() - 1], "both ends come first");
    assert_eq!(strategy.next(&builds), None);
    assert_eq!(places(&strategy.boundaries(&builds)), found);
    assert!(strategy.boundaries(&builds).iter().all(|boundary| boundary.confidence >= 0.99));
}

#[test]
fn a_search_that_is_cut_short_gives_a_range_and_goes_on_from_there() {
    let (rates, mut builds) = history(&format!("{}{}", "F".repeat(41), ".".repeat(23)));
    let whole = run(BISECT, &rates, &mut builds.clone(), 0, 1000);
    let start = run(BISECT, &rates, &mut builds, 0, 7);
    let range = BISECT.boundaries(&builds)[0];
    assert!(range.before <= 40 && range.after > 41, "{range:?}");
    assert_eq!([start, run(BISECT, &rates, &mut builds, 0, 1000)].concat(), whole);
}

/// With `--nocapture` it prints the table in docs/minimize-and-bisect.md.
#[rstest]
fn over_64_builds_the_boundary_is_right_and_the_confidence_honest(#[values(0.1, 0.3, 1.0)] rate: f64) {
    const RUNS: usize = 1000;
    let mut right = 0;
    let mut stated = 0.0;
    let mut trials = Vec::new();
    let mut installs = 0;
    for seed in 0..RUNS as u64 {
        let mut random = fastrand::Rng::with_seed(!seed);
        let after = random.usize(1..64);
        let change = if random.bool() { Change::Fixed } else { Change::Broke };
        let fails = |index| (index < after) == (change == Change::Fixed);
        let rates: Vec<_> = (0..64).map(|index| Some(if fails(index) { rate } else { 0.0 })).collect();
        let mut builds = [BuildCounts::default(); 64];
        trials.push(run(BISECT, &rates, &mut builds, seed, 2000).len());
        installs += builds.iter().filter(|build| build.failed.of > 0).count();
        let found = BISECT.boundaries(&builds);
        right += usize::from(places(&found) == [(after - 1, after, change)]);
        stated += found.first().map_or(0.0, |boundary| boundary.confidence);
    }
    trials.sort_unstable();
    let median = trials[RUNS / 2];
    let high = trials[RUNS * 95 / 100];
    let installs = installs / RUNS;
    println!("rate {rate}: right {right}, stated {stated:.0}, trials {median} and {high}, builds {installs}");
    assert!(right >= 950, "{right}");
    // The mistakes are close to a Poisson count, so this allows three standard deviations.
    let admitted = RUNS as f64 - stated;
    assert!((RUNS - right) as f64 <= admitted + 3.0 * admitted.sqrt(), "{right} right, {stated} stated");
}

#[test]
fn a_flaky_failure_at_both_ends_is_seldom_taken_for_a_change() {
    let invents_a_boundary = |&seed: &u64| {
        let mut builds = [BuildCounts::default(); 9];
        run(BISECT, &[Some(0.3); 9], &mut builds, seed, 2000);
        !BISECT.boundaries(&builds).is_empty()
    };
    let invented = (0..1000).filter(invents_a_boundary).count();
    assert!(invented <= 10, "{invented}");
}

#[test]
fn a_scan_finds_both_edges_of_a_flaky_stretch() {
    let rates = [0.3, 0.3, 0.3, 0.0, 0.0, 0.0, 1.0, 1.0].map(Some);
    let is_right = |&seed: &u64| {
        let mut builds = [BuildCounts::default(); 8];
        run(SCAN, &rates[..], &mut builds, seed, 2000);
        places(&SCAN.boundaries(&builds)) == [(2, 3, Change::Fixed), (5, 6, Change::Broke)]
    };
    let right = (0..200).filter(is_right).count();
    assert!(right >= 190, "{right}");
}
