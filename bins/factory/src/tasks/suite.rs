//! The tasks of one run. They are copied into the run's folder, so that a resume uses the same tasks.

use std::collections::{BTreeMap, HashMap};
use std::convert::identity;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_actors::{Digest, Runtime, text};
use walkdir::WalkDir;
use wildmatch::WildMatch;

use super::paths::copy_folder;
use super::task_dir::TaskTrials;
use super::validation::{TaskValidation, validate_all};
use super::{CONFIG_FILE, Task, task_name};
use crate::error::{Error, Result};
use crate::execution::{FactoryProgress, RunContext, run_blocking};
use crate::runs::files::{remove_folder, write_atomically};
use crate::runs::{Run, Variant};
use crate::trials::{self, TrialSpec};

const MAX_TASK_BYTES: u64 = 256 << 20;
const MAX_TASK_FILES: usize = 50_000;
/// The folder of a run that holds its copies of the tasks.
const COPIES_FOLDER: &str = "tasks";

#[derive(rust_embed::Embed)]
#[folder = "tasks"]
struct BuiltInTasks;

/// The folder of each task, by the task's name. A built-in task has no folder.
type TaskFolders = BTreeMap<String, Option<PathBuf>>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Suite {
    /// The folders that the user named.
    pub(crate) sources: Vec<PathBuf>,
    /// The validation of each task.
    pub(crate) proofs: Vec<TaskValidation>,
}

impl Suite {
    /// Copies the tasks that match `only` and are not in `except`, and validates each.
    pub(crate) async fn prepare(
        context: &RunContext<'_>,
        run: &Run,
        sources: &[PathBuf],
        only: &[String],
        except: &[String],
    ) -> Result<Self> {
        if !run.folder.to_string_lossy().chars().all(is_shell_safe) {
            return Err(Error::Refused(format!(
                "tasks' scripts cannot run under {}; set TROUPE_HOME to a path with no spaces or special characters",
                run.folder.display()
            )));
        }
        let canonicalize =
            |path: &PathBuf| path.canonicalize().map_err(|error| Error::in_file(path, error));
        let sources = sources.iter().map(canonicalize).collect::<Result<Vec<_>>>()?;
        let selected = select_tasks(find_tasks(&sources)?, only, except)?;

        let copies = run.path(COPIES_FOLDER);
        let copy_all = move || -> Result<_> {
            remove_folder(&copies)?;
            let mut tasks = Vec::new();
            for (name, source) in selected {
                let task = match source {
                    Some(source) => copy_user_task(&source, &copies.join(&name)),
                    None => copy_built_in_task(&name, &copies.join(&name)),
                };
                tasks.push((name, task.map(Arc::new)));
            }
            Ok(tasks)
        };
        let tasks = run_blocking(copy_all).await?;

        let step = format!("trying {} on this machine", text::count(tasks.len(), "task"));
        context.send_progress(FactoryProgress::Step(step)).await;
        let validations = context.unless_interrupted(validate_all(context, run, tasks)).await?;
        Ok(Self { sources, proofs: validations })
    }

    /// Returns the names of the tasks that work on this machine.
    pub(crate) fn usable_tasks(&self) -> Vec<&str> {
        let usable = self.proofs.iter().filter(|validation| validation.problem.is_none());
        usable.map(|validation| validation.task.as_str()).collect()
    }

    /// Warns of each task that does not work on this machine, or fails if no task works.
    pub(crate) async fn report_unusable_tasks(&self, context: &RunContext<'_>) -> Result<()> {
        let mut problems = Vec::new();
        for TaskValidation { task, problem, .. } in &self.proofs {
            if let Some(problem) = problem {
                problems.push(format!("{task}: {problem}"));
            }
        }

        if problems.len() == self.proofs.len() {
            problems.truncate(5);
            let problems = problems.join("\n");
            return Err(Error::Refused(format!("no task works on this machine\n{problems}")));
        }
        for problem in problems {
            context.send_progress(FactoryProgress::Warning(format!("left out {problem}"))).await;
        }
        Ok(())
    }

    /// Runs the trials in `specs`. Their agents can read neither the tasks nor each other's folders.
    pub(crate) async fn run_trials(
        &self,
        context: &RunContext<'_>,
        run: &Run,
        specs: &[TrialSpec],
        variants: &[Variant],
    ) -> Result<()> {
        let mut runtimes = HashMap::new();
        let mut instructions = HashMap::new();
        for variant in variants {
            let runtime = context.start_runtime(variant, &self.sources, identity).await?;
            runtimes.insert(variant.name.clone(), runtime);
            if let Some(text) = &variant.instructions {
                instructions.insert(variant.name.clone(), text.clone());
            }
        }
        warn_of_changed_setups(context, run, specs, &runtimes).await?;

        let mut tasks = HashMap::new();
        for name in self.usable_tasks() {
            let task = Task::load(&run.path(COPIES_FOLDER).join(name))?;
            tasks.insert(name.to_owned(), Arc::new(task));
        }

        let subject = TaskTrials { runtime: context.runtime.clone(), tasks, instructions };
        context
            .send_progress(FactoryProgress::Step(format!(
                "running {}",
                text::count(specs.len(), "trial")
            )))
            .await;
        trials::run_trials(context, run, specs, runtimes, subject).await
    }

