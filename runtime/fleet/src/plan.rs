//! A fleet's plan. These types are stored in the journal, so they change only by addition.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_core::limits::Budget;
use troupe_core::{Autonomy, Effort, ModelName, Restrictions, Schema, ToolMode};

use crate::variables::{self, fits_a_variable};

const DEFAULT_CONCURRENCY: usize = 16;

/// The restrictions of each folder that a fleet works in.
pub type FleetRestrictions = BTreeMap<PathBuf, Arc<Restrictions>>;

/// A fleet's tasks and overall limits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FleetPlan {
    /// How many tasks run at once; 16 unless set.
    pub concurrency: Option<NonZeroUsize>,
    /// The budget of all tasks, over all resumes. Its time limit applies to each run or resume.
    pub budget: Budget,
    /// The project folder. Defaults to the process's working directory.
    pub cwd: Option<PathBuf>,
    /// The tasks. Among the ready tasks, the earliest starts first.
    pub tasks: Vec<FleetTask>,
    /// The command that resumes the fleet, if it cannot run without its steward.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub resumed_by: Option<String>,
    /// The restrictions on the tasks in each folder, whether or not they have started.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[doc(hidden)]
    pub restrictions: FleetRestrictions,
}

impl FleetPlan {
    /// Creates a plan of `tasks`, with default limits.
    pub fn new(tasks: impl IntoIterator<Item = FleetTask>) -> Self {
        Self { tasks: tasks.into_iter().collect(), ..Self::default() }
    }

    /// How many tasks run at once.
    pub fn concurrency_limit(&self) -> usize {
        self.concurrency.map_or(DEFAULT_CONCURRENCY, NonZeroUsize::get)
    }
}

/// The work of one session. Unset fields take their values from the config.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FleetTask {
    /// The task's id, which is unique in the plan.
    pub id: String,
    /// The agent's prompt.
    pub prompt: String,
    /// The tasks that must be done first. Their results follow the prompt.
    pub needs: Vec<DependencyPattern>,
    /// The model.
    pub model: Option<ModelName>,
    /// The model's reasoning effort.
    pub effort: Option<Effort>,
    /// How the model calls tools.
    pub tool_mode: Option<ToolMode>,
    /// The agent's autonomy level.
    pub auto: Option<Autonomy>,
    /// If set, the agent has only these tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// The URL of a repository to work in, instead of the fleet's folder. This implies a worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<String>,
    /// The full hash of the commit to check out from `git`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The working directory, relative to the fleet's folder or to the top of the `git` repository.
    pub cwd: Option<PathBuf>,
    /// The budget over all attempts. Its time limit applies to each attempt.
    pub budget: Budget,
    /// The schema that the answer must match.
    pub schema: Option<Schema>,
    /// A command that must succeed for the task to be done.
    pub verify: Option<String>,
    /// How often the agent may answer and be verified; once unless set.
    pub attempts: Option<NonZeroU32>,
    /// Whether the task gets its own git worktree and branch.
    pub worktree: bool,
    /// A command that prepares that worktree.
    pub setup: Option<String>,
    /// Extra environment variables for the task's commands.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<(String, String)>,
    /// The row that the task was made from. Commands get each value as `ROW_column`.
    pub row: Vec<(String, String)>,
    /// The file and line that define the task.
    #[serde(skip)]
    pub(crate) source: Option<String>,
}

impl FleetTask {
    /// Creates a task with this `id` and `prompt`.
    pub fn new(id: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self { id: id.into(), prompt: prompt.into(), ..Self::default() }
    }

    /// Makes the task wait for the tasks whose ids match `pattern`, in which `*` matches any text.
    pub fn needs(mut self, pattern: &str) -> Self {
        self.needs.push(DependencyPattern(pattern.split('*').map(str::to_owned).collect()));
        self
    }

    /// Sets the agent's autonomy level.
    pub fn auto(self, auto: Autonomy) -> Self {
        Self { auto: Some(auto), ..self }
    }

    /// Sets the schema that the answer must match.
    pub fn schema(self, schema: Schema) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Whether the task works on its own branch.
    pub fn has_worktree(&self) -> bool {
        self.worktree || self.git.is_some()
    }

    /// Validates the `git` and `commit` fields.
    pub fn validate_git_source(&self) -> Result<(), &'static str> {
        let is_hash = |commit: &str| {
            [40, 64].contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        match (self.git.as_deref(), self.commit.as_deref()) {
            (None, None) => Ok(()),
            (None, Some(_)) => Err("`commit` needs `git`, the URL of its repository"),
            // A relative path would mean a different repository on each machine.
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

    /// The task's file and line for error messages, or else its id.
    pub fn location(&self) -> String {
        self.source.clone().unwrap_or_else(|| format!("task `{}`", self.id))
    }

    /// Returns the task's `env`, and its row as `ROW_` variables. Each column is given in lower case, as
    /// the row file spells it, and as the task's commands spell it.
    pub fn variables(&self) -> Vec<(String, String)> {
        let mut values = BTreeMap::new();
        let mut names = Vec::new();
        for (column, value) in &self.row {
            values.insert(variables::column_key(column), value);
            names.push(variables::column_key(column));
            names.push(variables::column_identifier(column));
        }
        for command in [&self.verify, &self.setup].into_iter().flatten() {
            names.extend(variables::row_variables_in(command).map(str::to_owned));
        }

        let mut variables = BTreeMap::new();
        for name in names {
            if let Some(&value) = values.get(&variables::column_key(&name)) {
                variables.insert(format!("ROW_{name}"), value.clone());
            }
        }
        variables.extend(self.env.clone());

        // A variable that the system rejects would keep every command from starting.
        variables.retain(|_, value| fits_a_variable(value));
        variables.into_iter().collect()
    }
}

/// A pattern of task ids, stored as the literal pieces between its `*` wildcards.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DependencyPattern(pub(crate) Vec<String>);

impl DependencyPattern {
    /// The text that every matching id starts with.
    pub(crate) fn prefix(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.0.len() <= 1
    }

    pub(crate) fn matches(&self, id: &str) -> bool {
        let [first, middle @ .., last] = self.0.as_slice() else { return id == self.prefix() };
        let Some(mut rest) = id.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else {
            return false;
        };
        for piece in middle {
            let Some((_, after)) = rest.split_once(piece) else { return false };
            rest = after;
        }
        true
    }
}

impl Display for DependencyPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.join("*"))
    }
}
