//! A request that is being run: its runtimes, its fleets, and the budget that they share.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::time::Instant;
use troupe_actors::fleet::{FleetError, FleetOptions, FleetPlan, FleetResult, FleetTask, Steward};
use troupe_actors::journal::Store;
use troupe_actors::{
    ModelFamily, ModelName, Outcome, PromptPreview, Runtime, RuntimeOptions, SharedResources,
    Spend, StopReason,
};

use super::ledger::Ledger;
use super::{FactoryEnv, FactoryProgress};
use crate::error::{Error, Result};
use crate::runs::{FactoryRequest, Run, Variant};

/// How many times a fleet retries its failed tasks.
const MAX_RETRIES: usize = 2;

/// What the steps of one request share.
pub(crate) struct RunContext<'a> {
    pub(crate) env: &'a FactoryEnv,
    pub(crate) request: FactoryRequest,
    /// The runtime with the user's own configuration.
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) store: Store,
    /// The router's models, in the order of the user's config.
    router_models: Vec<ModelName>,
    /// The run that the user started, which holds the ledger.
    top_run: Run,
    shared: SharedResources,
    variant_runtimes: Mutex<Vec<Arc<Runtime>>>,
    started: Instant,
}

impl<'a> RunContext<'a> {
    pub(crate) async fn start(
        factory: &'a FactoryEnv,
        run: &Run,
        request: FactoryRequest,
    ) -> Result<Self> {
        let shared = SharedResources::default();
        let options = (factory.load_options)(&request.project, &request.settings)?;
        let router_models = options.config().router.models.clone();
        let runtime =
            Runtime::start(options.shared_resources(shared.clone()).hide(&factory.root)).await?;

        let context = Self {
            env: factory,
            request,
            runtime: Arc::new(runtime),
            store: Store::new(&factory.home),
            router_models,
            top_run: run.clone(),
            shared,
            variant_runtimes: Mutex::default(),
            started: Instant::now(),
        };
        context.write_manifest(run, context.request.job.kind())?;
        Ok(context)
    }

    fn write_manifest(&self, run: &Run, kind: &str) -> Result<()> {
        let mut request = self.request.clone();
        request.settings.retain(|setting| !self.holds_secret(setting));
        run.write_manifest(kind, &self.top_run, request)
    }

    fn holds_secret(&self, setting: &str) -> bool {
        self.runtime.mask_secrets(setting) != setting
    }

    pub(crate) async fn shut_down(self) {
        for runtime in self.variant_runtimes.into_inner() {
            runtime.shut_down_shared().await;
        }
        self.runtime.shut_down_shared().await;
    }

    /// Whether `run` has ever started a fleet, and so may have spent something.
    pub(crate) fn has_started_fleet(run: &Run) -> bool {
        Ledger::exists(run)
    }

    /// Creates or reopens the run for one step of the request.
    pub(crate) fn open_step(&self, kind: &str, name: &str) -> Result<Run> {
        let step = self.top_run.step(name);
        if step.manifest().is_ok_and(|manifest| manifest.top != self.top_run.id) {
            return Err(step.name_conflict(&self.top_run.id));
        }
        self.write_manifest(&step, kind)?;
        Ok(step)
    }

    /// Sends a progress message, which is dropped if nobody listens.
    pub(crate) async fn send_progress(&self, progress: FactoryProgress) {
        let _ = self.env.progress.send(progress).await;
    }

    pub(crate) fn options_for(&self, variant: &Variant) -> Result<RuntimeOptions> {
        if variant.settings.iter().any(|setting| self.holds_secret(setting)) {
            return Err(Error::Refused("a variant holds a provider's key; take that out".into()));
        }
        let settings = [&self.request.settings[..], &variant.settings].concat();
        (self.env.load_options)(&self.request.project, &settings).map_err(|error| {
            let problem = error.to_string().replace("--set ", "");
            Error::Refused(format!("the variant `{}` is wrong: {problem}", variant.name))
        })
    }

    /// Starts a runtime that is configured as `variant`, whose agents can read nothing in `hidden`.
    pub(crate) async fn start_runtime(
        &self,
        variant: &Variant,
        hidden: &[PathBuf],
        adjust: impl FnOnce(RuntimeOptions) -> RuntimeOptions,
    ) -> Result<Arc<Runtime>> {
        let mut options = self.options_for(variant)?.shared_resources(self.shared.clone());
        for path in hidden.iter().chain([&self.env.root]) {
            options = options.hide(path);
        }
        if variant.instructions.is_some() {
            for name in ["AGENTS.md", "CLAUDE.md"] {
                options = options.hide(&self.env.home.join(name));
            }
        }

        let runtime = Arc::new(Runtime::start(adjust(options)).await?);
        self.variant_runtimes.lock().await.push(runtime.clone());
        Ok(runtime)
    }

    /// Returns the prompt and the tools that `model`, or the default model, would be sent.
    pub(crate) fn preview_prompt(&self, model: Option<&ModelName>) -> Result<PromptPreview> {
        if model.is_some_and(ModelName::is_auto) {
            return Err(Error::Refused("this step needs a model by name, not `auto`".into()));
        }
        Ok(self.runtime.wording(model.cloned())?)
    }