    /// Removes the copies of the tasks from a finished run.
    pub(crate) fn remove_copies(run: &Run) -> Result<()> {
        remove_folder(&run.path(COPIES_FOLDER))
    }
}

/// The run's path is pasted into tasks' scripts without quotes.
fn is_shell_safe(character: char) -> bool {
    character.is_alphanumeric() || "/._-+@".contains(character)
}

/// On a resume, the config or Troupe itself may have changed since the first trials.
async fn warn_of_changed_setups(
    context: &RunContext<'_>,
    run: &Run,
    specs: &[TrialSpec],
    runtimes: &HashMap<String, Arc<Runtime>>,
) -> Result<()> {
    let mut digests = BTreeMap::new();
    for TrialSpec { model, variant, .. } in specs {
        digests.entry(format!("{model}, {variant}")).or_insert_with(|| {
            let preview = runtimes[variant].wording(Some(model.clone())).ok();
            let setup = preview.map(|preview| preview.setup);
            Digest::of(serde_json::json!(setup.as_deref()).to_string()).to_string()
        });
    }

    let original: BTreeMap<_, _> =
        run.load_or_compute("setups.json", async { Ok(digests.clone()) }).await?;
    for (name, digest) in &digests {
        if original.get(name) != Some(digest) {
            let warning =
                format!("{name} is not set up as when the run began, so its figures mix the two");
            context.send_progress(FactoryProgress::Warning(warning)).await;
        }
    }
    Ok(())
}

/// Finds the tasks in `sources`, or the built-in tasks if there are no sources.
fn find_tasks(sources: &[PathBuf]) -> Result<TaskFolders> {
    let mut found = TaskFolders::new();
    if sources.is_empty() {
        for path in BuiltInTasks::iter() {
            if let Some(name) = path.strip_suffix(&format!("/{CONFIG_FILE}")) {
                found.insert(name.into(), None);
            }
        }
    }

    for source in sources {
        for folder in task_folders_in(source)? {
            if let Some(Some(other)) = found.insert(task_name(&folder), Some(folder.clone()))
                && other != folder
            {
                return Err(Error::in_file(
                    &folder,
                    format!("{} has the same name", other.display()),
                ));
            }
        }
    }
    Ok(found)
}

/// Returns `source` if it is a task, and otherwise its subfolders that are tasks.
fn task_folders_in(source: &Path) -> Result<Vec<PathBuf>> {
    let is_task =
        |folder: &Path| folder.join(CONFIG_FILE).exists() || folder.join("instruction.md").exists();
    let entries = fs::read_dir(source).map_err(|error| Error::in_file(source, error))?;
    if is_task(source) {
        return Ok(vec![source.into()]);
    }

    let folders: Vec<_> =
        entries.flatten().map(|entry| entry.path()).filter(|path| is_task(path)).collect();
    if folders.is_empty() {
        return Err(Error::in_file(source, "neither it nor a folder in it has a task.toml"));
    }
    Ok(folders)
}

fn select_tasks(mut tasks: TaskFolders, only: &[String], except: &[String]) -> Result<TaskFolders> {
    for pattern in only {
        if !tasks.keys().any(|name| WildMatch::new(pattern).matches(name)) {
            let nearest = text::nearest(pattern, tasks.keys().map(String::as_str));
            let hint = nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            return Err(Error::Refused(format!("no task is called `{pattern}`{hint}")));
        }
    }

    let matches = |name: &str| only.iter().any(|pattern| WildMatch::new(pattern).matches(name));
    tasks.retain(|name, _| (only.is_empty() || matches(name)) && !except.contains(name));
    Ok(tasks)
}

fn copy_built_in_task(name: &str, copy: &Path) -> Result<Task> {
    for path in BuiltInTasks::iter() {
        if let Some(relative) = path.strip_prefix(&format!("{name}/"))
            && let Some(file) = BuiltInTasks::get(&path)
        {
            write_atomically(&copy.join(relative), file.data)?;
        }
    }
    Task::load(copy)
}

fn copy_user_task(source: &Path, copy: &Path) -> Result<Task> {
    // The original is loaded first, so that an error names the user's own file.
    Task::load(source)?;

    let task_root = source.canonicalize().map_err(Error::io_at(source))?;
    let mut files = 0;
    let mut bytes = 0;
    for entry in WalkDir::new(source).min_depth(1).into_iter().flatten() {
        // A relative link out of the task would dangle in the copy, and its target would not be hidden.
        let path = entry.path();
        if path.read_link().is_ok_and(|link| link.is_relative())
            && path.canonicalize().is_ok_and(|target| !target.starts_with(&task_root))
        {
            return Err(Error::in_file(path, "it is a link out of the task; make it a copy"));
        }

        files += 1;
        bytes += entry.metadata().map_or(0, |metadata| metadata.len());
        if files > MAX_TASK_FILES || bytes > MAX_TASK_BYTES {
            let limit =
                format!("a task may have {MAX_TASK_FILES} files and {} MiB", MAX_TASK_BYTES >> 20);
            return Err(Error::in_file(source, limit));
        }
    }

    copy_folder(source, copy, None)?;
    Task::load(copy)
}
