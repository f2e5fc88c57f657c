//! An order that is being carried out: its runtimes, its fleets, and the one budget of them all.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::time::Instant;
use troupe_actors::fleet::{FleetError, FleetOptions, FleetPlan, FleetResult, FleetTask, Steward};
use troupe_actors::journal::Store;
use troupe_actors::{
    Budget, Commons, Family, ModelName, Outcome, Runtime, RuntimeOptions, StopReason, Tally,
    Wording,
};

use crate::error::{Error, Result};
use crate::runs::Run;
use crate::{Factory, News, Order, Variant};

/// What each of an order's fleets has spent.
const LEDGER: &str = "spent.json";
/// How often a fleet runs the tasks that failed again.
const RERUNS: usize = 2;

pub(crate) struct Work<'a> {
    pub(crate) factory: &'a Factory,
    pub(crate) order: Order,
    /// As the user has it set up.
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) store: Store,
    /// The router's models, as the user lists them.
    routed: Vec<ModelName>,
    top: Run,
    commons: Commons,
    others: Mutex<Vec<Arc<Runtime>>>,
    started: Instant,
}

impl<'a> Work<'a> {
    pub(crate) async fn begin(factory: &'a Factory, top: &Run, order: Order) -> Result<Self> {
        let (commons, options) =
            (Commons::default(), (factory.options)(&order.project, &order.settings)?);
        let routed = options.config().router.models.clone();
        let runtime = Runtime::start(options.commons(commons.clone()).hide(&factory.root)).await?;
        let (store, others) = (Store::new(&factory.home), Mutex::default());
        let (top, runtime, started) = (top.clone(), runtime.into(), Instant::now());
        let work = Self { factory, order, runtime, store, routed, top, commons, others, started };
        work.label(&work.top, work.order.job.kind()).map(|()| work)
    }

    fn label(&self, run: &Run, kind: &str) -> Result<()> {
        let mut order = self.order.clone();
        order.settings.retain(|it| self.runtime.masked(it) == *it);
        run.set_label(kind, &self.top, order)
    }

    pub(crate) async fn end(self) {
        for runtime in self.others.into_inner().iter().chain([&self.runtime]) {
            runtime.wind_down().await;
        }
    }

    /// Whether the order of `top` has ever started a fleet.
    pub(crate) fn has_begun(top: &Run) -> bool {
        top.path(LEDGER).exists()
    }

    /// The run for a step of the order.
    pub(crate) fn step(&self, kind: &str, name: &str) -> Result<Run> {
        let run = self.top.step(name);
        match run.label() {
            Ok(label) if label.top != self.top.id => Err(run.is_in_the_way_of(&self.top.id)),
            _ => self.label(&run, kind).map(|()| run),
        }
    }

    pub(crate) async fn tell(&self, news: News) {
        let _ = self.factory.news.send(news).await;
    }

    pub(crate) fn options_for(&self, variant: &Variant) -> Result<RuntimeOptions> {
        let refused = |why| Error::Refused(format!("the variant `{}` {why}", variant.name));
        if variant.settings.iter().any(|it| self.runtime.masked(it) != *it) {
            return Err(Error::Refused("a variant holds a provider's key; take that out".into()));
        }
        let settings = [&self.order.settings[..], &variant.settings].concat();
        (self.factory.options)(&self.order.project, &settings).map_err(|error| {
            refused(format!("is wrong: {}", error.to_string().replace("--set ", "")))
        })
    }

    /// A runtime that is set up as `variant`, whose agents can read nothing in `hidden`.
    pub(crate) async fn runtime_for(
        &self,
        variant: &Variant,
        hidden: &[PathBuf],
        adjust: impl FnOnce(RuntimeOptions) -> RuntimeOptions,
    ) -> Result<Arc<Runtime>> {
        let (Factory { home, root, .. }, options) = (self.factory, self.options_for(variant)?);
        let replaced = ["AGENTS.md", "CLAUDE.md"].map(|name| home.join(name));
        let replaced = replaced.iter().filter(|_| variant.instructions.is_some());
        let hidden = hidden.iter().chain([root]).chain(replaced);
        let options = hidden.fold(options.commons(self.commons.clone()), |it, path| it.hide(path));
        let runtime = Arc::new(Runtime::start(adjust(options)).await?);
        self.others.lock().await.push(runtime.clone());
        Ok(runtime)
    }

    /// What one model is told, or the default one.
    pub(crate) fn wording(&self, model: &Option<ModelName>) -> Result<Wording> {
        if model.as_ref().is_some_and(ModelName::is_auto) {
            return Err(Error::Refused("this step needs a model by name, not `auto`".into()));
        }
        Ok(self.runtime.wording(model.clone())?)
    }

    /// Those of `named`, or else of the router's list, or else of one model for each family whose key
    /// is set.
    pub(crate) fn wordings(&self, named: &[ModelName]) -> Result<Vec<Wording>> {
        let listed = if named.is_empty() { &self.routed } else { named };
        let mut wordings = Vec::<Wording>::new();
        for model in listed {
            let wording = self.wording(&Some(model.clone()))?;
            wordings.extend((!wordings.contains(&wording)).then_some(wording));
        }
        if listed.is_empty() {
            wordings.push(self.wording(&None)?);
            for known in self.runtime.models().into_iter().filter(|it| it.is_usable()) {
                let Ok(wording) = self.wording(&Some(known.name)) else { continue };
                let is_new = wordings.iter().all(|it| it.family != wording.family);
                wordings.extend((is_new && wording.family != Family::Other).then_some(wording));
            }
        }
        Ok(wordings)
    }

