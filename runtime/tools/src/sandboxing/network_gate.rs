//! Judging, journalling and routing the connections of one confined command.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::Url;
use tokio::sync::{OnceCell, oneshot};
use troupe_core::network::Proxies;
use troupe_core::{Autonomy, CallId, Event, Leave, Permission, RefusedCall, Secrets, SessionId};
use troupe_permissions::{Demand, DownloadScope, Judge, Places, Verdict, is_package_tool};
use troupe_process::{ConnectionError, ConnectionGate, Destination, Route};

use super::{AllowedCommand, SandboxReport};
use crate::deadline::timeout;
use crate::{Context, Guard, Machine, Rights, Signal, ToolError, lock};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(30);
/// Each is journalled, and a scan of a network must not fill the disk.
const MOST_DESTINATIONS: usize = 500;

type Decision = Result<Route, ConnectionError>;
/// A destination, and whether the connection to it is a download.
type DecisionKey = (Destination, bool);

/// The call that started a command, which its processes may outlive.
#[derive(Clone)]
pub(crate) struct CallLink {
    /// Through this the user is asked, while the call runs.
    context: Weak<Context>,
    agent: SessionId,
    call: CallId,
    signal: Arc<dyn Fn(Signal) + Send + Sync>,
}

impl CallLink {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        Self {
            context: Arc::downgrade(context),
            agent: context.workspace.files.id().clone(),
            call: context.call,
            signal: context.signal.clone(),
        }
    }

    async fn record(&self, event: Event) {
        let (done, recorded) = oneshot::channel();
        (self.signal)(Signal::Record(event.into(), done));
        let _ = recorded.await;
    }
}

pub(super) struct NetworkGate {
    guard: Arc<Guard>,
    places: Places,
    proxies: Proxies,
    secrets: Secrets,
    downloads: DownloadScope,
    signer_port: Option<u16>,
    call: Option<CallLink>,
    report: Arc<SandboxReport>,
    /// Each is judged and journalled once.
    decisions: Mutex<HashMap<DecisionKey, Arc<OnceCell<Decision>>>>,
}

impl NetworkGate {
    pub(super) fn new(
        rights: &Rights,
        machine: &Machine,
        command: &AllowedCommand<'_>,
        signer_port: Option<u16>,
    ) -> Self {
        Self {
            guard: rights.guard.clone(),
            places: rights.places.clone(),
            proxies: Proxies::from_env(|name| machine.var(name)?.to_str()),
            secrets: machine.secrets.clone(),
            downloads: command.verdict.downloads,
            signer_port,
            call: command.call.cloned(),
            report: command.report.clone(),
            decisions: Mutex::default(),
        }
    }

    fn judge(&self, demand: &Demand) -> Verdict {
        let judge = Judge {
            auto: Autonomy::Medium,
            ceiling: self.guard.ceiling,
            rules: &self.guard.rules,
            bases: &[],
            places: &self.places,
            is_confined: true,
        };
        judge.decide("Network", std::slice::from_ref(demand))
    }

    /// A look-up is itself a message to whoever serves the name, so none is made for a name that is refused.
    async fn decide(&self, destination: &Destination, is_download: bool) -> Decision {
        let demand = |addresses: &[SocketAddr]| Demand::Connect {
            destination: destination.clone(),
            addresses: addresses.iter().map(SocketAddr::ip).collect(),
            is_download,
        };
        let is_allowed_by_name = self.judge(&demand(&[])).leave == Leave::Allow;
        if !is_allowed_by_name {
            self.settle(demand(&[])).await?;
        }
        let Destination::Host { host, port } = destination else {
            if is_allowed_by_name {
                self.settle(demand(&[])).await?;
            }
            return Ok(Route::Direct(Vec::new()));
        };
        let found = look_up(host, *port).await;
        let by_address = demand(found.as_deref().unwrap_or_default());
        // What the user has approved by name is refused only if a rule denies its address.
        if is_allowed_by_name || self.judge(&by_address).leave == Leave::Deny {
            self.settle(by_address).await?;
        }
        match self.users_proxy(host, *port)? {
            // On some networks only the proxy can look up names.
            Some(proxy) => Ok(Route::Proxy(proxy)),
            None => Ok(Route::Direct(found?)),
        }
    }

