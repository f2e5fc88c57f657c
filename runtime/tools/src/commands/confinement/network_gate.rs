//! Checks, journals and routes the network connections of one confined command.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::Url;
use tokio::sync::{OnceCell, oneshot};
use troupe_config::network::Proxies;
use troupe_core::{
    Autonomy, CallId, Event, Permission, PermissionDecision, RefusedCall, Secrets, SessionId,
};
use troupe_permissions::{
    DownloadScope, PermissionChecker, PermissionRequest, PermissionVerdict, SessionPaths,
    is_package_tool,
};
use troupe_process::deadline::timeout;
use troupe_process::{ConnectionError, ConnectionGate, Destination, Route};

use super::{AllowedCommand, SandboxReport};
use crate::error::ToolError;
use crate::host_env::HostEnv;
use crate::lock;
use crate::permissions::{ProjectPolicy, SessionPermissions};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
/// Each destination is journalled, and a network scan must not fill the disk.
const MAX_DESTINATIONS: usize = 500;

type Decision = Result<Route, ConnectionError>;
/// A destination, and whether the connection is a download.
type DecisionKey = (Destination, bool);

/// Starts asking the user for a permission. Returns `None` if the call has ended or has no user.
pub(crate) type AskUser =
    dyn Fn(PermissionRequest) -> Option<BoxFuture<'static, Result<(), ToolError>>> + Send + Sync;

/// The tool call that started a command. The command's processes may outlive the call.
#[derive(Clone)]
pub(crate) struct CallLink {
    pub(crate) agent: SessionId,
    pub(crate) call: CallId,
    /// Journals an event. The receiver completes once the event is written.
    pub(crate) record: Arc<dyn Fn(Event) -> oneshot::Receiver<()> + Send + Sync>,
    pub(crate) ask_user: Arc<AskUser>,
}

pub(super) struct NetworkGate {
    policy: Arc<ProjectPolicy>,
    session_paths: SessionPaths,
    proxies: Proxies,
    secrets: Secrets,
    downloads: DownloadScope,
    signer_port: Option<u16>,
    call: Option<CallLink>,
    report: Arc<SandboxReport>,
    /// The cached decisions, so that each destination is checked and journalled once.
    decisions: Mutex<HashMap<DecisionKey, Arc<OnceCell<Decision>>>>,
}

impl NetworkGate {
    pub(super) fn new(
        permissions: &SessionPermissions,
        host_env: &HostEnv,
        command: &AllowedCommand<'_>,
        signer_port: Option<u16>,
    ) -> Self {
        Self {
            policy: permissions.policy.clone(),
            session_paths: permissions.paths.clone(),
            proxies: Proxies::from_env(|name| host_env.var(name)?.to_str()),
            secrets: host_env.secrets.clone(),
            downloads: command.verdict.downloads,
            signer_port,
            call: command.call.cloned(),
            report: command.report.clone(),
            decisions: Mutex::default(),
        }
    }

    fn check(&self, request: &PermissionRequest) -> PermissionVerdict {
        let checker = PermissionChecker {
            autonomy: Autonomy::Medium,
            max_autonomy: self.policy.ceiling,
            rules: &self.policy.rules,
            base_folders: &[],
            paths: &self.session_paths,
            is_confined: true,
        };
        checker.decide("Network", std::slice::from_ref(request))
    }

    /// A DNS lookup is itself a message to the name's server, so a denied name is never looked up.
    async fn decide(&self, destination: &Destination, is_download: bool) -> Decision {
        let request = |addresses: &[SocketAddr]| PermissionRequest::Connect {
            destination: destination.clone(),
            addresses: addresses.iter().map(SocketAddr::ip).collect(),
            is_download,
        };

        let is_allowed_by_name = self.check(&request(&[])).decision == PermissionDecision::Allow;
        if !is_allowed_by_name {
            self.authorize(request(&[])).await?;
        }
        let Destination::Host { host, port } = destination else {
            if is_allowed_by_name {
                self.authorize(request(&[])).await?;
            }
            return Ok(Route::Direct(Vec::new()));
        };

        let addresses = look_up(host, *port).await;
        let by_address = request(addresses.as_deref().unwrap_or_default());
        // A host that the user approved by name is denied only if a rule denies its address.
        if is_allowed_by_name || self.check(&by_address).decision == PermissionDecision::Deny {
            self.authorize(by_address).await?;
        }

        match self.proxy_for(host, *port)? {
            // On some networks only the proxy can look up names.
            Some(proxy) => Ok(Route::Proxy(proxy)),
            None => Ok(Route::Direct(addresses?)),
        }
    }

