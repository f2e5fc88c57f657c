//! Checks a plan against the machine and the config, before the fleet spends anything.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use troupe_core::{ModelName, Restrictions, State};
use troupe_fleet::{FleetError, FleetPlan, FleetTask, PlanIssue};
use troupe_git::SourceCheckout;
use troupe_process::resources::FileLimit;
use troupe_providers::ProviderError;

use super::Steward;
use super::steward::services_for_task;
use crate::base::real_folder;
use crate::session::Services;
use crate::session::opening::{AgentTypeOverrides, RouterCandidates};
use crate::{Error, SessionOptions};

/// What the checks learned about a plan that can run.
#[derive(Default)]
pub(super) struct Preflight {
    pub(super) warnings: Vec<String>,
    /// The HEAD of each folder that worktrees are made from. The user may move HEAD during the run.
    pub(super) head_commits: HashMap<PathBuf, String>,
    /// The repositories that have been checked for uncommitted changes.
    checked_repositories: HashSet<PathBuf>,
}

/// Checks every task, and copies the config's defaults into the plan, so that a resume under
/// another config means the same.
pub(super) async fn resolve_plan(
    fleet_services: &Arc<Services>,
    steward: Option<&dyn Steward>,
    plan: &mut FleetPlan,
) -> Result<Preflight, Error> {
    plan.cwd = Some(real_folder(plan.cwd.as_deref())?);
    let mut preflight = Preflight::default();
    let mut errors = PlanErrors::default();
    let mut checked_folders = HashSet::new();
    let mut fetched_origins = HashMap::new();

    for index in 0..plan.tasks.len() {
        let task = &mut plan.tasks[index];
        let services = services_for_task(task, steward, fleet_services);
        if let Err(problem) = validate_task(services, task) {
            errors.problems.push(PlanIssue::new(task.location(), problem));
        } else if let Err(problem) = fetch_origin(services, task, &mut fetched_origins).await {
            errors.add_problem_once(task, problem);
            continue;
        }

        let cwd = task_folder(plan, &plan.tasks[index]);
        let task = &mut plan.tasks[index];
        match apply_config_defaults(services, task, plan.budget.cost.is_some()) {
            Ok(warnings) => preflight.add_warnings(warnings),
            Err(error) => errors.add(task, error),
        }

        if checked_folders.insert((cwd.clone(), task.worktree, task.auto)) {
            // A task on a steward's runtime has that runtime's restrictions, which its session keeps.
            let mut discarded = Arc::default();
            let restrictions = if Arc::ptr_eq(services, fleet_services) {
                plan.restrictions.entry(cwd.clone()).or_default()
            } else {
                &mut discarded
            };
            if let Err(error) = preflight.check_folder(services, cwd, task, restrictions).await {
                errors.add(task, error);
            }
        }
    }
    errors.into_result()?;

    if plan.concurrency_limit().min(plan.tasks.len()) > max_sessions() {
        preflight.warnings.push(format!(
            "only {} tasks will run at once, since this process may open {} files; raise `ulimit -n` for more",
            max_sessions(),
            FileLimit::current()
        ));
    }
    Ok(preflight)
}

impl Preflight {
    /// Checks that `task` can run in `cwd`, and adds that folder's restrictions to `restrictions`.
    async fn check_folder(
        &mut self,
        services: &Services,
        cwd: PathBuf,
        task: &FleetTask,
        restrictions: &mut Arc<Restrictions>,
    ) -> Result<(), Error> {
        let folder = real_folder(Some(&cwd))?;
        let policy = services.project_policy_with_kept_restrictions(&folder, restrictions)?;
        *restrictions = policy.restrictions.clone();
        services.mcp.configured_servers(&policy)?;

        let mut warnings = services.warnings(&policy, task.auto.unwrap_or_default());
        if task.worktree {
            let checkout = SourceCheckout::discover(&services.host_env.git, &folder).await?;
            if self.checked_repositories.insert(checkout.top.clone())
                && let Some(files) = checkout.describe_uncommitted().await
            {
                warnings.push(format!(
                    "worktrees start from HEAD, without your uncommitted changes to {files}"
                ));
            }
            self.head_commits.insert(cwd, checkout.head);
        }
        self.add_warnings(warnings);
        Ok(())
    }

    fn add_warnings(&mut self, mut warnings: Vec<String>) {
        warnings.retain(|warning| !self.warnings.contains(warning));
        self.warnings.extend(warnings);
    }
}

