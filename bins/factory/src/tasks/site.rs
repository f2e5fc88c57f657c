//! One copy of a task in a folder: setting it up, solving it, and grading what is there.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use troupe_actors::fleet::{CheckFailed, Chore, FleetTask};
use troupe_actors::journal::SessionFiles;
use troupe_actors::{Outcome, Runtime, text};
use walkdir::{DirEntry, WalkDir};

use super::Task;
use super::dockerfile::{drop_ignored, quoted};
use super::paths::{LOGS, Relocation, copy_folder};
use crate::conduct::Conduct;
use crate::error::{Error, Result};
use crate::runs::{make_folder, read_text, remove_folder, replace};
use crate::trials::{Exam, Slot};
use crate::work::blocking;

/// How much of a command's output is kept with a trial.
const OUTPUT_CHARS: usize = 1500;
const OUTPUT: &str = "output.log";

pub(super) struct Site<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) task: &'a Arc<Task>,
    pub(super) root: &'a Path,
}

/// What a task's tests said.
pub(super) enum Reward {
    Full,
    /// With their output.
    Short(String),
    /// They did not come as far as giving one.
    None(String),
}

impl Site<'_> {
    fn relocation(&self) -> Relocation<'_> {
        Relocation { root: self.root, workdirs: &self.task.build.workdirs }
    }

    fn workdir(&self) -> PathBuf {
        self.root.join(self.task.build.workdir().trim_start_matches('/'))
    }

    fn variables(&self, more: &[(String, String)]) -> Vec<(String, String)> {
        let all = self.task.build.variables.iter().chain(more);
        all.map(|(name, value)| (name.clone(), self.relocation().text(value))).collect()
    }

    /// Puts one of the task's folders in the root.
    async fn bring(&self, part: &'static str) -> Result<()> {
        let (task, root) = (self.task.clone(), self.root.to_owned());
        blocking(move || {
            remove_folder(&root.join(part))?;
            let relocation = Relocation { root: &root, workdirs: &task.build.workdirs };
            copy_folder(&task.folder.join(part), &root.join(part), Some(&relocation))
        })
        .await
    }

    /// The inner error is the script's.
    async fn run(
        &self,
        script: &str,
        time: (Duration, &'static str),
        variables: Vec<(String, String)>,
    ) -> Result<Result<(), CheckFailed>> {
        let (command, log) = (self.relocation().text(script), self.root.join(OUTPUT));
        let mut chore = Chore::new(command, self.root.into(), log);
        (chore.time, chore.variables) = (Some(time), variables);
        match self.runtime.run_chore(chore).await? {
            Err(failed) if !failed.began() => Err(Error::Failed(format!("a command {failed}"))),
            ran => Ok(ran),
        }
    }

    fn in_workdir(&self, command: &str) -> String {
        format!("cd {} && {command}", quoted(self.task.build.workdir()))
    }

    pub(super) async fn set_up(&self) -> Result<()> {
        self.bring("environment").await?;
        drop_ignored(&self.root.join("environment"))?;
        LOGS.iter().try_for_each(|it| make_folder(&self.root.join(&it[1..])))?;
        let mut script = self.task.build.script.clone();
        // Or the agent would take a repository above, such as one of dotfiles, for the task's.
        if self.root.ancestors().any(|it| it.join(".git").exists()) {
            script += &self.in_workdir("{ [ -e .git ] || git init -q; }");
        }
        let time = (self.task.build_time, "environment.build_timeout_sec");
        let built = self.run(&script, time, Vec::new()).await?;
        built.map_err(|it| Error::Failed(format!("its set-up {}", shortened(it))))?;
        remove_folder(&self.root.join("environment"))
    }

    /// Gives how it went wrong, if it says that it did. As in Harbor, only the tests decide.
    pub(super) async fn solve(&self) -> Result<Option<String>> {
        self.bring("solution").await?;
        let (script, time) = (self.in_workdir("bash /solution/solve.sh"), self.task.agent_time);
        let variables = self.variables(&self.task.solution_variables);
        let solved = self.run(&script, (time, "agent.timeout_sec"), variables).await?;
        Ok(solved.err().map(shortened))
    }

    /// A file of the set-up's or the solution's that an agent could neither read nor make.
    pub(super) fn out_of_reach(&self) -> Option<PathBuf> {
        let fine = [self.workdir(), self.root.join("solution"), self.root.join(OUTPUT)];
        let others = WalkDir::new(self.root).into_iter();
        let mut others =
            others.filter_entry(|it| !fine.iter().any(|fine| fine == it.path())).flatten();
        others.find(|it| !it.file_type().is_dir()).map(DirEntry::into_path)
    }

    pub(super) async fn test(&self) -> Result<Reward> {
        let logs = self.root.join("logs/verifier");
        remove_folder(&logs).and_then(|()| make_folder(&logs))?;
        self.bring("tests").await?;
        // The script's exit code means nothing to Harbor, and only a failure has its output kept.
        let script = self.in_workdir("bash /tests/test.sh; exit 99");
        let time = (self.task.test_time, "verifier.timeout_sec");
        let ran = self.run(&script, time, self.variables(&self.task.test_variables)).await?;
        let output = ran.err().map(shortened).unwrap_or_default();
        let said =
            output.strip_prefix("exited with 99").map(|it| it.trim_start_matches(':').trim());
        Ok(match (reward(&logs), said) {
            (_, None) => Reward::None(format!("the tests {output}")),
            (Some(reward), _) if reward >= 1.0 => Reward::Full,
            (Some(reward), Some("")) => Reward::Short(format!("the reward was {reward}")),
            (Some(_), Some(said)) => Reward::Short(said.into()),
            (None, Some(said)) => Reward::None(format!(
                "the tests wrote no number to /logs/verifier/reward.txt\n{said}"
            )),
        })
    }
}

