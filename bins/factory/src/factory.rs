//! The entry point, which starts, resumes and lists runs.

use std::num::NonZeroUsize;
use std::path::Path;

use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use troupe_actors::{Budget, RuntimeOptions, SessionId, text};

use crate::drafting::{audit, propose};
use crate::error::{Error, Result};
use crate::execution::{FactoryEnv, FactoryProgress, RunContext};
use crate::proposal::{self, ProposalStore};
use crate::report::{Document, Report, Tone};
use crate::runs::files::{make_folder, remove_folder};
use crate::runs::{FactoryRequest, Job, Run};
use crate::{check, eval, experiment, pipeline, tasks, traces};

/// The factory of one Troupe home.
pub struct Factory {
    env: FactoryEnv,
}

impl Factory {
    /// Opens the factory in `home`. `load_options` builds a runtime's options from a project folder
    /// and `KEY=VALUE` overrides. Read or drop the progress receiver, because a full channel blocks
    /// the run.
    pub fn new(
        home: &Path,
        load_options: impl Fn(&Path, &[String]) -> Result<RuntimeOptions, troupe_actors::Error>
        + Send
        + Sync
        + 'static,
    ) -> Result<(Self, mpsc::Receiver<FactoryProgress>)> {
        let root = home.join("factory");
        make_folder(&root)?;
        let (progress, receiver) = mpsc::channel(256);
        let env = FactoryEnv {
            home: home.canonicalize().map_err(Error::io_at(home))?,
            root: root.canonicalize().map_err(Error::io_at(home))?,
            load_options: Box::new(load_options),
            progress,
            cancel: CancellationToken::new(),
        };
        Ok((Self { env }, receiver))
    }

    /// Stops the current run cleanly, so that it can be resumed.
    pub fn interrupt(&self) {
        self.env.cancel.cancel();
    }

    /// Runs `request` as a new run. With no `id`, the run gets a random name.
    pub async fn start(&self, id: Option<String>, request: FactoryRequest) -> Result<Report> {
        let id = id.unwrap_or_else(|| {
            format!("{}-{}", request.job.kind(), text::tail(SessionId::random().as_str(), 6))
        });
        let runs = self.env.runs();
        let run = runs.new_run(&id)?;
        let _lock = run.lock()?;
        let result = self.execute(&run, request).await;

        // A mistake that cost nothing must not use up the name.
        if result.is_err() && !RunContext::has_started_fleet(&run) {
            for step in runs.steps_of(&id) {
                remove_folder(&step.folder)?;
            }
            remove_folder(&run.folder)?;
        }
        result
    }

    /// Resumes the run `id`, or the latest unfinished run. New limits replace the stored limits, and
    /// `settings` are added to the stored settings.
    pub async fn resume(
        &self,
        id: Option<&str>,
        settings: &[String],
        budget: Budget,
        concurrency: Option<NonZeroUsize>,
    ) -> Result<Report> {
        let run = self.find_run_to_resume(id)?;
        let _lock = run.lock()?;

        let mut request = run.manifest()?.order;
        request.settings.extend_from_slice(settings);
        request.budget = budget.or(request.budget);
        request.concurrency = concurrency.unwrap_or(request.concurrency);
        self.execute(&run, request).await
    }

    /// The id of a step stands for the run that the step belongs to.
    fn find_run_to_resume(&self, id: Option<&str>) -> Result<Run> {
        let runs = self.env.runs();
        let Some(id) = id else {
            let is_top = |run: &Run| run.manifest().is_ok_and(|manifest| manifest.top == run.id);
            let latest = runs.all().into_iter().find(|run| !run.is_finished() && is_top(run));
            return latest.ok_or(Error::Refused("every run is finished".into()));
        };
        let top = runs.find(id)?.manifest()?.top;
        runs.find(&top)
            .map_err(|_| Error::Refused(format!("`{id}` is a step of `{top}`, which is gone")))
    }

    /// Lists the stored runs and proposals.
    pub fn list(&self) -> Result<Report> {
        let mut rows = Vec::new();
        let mut runs = Vec::new();
        for run in self.env.runs().all() {
            let kind = run.manifest()?.kind;
            let finished = run.is_finished();
            runs.push(json!({"id": run.id, "type": kind, "finished": finished}));
            let (tone, state) =
                if finished { (Tone::Plain, "finished") } else { (Tone::Unsure, "unfinished") };
            rows.push((tone, [run.id, kind, state.into()]));
        }
        let (proposals, read_errors) = ProposalStore::new(&self.env.root).all();

        let mut document = Document::default();
        document.table(["Run", "Of", "State"], rows);
        proposal::report::add_table(&mut document, &proposals);
        for error in read_errors {
            document.text_with_tone(Tone::Unsure, error.to_string());
        }
        if runs.is_empty() {
            document
                .text("There are no runs yet. `troupe factory check -m MODEL` is the first step.");
        }
        let json = json!({"type": "list", "runs": runs, "proposals": proposals});
        Ok(Report::without_page(json, document))
    }

    async fn execute(&self, run: &Run, request: FactoryRequest) -> Result<Report> {
        let kind = request.job.kind();
        let context = RunContext::start(&self.env, run, request).await?;
        let report = match Box::pin(run_job(&context, run)).await {
            Err(Error::Stopped { outcome, .. }) => {
                context.spent().map(|spent| Report::stopped(run, kind, outcome, spent))
            }
            other => other,
        };
        context.shut_down().await;
        report
    }
}

async fn run_job(context: &RunContext<'_>, run: &Run) -> Result<Report> {
    match &context.request.job {
        Job::Check { model, trials } => {
            Report::write(run, &check::run(context, run, model, *trials).await?)
        }
        Job::Tasks { tasks, only } => {
            Report::write(run, &tasks::run(context, run, tasks, only).await?)
        }
        Job::Eval { trials, variants, feeds_router } => {
            Report::write(run, &eval::run(context, run, trials, variants, *feeds_router).await?)
        }
        Job::Traces { eval, sources, analyst } => Report::write(
            run,
            &traces::run(context, run, eval.as_deref(), *sources, analyst).await?,
        ),
        Job::Propose { traces, findings, analyst } => {
            let result = propose::run(context, run, traces.as_deref(), findings, analyst).await?;
            Report::write(run, &result)
        }
        Job::Test { proposal, trials } => {
            Report::write(run, &experiment::run(context, run, proposal, trials, 1).await?)
        }
        Job::Audit { model, analyst } => {
            Report::write(run, &audit::run(context, run, model, analyst).await?)
        }
        Job::Run { trials, sources, experiments, analyst } => {
            let result =
                pipeline::run(context, run, trials, *sources, *experiments, analyst).await?;
            Report::write(run, &result)
        }
    }
}
