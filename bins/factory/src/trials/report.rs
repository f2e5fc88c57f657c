//! How reports show the trials that did not pass.

use troupe_actors::text;

use super::{Grade, Trial};
use crate::report::{Document, Tone};

/// The most trials that a page lists for each grade.
const MAX_LISTED: usize = 200;

/// Lists the failed trials and the lost trials, on the page only.
pub(crate) fn add_unsuccessful(document: &mut Document, trials: &[Trial]) {
    let sections =
        [(Grade::Failed, Tone::Plain, "Failed trials"), (Grade::Lost, Tone::Unsure, "Lost trials")];
    for (grade, tone, title) in sections {
        let listed = trials.iter().filter(|trial| trial.grade == grade).take(MAX_LISTED);
        let rows: Vec<_> = listed.map(|trial| (tone, row(trial))).collect();
        if !rows.is_empty() {
            document.detail(|page| {
                page.heading(title).table(["Task", "Model", "Variant", "Session", "Why"], rows);
            });
        }
    }
}

fn row(Trial { slot, session, detail, .. }: &Trial) -> [String; 5] {
    let one_line = detail.split_whitespace().collect::<Vec<_>>().join(" ");
    [
        slot.task.clone(),
        slot.model.to_string(),
        slot.variant.clone(),
        session.to_string(),
        text::clip(&one_line, 300),
    ]
}

/// Returns the error message for `count` trials that were lost in every attempt.
pub(crate) fn lost_message(count: usize, trials: &[Trial]) -> String {
    let last_lost = trials.iter().rfind(|trial| trial.grade == Grade::Lost);
    let reason = last_lost.map_or("", |trial| &trial.detail);
    format!(
        "{} could not be graded; `troupe factory resume` tries again. {reason}",
        text::count(count, "trial")
    )
}
