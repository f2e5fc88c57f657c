//! The tasks of one run. They are copied into it, so that a resume has the same.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_actors::{Digest, Runtime, text};
use walkdir::WalkDir;
use wildmatch::WildMatch;

use super::paths::copy_folder;
use super::proof::{Proof, proofs};
use super::{CONFIG, Task, Tasks, name_of};
use crate::error::{Error, Result};
use crate::runs::{Run, remove_folder, replace};
use crate::trials::{
    Slot, {self},
};
use crate::work::{Work, blocking};
use crate::{News, Variant};

const MAX_TASK_BYTES: u64 = 256 << 20;
const MAX_TASK_FILES: usize = 50_000;

#[derive(rust_embed::Embed)]
#[folder = "tasks"]
struct BuiltIn;

#[derive(Serialize, Deserialize)]
pub(crate) struct Suite {
    /// The folders that the user named.
    pub(crate) sources: Vec<PathBuf>,
    pub(crate) proofs: Vec<Proof>,
}

impl Suite {
    /// Copies the tasks that `only` names, less those in `except`, and tries each on this machine.
    pub(crate) async fn gather(
        work: &Work<'_>,
        run: &Run,
        sources: &[PathBuf],
        only: &[String],
        except: &[String],
    ) -> Result<Self> {
        let is_plain = |it: char| it.is_alphanumeric() || "/._-+@".contains(it);
        if !run.folder.to_string_lossy().chars().all(is_plain) {
            return Err(Error::Refused(format!(
                "tasks' scripts cannot run under {}; set TROUPE_HOME to a path with no spaces or signs",
                run.folder.display()
            )));
        }
        let real =
            |path: &PathBuf| path.canonicalize().map_err(|error| Error::in_file(path, error));
        let sources = sources.iter().map(real).collect::<Result<Vec<_>>>()?;
        let mut found = find(&sources)?;
        for pattern in only {
            if !found.keys().any(|name| WildMatch::new(pattern).matches(name)) {
                let meant = text::nearest(pattern, found.keys().map(String::as_str));
                let hint = meant.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
                return Err(Error::Refused(format!("no task is called `{pattern}`{hint}")));
            }
        }
        let is_named = |name: &str| only.iter().any(|it| WildMatch::new(it).matches(name));
        found.retain(|name, _| (only.is_empty() || is_named(name)) && !except.contains(name));
        let copies = run.path("tasks");
        let tasks = blocking(move || {
            remove_folder(&copies)?;
            Ok::<_, Error>(Vec::from_iter(found.into_iter().map(|(name, source)| {
                let task = freeze(&name, source.as_deref(), &copies.join(&name));
                (name, task.map(Arc::new))
            })))
        });
        let tasks = tasks.await?;
        work.tell(News::Step(format!(
            "trying {} on this machine",
            text::count(tasks.len(), "task")
        )))
        .await;
        Ok(Self { sources, proofs: work.unless_interrupted(proofs(work, run, tasks)).await? })
    }

    /// The names of those that work here. The others are warned of.
    pub(crate) async fn fit(&self, work: &Work<'_>) -> Result<Vec<&str>> {
        let (fit, unfit): (Vec<_>, Vec<_>) =
            self.proofs.iter().partition(|it| it.problem.is_none());
        let complaint =
            |it: &&Proof| format!("{}: {}", it.task, it.problem.as_deref().unwrap_or_default());
        if fit.is_empty() {
            let complaints = Vec::from_iter(unfit.iter().take(5).map(complaint)).join("\n");
            return Err(Error::Refused(format!("no task works on this machine\n{complaints}")));
        }
        for proof in &unfit {
            work.tell(News::Warning(format!("left out {}", complaint(proof)))).await;
        }
        Ok(fit.into_iter().map(|it| &*it.task).collect())
    }

    pub(crate) fn load(run: &Run, name: &str) -> Result<Task> {
        Task::load(&run.path("tasks").join(name))
    }

