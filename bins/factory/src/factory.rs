//! Taking an order, or taking one up again.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use troupe_actors::fleet::FleetUpdate;
use troupe_actors::{Budget, RuntimeOptions, SessionId, text};

use crate::error::{Error, Result};
use crate::proposal::Shelf;
use crate::report::{Document, Report, Tone};
use crate::runs::{Run, Runs, make_folder, remove_folder};
use crate::work::Work;
use crate::{Job, Order, audit, check, eval, experiment, nightly, propose, tasks, traces};

type Options =
    dyn Fn(&Path, &[String]) -> Result<RuntimeOptions, troupe_actors::Error> + Send + Sync;

/// What is going on.
#[derive(Debug)]
#[non_exhaustive]
pub enum News {
    /// A step begins.
    Step(String),
    /// A fleet of this name is started or resumed.
    Fleet(String),
    /// It has something to tell.
    Update(FleetUpdate),
    /// A trial is over: how it came out, what it was, and why.
    Trial(Tone, &'static str, String, String),
    /// Something that the user should know.
    Warning(String),
}

/// The factory of one Troupe home.
pub struct Factory {
    pub(crate) home: PathBuf,
    /// Its own folder, which is hidden from agents.
    pub(crate) root: PathBuf,
    pub(crate) options: Box<Options>,
    pub(crate) news: mpsc::Sender<News>,
    pub(crate) cancel: CancellationToken,
}

impl Factory {
    /// `options` gives those of a runtime for a project, with `KEY=VALUE` settings on top. The news
    /// must be read, or dropped.
    pub fn new(
        home: &Path,
        options: impl Fn(&Path, &[String]) -> Result<RuntimeOptions, troupe_actors::Error>
        + Send
        + Sync
        + 'static,
    ) -> Result<(Self, mpsc::Receiver<News>)> {
        make_folder(&home.join("factory"))?;
        let real = |path: &Path| path.canonicalize().map_err(Error::at(home));
        let (home, root) = (real(home)?, real(&home.join("factory"))?);
        let (news, receiver) = mpsc::channel(256);
        let cancel = CancellationToken::new();
        Ok((Self { home, root, options: Box::new(options), news, cancel }, receiver))
    }

    /// Stops what it is doing in good order, so that it can be resumed.
    pub fn interrupt(&self) {
        self.cancel.cancel();
    }

    /// Carries out `order` as a run called `id`, or by a name of its own.
    pub async fn start(&self, id: Option<String>, order: Order) -> Result<Report> {
        let random = SessionId::random();
        let id = id.unwrap_or(format!("{}-{}", order.job.kind(), text::tail(random.as_str(), 6)));
        let run = self.runs().fresh(&id)?;
        let _lock = run.lock()?;
        let result = self.perform(&run, order).await;
        // A mistake that cost nothing must not use up the name.
        if result.is_err() && !Work::has_begun(&run) {
            self.runs().steps_of(&id).chain([run]).try_for_each(|it| remove_folder(&it.folder))?;
        }
        result
    }

    /// Goes on with the run called `id`, or the latest that is not finished, under any new limits
    /// and with any more settings.
    pub async fn resume(
        &self,
        id: Option<&str>,
        settings: &[String],
        budget: Budget,
        concurrency: Option<NonZeroUsize>,
    ) -> Result<Report> {
        let runs = self.runs();
        let is_open = |it: &Run| !it.is_finished() && it.label().is_ok_and(|own| own.top == it.id);
        let run = match id {
            Some(id) => runs.named(id)?,
            None => (runs.all().into_iter().find(is_open))
                .ok_or(Error::Refused("every run is finished".into()))?,
        };
        let top = run.label()?.top;
        let is_orphan =
            |_| Error::Refused(format!("`{}` is a step of `{top}`, which is gone", run.id));
        let run = runs.named(&top).map_err(is_orphan)?;
        let (_lock, mut order) = (run.lock()?, run.label()?.order);
        order.settings.extend_from_slice(settings);
        order.budget = budget.or(order.budget);
        order.concurrency = concurrency.unwrap_or(order.concurrency);
        self.perform(&run, order).await
    }

    /// The runs and the proposals that there are.
    pub fn list(&self) -> Result<Report> {
        let mut runs = Vec::new();
        for run in self.runs().all() {
            let kind = run.label()?.kind;
            runs.push((run.is_finished(), run.id, kind));
        }
        let (proposals, unreadable) = Shelf::of(self).all();
        let mut document = Document::default();
        let rows = runs.iter().map(|(is_finished, id, kind)| match is_finished {
            true => (Tone::Plain, [id.clone(), kind.clone(), "finished".into()]),
            false => (Tone::Unsure, [id.clone(), kind.clone(), "unfinished".into()]),
        });
        document.table(["Run", "Of", "State"], rows);
        propose::tabulate(&mut document, &proposals);
        unreadable.iter().for_each(|it| _ = document.note(Tone::Unsure, it.to_string()));
        if runs.is_empty() {
            document
                .text("There are no runs yet. `troupe factory check -m MODEL` is the first step.");
        }
        let run = |(finished, id, kind): &_| serde_json::json!({"id": id, "type": kind, "finished": finished});
        let runs = Vec::from_iter(runs.iter().map(run));
        let json = serde_json::json!({"type": "list", "runs": runs, "proposals": proposals});
        Ok(Report::bare(json, document))
    }

    pub(crate) fn runs(&self) -> Runs<'_> {
        Runs(&self.root)
    }

    async fn perform(&self, run: &Run, order: Order) -> Result<Report> {
        let work = Work::begin(self, run, order).await?;
        let report = match Box::pin(do_job(&work, run)).await {
            Err(Error::Stopped { outcome, .. }) => work
                .spent()
                .map(|spent| Report::cut_short(run, work.order.job.kind(), outcome, spent)),
            other => other,
        };
        work.end().await;
        report
    }
}

async fn do_job(work: &Work<'_>, run: &Run) -> Result<Report> {
    match &work.order.job {
        Job::Check { model, trials } => {
            Report::of(run, &check::run(work, run, model, *trials).await?)
        }
        Job::Tasks { tasks, only } => Report::of(run, &tasks::prove(work, run, tasks, only).await?),
        Job::Eval { trials, variants, feeds_router } => {
            Report::of(run, &eval::run(work, run, trials, variants, *feeds_router).await?)
        }
        Job::Traces { eval, sources, analyst } => {
            Report::of(run, &traces::run(work, run, eval.as_deref(), *sources, analyst).await?)
        }
        Job::Propose { traces, findings, analyst } => {
            Report::of(run, &propose::run(work, run, traces.as_deref(), findings, analyst).await?)
        }
        Job::Test { proposal, trials } => {
            Report::of(run, &experiment::run(work, run, proposal, trials, 1).await?)
        }
        Job::Audit { model, analyst } => {
            Report::of(run, &audit::run(work, run, model, analyst).await?)
        }
        Job::Run { trials, sources, experiments, analyst } => Report::of(
            run,
            &nightly::run(work, run, trials, *sources, *experiments, analyst).await?,
        ),
    }
}
