//! Showing that a task works here before anything is spent on it: it fails untouched, and passes with
//! its solution.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use troupe_actors::router::TaskKind;
use troupe_actors::{Outcome, text};

use super::site::{Reward, Site};
use super::{Suite, Task, needs_harbor};
use crate::conduct::name_of;
use crate::error::{Error, Result};
use crate::report::{Document, Findings, Tone};
use crate::runs::{RESULT, Run, make_folder, remove_folder};
use crate::work::Work;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Proof {
    pub(crate) task: String,
    /// What the router takes it for.
    pub(crate) kind: Option<TaskKind>,
    pub(crate) has_solution: bool,
    /// Why it cannot be used.
    pub(crate) problem: Option<String>,
}

pub(super) async fn proofs(
    work: &Work<'_>,
    run: &Run,
    tasks: Vec<(String, Result<Arc<Task>>)>,
) -> Vec<Proof> {
    let proofs = tasks.into_iter().enumerate().map(|(index, (name, task))| async move {
        let kind = task.as_ref().ok().map(|it| TaskKind::of_prompt(&it.instruction));
        let skipped = task.iter().flat_map(|it| &it.build.skipped);
        let skipped = String::from_iter(skipped.map(|it| format!("\nSkipped: RUN {it}")));
        let root = run.path(format!("proof-{index}"));
        let shown =
            async { try_out(&Site { runtime: &work.runtime, task: &task?, root: &root }).await };
        let shown = shown.await;
        let _ = remove_folder(&root);
        let problem = shown
            .as_ref()
            .err()
            .map(|it| it.to_string().replace(&*root.to_string_lossy(), "TRIAL") + &skipped);
        Proof { task: name, kind, has_solution: shown.unwrap_or(false), problem }
    });
    stream::iter(proofs).buffered(work.order.concurrency.get()).collect().await
}

/// Gives whether it has a solution.
async fn try_out(site: &Site<'_>) -> Result<bool> {
    let afresh = async || {
        remove_folder(site.root).and_then(|()| make_folder(site.root))?;
        site.set_up().await
    };
    afresh().await?;
    match site.test().await? {
        Reward::Full => return Err(Error::Failed("it passes untouched".into())),
        Reward::None(why) => return Err(Error::Failed(why)),
        Reward::Short(_) => afresh().await?,
    }
    let has_solution = site.task.folder.join("solution/solve.sh").exists();
    let trouble = if has_solution { site.solve().await? } else { None };
    if let Some(file) = site.out_of_reach() {
        return Err(needs_harbor(format!("it has {} outside its last WORKDIR", file.display())));
    } else if !has_solution {
        return Ok(false);
    }
    match site.test().await? {
        Reward::Full => Ok(true),
        Reward::Short(why) | Reward::None(why) => {
            let trouble = trouble.map(|it| format!("\nThe solution {it}")).unwrap_or_default();
            Err(Error::Failed(format!("it fails with its solution:\n{why}{trouble}")))
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Proven {
    tasks: Vec<Proof>,
}

pub(crate) async fn prove(
    work: &Work<'_>,
    run: &Run,
    sources: &[PathBuf],
    only: &[String],
) -> Result<Proven> {
    let proving =
        async { Ok(Proven { tasks: Suite::gather(work, run, sources, only, &[]).await?.proofs }) };
    let proven = run.once(RESULT, proving).await?;
    Suite::discard(run).map(|()| proven)
}

impl Findings for Proven {
    const KIND: &str = "tasks";

    fn describe(&self, _: &Run, document: &mut Document) {
        let rows = self.tasks.iter().map(|proof| {
            let (tone, result) = match &proof.problem {
                Some(problem) => (Tone::Bad, text::first_line(problem, 100)),
                None if proof.has_solution => {
                    (Tone::Plain, "fails untouched, passes with its solution".into())
                }
                None => (Tone::Unsure, "fails untouched; it has no solution".into()),
            };
            (tone, [proof.task.clone(), proof.kind.map(name_of).unwrap_or_default(), result])
        });
        document.table(["Task", "Kind", "Result"], rows);
        for Proof { task, problem, .. } in &self.tasks {
            if let Some(problem) = problem.as_ref().filter(|it| text::first_line(it, 100) != **it) {
                document.heading(task).code(problem);
            }
        }
    }

    fn outcome(&self) -> Outcome {
        match self.tasks.iter().filter(|it| it.problem.is_some()).count() {
            0 => Outcome::Done,
            unfit => Outcome::Failed {
                message: format!("{} cannot be used here", text::count(unfit, "task")),
            },
        }
    }
}