    fn users_proxy(&self, host: &str, port: u16) -> Result<Option<Url>, ConnectionError> {
        let failed = |error: &dyn std::error::Error| ConnectionError::Failed(error.to_string());
        let scheme = if port == 80 { "http" } else { "https" };
        let url =
            Url::parse(&format!("{scheme}://{host}:{port}")).map_err(|error| failed(&error))?;
        let proxy = self.proxies.route(&url).map_err(|error| failed(&error))?;
        Ok(proxy.map(|proxy| proxy.url().clone()))
    }

    /// Records the verdict on `demand`, and asks the user if that is the verdict and there is one.
    async fn settle(&self, demand: Demand) -> Result<(), ConnectionError> {
        let Verdict { leave, rule, mut subject, mut reason, .. } = self.judge(&demand);
        self.secrets.mask(&mut subject);
        self.secrets.mask(&mut reason);
        let context = self.call.as_ref().and_then(|call| call.context.upgrade());
        let mut is_allowed = leave == Leave::Allow;
        match (context.filter(|context| leave == Leave::Ask && context.asker.is_some()), &self.call)
        {
            (Some(context), _) => match context.permit(vec![demand]).await {
                Ok(_) => is_allowed = true,
                Err(ToolError::Refused { reason: answer, .. }) => {
                    reason = format!("{subject}: {answer}")
                }
                Err(_) => {}
            },
            (None, Some(call)) => {
                let decision = if is_allowed { Leave::Allow } else { Leave::Deny };
                let permission =
                    Permission::new(call.call, decision, rule, subject.clone(), Autonomy::Medium);
                call.record(Event::Permission(permission.into())).await;
            }
            (None, None) if is_allowed => self.report.add_connection(format!("{subject} ({rule})")),
            (None, None) => {}
        }
        if is_allowed {
            return Ok(());
        }
        self.report.add_refusal(&reason);
        if let Some(call) = &self.call {
            let refused = RefusedCall::new(
                call.agent.clone(),
                call.call,
                "Execute".into(),
                format!("Execute, {subject}"),
                reason.clone(),
                None,
            );
            call.record(Event::CallRefused(refused.into())).await;
        }
        Err(ConnectionError::Refused(reason))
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
            let decision = {
                let mut decisions = lock(&self.decisions);
                let key = (destination.clone(), is_download);
                if decisions.len() >= MOST_DESTINATIONS && !decisions.contains_key(&key) {
                    return Err(ConnectionError::Refused(format!(
                        "one command may try {MOST_DESTINATIONS} destinations"
                    )));
                }
                decisions.entry(key).or_default().clone()
            };
            // A look-up that failed may work when the program tries again.
            let decided = decision.get_or_try_init(|| async {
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
        let demand =
            Demand::Connect { destination: local_port(port), addresses: Vec::new(), is_download };
        self.signer_port == Some(port) || self.judge(&demand).leave == Leave::Allow
    }

    fn allowed_sockets(&self) -> Vec<String> {
        self.guard.rules.allowed_sockets()
    }
}

fn local_port(port: u16) -> Destination {
    Destination::Host { host: Ipv4Addr::LOCALHOST.to_string(), port }
}

async fn look_up(host: &str, port: u16) -> Result<Vec<SocketAddr>, ConnectionError> {
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(vec![(address.to_canonical(), port).into()]);
    }
    let found = timeout(LOOKUP_DEADLINE, tokio::net::lookup_host((host, port))).await;
    let found = found.unwrap_or_else(|late| Err(late.into()));
    found
        .map(Iterator::collect)
        .map_err(|error| ConnectionError::Failed(format!("{host}: {error}")))
}