fn shortened(failed: CheckFailed) -> String {
    text::clip(&failed.to_string(), OUTPUT_CHARS)
}

/// As in Harbor, the JSON file comes first. Of several rewards, the one called so counts, or the least.
fn reward(logs: &Path) -> Option<f64> {
    let Ok(json) = read_text(&logs.join("reward.json")) else {
        let reward = read_text(&logs.join("reward.txt")).ok()?.trim().parse().ok();
        return reward.filter(|it: &f64| it.is_finite());
    };
    let rewards: serde_json::Map<String, Value> = serde_json::from_str(&json).ok()?;
    let least = || rewards.values().filter_map(Value::as_f64).reduce(f64::min);
    rewards.get("reward").map_or_else(least, Value::as_f64)
}

/// Tasks, as the subject of trials.
pub(crate) struct Tasks {
    /// Sets up and grades, whatever the variant.
    pub(super) runtime: Arc<Runtime>,
    pub(super) tasks: HashMap<String, Arc<Task>>,
    /// The AGENTS.md of the variants that have one.
    pub(super) instructions: HashMap<String, String>,
}

impl Tasks {
    fn site<'a>(&'a self, slot: &Slot, root: &'a Path) -> Site<'a> {
        Site { runtime: &self.runtime, task: &self.tasks[&slot.task], root }
    }
}

impl Exam for Tasks {
    fn assignment(&self, slot: &Slot, root: &Path) -> FleetTask {
        let site = self.site(slot, root);
        let mut task = FleetTask::new("", site.relocation().text(&site.task.instruction));
        (task.cwd, task.env) = (Some(site.workdir()), site.variables(&[]));
        task.budget.time = Some(site.task.agent_time);
        task
    }

    async fn lay_out(&self, slot: &Slot, root: &Path) -> Result<()> {
        let site = self.site(slot, root);
        site.set_up().await?;
        let Some(users) = self.instructions.get(&slot.variant) else { return Ok(()) };
        let path = site.workdir().join("AGENTS.md");
        replace(&path, format!("{users}\n\n{}", fs::read_to_string(&path).unwrap_or_default()))
    }

    async fn grade(
        &self,
        slot: &Slot,
        root: &Path,
        (_, conduct): (&SessionFiles, &Conduct),
    ) -> Result<Option<String>> {
        Ok(match self.site(slot, root).test().await? {
            Reward::Full => None,
            // They gave a reward before the agent came, so it is the agent that broke them.
            Reward::Short(why) | Reward::None(why) => Some(match &conduct.outcome {
                Some(Outcome::Stopped { message, .. } | Outcome::Failed { message }) => {
                    format!("{message}; {why}")
                }
                _ => why,
            }),
        })
    }
}
