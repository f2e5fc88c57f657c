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
use super::dockerfile::{remove_ignored, shell_quote};
use super::paths::{LOG_FOLDERS, Relocation, copy_folder};
use crate::error::{Error, Result};
use crate::execution::run_blocking;
use crate::runs::files::{make_folder, read_text, remove_folder, write_atomically};
use crate::session_stats::SessionStats;
use crate::trials::{TrialSpec, TrialSubject};

/// How much of a command's output is kept with a trial.
const MAX_OUTPUT_CHARS: usize = 1500;
const OUTPUT_FILE: &str = "output.log";

/// A copy of a task under `root`, which stands in for the container's `/`.
pub(super) struct TaskDir<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) task: &'a Arc<Task>,
    pub(super) root: &'a Path,
}

/// The result of a task's tests. The strings hold the tests' output.
pub(super) enum TestResult {
    Passed,
    /// The reward was below 1.
    Failed(String),
    /// The tests ended before they wrote a reward.
    NoReward(String),
}

impl TaskDir<'_> {
    fn relocate(&self, text: &str) -> String {
        Relocation { root: self.root, workdirs: &self.task.build.workdirs }.rewrite_text(text)
    }

    fn workdir(&self) -> PathBuf {
        self.root.join(self.task.build.workdir().trim_start_matches('/'))
    }

    fn variables(&self, extra: &[(String, String)]) -> Vec<(String, String)> {
        let all = self.task.build.variables.iter().chain(extra);
        all.map(|(name, value)| (name.clone(), self.relocate(value))).collect()
    }

    /// Copies one of the task's folders into the root, replacing any earlier copy.
    async fn copy_in(&self, folder: &'static str) -> Result<()> {
        let task = self.task.clone();
        let root = self.root.to_owned();
        run_blocking(move || {
            remove_folder(&root.join(folder))?;
            let relocation = Relocation { root: &root, workdirs: &task.build.workdirs };
            copy_folder(&task.folder.join(folder), &root.join(folder), Some(&relocation))
        })
        .await
    }

    /// The outer error means that the script could not start, and the inner error that it failed.
    /// `timeout` comes with the key of `task.toml` that sets it.
    async fn run_script(
        &self,
        script: &str,
        timeout: (Duration, &'static str),
        variables: Vec<(String, String)>,
    ) -> Result<Result<(), CheckFailed>> {
        let mut chore =
            Chore::new(self.relocate(script), self.root.into(), self.root.join(OUTPUT_FILE));
        chore.time = Some(timeout);
        chore.variables = variables;
        match self.runtime.run_chore(chore).await? {
            Err(failure) if !failure.has_started() => {
                Err(Error::Failed(format!("a command {failure}")))
            }
            result => Ok(result),
        }
    }

    fn in_workdir(&self, command: &str) -> String {
        format!("cd {} && {command}", shell_quote(self.task.build.workdir()))
    }

    /// Runs the task's translated Dockerfile.
    pub(super) async fn set_up(&self) -> Result<()> {
        self.copy_in("environment").await?;
        remove_ignored(&self.root.join("environment"))?;
        for folder in LOG_FOLDERS {
            make_folder(&self.root.join(folder.trim_start_matches('/')))?;
        }

        let mut script = self.task.build.script.clone();
        // The agent must not mistake an enclosing repository, such as the user's dotfiles, for its own.
        if self.root.ancestors().any(|folder| folder.join(".git").exists()) {
            script += &self.in_workdir("{ [ -e .git ] || git init -q; }");
        }
        let timeout = (self.task.build_timeout, "environment.build_timeout_sec");
        if let Err(failure) = self.run_script(&script, timeout, Vec::new()).await? {
            return Err(Error::Failed(format!("its set-up {}", clip_failure(failure))));
        }
        remove_folder(&self.root.join("environment"))
    }

    /// Runs the reference solution, and returns its error if it fails. As in Harbor, only the tests
    /// decide whether the task is solved.
    pub(super) async fn run_solution(&self) -> Result<Option<String>> {
        self.copy_in("solution").await?;
        let script = self.in_workdir("bash /solution/solve.sh");
        let timeout = (self.task.agent_timeout, "agent.timeout_sec");
        let variables = self.variables(&self.task.solution_variables);
        let result = self.run_script(&script, timeout, variables).await?;
        Ok(result.err().map(clip_failure))
    }

    /// Finds a file from the set-up or the solution that an agent could neither read nor create.
    pub(super) fn find_file_outside_workdir(&self) -> Option<PathBuf> {
        let allowed = [self.workdir(), self.root.join("solution"), self.root.join(OUTPUT_FILE)];
        WalkDir::new(self.root)
            .into_iter()
            .filter_entry(|entry| !allowed.iter().any(|path| path == entry.path()))
            .flatten()
            .find(|entry| !entry.file_type().is_dir())
            .map(DirEntry::into_path)
    }

    pub(super) async fn run_tests(&self) -> Result<TestResult> {
        let logs = self.root.join("logs/verifier");
        remove_folder(&logs)?;
        make_folder(&logs)?;
        self.copy_in("tests").await?;

        // Harbor ignores the script's exit code, and a chore returns its output only if it fails.
        let script = self.in_workdir("bash /tests/test.sh; exit 99");
        let timeout = (self.task.test_timeout, "verifier.timeout_sec");
        let variables = self.variables(&self.task.test_variables);
        let result = self.run_script(&script, timeout, variables).await?;
        let failure = result.err().map(clip_failure).unwrap_or_default();
        let Some(output) = failure.strip_prefix("exited with 99") else {
            return Ok(TestResult::NoReward(format!("the tests {failure}")));
        };

        let output = output.trim_start_matches(':').trim();
        Ok(match read_reward(&logs) {
            Some(reward) if reward >= 1.0 => TestResult::Passed,
            Some(reward) if output.is_empty() => {
                TestResult::Failed(format!("the reward was {reward}"))
            }
            Some(_) => TestResult::Failed(output.into()),
            None => TestResult::NoReward(format!(
                "the tests wrote no number to /logs/verifier/reward.txt\n{output}"
            )),
        })
    }
}

