//! The connection to a server, through which everything else in this crate is reached.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::{Client, ConnectError, ConnectErrorKind, Event, jetstream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{NatsError, Result};
use crate::log::{Log, LogFollower};
use crate::notices::{NoticeStore, NoticeWatcher};
use crate::objects::ObjectStore;
use crate::queue::Queue;
use crate::rpc::{self, RpcSubscription};
use crate::server::NatsServer;

const RECONNECT_DELAY_STEP: Duration = Duration::from_millis(100);
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// A connection to a NATS server. Clones share the connection.
#[derive(Clone)]
pub struct Nats {
    client: Client,
    jetstream: jetstream::Context,
    log: Arc<Log>,
    notice_store: Arc<NoticeStore>,
    objects: Arc<ObjectStore>,
}

impl Nats {
    /// Connects, and creates any missing streams. Existing streams are left unchanged, so that an
    /// operator can set their replicas and limits.
    ///
    /// `warn` is called when the connection is lost or restored, and when the server reports an error.
    pub async fn connect(
        server: &NatsServer,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self> {
        let client = connect_client(server, warn).await?;
        let jetstream = jetstream::new(client.clone());
        if !client.server_info().jetstream || is_disabled_for_account(&jetstream).await {
            return Err(NatsError::NoJetStream(server.redacted_url()));
        }

        let (log_stream, notices, objects) = tokio::try_join!(
            Log::open_stream(&jetstream),
            NoticeStore::open(&client, &jetstream),
            ObjectStore::open(&client, &jetstream),
        )?;
        let objects = Arc::new(objects);
        let log = Log::new(client.clone(), jetstream.clone(), log_stream, objects.clone());
        tracing::debug!(url = server.redacted_url(), "connected to NATS");
        Ok(Self { client, jetstream, log: log.into(), notice_store: notices.into(), objects })
    }

    /// Opens the work queue called `name`. The queue ignores a message whose id it has seen within
    /// `duplicate_window`.
    pub async fn open_queue(&self, name: &str, duplicate_window: Duration) -> Result<Queue> {
        Queue::open(&self.client, &self.jetstream, &self.objects, name, duplicate_window).await
    }

    /// Appends `entry` to the log if the last entry on `subject` has the sequence number `after`,
    /// where 0 means no entry. Returns the new sequence number, or `None` if another writer won.
    pub async fn append_to_log(
        &self,
        subject: &str,
        after: u64,
        entry: &impl Serialize,
    ) -> Result<Option<u64>> {
        self.log.append(subject, after, entry).await
    }

    /// The last log entry on `subject`, with its sequence number.
    pub async fn last_log_entry<T: DeserializeOwned>(
        &self,
        subject: &str,
    ) -> Result<Option<(u64, T)>> {
        self.log.last_entry(subject).await
    }

    /// The sequence number of the last log entry on `subject`, or 0 if there is none.
    pub async fn last_log_sequence(&self, subject: &str) -> Result<u64> {
        self.log.last_sequence(subject).await
    }

    /// The log subjects that match `pattern` and have entries.
    pub async fn log_subjects(&self, pattern: &str) -> Result<Vec<String>> {
        self.log.subjects(pattern).await
    }

    /// Follows the log subjects that match `pattern`. At least one of them must have an entry.
    pub async fn follow_log<T: DeserializeOwned + Send + 'static>(
        &self,
        pattern: &str,
    ) -> Result<LogFollower<T>> {
        self.log.follow(pattern).await
    }

    /// Posts `value` as a notice, replacing the previous notice under `key`.
    pub async fn post_notice(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.notice_store.post(key, value).await
    }

    /// Starts to watch all notices.
    pub async fn watch_notices(&self) -> Result<NoticeWatcher> {
        self.notice_store.watch().await
    }

    /// Stores `content` as the object `name`, replacing any object of that name.
    pub async fn put_object(&self, name: &str, content: &[u8]) -> Result<()> {
        self.objects.put(name, content).await
    }

    /// The object called `name`, if there is one.
    pub async fn get_object(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.objects.get(name).await
    }

    /// Stores `value` as an object that is named after its content, and returns the name.
    pub async fn put_value(&self, value: &impl Serialize) -> Result<String> {
        self.objects.put_value(value).await
    }

    /// The value that was stored under the content-derived `name`.
    pub async fn get_value<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.objects.get_value(name).await
    }

    /// Sends `request` to `subject`, and returns the reply if one arrives within `timeout`.
    pub async fn request<T: DeserializeOwned>(
        &self,
        subject: &str,
        request: &impl Serialize,
        timeout: Duration,
    ) -> Option<T> {
        rpc::send_request(&self.client, subject, request, timeout).await
    }

    /// Subscribes to the requests on `subject`.
    pub async fn subscribe_to_requests(&self, subject: &str) -> Result<RpcSubscription> {
        RpcSubscription::subscribe(&self.client, subject).await
    }
}

async fn connect_client(
    server: &NatsServer,
    warn: impl Fn(String) + Send + Sync + 'static,
) -> Result<Client> {
    let url = server.redacted_url();
    let is_disconnected = AtomicBool::new(false);
    let on_event = move |event| {
        match event {
            Event::Disconnected if !is_disconnected.swap(true, Ordering::Relaxed) => {
                warn(format!("lost NATS at {url}; waiting for it"))
            }
            Event::Connected if is_disconnected.swap(false, Ordering::Relaxed) => {
                warn(format!("NATS at {url} is back"))
            }
            Event::ServerError(error) => warn(format!("NATS says: {error}")),
            _ => {}
        }
        async {}
    };

    let options = server
        .connect_options()?
        .name("troupe")
        .event_callback(on_event)
        .reconnect_delay_callback(reconnect_delay)
        .ping_interval(PING_INTERVAL);
    options.connect(server.addresses()?).await.map_err(|error| connect_error(server, error))
}

/// The client's default delay grows to several seconds, which is longer than a short lease.
fn reconnect_delay(attempts: usize) -> Duration {
    RECONNECT_DELAY_STEP * attempts.saturating_sub(1).min(10) as u32
}

fn connect_error(server: &NatsServer, error: ConnectError) -> NatsError {
    let cause = error.to_string();
    let advice = match error.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
            "Give --creds or --nkey, or set NATS_USER and NATS_PASSWORD, or NATS_TOKEN"
        }
        kind if kind == ConnectErrorKind::Tls || cause.to_lowercase().contains("certificate") => {
            "Check --tlsca, and --tlscert and --tlskey if the server wants them"
        }
        _ => "Check the URL, and that `nats-server -js` is running there",
    };
    NatsError::Unreachable { url: server.redacted_url(), cause, advice }
}

async fn is_disabled_for_account(jetstream: &jetstream::Context) -> bool {
    use jetstream::ErrorCode;
    use jetstream::context::AccountErrorKind::{JetStream, JetStreamUnavailable};

    match jetstream.query_account().await.map_err(|error| error.kind()) {
        Err(JetStream(error)) => error.error_code() == ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT,
        other => matches!(other, Err(JetStreamUnavailable)),
    }
}
