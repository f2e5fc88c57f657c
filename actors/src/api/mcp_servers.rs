//! Checking MCP servers, and logging in to them.

use std::path::Path;

use futures_util::future::join_all;
use troupe_mcp::config::{Remote, Transport};
use troupe_mcp::oauth;
use troupe_tools::server::Server;

use crate::base::real_folder;
use crate::mcp::{self, ConfiguredServer, ServerReport, Status};
use crate::{Error, Runtime};

impl Runtime {
    /// Starts the servers that a session in `project` would have, and says how each stands.
    pub async fn check_mcp_servers(&self, project: &Path) -> Result<Vec<ServerReport>, Error> {
        let services = &*self.services;
        let guard = services.guard(&real_folder(Some(project))?)?;
        let untrusted = mcp::untrusted(services.machine.home(), &guard)?.into_iter().map(|entry| {
            let problem = Some("look it over, then run `troupe trust`".into());
            ServerReport { problem, ..ServerReport::new(self, &entry, Status::Untrusted) }
        });
        let reports = services.mcp.listed(&guard)?.into_iter().map(async |listed| {
            let report = |status| ServerReport::new(self, &listed.entry, status);
            if listed.entry.is_disabled() {
                return report(Status::Disabled);
            }
            match services.mcp.handle(&listed).listed().await {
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
        let login = Box::pin(oauth::login(&remote, &self.services.machine, show));
        login.await.map_err(|why| self.login_failed(name, why))
    }

    /// Forgets the tokens for that server, and tells whether there were any.
    pub fn mcp_logout(&self, project: &Path, name: &str) -> Result<bool, Error> {
        let remote = self.remote(project, name)?;
        oauth::logout(&remote, &self.services.machine).map_err(|why| self.login_failed(name, why))
    }

    fn remote(&self, project: &Path, name: &str) -> Result<Remote, Error> {
        let services = &*self.services;
        let listed = services.mcp.listed(&*services.guard(&real_folder(Some(project))?)?)?;
        let problem = match listed.iter().find(|it| it.entry.name == name) {
            Some(ConfiguredServer { spec: Ok(spec), .. }) => match &spec.transport {
                Transport::Http(remote) => return Ok(remote.clone()),
                _ => "it is a program, and only a server with a URL has a login",
            },
            Some(ConfiguredServer { spec: Err(why), .. }) => why,
            None => "there is none of that name in your mcp.json, or in a trusted .mcp.json",
        };
        Err(Error::McpServer { name: name.into(), problem: problem.into() })
    }

    fn login_failed(&self, name: &str, why: oauth::LoginError) -> Error {
        let mut problem = why.to_string();
        self.services.machine.secrets.mask(&mut problem);
        Error::McpLogin { name: name.into(), problem }
    }
}

impl ServerReport {
    fn new(runtime: &Runtime, entry: &troupe_mcp::config::Entry, status: Status) -> Self {
        let (name, mut target) = (entry.name.clone(), entry.target());
        runtime.services.machine.secrets.mask(&mut target);
        let file = entry.file.to_string_lossy().into_owned().into();
        Self { name, file, target, status, problem: None, tools: Vec::new(), dropped: Vec::new() }
    }
}
