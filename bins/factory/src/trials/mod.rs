//! Trials: the order that they run in, and what is kept of each.

mod proctor;

use std::fs;
use std::path::PathBuf;

pub(crate) use proctor::{Exam, conduct};
use serde::{Deserialize, Serialize};
use troupe_actors::{ModelName, SessionId, text};

use crate::conduct::{Conduct, Friction};
use crate::error::{Error, Result};
use crate::report::{Document, Tone};
use crate::runs::Run;

/// Of the trials that did not pass, a page lists so many.
const LISTED: usize = 200;
const MAX_TRIALS: usize = 100_000;

/// A trial that is to be run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub(crate) task: String,
    pub(crate) model: ModelName,
    pub(crate) variant: String,
    /// From 1.
    pub(crate) number: u32,
}

impl Slot {
    /// Round by round, with the variants of a task side by side. Both orders are random, so that
    /// neither the time of day nor a warm cache favours a variant.
    pub(crate) fn interleaved(
        tasks: &[&str],
        models: &[ModelName],
        variants: &[&str],
        count: u32,
    ) -> Result<Vec<Self>> {
        let all = (tasks.len() * models.len() * variants.len()).saturating_mul(count as usize);
        if all > MAX_TRIALS {
            return Err(Error::Refused(format!(
                "that makes {all} trials, and {MAX_TRIALS} is the most"
            )));
        }
        let mut blocks =
            Vec::from_iter(tasks.iter().flat_map(|task| models.iter().map(move |it| (task, it))));
        let (mut variants, mut slots) = (variants.to_vec(), Vec::new());
        for number in 1..=count {
            fastrand::shuffle(&mut blocks);
            for &(&task, model) in &blocks {
                fastrand::shuffle(&mut variants);
                let slot = |&variant: &&str| Self {
                    task: task.into(),
                    model: model.clone(),
                    variant: variant.into(),
                    number,
                };
                slots.extend(variants.iter().map(slot));
            }
        }
        Ok(slots)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grade {
    Passed,
    Failed,
    /// The provider or the set-up kept it from showing anything.
    Lost,
}

/// A trial that is over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Trial {
    #[serde(flatten)]
    pub(crate) slot: Slot,
    pub(crate) session: SessionId,
    pub(crate) grade: Grade,
    /// Why it did not pass.
    pub(crate) detail: String,
    pub(crate) cost_usd: Option<f64>,
    pub(crate) tokens: u64,
    pub(crate) requests: u32,
    pub(crate) seconds: f64,
    pub(crate) friction: Friction,
    /// What the agent left, if it failed.
    pub(crate) folder: Option<PathBuf>,
}

impl Trial {
    pub(crate) fn new(slot: Slot, session: SessionId, grade: Grade, detail: String) -> Self {
        let (tokens, requests, seconds, friction, folder) = Default::default();
        let cost_usd = Some(0.0);
        Self { slot, session, grade, detail, cost_usd, tokens, requests, seconds, friction, folder }
    }

    /// With what its session spent and met.
    fn charged(self, Conduct { tally, time, friction, .. }: Conduct) -> Self {
        let (cost_usd, tokens) = (tally.cost_usd, tally.usage.total_tokens());
        let (requests, seconds) = (tally.all_turns(), time.as_secs_f64());
        Self { cost_usd, tokens, requests, seconds, friction, ..self }
    }

    /// Those of `run`, with every one that was lost.
    pub(crate) fn all(run: &Run) -> Result<Vec<Self>> {
        let entries = fs::read_dir(run.path("trials")).into_iter().flatten().flatten();
        let paths =
            entries.map(|it| it.path()).filter(|it| it.extension() == Some("json".as_ref()));
        let mut paths = Vec::from_iter(paths);
        paths.sort();
        paths.iter().filter_map(|path| run.read(path).transpose()).collect()
    }
}

/// Lists the trials that did not pass, on the page.
pub(crate) fn describe_trouble(trials: &[Trial], document: &mut Document) {
    for (grade, tone, title) in
        [(Grade::Failed, Tone::Plain, "Failed trials"), (Grade::Lost, Tone::Unsure, "Lost trials")]
    {
        let row = |Trial { slot, session, detail, .. }: &Trial| {
            let detail = text::clip(&Vec::from_iter(detail.split_whitespace()).join(" "), 300);
            (
                tone,
                [
                    slot.task.clone(),
                    slot.model.to_string(),
                    slot.variant.clone(),
                    session.to_string(),
                    detail,
                ],
            )
        };
        let rows =
            Vec::from_iter(trials.iter().filter(|it| it.grade == grade).take(LISTED).map(row));
        if !rows.is_empty() {
            document.detail(|page| {
                _ = page.heading(title).table(["Task", "Model", "Variant", "Session", "Why"], rows)
            });
        }
    }
}

/// What to say of `count` trials that were lost each time.
pub(crate) fn still_lost(count: usize, trials: &[Trial]) -> String {
    let last = trials.iter().rfind(|it| it.grade == Grade::Lost).map_or("", |it| &it.detail);
    format!(
        "{} could not be graded; `troupe factory resume` tries again. {last}",
        text::count(count, "trial")
    )
}
