//! Decides whether a tool call is allowed, denied or needs approval.

mod address;
mod commands;
mod connections;
mod evaluation;
mod terminals;

use std::net::IpAddr;
use std::path::PathBuf;

use troupe_core::policy::NetworkMode;
use troupe_core::{Autonomy, CommandRole, PermissionDecision};
use troupe_process::Destination;

use self::evaluation::{AllowRuleMatch, Evaluation, FileChange};
pub use self::terminals::TypingState;
use crate::places::SessionPaths;
use crate::rules::{Rules, Subject};

/// One thing that a tool call needs permission for.
#[derive(Clone, Debug)]
pub enum PermissionRequest {
    /// Do what the tool does, which needs this autonomy level.
    Level(Autonomy),
    /// Read this file or list this folder.
    Read(PathBuf),
    /// Write this file.
    Write(PathBuf),
    /// Run shell text.
    Command {
        /// The shell text.
        text: String,
        /// The folder that the command starts in.
        folder: PathBuf,
    },
    /// Give the call's command a terminal.
    Terminal,
    /// Type into a running command's terminal.
    TerminalInput {
        /// The input, from the start of the command that it continues.
        text: String,
        /// The folder that earlier input has changed to, if it has.
        current_folder: Option<PathBuf>,
        /// The command that runs on the terminal.
        command: String,
        /// The folder that the command started in.
        folder: PathBuf,
        /// The level whose confinement the command runs under.
        level: Autonomy,
    },
    /// Connect from a command to something outside its sandbox.
    Connect {
        /// The host or socket to connect to.
        destination: Destination,
        /// The host's addresses. Empty before the DNS lookup.
        addresses: Vec<IpAddr>,
        /// Whether a package manager or a build tool is connecting.
        is_download: bool,
    },
    /// Send an HTTP request.
    Fetch {
        /// The host's name.
        host: String,
        /// The port.
        port: u16,
        /// The host's addresses. Empty before the DNS lookup.
        addresses: Vec<IpAddr>,
    },
    /// Send a request that could leak data, because its URL comes from no trusted source.
    FetchUnlisted {
        /// The host's name.
        host: String,
        /// The port.
        port: u16,
    },
    /// Send a request through a proxy that resolves the name, so the address cannot be checked.
    FetchViaProxy {
        /// The host's name.
        host: String,
        /// The port.
        port: u16,
    },
}

/// The result of checking a call's permissions.
#[derive(Clone, Debug, PartialEq)]
pub struct PermissionVerdict {
    /// Whether to allow, deny or ask. `Ask` is a refusal if there is no user to ask.
    pub decision: PermissionDecision,
    /// The rule that decided.
    pub rule: String,
    /// The part of the call that the rule matched.
    pub subject: String,
    /// A sentence that says why the call is not allowed. Empty if it is allowed.
    pub reason: String,
    /// The level that the call needs.
    pub required_level: Autonomy,
    /// The level whose confinement applies if the call runs.
    pub confinement_level: Autonomy,
    /// Whether the call might do more than read, and is allowed because the sandbox makes it
    /// read-only.
    pub is_forced_read_only: bool,
    /// Which of the call's processes may download packages.
    pub downloads: DownloadScope,
    /// What the command is for, if the call runs one.
    pub role: Option<CommandRole>,
    /// What the call leaves for the next check, if it types into a terminal.
    pub typing: Option<Box<TypingState>>,
}

/// Which of a command's processes may download packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DownloadScope {
    /// No process: the command runs no package manager or build tool.
    None,
    /// Package managers, build tools and their descendants. The command runs other programs too.
    PackageTools,
    /// Every process, since the command runs no other code.
    All,
}

/// Checks calls against one session's autonomy level, rules and writable paths.
#[derive(Clone, Copy)]
pub struct PermissionChecker<'a> {
    /// The session's autonomy level.
    pub autonomy: Autonomy,
    /// The highest level that a rule or an approval can grant.
    pub max_autonomy: Autonomy,
    /// The allow, ask and deny rules.
    pub rules: &'a Rules,
    /// The folders that relative paths in the rules start from.
    pub base_folders: &'a [PathBuf],
    /// What the session may read and write.
    pub paths: &'a SessionPaths,
    /// Whether the session's commands run in the sandbox.
    pub is_confined: bool,
}

impl PermissionChecker<'_> {
    /// Whether the session's commands may connect anywhere.
    pub(crate) fn has_open_network(&self) -> bool {
        let is_open = self.paths.environment.network == NetworkMode::Open;
        self.autonomy == Autonomy::High || (self.autonomy == Autonomy::Medium && is_open)
    }

    /// Checks every request of a call to `tool`, and returns the strictest outcome.
    pub fn decide(
        self,
        tool: &str,
        permission_requests: &[PermissionRequest],
    ) -> PermissionVerdict {
        let mut evaluation = Evaluation::new(self, tool);
        evaluation.check_restrictions(Subject::Tool(tool), &|| tool.into());

        // Allowing a whole tool lets it do what it ordinarily does, and no more.
        let tool_rule = evaluation.find_allow_rule(Subject::Tool(tool));
        let allowed_by = |level| tool_rule.map(|rule| AllowRuleMatch { rule, level });
        for permission_request in permission_requests {
            match permission_request {
                PermissionRequest::Level(level) => {
                    evaluation.require_level(*level, &|| tool.into(), "", allowed_by(*level))
                }
                PermissionRequest::Read(path) => evaluation.check_read(path, false),
                PermissionRequest::Write(path) => {
                    evaluation.check_write(path, FileChange::ByTool, allowed_by(Autonomy::Low))
                }
                PermissionRequest::Command { text, folder } => {
                    commands::check(&mut evaluation, text, folder, allowed_by(Autonomy::Medium))
                }
                PermissionRequest::Terminal => terminals::check_start(&mut evaluation),
                PermissionRequest::TerminalInput {
                    text, folder, current_folder, level, ..
                } => {
                    let current_folder = current_folder.as_ref().unwrap_or(folder);
                    terminals::check_input(&mut evaluation, text, folder, current_folder, *level)
                }
                PermissionRequest::Connect { destination, addresses, is_download } => {
                    connections::check(&mut evaluation, destination, addresses, *is_download)
                }
                PermissionRequest::Fetch { host, port, addresses } => {
                    evaluation.check_fetch(host, *port, addresses)
                }
                PermissionRequest::FetchUnlisted { host, port } => {
                    evaluation.check_unlisted_fetch(host, *port, tool_rule)
                }
                PermissionRequest::FetchViaProxy { host, port } => evaluation.require_host_rule(
                    host,
                    *port,
                    "private address",
                    "goes through a proxy, to an address that cannot be checked",
                ),
            }
        }
        evaluation.into_verdict()
    }
}