fn clip_failure(failure: CheckFailed) -> String {
    text::clip(&failure.to_string(), MAX_OUTPUT_CHARS)
}

/// As in Harbor, `reward.json` comes before `reward.txt`. Its `reward` key counts, or else its
/// smallest number.
fn read_reward(logs: &Path) -> Option<f64> {
    let Ok(json) = read_text(&logs.join("reward.json")) else {
        let reward: f64 = read_text(&logs.join("reward.txt")).ok()?.trim().parse().ok()?;
        return reward.is_finite().then_some(reward);
    };
    let rewards: serde_json::Map<String, Value> = serde_json::from_str(&json).ok()?;
    match rewards.get("reward") {
        Some(reward) => reward.as_f64(),
        None => rewards.values().filter_map(Value::as_f64).reduce(f64::min),
    }
}

/// Sets up and grades the trials of tasks.
pub(super) struct TaskTrials {
    /// Runs the set-up and the tests, for every variant alike.
    pub(super) runtime: Arc<Runtime>,
    pub(super) tasks: HashMap<String, Arc<Task>>,
    /// The AGENTS.md of each variant that has one, by the variant's name.
    pub(super) instructions: HashMap<String, String>,
}

impl TaskTrials {
    fn dir<'a>(&'a self, spec: &TrialSpec, root: &'a Path) -> TaskDir<'a> {
        TaskDir { runtime: &self.runtime, task: &self.tasks[&spec.task], root }
    }
}

impl TrialSubject for TaskTrials {
    fn fleet_task(&self, spec: &TrialSpec, root: &Path) -> FleetTask {
        let dir = self.dir(spec, root);
        let mut task = FleetTask::new("", dir.relocate(&dir.task.instruction));
        task.cwd = Some(dir.workdir());
        task.env = dir.variables(&[]);
        task.budget.time = Some(dir.task.agent_timeout);
        task
    }

    async fn set_up(&self, spec: &TrialSpec, root: &Path) -> Result<()> {
        let dir = self.dir(spec, root);
        dir.set_up().await?;

        let Some(from_variant) = self.instructions.get(&spec.variant) else { return Ok(()) };
        let path = dir.workdir().join("AGENTS.md");
        let from_task = fs::read_to_string(&path).unwrap_or_default();
        write_atomically(&path, format!("{from_variant}\n\n{from_task}"))
    }

    async fn grade(
        &self,
        spec: &TrialSpec,
        root: &Path,
        _: &SessionFiles,
        stats: &SessionStats,
    ) -> Result<Option<String>> {
        let why = match self.dir(spec, root).run_tests().await? {
            TestResult::Passed => return Ok(None),
            // The tests wrote a reward during validation, so a missing reward is the agent's fault.
            TestResult::Failed(why) | TestResult::NoReward(why) => why,
        };
        Ok(Some(match &stats.outcome {
            Some(Outcome::Stopped { message, .. } | Outcome::Failed { message }) => {
                format!("{message}; {why}")
            }
            _ => why,
        }))
    }
}