    /// Runs the trials in `slots`, which can read neither these tasks nor each other's folders.
    pub(crate) async fn conduct(
        &self,
        work: &Work<'_>,
        run: &Run,
        slots: &[Slot],
        variants: &[Variant],
    ) -> Result<()> {
        let (mut runtimes, mut tasks) = (HashMap::new(), HashMap::new());
        for variant in variants {
            let runtime = work.runtime_for(variant, &self.sources, |it| it).await?;
            runtimes.insert(variant.name.clone(), runtime);
        }
        warn_of_drift(work, run, slots, &runtimes).await?;
        for Proof { task, .. } in self.proofs.iter().filter(|it| it.problem.is_none()) {
            tasks.insert(task.clone(), Arc::new(Self::load(run, task)?));
        }
        let instructions =
            variants.iter().filter_map(|it| Some((it.name.clone(), it.instructions.clone()?)));
        let exam =
            Tasks { runtime: work.runtime.clone(), tasks, instructions: instructions.collect() };
        work.tell(News::Step(format!("running {}", text::count(slots.len(), "trial")))).await;
        trials::conduct(work, run, slots, runtimes, exam).await
    }

    /// For a run that is finished.
    pub(crate) fn discard(run: &Run) -> Result<()> {
        remove_folder(&run.path("tasks"))
    }
}

/// The config, or Troupe, may have changed since the first trials.
async fn warn_of_drift(
    work: &Work<'_>,
    run: &Run,
    slots: &[Slot],
    runtimes: &HashMap<String, Arc<Runtime>>,
) -> Result<()> {
    let mut setups = BTreeMap::new();
    for Slot { model, variant, .. } in slots {
        setups.entry(format!("{model}, {variant}")).or_insert_with(|| {
            let setup = runtimes[variant].wording(Some(model.clone())).ok().map(|it| it.setup);
            Digest::of(serde_json::json!(setup.as_deref()).to_string()).to_string()
        });
    }
    let first: BTreeMap<_, _> = run.once("setups.json", async { Ok(setups.clone()) }).await?;
    for (name, _) in setups.iter().filter(|(name, now)| first.get(*name) != Some(now)) {
        let warning =
            format!("{name} is not set up as when the run began, so its figures mix the two");
        work.tell(News::Warning(warning)).await;
    }
    Ok(())
}

/// Each task's folder by its name; the built-in ones have none.
fn find(sources: &[PathBuf]) -> Result<BTreeMap<String, Option<PathBuf>>> {
    let mut found = BTreeMap::new();
    for path in BuiltIn::iter().filter(|_| sources.is_empty()) {
        found.extend(path.strip_suffix(&format!("/{CONFIG}")).map(|name| (name.into(), None)));
    }
    for source in sources {
        let entries = fs::read_dir(source).map_err(|error| Error::in_file(source, error))?;
        let is_task =
            |it: &PathBuf| [CONFIG, "instruction.md"].iter().any(|name| it.join(name).exists());
        let folders = match is_task(source) {
            true => vec![source.clone()],
            false => entries.flatten().map(|it| it.path()).filter(is_task).collect(),
        };
        if folders.is_empty() {
            return Err(Error::in_file(source, "neither it nor a folder in it has a task.toml"));
        }
        for folder in folders {
            let other = found.insert(name_of(&folder), Some(folder.clone())).flatten();
            if let Some(other) = other.filter(|it| *it != folder) {
                return Err(Error::in_file(
                    &folder,
                    format!("{} has the same name", other.display()),
                ));
            }
        }
    }
    Ok(found)
}

fn freeze(name: &str, source: Option<&Path>, copy: &Path) -> Result<Task> {
    let Some(source) = source else {
        for path in BuiltIn::iter() {
            if let Some((inner, file)) =
                path.strip_prefix(&format!("{name}/")).zip(BuiltIn::get(&path))
            {
                replace(&copy.join(inner), file.data)?;
            }
        }
        return Task::load(copy);
    };
    // So that a mistake is named in the user's own file.
    Task::load(source)?;
    let (real, mut files, mut bytes) = (source.canonicalize().map_err(Error::at(source))?, 0, 0);
    for entry in WalkDir::new(source).min_depth(1).into_iter().flatten() {
        // It would lead nowhere in the copy, and what it leads to would not be hidden.
        let is_relative = entry.path().read_link().is_ok_and(|it| it.is_relative());
        if is_relative && entry.path().canonicalize().is_ok_and(|it| !it.starts_with(&real)) {
            return Err(Error::in_file(
                entry.path(),
                "it is a link out of the task; make it a copy",
            ));
        }
        (files, bytes) = (files + 1, bytes + entry.metadata().map_or(0, |it| it.len()));
        if files > MAX_TASK_FILES || bytes > MAX_TASK_BYTES {
            let limit =
                format!("a task may have {MAX_TASK_FILES} files and {} MiB", MAX_TASK_BYTES >> 20);
            return Err(Error::in_file(source, limit));
        }
    }
    copy_folder(source, copy, None)?;
    Task::load(copy)
}
