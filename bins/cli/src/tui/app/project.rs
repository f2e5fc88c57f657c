//! The project that the UI was started in, and the requests that concern no single session.

use std::path::{Path, PathBuf};

use troupe_actors::journal::Summary;
use troupe_actors::mcp::ServerReport;
use troupe_actors::{Autonomy, KnownModel, ModelName, Resume, SessionOptions};
use troupe_daemon::Client;
use troupe_daemon::client::Session;
use troupe_daemon::protocol::{Fault, McpCheck, ModelsList, SessionList, TextMask};

use super::Connection;

const MAX_LISTED_SESSIONS: usize = 2000;

pub(super) struct Project {
    client: Client,
    is_daemon: bool,
    folder: PathBuf,
    /// What the command line asks of every session.
    options: SessionOptions,
    /// The highest level that the policy allows, as far as the host's replies have shown.
    autonomy_ceiling: Autonomy,
}

impl Project {
    /// `session_cwd` is the folder of the first session, which was opened with `options`.
    pub(super) fn new(
        connection: &Connection<'_>,
        mut options: SessionOptions,
        session_cwd: &Path,
    ) -> Self {
        // A session's folder in Troupe's home is a worktree, which is removed with the session.
        let is_worktree = session_cwd.starts_with(connection.home);
        let folder = match options.cwd.as_deref().unwrap_or(".".as_ref()).canonicalize() {
            Ok(requested) if is_worktree => requested,
            _ => session_cwd.to_owned(),
        };

        options.cwd = Some(folder.clone());
        options.resume = None;
        options.lift_restrictions = false;
        Self {
            client: connection.client.clone(),
            is_daemon: connection.is_daemon,
            folder,
            options,
            autonomy_ceiling: Autonomy::High,
        }
    }

    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    pub(super) fn is_daemon(&self) -> bool {
        self.is_daemon
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn autonomy_ceiling(&self) -> Autonomy {
        self.autonomy_ceiling
    }

    pub(super) fn set_autonomy_ceiling(&mut self, ceiling: Autonomy) {
        self.autonomy_ceiling = ceiling;
    }

    pub(super) fn open_new(
        &self,
        autonomy: Autonomy,
        model: ModelName,
    ) -> impl Future<Output = Result<Session, Fault>> + use<> {
        self.client.open(self.options.clone().auto(autonomy).model(model))
    }

    /// Opens a stored session, in the folder that it had.
    pub(super) fn open_stored(
        &self,
        id_prefix: &str,
        autonomy: Autonomy,
    ) -> impl Future<Output = Result<Session, Fault>> + use<> {
        let mut options = self.options.clone().auto(autonomy).resume(Resume::Id(id_prefix.into()));
        options.cwd = None;
        options.worktree = false;
        self.client.open(options)
    }

    pub(super) fn list_sessions(
        &self,
    ) -> impl Future<Output = Result<Vec<Summary>, Fault>> + use<> {
        let cwd = Some(self.folder.clone());
        self.client.call(SessionList { cwd, limit: Some(MAX_LISTED_SESSIONS), all: false })
    }

    pub(super) fn list_models(
        &self,
    ) -> impl Future<Output = Result<Vec<KnownModel>, Fault>> + use<> {
        self.client.call(ModelsList { cwd: Some(self.folder.clone()) })
    }

    pub(super) fn check_mcp_servers(
        &self,
    ) -> impl Future<Output = Result<Vec<ServerReport>, Fault>> + use<> {
        self.client.call(McpCheck { cwd: Some(self.folder.clone()) })
    }

    /// Has the host hide any API keys in `text`, so that the text can be stored.
    pub(super) fn mask_secrets(
        &self,
        text: &str,
    ) -> impl Future<Output = Result<String, Fault>> + use<> {
        self.client.call(TextMask { text: text.into(), cwd: Some(self.folder.clone()) })
    }
}
