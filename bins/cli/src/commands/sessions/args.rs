//! The command line of `troupe sessions`.

use clap::{Subcommand, ValueEnum};

use crate::commands::flags::NatsFlags;
use crate::output::OutputFormat;

#[derive(Subcommand)]
pub(crate) enum SessionsCommand {
    /// List sessions, the latest first
    List {
        /// How many sessions to list; 0 for all
        #[arg(short = 'n', long, default_value = "20")]
        limit: usize,
        /// Also list sub-agents and fleets' tasks
        #[arg(short, long)]
        all: bool,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: OutputFormat,
    },
    /// Show what happened in a session
    Show {
        /// The session's id, or a prefix of it [default: this folder's latest]
        id: Option<String>,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: OutputFormat,
        #[command(flatten)]
        nats: NatsFlags,
    },
    /// Print all that a session has changed, as a patch
    Diff {
        /// The session's id, or a prefix of it [default: this folder's latest]
        id: Option<String>,
    },
    /// Print a whole session, for keeping or sharing
    Export {
        /// The session's id, or a prefix of it [default: this folder's latest]
        id: Option<String>,
        /// What to print
        #[arg(long, default_value = "markdown")]
        format: ExportFormat,
        #[command(flatten)]
        nats: NatsFlags,
    },
    /// Take a session back to just before one of its prompts
    Rewind {
        /// The session's id, or a prefix of it [default: this folder's latest]
        id: Option<String>,
        /// The prompt's number, as `sessions show` gives it [default: the last]
        #[arg(long, value_name = "N")]
        to: Option<usize>,
        /// Also undo all that its tools, commands, hooks and sub-agents have done to files since
        #[arg(long, group = "restoring")]
        files: bool,
        /// Instead, put the files back as they were before the last rewind
        #[arg(long, group = "restoring", conflicts_with = "to")]
        undo: bool,
        /// Restore files even if something else has changed them too
        #[arg(long, requires = "restoring")]
        force: bool,
    },
    /// Delete sessions permanently
    Rm {
        /// The sessions' full ids
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

impl SessionsCommand {
    /// Whether the session is to be fetched from a NATS server.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self, Self::Show { nats, .. } | Self::Export { nats, .. } if nats.has_url_flag())
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ExportFormat {
    /// The conversation, to read
    Markdown,
    /// Every event and blob, in one object
    Json,
    /// A trajectory with its sub-agents, as Harbor reads it
    Atif,
}
