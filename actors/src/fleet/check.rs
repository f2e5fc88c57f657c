//! What is asked of the machine and the config before a fleet spends anything.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use troupe_core::{ModelName, Restrictions, State};
use troupe_fleet::{FleetError, FleetPlan, FleetTask, Problem};
use troupe_git::SourceCheckout;
use troupe_process::resources::FileLimit;
use troupe_providers::ProviderError;

use super::{Steward, steward};
use crate::base::real_folder;
use crate::session::Services;
use crate::session::opening::{AgentTypeOverrides, RouterCandidates};
use crate::{Error, SessionOptions};

/// What a check found that is no fault.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) warnings: Vec<String>,
    /// The HEAD of each folder that worktrees are made of, which the user may move meanwhile.
    pub(super) heads: HashMap<PathBuf, String>,
    /// The tops of their checkouts.
    repositories: HashSet<PathBuf>,
}

/// Checks every task, and writes into the plan what it takes from the config, so that a resume
/// elsewhere means the same.
pub(super) async fn settle(
    services: &Arc<Services>,
    steward: Option<&dyn Steward>,
    plan: &mut FleetPlan,
) -> Result<Findings, Error> {
    plan.cwd = Some(real_folder(plan.cwd.as_deref())?);
    let (mut problems, mut found, mut no_key) = (Vec::new(), Findings::default(), None);
    let (mut places, mut faults, mut origins) = (HashSet::new(), HashSet::new(), HashMap::new());
    for index in 0..plan.tasks.len() {
        let task = &mut plan.tasks[index];
        let is_fleets_runtime = Arc::ptr_eq(steward::runtime_of(task, steward, services), services);
        let services = steward::runtime_of(task, steward, services);
        if let Err(problem) = check_alone(services, task) {
            problems.push(Problem::new(task.place(), problem));
        } else if let Err(problem) = fetch_origin(services, task, &mut origins).await {
            problems.extend(
                faults.insert(problem.clone()).then(|| Problem::new(task.place(), problem)),
            );
            continue;
        }
        let (cwd, counts_dollars) =
            (folder_of(plan, &plan.tasks[index]), plan.budget.cost.is_some());
        let task = &mut plan.tasks[index];
        let pinned = pin(services, task, counts_dollars).map(|warnings| found.warn(warnings));
        let mut errors = Vec::from_iter(pinned.err());
        if places.insert((cwd.clone(), task.worktree, task.auto)) {
            // A task that a steward runs elsewhere has that runtime's settings, and keeps them itself.
            let mut unshared = Arc::default();
            let kept = match is_fleets_runtime {
                true => plan.restrictions.entry(cwd.clone()).or_default(),
                false => &mut unshared,
            };
            errors.extend(found.survey(services, cwd, task, kept).await.err());
        }
        for error in errors {
            match error {
                // This is no fault of any one task's.
                Error::Provider(ProviderError::NoKey { .. } | ProviderError::NoModel { .. }) => {
                    no_key = Some(error)
                }
                error if faults.insert(error.to_string()) => {
                    problems.push(Problem::new(task.place(), error))
                }
                _ => {}
            }
        }
    }
    if !problems.is_empty() {
        return Err(FleetError::Plan(problems).into());
    }
    if plan.slots().min(plan.tasks.len()) > most_sessions() {
        found.warnings.push(format!(
            "only {} tasks will run at once, since this process may open {} files; raise `ulimit -n` for more",
            most_sessions(),
            FileLimit::current()
        ));
    }
    no_key.map_or(Ok(found), Err)
}

/// What can be wrong with `task` on any machine.
pub(super) fn check_alone(services: &Services, task: &FleetTask) -> Result<(), String> {
    // The plan is journalled, and its rows reach commands.
    if services.machine.secrets.are_in(&serde_json::to_vec(task).unwrap_or_default()) {
        return Err("it holds a provider's key; take that out".into());
    }
    Ok(task.check_origin()?)
}