/// Everything that keeps a plan from running.
#[derive(Default)]
struct PlanErrors {
    problems: Vec<PlanIssue>,
    seen_messages: HashSet<String>,
    /// A missing key or model, which is not the fault of any one task.
    provider_error: Option<Error>,
}

impl PlanErrors {
    fn add(&mut self, task: &FleetTask, error: Error) {
        match error {
            Error::Provider(ProviderError::NoKey { .. } | ProviderError::NoModel { .. }) => {
                self.provider_error = Some(error);
            }
            error => self.add_problem_once(task, error.to_string()),
        }
    }

    /// Reports a problem that many tasks may share only for the first of those tasks.
    fn add_problem_once(&mut self, task: &FleetTask, message: String) {
        if self.seen_messages.insert(message.clone()) {
            self.problems.push(PlanIssue::new(task.location(), message));
        }
    }

    fn into_result(self) -> Result<(), Error> {
        if !self.problems.is_empty() {
            return Err(FleetError::Plan(self.problems).into());
        }
        self.provider_error.map_or(Ok(()), Err)
    }
}

/// Runs the checks that do not depend on the machine where `task` will run.
pub(super) fn validate_task(services: &Services, task: &FleetTask) -> Result<(), String> {
    // The plan is journalled, and commands get the task's row in their environment.
    if services.host_env.secrets.has_key_in(&serde_json::to_vec(task).unwrap_or_default()) {
        return Err("it holds a provider's key; take that out".into());
    }
    Ok(task.validate_git_source()?)
}

/// If `task` names a git URL, fetches its commit and points the task at a worktree of the local
/// copy. `fetched` caches the copy's folder by URL and commit.
async fn fetch_origin(
    services: &Services,
    task: &mut FleetTask,
    fetched: &mut HashMap<(String, String), Result<PathBuf, String>>,
) -> Result<(), String> {
    let (Some(url), Some(commit)) = (&task.git, &task.commit) else { return Ok(()) };
    let origin = (url.clone(), commit.clone());
    if !fetched.contains_key(&origin) {
        let copy = troupe_git::fetch_repository(&services.host_env.git, url, commit).await;
        fetched.insert(origin.clone(), copy.map_err(|error| error.to_string()));
    }

    let repository = fetched[&origin].clone()?;
    // On a resume `cwd` is already absolute, and joining an absolute path gives that path.
    let cwd = repository.join(task.cwd.clone().unwrap_or_default());
    match cwd.canonicalize() {
        Ok(folder) if folder.starts_with(repository) => {
            task.cwd = Some(folder);
            task.worktree = true;
            Ok(())
        }
        _ => Err("its `cwd` is not a folder in that commit".into()),
    }
}

/// Fills in the settings that `task` leaves to the config. Returns the router's warnings.
fn apply_config_defaults(
    services: &Services,
    task: &mut FleetTask,
    fleet_limits_cost: bool,
) -> Result<Vec<String>, Error> {
    task.auto.get_or_insert(services.config.auto);
    task.budget = task.budget.or(services.config.budget);
    if task.worktree && task.setup.is_none() {
        task.setup = services.config.worktree.setup.clone();
    }

    let needs_price = fleet_limits_cost || task.budget.cost.is_some();
    let (resolved_model, candidates) = RouterCandidates::choose(
        services,
        &session_options(task),
        agent_overrides(task),
        &State::default(),
        needs_price,
    )?;
    if let Some(candidates) = candidates {
        task.model = Some(ModelName::auto());
        return Ok(candidates.warnings);
    }

    let setup = &resolved_model.setup;
    task.model = Some(setup.model.clone());
    task.effort = setup.effort;
    task.tool_mode = Some(setup.tool_mode);
    Ok(Vec::new())
}

/// How many sessions this process can run at once, given its limit on open files.
pub(super) fn max_sessions() -> usize {
    troupe_process::resources::Resources::max_sessions()
}

/// The folder that `task` runs in: its `cwd`, relative to the plan's.
pub(super) fn task_folder(plan: &FleetPlan, task: &FleetTask) -> PathBuf {
    [&plan.cwd, &task.cwd].into_iter().flatten().collect()
}

pub(super) fn session_options(task: &FleetTask) -> SessionOptions {
    SessionOptions {
        model: task.model.clone(),
        effort: task.effort,
        tool_mode: task.tool_mode,
        auto: task.auto,
        budget: task.budget,
        worktree: task.worktree,
        ..Default::default()
    }
}

pub(super) fn agent_overrides(task: &FleetTask) -> AgentTypeOverrides {
    AgentTypeOverrides { allowed_tools: task.tools.clone(), ..AgentTypeOverrides::default() }
}
