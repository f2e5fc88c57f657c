//! Why a fleet cannot be run or read.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

const MAX_LISTED_ISSUES: usize = 20;

/// One error in a plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
#[non_exhaustive]
pub struct PlanIssue {
    /// The file and line, or else the task.
    pub place: String,
    /// What is wrong there.
    pub problem: String,
}

impl PlanIssue {
    /// Creates an issue with the message `problem` at `place`.
    pub fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

/// Why a fleet cannot be run or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FleetError {
    /// The plan is invalid. Lists every issue found.
    #[error("{}", IssueList(.0))]
    Plan(Vec<PlanIssue>),
    /// The id is not valid as a folder and branch name.
    #[error(
        "`{0}` cannot name a fleet; use up to 64 letters, digits, `-` and `_`, and start with a letter or digit"
    )]
    BadId(String),
    /// A fleet with this id already exists.
    #[error(
        "there is already a fleet `{0}`; `troupe fleet resume {0}` goes on with it, or choose another --id"
    )]
    Exists(String),
    /// No fleet has this id.
    #[error("there is no fleet `{0}`; `troupe fleet list` lists the fleets")]
    NotFound(String),
    /// Another process is running the fleet.
    #[error("fleet `{0}` is running; wait for it, or stop it with `troupe fleet cancel {0}`")]
    InUse(String),
    /// The fleet can be resumed only by the program that started it, with this command.
    #[error("this fleet is part of other work; go on with `{0}`")]
    NeedsSteward(String),
    /// The journal was written by a newer release.
    #[error("{} has format version {version}, which needs a newer Troupe", path.display())]
    TooNew {
        /// The journal.
        path: PathBuf,
        /// The journal's format version.
        version: u32,
    },
    /// The file system failed.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

impl FleetError {
    /// Returns a function for `map_err` that adds `path` to an I/O error.
    pub fn io_at(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    /// Fails with [`Self::Plan`] if there are any `problems`.
    pub fn from_issues(problems: Vec<PlanIssue>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self::Plan(problems)) }
    }
}

impl From<PlanIssue> for FleetError {
    fn from(problem: PlanIssue) -> Self {
        Self::Plan(vec![problem])
    }
}

struct IssueList<'a>(&'a [PlanIssue]);

impl Display for IssueList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = self.0 {
            return only.fmt(f);
        }
        write!(f, "the fleet has {} problems:", self.0.len())?;
        for problem in self.0.iter().take(MAX_LISTED_ISSUES) {
            write!(f, "\n  {problem}")?;
        }
        match self.0.len().saturating_sub(MAX_LISTED_ISSUES) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}
