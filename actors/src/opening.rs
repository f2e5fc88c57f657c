//! Working out which session, folder and model are meant, before anything is spent or created.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::config::Budget;
use troupe_core::journal::{History, Journal};
use troupe_core::{Autonomy, Effort, Event, ModelName, Setup, State, ToolMode};
use troupe_providers::{Catalog, Model};

use crate::Error;
use crate::runtime::Shared;
use crate::script::Recordings;

/// Which stored session to take up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resume {
    /// The one whose id is this, or starts with it.
    Id(String),
    /// The one that last ran in the folder.
    Latest,
    /// A copy of the one with this id, which is left as it is.
    Fork(String),
}

/// How to open a session. What is left unset stays as the session had it, or comes from the config;
/// autonomy and budgets are never inherited.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    /// A stored session to take up, instead of a new one.
    pub resume: Option<Resume>,
    /// The project folder. For a new session, the default is the process's.
    pub cwd: Option<PathBuf>,
    /// Who answers.
    pub model: Option<ModelName>,
    /// How long it reasons.
    pub effort: Option<Effort>,
    /// How it calls tools.
    pub tool_mode: Option<ToolMode>,
    /// What it may do.
    pub auto: Option<Autonomy>,
    /// What each run may spend.
    pub budget: Budget,
}

impl SessionOptions {
    /// Sets the project folder.
    pub fn cwd(self, cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(cwd.into()), ..self }
    }

    /// Sets the model.
    pub fn model(self, model: ModelName) -> Self {
        Self { model: Some(model), ..self }
    }

    /// Sets what the agent may do.
    pub fn auto(self, auto: Autonomy) -> Self {
        Self { auto: Some(auto), ..self }
    }

    /// Takes up a stored session.
    pub fn resume(self, resume: Resume) -> Self {
        Self { resume: Some(resume), ..self }
    }

    fn folder(&self) -> Result<PathBuf, Error> {
        folder(self.cwd.as_deref().unwrap_or(".".as_ref()))
    }
}

/// All that a supervisor starts from.
pub(crate) struct Opening {
    pub(crate) shared: Arc<Shared>,
    pub(crate) journal: Journal,
    pub(crate) history: History,
    pub(crate) recordings: Recordings,
    pub(crate) terms: Terms,
}

/// What a session's runs are held to while it is open.
pub(crate) struct Terms {
    pub(crate) setup: Arc<Setup>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) window: u64,
    pub(crate) cwd: PathBuf,
    pub(crate) auto: Autonomy,
    pub(crate) budget: Budget,
}

impl Opening {
    pub(crate) fn prepare(shared: Arc<Shared>, options: SessionOptions) -> Result<Self, Error> {
        let store = &shared.store;
        let choose = |state: &State| Terms::choose(&shared, &options, state);
        let resume = |files| {
            let (journal, history) = Journal::open(files)?;
            Ok::<_, Error>((choose(&history.fold.state)?, (journal, history)))
        };
        // Nothing is created until it is known to be of use.
        let (terms, (journal, history)) = match &options.resume {
            None => (choose(&State::default())?, Journal::open(store.create()?)?),
            Some(Resume::Id(id)) => resume(store.find(id)?)?,
            Some(Resume::Latest) => resume(store.latest_in(&options.folder()?)?)?,
            Some(Resume::Fork(id)) => {
                let original = store.find(id)?;
                let terms = choose(&History::load(&original, u64::MAX)?.fold.state)?;
                let (mut journal, mut history) = Journal::open(store.copy(&original)?)?;
                let forked = Event::Forked { from: original.id().clone() };
                history.fold.apply(&journal.append(forked, shared.now())?);
                (terms, (journal, history))
            }
        };
        store.mark_latest(&terms.cwd, journal.files().id())?;
        let recordings = Recordings::read(journal.files(), &history.fold.state)?;
        Ok(Self { shared, journal, history, recordings, terms })
    }
}

impl Terms {
    fn choose(shared: &Shared, options: &SessionOptions, state: &State) -> Result<Self, Error> {
        let is_named = matches!(options.resume, Some(Resume::Id(_) | Resume::Fork(_)));
        let stays = is_named && options.cwd.is_none() && state.cwd.is_absolute();
        let cwd = if stays { folder(&state.cwd) } else { options.folder() }?;
        let setup = Arc::new(choose_setup(shared, options, state.setup.as_deref())?);
        let model =
            shared.stand_in.clone().map_or_else(|| shared.catalog.model(&setup.model), Ok)?;
        let (config, profile) = (&shared.config, shared.config.profile(&setup.model));
        let budget = options.budget.or(config.budget);
        if budget.cost.is_some() && profile.prices.is_none() {
            return Err(Error::NoPrice(setup.model.clone()));
        }
        let auto = options.auto.unwrap_or(config.auto);
        Ok(Self { setup, model, window: profile.window, cwd, auto, budget })
    }
}

fn folder(path: &Path) -> Result<PathBuf, Error> {
    let checked = path.canonicalize().and_then(|real| match real {
        _ if !real.is_dir() => Err(ErrorKind::NotADirectory.into()),
        _ if real.to_str().is_none() => Err(io::Error::other("its name is not UTF-8")),
        _ => Ok(real),
    });
    checked.map_err(|source| Error::Folder { path: path.to_owned(), source })
}

/// A stored setup is kept to the byte unless the user asks for another, since the cache and the
/// model's signatures depend on it.
fn choose_setup(
    shared: &Shared,
    options: &SessionOptions,
    stored: Option<&Setup>,
) -> Result<Setup, Error> {
    let config = &shared.config;
    let named = options.model.as_ref().or(stored.map(|stored| &stored.model));
    let model = named.cloned().map_or_else(|| shared.catalog.default_model(), Ok)?;
    let model = Catalog::anchored(model);
    let profile = config.profile(&model);
    let stored = stored.filter(|stored| stored.model == model);

    let usual = stored.map_or(config.reasoning_effort.or(profile.effort), |stored| stored.effort);
    let effort = options.effort.or(usual);
    let is_known = !profile.efforts.is_empty();
    if let Some(effort) = effort.filter(|effort| is_known && !profile.efforts.contains(effort)) {
        let accepted = Vec::from_iter(profile.efforts.iter().map(Effort::to_string)).join(", ");
        return Err(Error::Effort { model, effort, accepted });
    }
    let usual = stored.map(|stored| stored.tool_mode).or(config.tool_mode);
    let tool_mode = options.tool_mode.or(usual).unwrap_or(profile.tool_mode);
    let (system, tools) = match stored.filter(|stored| stored.tool_mode == tool_mode) {
        Some(stored) => (stored.system.clone(), stored.tools.clone()),
        None => shared.toolbox.prefix(tool_mode, profile.edit_tool),
    };
    Ok(Setup { model, effort, tool_mode, system, tools, allowed: None })
}
