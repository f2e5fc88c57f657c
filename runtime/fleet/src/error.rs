//! Why a fleet cannot be run or read.

use std::fmt::{
    Display, {self},
};
use std::io;
use std::path::{Path, PathBuf};

const LISTED_PROBLEMS: usize = 20;

/// One thing that is wrong with a plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
#[non_exhaustive]
pub struct Problem {
    /// The file and line, or else the task.
    pub place: String,
    /// What is wrong there.
    pub problem: String,
}

impl Problem {
    /// `problem` at `place`.
    pub fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

/// Why a fleet cannot be run or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FleetError {
    /// The plan is wrong, in all these ways.
    #[error("{}", Listed(.0))]
    Plan(Vec<Problem>),
    /// The name could not be a folder's and a branch's.
    #[error(
        "`{0}` cannot name a fleet; use up to 64 letters, digits, `-` and `_`, and start with a letter or digit"
    )]
    BadId(String),
    /// A fleet of that name has been run.
    #[error(
        "there is already a fleet `{0}`; `troupe fleet resume {0}` goes on with it, or choose another --id"
    )]
    Exists(String),
    /// None has.
    #[error("there is no fleet `{0}`; `troupe fleet list` shows those there are")]
    NotFound(String),
    /// Some process is running it.
    #[error("fleet `{0}` is running; wait for it, or stop it with `troupe fleet cancel {0}`")]
    InUse(String),
    /// Its tasks need the program that started it.
    #[error("this fleet is part of other work; go on with `{0}`")]
    NeedsSteward(String),
    /// The journal's format is later than this release.
    #[error("{} has format version {version}, which needs a newer Troupe", path.display())]
    TooNew {
        /// The journal.
        path: PathBuf,
        /// Its version.
        version: u32,
    },
    /// The file system failed.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// Where.
        path: PathBuf,
        /// How.
        source: io::Error,
    },
}

impl FleetError {
    /// Names `path` in an I/O error.
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    /// An error, if there are any `problems`.
    pub fn unless_empty(problems: Vec<Problem>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self::Plan(problems)) }
    }
}

impl From<Problem> for FleetError {
    fn from(problem: Problem) -> Self {
        Self::Plan(vec![problem])
    }
}

struct Listed<'a>(&'a [Problem]);

impl Display for Listed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = self.0 {
            return only.fmt(f);
        }
        write!(f, "the fleet has {} problems:", self.0.len())?;
        self.0.iter().take(LISTED_PROBLEMS).try_for_each(|problem| write!(f, "\n  {problem}"))?;
        match self.0.len().saturating_sub(LISTED_PROBLEMS) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}
