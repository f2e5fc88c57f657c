//! The statistical tests and intervals behind verdicts.

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_964;

/// The exact two-sided sign test: how often a fair coin would split so many pairs at least this unevenly.
pub(crate) fn sign_test(wins: usize, losses: usize) -> f64 {
    let pairs = (wins + losses) as f64;
    // Terms are kept as logarithms, because 2 to the power of a thousand pairs overflows.
    let mut log_term = -pairs * std::f64::consts::LN_2;
    let mut tail = 0.0;
    for taken in 0..=wins.min(losses) {
        tail += log_term.exp();
        log_term += ((pairs - taken as f64) / (taken as f64 + 1.0)).ln();
    }
    (2.0 * tail).min(1.0)
}

/// Holm's method: which of `p_values` are significant, with a chance of at most `alpha` of any
/// false positive.
pub(crate) fn holm(p_values: &[f64], alpha: f64) -> Vec<bool> {
    let mut order = Vec::from_iter(0..p_values.len());
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut significant = vec![false; order.len()];
    for (rank, &index) in order.iter().enumerate() {
        if p_values[index] > alpha / (order.len() - rank) as f64 {
            break;
        }
        significant[index] = true;
    }
    significant
}

/// Returns the mean of the tasks' pass rates, and a 95% interval for it on similar tasks. `tasks`
/// holds the number of passes and the number of trials of each task.
///
/// The trials of one task are correlated, so this is Wilson's interval on the effective sample size,
/// after Korn and Graubard.
pub(crate) fn pass_rate(tasks: &[(u32, u32)]) -> Option<(f64, [f64; 2])> {
    let rates: Vec<f64> =
        tasks.iter().map(|&(passed, trials)| f64::from(passed) / f64::from(trials)).collect();
    let task_count = rates.len() as f64;
    let mean = rates.iter().sum::<f64>() / task_count;
    if !mean.is_finite() {
        return None;
    }

    // With one task or one outcome there is no variance to estimate, so each task counts once.
    let mut sample_size = task_count;
    if task_count > 1.0 && mean > 0.0 && mean < 1.0 {
        let trial_count: f64 = tasks.iter().map(|&(_, trials)| f64::from(trials)).sum();
        let squares: f64 = rates.iter().map(|rate| (rate - mean).powi(2)).sum();
        let variance = squares / (task_count * (task_count - 1.0));
        let correction = (Z / t_quantile(task_count - 1.0)).powi(2);
        let effective = (mean * (1.0 - mean) / variance).min(trial_count) * correction;
        sample_size = effective.max(task_count);
    }
    Some((mean, wilson_interval(mean, sample_size)))
}

fn wilson_interval(rate: f64, n: f64) -> [f64; 2] {
    let centre = rate + Z * Z / (2.0 * n);
    let margin = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    [centre - margin, centre + margin].map(|bound| (bound / (1.0 + Z * Z / n)).clamp(0.0, 1.0))
}

/// Approximates Student's t counterpart of [`Z`] for the degrees of `freedom`, by a series.
fn t_quantile(freedom: f64) -> f64 {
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
    fn holm_stops_at_the_first_value_that_is_not_significant() {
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
            [(0.7, |_| 0.7), (0.5, |draw| draw), (0.8, |draw| f64::from(draw < 0.8))];
        for (truth, difficulty) in kinds {
            for count in [4, 16, 80] {
                let mut covers_truth = || {
                    let tasks = Vec::from_iter((0..count).map(|_| {
                        let chance = difficulty(random.f64());
                        ((0..3).filter(|_| random.f64() < chance).count() as u32, 3)
                    }));
                    let [low, high] = pass_rate(&tasks).unwrap().1;
                    (low..=high).contains(&truth)
                };
                let covered = (0..1000).filter(|_| covers_truth()).count();
                assert!(covered >= 930, "{covered} of 1000, for {count} tasks at {truth}");
            }
        }
    }
}
