//! The kinds of work, and the resources that each uses.

use std::ops::{AddAssign, SubAssign};

const MAX_SEARCH_THREADS: usize = 12;

/// What a permit is for. A permit's holder may wait only for kinds that come later in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkKind {
    /// A session or a Script, which waits for the sub-agents below it.
    Agent {
        /// How many agents are above its session.
        depth: u8,
        /// Whether this is a Script. A session waits for its Scripts.
        is_script: bool,
    },
    /// A sandbox that is kept between its commands. Nothing waits for this.
    IdleSandbox,
    /// A command that may never end, such as a server.
    BackgroundCommand,
    /// A command in the foreground, a hook, or a `setup` or `verify` command.
    Command,
    /// A request for a page, or a call of an MCP server over HTTP.
    Connection,
    /// A run of git.
    Git,
    /// A walk through a folder, on several threads.
    Search,
    /// Any other work of a file tool.
    FileTool,
}

/// A number of descriptors and threads. A process counts as a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct ResourceAmount {
    pub(super) files: usize,
    pub(super) threads: usize,
}

impl WorkKind {
    /// A fleet's task, whose depth is 0, or a sub-agent.
    pub fn session(depth: u8) -> Self {
        Self::Agent { depth, is_script: false }
    }

    /// A Script of a session at `depth`.
    pub fn script(depth: u8) -> Self {
        Self::Agent { depth, is_script: true }
    }

    pub(super) fn cost(self) -> ResourceAmount {
        match self {
            // A journal, and the socket of a request.
            Self::Agent { is_script: false, .. } => ResourceAmount { files: 2, threads: 0 },
            Self::Agent { is_script: true, .. } => ResourceAmount { files: 0, threads: 1 },
            Self::IdleSandbox => ResourceAmount { files: 1, threads: 1 },
            // Pipes and a handle on the process, which is likely to start a few more.
            Self::Git => ResourceAmount { files: 3, threads: 4 },
            // The same as git, plus the broker's thread and its listener.
            Self::BackgroundCommand | Self::Command => ResourceAmount { files: 4, threads: 5 },
            Self::Connection => ResourceAmount { files: 2, threads: 0 },
            Self::Search => {
                let threads = search_threads();
                ResourceAmount { files: 2 * threads, threads }
            }
            // A change is written by a confined thread.
            Self::FileTool => ResourceAmount { files: 3, threads: 1 },
        }
    }

    /// How much of `total` may be in use, by work of all kinds, once this work is admitted.
    pub(super) fn ceiling(self, total: ResourceAmount) -> ResourceAmount {
        let percent = match self {
            Self::Agent { depth, .. } => 55 + 5 * usize::from(depth.min(3)),
            Self::IdleSandbox => 50,
            Self::BackgroundCommand => 80,
            Self::Command | Self::Connection => 90,
            Self::Git | Self::Search | Self::FileTool => 100,
        };
        ResourceAmount {
            files: total.files * percent / 100,
            threads: total.threads * percent / 100,
        }
    }

    /// Whether the work runs on one of Tokio's blocking threads.
    pub(super) fn is_blocking(self) -> bool {
        matches!(self, Self::Search | Self::FileTool)
    }
}

/// How many threads a search walks a folder with.
pub fn search_threads() -> usize {
    // Cached, because counting cores reads files, and a permit must release exactly what it took.
    static THREADS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        cores.min(MAX_SEARCH_THREADS)
    });
    *THREADS
}

impl AddAssign for ResourceAmount {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.threads += other.threads;
    }
}

impl SubAssign for ResourceAmount {
    fn sub_assign(&mut self, other: Self) {
        self.files -= other.files;
        self.threads -= other.threads;
    }
}
