//! Why a runtime, a session or a run could not begin. How a run ends is its `Outcome`.

use std::io;
use std::path::PathBuf;

use troupe_config::ConfigError;
use troupe_core::{Autonomy, Effort, JobId, ModelName};
use troupe_fleet::FleetError;
use troupe_git::GitError;
use troupe_journal::JournalError;
use troupe_permissions::{PolicyViolation, TrustError};
use troupe_providers::ProviderError;
use troupe_tools::{InvalidTool, RestrictionError, UnknownTool};

/// Why a runtime, a session or a run could not begin, or a request to one was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The model cannot be used.
    #[error(transparent)]
    Provider(#[from] ProviderError),
    /// The session cannot be found, read or written.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// Scripts cannot be run as the config asks.
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// A project's settings have changed since they were trusted, or cannot be read.
    #[error(transparent)]
    Trust(#[from] TrustError),
    /// A session or a fleet cannot be held to the restrictions that it had before.
    #[error(transparent)]
    Restriction(#[from] RestrictionError),
    /// The organisation's policy does not allow what was asked.
    #[error(transparent)]
    Forbidden(#[from] PolicyViolation),
    /// One of the user's hooks would not let a run be steered with this prompt.
    #[error("a hook refused the prompt: {0}")]
    Blocked(String),
    /// There is nowhere to keep sessions.
    #[error("cannot find your home folder; set TROUPE_HOME or HOME")]
    NoHome,
    /// The project folder cannot be used.
    #[error("cannot work in {}: {source}; choose a folder with --cwd", path.display())]
    Folder {
        /// The folder.
        path: PathBuf,
        /// The reason.
        source: io::Error,
    },
    /// The model does not take this effort.
    #[error("{model} does not take the reasoning effort `{effort}`; use one of {accepted}")]
    Effort {
        /// The model.
        model: ModelName,
        /// The effort that was asked for.
        effort: Effort,
        /// The efforts that the model takes.
        accepted: String,
    },
    /// A cost budget was set for a model whose price is unknown.
    #[error(
        "--max-cost cannot be kept, since the price of {0} is not known; use --max-tokens, or set \
         models.\"{0}\".prices = {{ input = …, output = … }} in dollars a million tokens"
    )]
    NoPrice(ModelName),
    /// The router was asked for, and has no models.
    #[error(
        "-m auto has no models to choose among; set a provider's key, or list models in \
         router.models. `troupe models` shows what there is"
    )]
    NothingToRoute,
    /// Work that a crash cut short needs a higher autonomy level than this run has.
    #[error(
        "the crashed run had --auto {0}, and its unfinished work needs that too; give it, or give \
         a prompt to leave that work unfinished"
    )]
    NeedsAutonomy(Autonomy),
    /// A rewind names a prompt that the session does not have.
    #[error("there is no prompt {number} to rewind to; the session has {count}")]
    NoSuchPrompt {
        /// The number that was asked for.
        number: usize,
        /// How many prompts the session has.
        count: usize,
    },
    /// No rewind has restored files.
    #[error("no rewind of this session has restored files, so there is nothing to undo")]
    NothingToUndo,
    /// A rewind would overwrite changes that the session did not make.
    #[error(
        "nothing was rewound, since restoring would lose other changes to: {}. --force restores \
         them anyway",
        Vec::from_iter(.0.iter().map(|path| path.to_string_lossy())).join(", ")
    )]
    Conflicts(Vec<PathBuf>),
    /// Files could not be restored.
    #[error("cannot restore the files: {0}")]
    Restore(#[from] troupe_tools::ToolError),
    /// There is no prompt, and no unfinished work.
    #[error("there is no prompt, and the session has nothing to finish")]
    EmptyPrompt,
    /// A worktree could not be made, or branches merged.
    #[error(transparent)]
    Git(#[from] GitError),
    /// A session that has a worktree was asked to work elsewhere.
    #[error("the session works in its worktree, {}; to go on in another folder, fork it with that folder", .0.display())]
    InWorktree(PathBuf),
    /// A tool of the embedding program cannot be declared to a model.
    #[error(transparent)]
    Tool(#[from] InvalidTool),
    /// A model's profile describes a tool that does not exist.
    #[error(transparent)]
    Profile(#[from] UnknownTool),
    /// A fleet's file is wrong, or its journal cannot be used.
    #[error(transparent)]
    Fleet(#[from] FleetError),
    /// A file of MCP servers is wrong, or cannot be changed.
    #[error(transparent)]
    McpFile(#[from] troupe_mcp::config::FileError),
    /// The MCP server that was named cannot be used as asked.
    #[error("cannot use the MCP server {name}: {problem}")]
    #[non_exhaustive]
    McpServer {
        /// The server's name in the config.
        name: String,
        /// The reason.
        problem: String,
    },
    /// Logging in to an MCP server, or out, failed.
    #[error("the login of the MCP server {name} failed: {problem}")]
    #[non_exhaustive]
    McpLogin {
        /// The server's name in the config.
        name: String,
        /// The reason.
        problem: String,
    },
    /// There is no run to steer.
    #[error("the session is not running; give it a prompt instead")]
    NotRunning,
    /// No call waits for this approval.
    #[error("no call waits for approval {0}; it was answered, or its call has ended")]
    NoSuchApproval(u64),
    /// No call waits for the answer to this question.
    #[error("no call waits for question {0}; it was answered, or its call has ended")]
    NoSuchQuestion(u64),
    /// The session has no such job running.
    #[error("no job {0} is running")]
    NoSuchJob(JobId),
    /// An image or a skill cannot be read.
    #[error("{0}")]
    Attachment(String),
    /// There is no history to summarize, or a crashed run to finish first.
    #[error("the session has no history to compact, or has a crashed run to finish first")]
    NothingToCompact,
    /// The session is running already.
    #[error("the session is already running; wait for its result, or interrupt it")]
    Busy,
    /// The actor that was asked has stopped.
    #[error("the session has stopped unexpectedly; its journal is whole, and it can be resumed")]
    Gone,
}

/// Why Scripts cannot be run as was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EngineError {
    /// V8 was not compiled in.
    #[error("this build has no V8; build with `--features v8`, or set script.engine = \"quickjs\"")]
    NoV8,
    /// Each worker would have run the whole program again.
    #[error("Script workers need `main` to begin with `troupe_actors::serve_if_script_worker()`")]
    NoWorkerEntry,
}
