//! What a fleet is to do. These types are stored in its journal, so they change only by addition.

use std::collections::BTreeMap;
use std::fmt::{
    Display, {self},
};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_core::limits::Budget;
use troupe_core::{Autonomy, Effort, ModelName, Restrictions, Schema, ToolMode};

use crate::{rows, template};

/// The restrictions of each folder that a fleet works in.
pub type FleetRestrictions = BTreeMap<PathBuf, Arc<Restrictions>>;

/// Tasks, and the limits on them all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FleetPlan {
    /// How many tasks run at once; 16 unless set.
    pub concurrency: Option<NonZeroUsize>,
    /// What they may spend together, over all resumes. Its time is for each run or resume.
    pub budget: Budget,
    /// The project folder; the process's unless set.
    pub cwd: Option<PathBuf>,
    /// The tasks. Of those that are ready, the earliest starts first.
    pub tasks: Vec<FleetTask>,
    /// The command that resumes it, if it has a steward that it cannot run without.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub resumed_by: Option<String>,
    /// What the tasks in each folder stay held to, whether or not they have begun.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[doc(hidden)]
    pub restrictions: FleetRestrictions,
}

impl FleetPlan {
    /// A plan of `tasks`.
    pub fn new(tasks: impl IntoIterator<Item = FleetTask>) -> Self {
        Self { tasks: tasks.into_iter().collect(), ..Self::default() }
    }

    /// How many tasks run at once.
    pub fn slots(&self) -> usize {
        self.concurrency.map_or(16, NonZeroUsize::get)
    }
}

/// The work of one session. What is left unset comes from the config.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FleetTask {
    /// Its name, which no other task has.
    pub id: String,
    /// What the agent is asked.
    pub prompt: String,
    /// The tasks that must be done first. Their results follow the prompt.
    pub needs: Vec<Need>,
    /// Who answers.
    pub model: Option<ModelName>,
    /// How long it reasons.
    pub effort: Option<Effort>,
    /// How it calls tools.
    pub tool_mode: Option<ToolMode>,
    /// What it may do.
    pub auto: Option<Autonomy>,
    /// The only tools that it has, if not all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// The URL of a repository to work in, in place of the fleet's folder. It then has a worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<String>,
    /// The full hash of the commit there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Its folder, from the fleet's or from the top of that repository.
    pub cwd: Option<PathBuf>,
    /// What it may spend over all attempts. Its time is for each attempt.
    pub budget: Budget,
    /// What its answer must fit.
    pub schema: Option<Schema>,
    /// A command that must succeed for the task to be done.
    pub verify: Option<String>,
    /// How often the agent may answer and be verified; once unless set.
    pub attempts: Option<NonZeroU32>,
    /// Whether it gets a git worktree and a branch of its own.
    pub worktree: bool,
    /// A command that prepares that worktree.
    pub setup: Option<String>,
    /// What its commands get beside the environment.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<(String, String)>,
    /// The row that it was made from. Its commands get each value as `ROW_column`.
    pub row: Vec<(String, String)>,
    /// The file and line that it comes from.
    #[serde(skip)]
    pub(crate) source: Option<String>,
}

impl FleetTask {
    /// A task called `id` that asks `prompt`.
    pub fn new(id: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self { id: id.into(), prompt: prompt.into(), ..Self::default() }
    }

    /// Makes it wait for the tasks that `pattern` names, in which `*` stands for any text.
    pub fn needs(mut self, pattern: &str) -> Self {
        self.needs.push(Need(pattern.split('*').map(str::to_owned).collect()));
        self
    }

    /// Sets what the agent may do.
    pub fn auto(self, auto: Autonomy) -> Self {
        Self { auto: Some(auto), ..self }
    }

    /// Sets what its answer must fit.
    pub fn schema(self, schema: Schema) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Whether it works on a branch of its own.
    pub fn has_worktree(&self) -> bool {
        self.worktree || self.git.is_some()
    }

    /// What is wrong with its `git` and `commit`, if anything.
    pub fn check_origin(&self) -> Result<(), &'static str> {
        let is_hash =
            |it: &str| [40, 64].contains(&it.len()) && it.bytes().all(|it| it.is_ascii_hexdigit());
        match (self.git.as_deref(), self.commit.as_deref()) {
            (None, None) => Ok(()),
            (None, Some(_)) => Err("`commit` needs `git`, the URL of its repository"),
            // A relative path would be another on each machine.
            (Some(url), _)
                if url.starts_with(['-', '.', '~'])
                    || !url.contains(':') && !url.starts_with('/') =>
            {
                Err("`git` must be a URL, or an absolute path")
            }
            (Some(_), Some(commit)) if is_hash(commit) => Ok(()),
            (Some(_), _) => {
                Err("`git` needs `commit`, a full hash such as `git rev-parse HEAD` prints")
            }
        }
    }

    /// Where to look for what is wrong with it.
    pub fn place(&self) -> String {
        self.source.clone().unwrap_or_else(|| format!("task `{}`", self.id))
    }

    /// Its `env`, and its row as variables: each column in lower case, and as its own commands spell it.
    pub fn variables(&self) -> Vec<(String, String)> {
        let by_key =
            BTreeMap::from_iter(self.row.iter().map(|(name, value)| (rows::key(name), value)));
        let commands = [&self.verify, &self.setup].into_iter().flatten();
        let spelled = commands.flat_map(|command| template::variables(command));
        let as_written = self.row.iter().map(|(name, _)| rows::identifier(name));
        let names = by_key.keys().cloned().chain(as_written).chain(spelled.map(str::to_owned));
        let variable =
            |name: String| Some((format!("ROW_{name}"), (*by_key.get(&rows::key(&name))?).clone()));
        let mut variables = BTreeMap::from_iter(names.filter_map(variable));
        variables.extend(self.env.clone());
        // One that the system refuses would keep every command from starting.
        variables.retain(|_, value| fits_a_variable(value));
        variables.into_iter().collect()
    }
}

/// Linux takes 128 KiB for a name and its value.
pub(crate) fn fits_a_variable(value: &str) -> bool {
    value.len() <= 100_000 && !value.contains('\0')
}

/// Names the tasks whose ids are its pieces in order, with any text between them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Need(pub(crate) Vec<String>);

impl Need {
    /// What every id that it names starts with.
    pub(crate) fn stem(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.0.len() <= 1
    }

    pub(crate) fn names(&self, id: &str) -> bool {
        let [first, middle @ .., last] = self.0.as_slice() else { return id == self.stem() };
        let inner = id.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        let past = |rest: &'_ str, piece: &String| rest.find(piece).map(|at| at + piece.len());
        inner
            .and_then(|inner| {
                middle.iter().try_fold(inner, |rest, piece| Some(&rest[past(rest, piece)?..]))
            })
            .is_some()
    }
}

impl Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.join("*"))
    }
}
