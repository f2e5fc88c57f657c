//! MCP servers: checking them, logging in, and changing the files that list them.
//!
//! A session has the servers of the user's `mcp.json`, of its trusted project's `.mcp.json`, and of each
//! [`RuntimeOptions::mcp_config`](crate::RuntimeOptions::mcp_config). Of two with one name, the later counts.

mod actor;
mod files;
mod handle;
mod roster;
mod worktree_server;

use std::path::{Path, PathBuf};

pub use files::{Saved, Scope, add, remove};
use futures_util::future::join_all;
pub(crate) use roster::{Listed, Roster, Sources};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use troupe_mcp::config::FileError;
use troupe_mcp::config::{Remote, Transport};
use troupe_mcp::oauth;
use troupe_tools::server::Server;

use crate::opening::folder;
use crate::{Error, Runtime};

/// How a server stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServerReport {
    /// Its name in config.
    pub name: String,
    /// The file that lists it.
    pub file: PathBuf,
    /// Its command line or URL, with no variable filled in.
    pub target: String,
    /// Whether it can be used.
    pub status: Status,
    /// Why not.
    pub problem: Option<String>,
    /// Its tools, by the names that rules and hooks know them by.
    pub tools: Vec<String>,
    /// A line for each tool that is left out, with the reason.
    pub dropped: Vec<String>,
}

/// Whether a server can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ServerStatus")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has listed its tools.
    Connected,
    /// It could not be started, or may not be.
    Failed,
    /// Its entry turns it off.
    Disabled,
    /// Its project is not trusted, so it was not tried.
    Untrusted,
}

impl Runtime {
    /// Starts the servers that a session in `project` would have, and says how each stands.
    pub async fn check_mcp_servers(&self, project: &Path) -> Result<Vec<ServerReport>, Error> {
        let shared = &*self.shared;
        let guard = shared.guard(&folder(Some(project))?)?;
        let untrusted = roster::untrusted(shared, &guard)?.into_iter().map(|entry| {
            let problem = Some("look it over, then run `troupe trust`".into());
            ServerReport { problem, ..ServerReport::new(self, &entry, Status::Untrusted) }
        });
        let reports = shared.mcp.listed(shared, &guard)?.into_iter().map(async |listed| {
            let report = |status| ServerReport::new(self, &listed.entry, status);
            if listed.entry.is_disabled() {
                return report(Status::Disabled);
            }
            match shared.mcp.handle(shared, &listed).listed().await {
                Err(why) => {
                    ServerReport { problem: Some(why.to_string()), ..report(Status::Failed) }
                }
                Ok(offer) => ServerReport {
                    tools: offer.tools.iter().map(|tool| tool.full_name.clone()).collect(),
                    dropped: offer.dropped.clone(),
                    ..report(Status::Connected)
                },
            }
        });
        Ok(join_all(reports).await.into_iter().chain(untrusted).collect())
    }

    /// Logs in to the server `name` of `project`. `show` is given the URL that the user must open.
    pub async fn mcp_login(
        &self,
        project: &Path,
        name: &str,
        show: impl FnOnce(&str),
    ) -> Result<(), Error> {
        let remote = self.remote(project, name)?;
        let login = Box::pin(oauth::login(&remote, &self.shared.machine, show));
        login.await.map_err(|why| self.login_failed(name, why))
    }

    /// Forgets the tokens for that server, and tells whether there were any.
    pub fn mcp_logout(&self, project: &Path, name: &str) -> Result<bool, Error> {
        let remote = self.remote(project, name)?;
        oauth::logout(&remote, &self.shared.machine).map_err(|why| self.login_failed(name, why))
    }

    fn remote(&self, project: &Path, name: &str) -> Result<Remote, Error> {
        let shared = &*self.shared;
        let listed = shared.mcp.listed(shared, &*shared.guard(&folder(Some(project))?)?)?;
        let problem = match listed.iter().find(|it| it.entry.name == name) {
            Some(Listed { spec: Ok(spec), .. }) => match &spec.transport {
                Transport::Http(remote) => return Ok(remote.clone()),
                _ => "it is a program, and only a server with a URL has a login",
            },
            Some(Listed { spec: Err(why), .. }) => why,
            None => "there is none of that name in your mcp.json, or in a trusted .mcp.json",
        };
        Err(Error::McpServer { name: name.into(), problem: problem.into() })
    }

    fn login_failed(&self, name: &str, why: oauth::LoginError) -> Error {
        let mut problem = why.to_string();
        self.shared.machine.secrets.mask(&mut problem);
        Error::McpLogin { name: name.into(), problem }
    }
}

impl ServerReport {
    fn new(runtime: &Runtime, entry: &troupe_mcp::config::Entry, status: Status) -> Self {
        let (name, mut target) = (entry.name.clone(), entry.target());
        runtime.shared.machine.secrets.mask(&mut target);
        let file = entry.file.to_string_lossy().into_owned().into();
        Self { name, file, target, status, problem: None, tools: Vec::new(), dropped: Vec::new() }
    }
}