/// Makes a task that names a repository one with a worktree of this machine's copy of that.
async fn fetch_origin(
    services: &Services,
    task: &mut FleetTask,
    known: &mut HashMap<(String, String), Result<PathBuf, String>>,
) -> Result<(), String> {
    let Some(origin) = task.git.clone().zip(task.commit.clone()) else { return Ok(()) };
    if !known.contains_key(&origin) {
        let fetched = troupe_git::fetched(&services.machine.git, &origin.0, &origin.1).await;
        known.insert(origin.clone(), fetched.map_err(|it| it.to_string()));
    }
    // On a resume it is there already, and joining an absolute path gives that path.
    let top = known[&origin].clone()?;
    let cwd = top.join(task.cwd.clone().unwrap_or_default());
    match cwd.canonicalize() {
        Ok(real) if real.starts_with(top) => (task.cwd, task.worktree) = (Some(real), true),
        _ => return Err("its `cwd` is no folder of that commit".into()),
    }
    Ok(())
}

pub(super) fn most_sessions() -> usize {
    troupe_process::resources::Resources::most_sessions()
}

pub(super) fn folder_of(plan: &FleetPlan, task: &FleetTask) -> PathBuf {
    [&plan.cwd, &task.cwd].into_iter().flatten().collect()
}

pub(super) fn session_options(task: &FleetTask) -> SessionOptions {
    let FleetTask { effort, tool_mode, auto, budget, worktree, .. } = *task;
    SessionOptions {
        model: task.model.clone(),
        effort,
        tool_mode,
        auto,
        budget,
        worktree,
        ..Default::default()
    }
}

pub(super) fn overrides(task: &FleetTask) -> AgentTypeOverrides {
    AgentTypeOverrides { allowed: task.tools.clone(), ..AgentTypeOverrides::default() }
}

/// Gives the router's warnings.
fn pin(
    services: &Services,
    task: &mut FleetTask,
    counts_dollars: bool,
) -> Result<Vec<String>, Error> {
    task.auto.get_or_insert(services.config.auto);
    task.budget = task.budget.or(services.config.budget);
    if task.worktree {
        task.setup = task.setup.take().or(services.config.worktree.setup.clone());
    }
    let (options, counts_dollars) =
        (session_options(task), counts_dollars || task.budget.cost.is_some());
    let (resolved_model, candidates) = RouterCandidates::choose(
        services,
        &options,
        overrides(task),
        &State::default(),
        counts_dollars,
    )?;
    if let Some(candidates) = candidates {
        task.model = Some(ModelName::auto());
        return Ok(candidates.warnings);
    }
    let setup = &resolved_model.setup;
    (task.model, task.effort, task.tool_mode) =
        (Some(setup.model.clone()), setup.effort, Some(setup.tool_mode));
    Ok(Vec::new())
}

impl Findings {
    /// Adds the restrictions of the folder `cwd` to those that its tasks have `kept`.
    async fn survey(
        &mut self,
        services: &Services,
        cwd: PathBuf,
        task: &FleetTask,
        kept: &mut Arc<Restrictions>,
    ) -> Result<(), Error> {
        let real = real_folder(Some(&cwd))?;
        let guard = services.guard_with_kept_restrictions(&real, kept)?;
        *kept = guard.restrictions.clone();
        services.mcp.listed(&guard)?;
        let mut warnings = services.warnings(&guard, task.auto.unwrap_or_default());
        if task.worktree {
            let checkout = SourceCheckout::of(&services.machine.git, &real).await?;
            if self.repositories.insert(checkout.top.clone())
                && let Some(files) = checkout.describe_uncommitted().await
            {
                warnings.push(format!(
                    "worktrees start from HEAD, without your uncommitted changes to {files}"
                ));
            }
            self.heads.insert(cwd, checkout.head);
        }
        self.warn(warnings);
        Ok(())
    }

    fn warn(&mut self, mut warnings: Vec<String>) {
        warnings.retain(|it| !self.warnings.contains(it));
        self.warnings.extend(warnings);
    }
}