    fn proxy_for(&self, host: &str, port: u16) -> Result<Option<Url>, ConnectionError> {
        let failed = |error: &dyn std::error::Error| ConnectionError::Failed(error.to_string());
        let scheme = if port == 80 { "http" } else { "https" };
        let url =
            Url::parse(&format!("{scheme}://{host}:{port}")).map_err(|error| failed(&error))?;
        let proxy = self.proxies.proxy_for(&url).map_err(|error| failed(&error))?;
        Ok(proxy.map(|proxy| proxy.url().clone()))
    }

    /// Checks and journals `request`, asking the user if the rules say so and there is a user.
    async fn authorize(&self, request: PermissionRequest) -> Result<(), ConnectionError> {
        let PermissionVerdict { decision: leave, rule, mut subject, mut reason, .. } =
            self.check(&request);
        self.secrets.mask(&mut subject);
        self.secrets.mask(&mut reason);
        let mut is_allowed = leave == PermissionDecision::Allow;

        if leave == PermissionDecision::Ask
            && let Some(call) = &self.call
            && let Some(approval) = (call.ask_user)(request)
        {
            match approval.await {
                Ok(()) => is_allowed = true,
                Err(ToolError::Refused { reason: answer, .. }) => {
                    reason = format!("{subject}: {answer}")
                }
                Err(_) => {}
            }
        } else if let Some(call) = &self.call {
            let decision =
                if is_allowed { PermissionDecision::Allow } else { PermissionDecision::Deny };
            let permission =
                Permission::new(call.call, decision, rule, subject.clone(), Autonomy::Medium);
            let _ = (call.record)(Event::Permission(permission.into())).await;
        } else if is_allowed {
            self.report.add_connection(format!("{subject} ({rule})"));
        }

        if is_allowed {
            return Ok(());
        }
        self.report_refusal(&subject, &reason).await;
        Err(ConnectionError::Refused(reason))
    }

    async fn report_refusal(&self, subject: &str, reason: &str) {
        self.report.add_refusal(reason);
        let Some(call) = &self.call else { return };

        let label = format!("Execute, {subject}");
        let refused = RefusedCall::new(
            call.agent.clone(),
            call.call,
            "Execute".into(),
            label,
            reason.to_owned(),
            None,
        );
        let _ = (call.record)(Event::CallRefused(refused.into())).await;
    }

    /// The cache slot for the decision on `key`, unless the command has tried too many
    /// destinations.
    fn decision_slot(&self, key: DecisionKey) -> Result<Arc<OnceCell<Decision>>, ConnectionError> {
        let mut decisions = lock(&self.decisions);
        if decisions.len() >= MAX_DESTINATIONS && !decisions.contains_key(&key) {
            let reason = format!("one command may try {MAX_DESTINATIONS} destinations");
            return Err(ConnectionError::Refused(reason));
        }
        Ok(decisions.entry(key).or_default().clone())
    }
}

impl ConnectionGate for NetworkGate {
    fn permit<'a>(
        &'a self,
        destination: &'a Destination,
        programs: &'a [String],
    ) -> BoxFuture<'a, Decision> {
        Box::pin(async move {
            if let Some(port) = self.signer_port.filter(|port| *destination == local_port(*port)) {
                return Ok(Route::Direct(vec![(Ipv4Addr::LOCALHOST, port).into()]));
            }

            let is_download = match self.downloads {
                DownloadScope::None => false,
                DownloadScope::PackageTools => programs.iter().any(|name| is_package_tool(name)),
                DownloadScope::All => true,
            };
            let slot = self.decision_slot((destination.clone(), is_download))?;

            // A failed lookup is not cached, because it may work when the program retries.
            let decided = slot.get_or_try_init(|| async {
                match self.decide(destination, is_download).await {
                    Err(failure @ ConnectionError::Failed(_)) => Err(failure),
                    decision => Ok(decision),
                }
            });
            decided.await?.clone()
        })
    }

    fn allows_local_port(&self, port: u16) -> bool {
        let is_download = self.downloads == DownloadScope::All;
        let request = PermissionRequest::Connect {
            destination: local_port(port),
            addresses: Vec::new(),
            is_download,
        };
        self.signer_port == Some(port) || self.check(&request).decision == PermissionDecision::Allow
    }

    fn allowed_sockets(&self) -> Vec<String> {
        self.policy.rules.allowed_sockets()
    }
}

fn local_port(port: u16) -> Destination {
    Destination::Host { host: Ipv4Addr::LOCALHOST.to_string(), port }
}

async fn look_up(host: &str, port: u16) -> Result<Vec<SocketAddr>, ConnectionError> {
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(vec![(address.to_canonical(), port).into()]);
    }

    let addresses = timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((host, port))).await;
    let addresses = addresses.unwrap_or_else(|elapsed| Err(elapsed.into()));
    addresses
        .map(Iterator::collect)
        .map_err(|error| ConnectionError::Failed(format!("{host}: {error}")))
}
