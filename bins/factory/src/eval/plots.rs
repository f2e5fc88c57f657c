//! The plots of an evaluation's page.

use super::score::Score;
use crate::report::format::{compact_count, dollars, percent, seconds};
use crate::report::{Plot, Point};

/// Plots pass rate and time against the cost of a trial, or against its tokens if a price is unknown.
pub(super) fn plot_scores(scores: &[Score]) -> Vec<Plot> {
    let graded: Vec<_> =
        scores.iter().filter_map(|score| Some((score, score.per_trial?))).collect();
    let has_prices = graded.iter().all(|(_, spent)| spent.cost_usd.is_some())
        && graded.iter().any(|(_, spent)| spent.cost_usd > Some(0.0));
    let (x_name, x_label, format_x): (_, _, fn(f64) -> String) = if has_prices {
        ("cost", "Cost of a trial", dollars)
    } else {
        ("tokens", "Tokens of a trial, since prices are unknown", compact_count)
    };

    let mut rates = Vec::new();
    let mut times = Vec::new();
    for (score, spent) in graded {
        let x = match spent.cost_usd {
            Some(cost) if has_prices => cost,
            _ => spent.tokens,
        };
        let rate = score.pass_rate.unwrap_or(0.0);
        rates.push(Point { name: score.name(), position: [x, rate], interval: score.interval });
        times.push(Point { name: score.name(), position: [x, spent.seconds], interval: None });
    }

    vec![
        Plot {
            title: format!("Pass rate against {x_name}"),
            x_label,
            format_axis: [format_x, percent],
            y_max: Some(1.0),
            points: rates,
        },
        Plot {
            title: format!("Time of a trial against {x_name}"),
            x_label,
            format_axis: [format_x, seconds],
            y_max: None,
            points: times,
        },
    ]
}
