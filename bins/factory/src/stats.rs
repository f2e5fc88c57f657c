//! The little statistics that verdicts and intervals rest on.

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_964;

/// The exact two-sided sign test: how often a fair coin would split so many pairs at least this unevenly.
pub(crate) fn sign_test(wins: usize, losses: usize) -> f64 {
    let pairs = (wins + losses) as f64;
    // In logarithms, since 2 to the power of a thousand pairs does not fit.
    let (mut term, mut tail) = (-pairs * std::f64::consts::LN_2, 0.0);
    for taken in 0..=wins.min(losses) {
        tail += term.exp();
        term += ((pairs - taken as f64) / (taken as f64 + 1.0)).ln();
    }
    (2.0 * tail).min(1.0)
}

/// Holm's method: which of `p_values` stand, with a chance of at most `alpha` that any does by luck.
pub(crate) fn holm(p_values: &[f64], alpha: f64) -> Vec<bool> {
    let mut order = Vec::from_iter(0..p_values.len());
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut stands = vec![false; order.len()];
    for (rank, &index) in order.iter().enumerate() {
        if p_values[index] > alpha / (order.len() - rank) as f64 {
            break;
        }
        stands[index] = true;
    }
    stands
}

/// The mean of tasks' pass rates, and a 95% interval for it on tasks of their kind. `tasks` has the
/// passes and the trials of each.
///
/// Trials of one task are alike, so this is Wilson's interval on as many independent trials as would
/// vary as much, after Korn and Graubard.
pub(crate) fn pass_rate(tasks: &[(u32, u32)]) -> Option<(f64, [f64; 2])> {
    let rates =
        Vec::from_iter(tasks.iter().map(|&(passed, all)| f64::from(passed) / f64::from(all)));
    let (count, trials) = (rates.len() as f64, tasks.iter().map(|it| f64::from(it.1)).sum::<f64>());
    let rate = Some(rates.iter().sum::<f64>() / count).filter(|it| it.is_finite())?;
    let variance =
        rates.iter().map(|it| (it - rate).powi(2)).sum::<f64>() / (count * (count - 1.0));
    let independent =
        (rate * (1.0 - rate) / variance).min(trials) * (Z / student(count - 1.0)).powi(2);
    // With one task or one outcome there is no spread to go by, and each task counts once.
    let has_spread = count > 1.0 && rate > 0.0 && rate < 1.0;
    let n = if has_spread { independent.max(count) } else { count };
    let centre = rate + Z * Z / (2.0 * n);
    let reach = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    Some((
        rate,
        [centre - reach, centre + reach].map(|it| (it / (1.0 + Z * Z / n)).clamp(0.0, 1.0)),
    ))
}

/// Student's counterpart of [`Z`], by the first terms of its expansion.
fn student(freedom: f64) -> f64 {
    Z + (Z.powi(3) + Z) / (4.0 * freedom)
        + (5.0 * Z.powi(5) + 16.0 * Z.powi(3) + 3.0 * Z) / (96.0 * freedom * freedom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sign_test_gives_the_binomials_tails() {
        let cases = [
            (0, 0, 1.0),
            (6, 0, 2.0 / 64.0),
            (1, 9, 22.0 / 1024.0),
            (5, 5, 1.0),
            (60, 40, 0.056_888),
        ];
        for (wins, losses, expected) in cases {
            assert!((sign_test(wins, losses) - expected).abs() < 1e-6, "{wins} to {losses}");
        }
        assert!((0.04..0.06).contains(&sign_test(5098, 4902)));
    }

    #[test]
    fn holm_stops_at_the_first_that_falls() {
        assert_eq!(holm(&[0.04, 0.01, 0.02], 0.05), [true, true, true]);
        assert_eq!(holm(&[0.04, 0.01, 0.03], 0.05), [false, true, false]);
    }

    #[test]
    fn more_trials_of_the_same_outcomes_do_not_narrow_the_interval() {
        let [low, high] = pass_rate(&[(3, 3); 10]).unwrap().1;
        assert!((low - 0.7225).abs() < 1e-4 && high > 0.9999, "{low} to {high}");
        assert_eq!(pass_rate(&[(30, 30), (0, 30)]), pass_rate(&[(1, 1), (0, 1)]));
        assert_eq!(pass_rate(&[]), None);
    }

    #[test]
    fn the_interval_holds_the_true_rate_about_95_times_in_100() {
        let mut random = fastrand::Rng::with_seed(1);
        // Tasks alike, tasks of every difficulty, and tasks that are all or nothing.
        type Difficulty = fn(f64) -> f64;
        let kinds: [(f64, Difficulty); 3] =
            [(0.7, |_| 0.7), (0.5, |it| it), (0.8, |it| f64::from(it < 0.8))];
        for (truth, difficulty) in kinds {
            for count in [4, 16, 80] {
                let mut is_held = || {
                    let tasks = Vec::from_iter((0..count).map(|_| {
                        let chance = difficulty(random.f64());
                        ((0..3).filter(|_| random.f64() < chance).count() as u32, 3)
                    }));
                    let [low, high] = pass_rate(&tasks).unwrap().1;
                    (low..=high).contains(&truth)
                };
                let held = (0..1000).filter(|_| is_held()).count();
                assert!(held >= 930, "{held} of 1000, for {count} tasks at {truth}");
            }
        }
    }
}
