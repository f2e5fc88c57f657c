//! Working out which session, folder and model are meant, before anything is spent or created.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::journal::{Journal, Opened};
use troupe_core::{Autonomy, Effort, ModelName, Record, Setup, State, ToolMode};
use troupe_providers::Model;

use crate::Error;
use crate::runtime::Shared;

/// Which stored session to take up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resume {
    /// The one whose id is this, or starts with it.
    Id(String),
    /// The one that last ran in the folder.
    Latest,
}

/// How to open a session. What is left unset stays as the session had it, or comes from the config;
/// autonomy alone is never inherited.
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
}

/// All that a supervisor starts from.
pub(crate) struct Opening {
    pub(crate) shared: Arc<Shared>,
    pub(crate) journal: Journal,
    pub(crate) records: Vec<Record>,
    pub(crate) damaged: usize,
    pub(crate) state: State,
    pub(crate) setup: Arc<Setup>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) cwd: PathBuf,
    pub(crate) auto: Autonomy,
}

impl Opening {
    pub(crate) fn prepare(shared: Arc<Shared>, options: SessionOptions) -> Result<Self, Error> {
        let here = || folder(options.cwd.as_deref().unwrap_or(".".as_ref()));
        let stored = match &options.resume {
            Some(Resume::Id(id)) => Some(Journal::open(shared.store.find(id)?)?),
            Some(Resume::Latest) => Some(Journal::open(shared.store.latest_in(&here()?)?)?),
            None => None,
        };
        let mut state = State::default();
        stored.iter().flat_map(|stored| &stored.records).for_each(|record| state.apply(record));
        let cwd = match (&options.resume, &options.cwd) {
            (Some(Resume::Id(_)), None) if state.cwd.is_absolute() => folder(&state.cwd)?,
            _ => here()?,
        };
        let setup = Arc::new(choose_setup(&shared, &options, state.setup.as_deref())?);
        let model =
            shared.stand_in.clone().map_or_else(|| shared.catalog.model(&setup.model), Ok)?;

        let Opened { journal, records, damaged } = match stored {
            Some(stored) => stored,
            None => Journal::open(shared.store.create()?)?,
        };
        shared.store.mark_latest(&cwd, journal.files().id())?;
        let auto = options.auto.unwrap_or(shared.config.auto);
        Ok(Self { shared, journal, records, damaged, state, setup, model, cwd, auto })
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
    Ok(Setup { model, effort, tool_mode, system, tools })
}