    /// What the order has spent.
    pub(crate) fn spent(&self) -> Result<Tally> {
        Ok(sum(self.ledger()?.into_values()))
    }

    /// Runs `tasks` as the fleet of `run` that is called `name`, or goes on with that. Those that fail
    /// start afresh a few times.
    pub(crate) async fn fleet(
        &self,
        run: &Run,
        name: &str,
        tasks: Vec<FleetTask>,
        steward: Option<Arc<dyn Steward>>,
    ) -> Result<FleetResult> {
        // A run's folder may be deleted, and its name used again.
        let random = async { Ok(fastrand::u16(..)) };
        let id = format!("{}-{name}-{:04x}", run.id, self.top.once("salt.json", random).await?);
        let mut plan = FleetPlan::new(tasks);
        plan.cwd = Some(run.folder.clone());
        let mut options = FleetOptions::default();
        (options.id, options.steward, options.failed) = (Some(id.clone()), steward, true);
        options.concurrency = Some(self.order.concurrency);
        let mut reruns = 0;
        loop {
            options.budget = self.allowance(&id)?;
            let result = self.run_once(&id, &plan, options.clone()).await?;
            match &result.outcome {
                Outcome::Stopped { reason, message } => return Err(self.stopped(*reason, message)),
                Outcome::Failed { message } if result.progress.unfinished > 0 => {
                    return Err(Error::Failed(format!("{message}\n{}", self.way_on(""))));
                }
                Outcome::Failed { .. } if reruns < RERUNS => reruns += 1,
                _ => return Ok(result),
            }
        }
    }

    async fn run_once(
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
        let mut ledger = self.ledger()?;
        self.top.write(LEDGER, &ledger)?;
        for warning in fleet.warnings() {
            self.tell(News::Warning(warning.clone())).await;
        }
        self.tell(News::Fleet(id.into())).await;
        let follow = async {
            let mut updates = fleet.subscribe();
            while let Some(update) = updates.next().await {
                self.tell(News::Update(update)).await;
            }
        };
        if self.factory.cancel.run_until_cancelled(follow).await.is_none() {
            fleet.cancel();
        }
        let result = fleet.wait().await?;
        ledger.insert(id.into(), result.progress.tally);
        self.top.write(LEDGER, &ledger).map(|()| result)
    }

    /// The end of `work`, unless the user interrupts it.
    pub(crate) async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let done = self.factory.cancel.run_until_cancelled(work).await;
        done.ok_or_else(|| self.stopped(StopReason::Interrupted, ""))
    }

    pub(crate) fn resume_command(&self) -> String {
        format!("troupe factory resume {}", self.top.id)
    }

    fn way_on(&self, flag: &str) -> String {
        format!("To go on: {}{flag}", self.resume_command())
    }

    fn stopped(&self, reason: StopReason, message: &str) -> Error {
        let (why, flag) = match reason {
            StopReason::Interrupted => ("interrupted", ""),
            StopReason::MaxCost => ("the budget of dollars is spent", " --max-cost USD"),
            StopReason::MaxTokens => ("the budget of tokens is spent", " --max-tokens N"),
            StopReason::MaxTurns => ("the budget of turns is spent", " --max-turns N"),
            StopReason::MaxTime => ("the budget of time is spent", ""),
            _ => (message, ""),
        };
        let message = format!("{why}. {}", self.way_on(flag));
        Error::Stopped { outcome: Outcome::Stopped { reason, message: message.clone() }, message }
    }

    fn ledger(&self) -> Result<BTreeMap<String, Tally>> {
        Ok(self.top.read(LEDGER)?.unwrap_or_default())
    }

    /// The budget, less what the other fleets have spent. A fleet counts its own spending itself.
    fn allowance(&self, fleet: &str) -> Result<Budget> {
        let others = sum(self.ledger()?.into_iter().filter(|(id, _)| id != fleet).map(|it| it.1));
        let (mut left, spent) = (self.order.budget, |reason| self.stopped(reason, ""));
        if let Some(cost) = left.cost {
            let cost = f64::from(cost) - others.cost_usd.unwrap_or_default();
            left.cost = Some(cost.try_into().or(Err(spent(StopReason::MaxCost)))?);
        }
        if let Some(tokens) = left.tokens {
            let tokens = tokens.get().saturating_sub(others.usage.total_tokens());
            left.tokens = Some(tokens.try_into().or(Err(spent(StopReason::MaxTokens)))?);
        }
        if let Some(turns) = left.turns {
            let turns = turns.get().saturating_sub(others.all_turns());
            left.turns = Some(turns.try_into().or(Err(spent(StopReason::MaxTurns)))?);
        }
        if let Some(time) = left.time {
            let time = time.checked_sub(self.started.elapsed());
            left.time = Some(time.ok_or(spent(StopReason::MaxTime))?);
        }
        Ok(left)
    }
}

fn sum(tallies: impl Iterator<Item = Tally>) -> Tally {
    tallies.fold(Tally::default(), |mut sum, tally| {
        sum += tally;
        sum
    })
}

/// Keeps file work off the threads that actors run on.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