    /// Returns the prompts of `models`, or else of the router's models, or else of one model in each
    /// family whose key is set.
    pub(crate) fn preview_prompts(&self, models: &[ModelName]) -> Result<Vec<PromptPreview>> {
        let models = if models.is_empty() { &self.router_models } else { models };
        if models.is_empty() {
            return self.preview_each_family();
        }

        let mut previews = Vec::new();
        for model in models {
            let preview = self.preview_prompt(Some(model))?;
            if !previews.contains(&preview) {
                previews.push(preview);
            }
        }
        Ok(previews)
    }

    fn preview_each_family(&self) -> Result<Vec<PromptPreview>> {
        let mut previews = vec![self.preview_prompt(None)?];
        for model in self.runtime.models() {
            if model.is_usable()
                && let Ok(preview) = self.preview_prompt(Some(&model.name))
                && preview.family != ModelFamily::Other
                && previews.iter().all(|known| known.family != preview.family)
            {
                previews.push(preview);
            }
        }
        Ok(previews)
    }

    /// Returns what all the request's fleets have spent.
    pub(crate) fn spent(&self) -> Result<Spend> {
        Ok(Ledger::load(&self.top_run)?.total())
    }

    /// Runs `tasks` as the fleet `name` of `run`, or resumes that fleet. Failed tasks are retried.
    pub(crate) async fn run_fleet(
        &self,
        run: &Run,
        name: &str,
        tasks: Vec<FleetTask>,
        steward: Option<Arc<dyn Steward>>,
    ) -> Result<FleetResult> {
        // The salt keeps a fleet's id unique when a run is deleted and its name is used again.
        let salt =
            self.top_run.load_or_compute("salt.json", async { Ok(fastrand::u16(..)) }).await?;
        let id = format!("{}-{name}-{salt:04x}", run.id);
        let mut plan = FleetPlan::new(tasks);
        plan.cwd = Some(run.folder.clone());

        let mut options = FleetOptions::default();
        options.id = Some(id.clone());
        options.steward = steward;
        options.failed = true;
        options.concurrency = Some(self.request.concurrency);

        let mut retries = 0;
        loop {
            options.budget = Ledger::load(&self.top_run)?
                .remaining_for(&id, self.request.budget, self.started.elapsed())
                .map_err(|reason| self.stop_error(reason, ""))?;
            let result = self.attempt_fleet(&id, &plan, options.clone()).await?;
            match &result.outcome {
                Outcome::Stopped { reason, message } => {
                    return Err(self.stop_error(*reason, message));
                }
                Outcome::Failed { message } if result.progress.unfinished > 0 => {
                    return Err(Error::Failed(format!("{message}\n{}", self.resume_hint(""))));
                }
                Outcome::Failed { .. } if retries < MAX_RETRIES => retries += 1,
                _ => return Ok(result),
            }
        }
    }

    async fn attempt_fleet(
        &self,
        id: &str,
        plan: &FleetPlan,
        options: FleetOptions,
    ) -> Result<FleetResult> {
        let fleet = match self.runtime.resume_fleet(id, options.clone()).await {
            Err(troupe_actors::Error::Fleet(FleetError::NotFound(_))) => {
                self.runtime.start_fleet(plan.clone(), options).await?
            }
            resumed => resumed?,
        };
        // The ledger is saved even if empty, because its file shows that a fleet has started.
        let mut ledger = Ledger::load(&self.top_run)?;
        ledger.save(&self.top_run)?;

        for warning in fleet.warnings() {
            self.send_progress(FactoryProgress::Warning(warning.clone())).await;
        }
        self.send_progress(FactoryProgress::Fleet(id.into())).await;
        let forward_updates = async {
            let mut updates = fleet.subscribe();
            while let Some(update) = updates.next().await {
                self.send_progress(FactoryProgress::Update(update)).await;
            }
        };
        if self.env.cancel.run_until_cancelled(forward_updates).await.is_none() {
            fleet.cancel();
        }

        let result = fleet.wait().await?;
        ledger.set(id, result.progress.tally);
        ledger.save(&self.top_run)?;
        Ok(result)
    }

    /// Awaits `future`, or fails if the user interrupts the run first.
    pub(crate) async fn unless_interrupted<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        let output = self.env.cancel.run_until_cancelled(future).await;
        output.ok_or_else(|| self.stop_error(StopReason::Interrupted, ""))
    }

    pub(crate) fn resume_command(&self) -> String {
        format!("troupe factory resume {}", self.top_run.id)
    }

    fn resume_hint(&self, flag: &str) -> String {
        format!("To go on: {}{flag}", self.resume_command())
    }

    fn stop_error(&self, reason: StopReason, message: &str) -> Error {
        let (why, flag) = match reason {
            StopReason::Interrupted => ("interrupted", ""),
            StopReason::MaxCost => ("the budget of dollars is spent", " --max-cost USD"),
            StopReason::MaxTokens => ("the budget of tokens is spent", " --max-tokens N"),
            StopReason::MaxTurns => ("the budget of turns is spent", " --max-turns N"),
            StopReason::MaxTime => ("the budget of time is spent", ""),
            _ => (message, ""),
        };
        let message = format!("{why}. {}", self.resume_hint(flag));
        Error::Stopped { outcome: Outcome::Stopped { reason, message: message.clone() }, message }
    }
}
