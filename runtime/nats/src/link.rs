//! One connection, and Troupe's streams on its server.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::{
    kv, object_store, stream, {self},
};
use async_nats::{Client, ConnectError, ConnectErrorKind, Event};

use crate::Server;
use crate::error::{NatsError, Result, cannot};

/// How often a call may fail while the server is there. A stream answers nothing for a moment after
/// a restart, or while it elects a leader.
const TRIES: u32 = 7;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// By then whoever a notice was for has read it, or has lost the lease that it was about.
const NOTICES_LAST: Duration = Duration::from_hours(24);

/// A connection. Its clones share it.
#[derive(Clone)]
pub struct Nats {
    pub(crate) client: Client,
    pub(crate) jetstream: jetstream::Context,
    pub(crate) log: Arc<stream::Stream>,
    pub(crate) notices: Arc<kv::Store>,
    pub(crate) objects: Arc<object_store::ObjectStore>,
}

impl Nats {
    /// Connects, and makes whichever streams are missing. `warn` is told when the server goes and
    /// when it is back.
    pub async fn connect(
        server: &Server,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (url, was_away) = (server.shown(), std::sync::atomic::AtomicBool::new(false));
        let tell = move |event| {
            let is_away = |now| was_away.swap(now, std::sync::atomic::Ordering::Relaxed);
            match event {
                Event::Disconnected if !is_away(true) => {
                    warn(format!("lost NATS at {url}; waiting for it"))
                }
                Event::Connected if is_away(false) => warn(format!("NATS at {url} is back")),
                Event::ServerError(error) => warn(format!("NATS says: {error}")),
                _ => {}
            }
            async {}
        };
        let options = server.options()?.name("troupe").event_callback(tell);
        // The default grows to seconds, which a short lease does not have.
        let options = options
            .reconnect_delay_callback(|tries| FIRST_PAUSE * tries.saturating_sub(1).min(10) as u32);
        let options = options.ping_interval(Duration::from_secs(10));
        let client =
            options.connect(server.addresses()?).await.map_err(|it| unreachable(server, it))?;
        let jetstream = jetstream::new(client.clone());
        if !client.server_info().jetstream || is_off_for_account(&jetstream).await {
            return Err(NatsError::NoJetStream(server.shown()));
        }
        let (log, notices, objects) =
            tokio::try_join!(log(&jetstream), notices(&jetstream), objects(&jetstream))?;
        Ok(Self {
            client,
            jetstream,
            log: log.into(),
            notices: notices.into(),
            objects: objects.into(),
        })
    }

    /// Tries `call` until it works, for as long as the server is away and a few times more.
    pub(crate) async fn persist<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        doing: &'static str,
        mut call: impl FnMut() -> F,
    ) -> Result<T> {
        let mut failures = 0;
        loop {
            let error = match call().await {
                Ok(value) => return Ok(value),
                Err(error) => cannot(doing)(error),
            };
            let is_there = self.client.connection_state() == State::Connected;
            failures = if is_there { failures + 1 } else { 1 };
            if failures == TRIES {
                return Err(error);
            }
            tokio::time::sleep(FIRST_PAUSE * (1 << (failures - 1))).await;
        }
    }
}

fn unreachable(server: &Server, error: ConnectError) -> NatsError {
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
    NatsError::Unreachable { url: server.shown(), cause, advice }
}

async fn is_off_for_account(jetstream: &jetstream::Context) -> bool {
    use jetstream::ErrorCode;
    use jetstream::context::AccountErrorKind::{JetStream, JetStreamUnavailable};

    match jetstream.query_account().await.map_err(|it| it.kind()) {
        Err(JetStream(error)) => error.error_code() == ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT,
        other => matches!(other, Err(JetStreamUnavailable)),
    }
}

// What is there is left as it is, so that its operator can set its replicas and limits.

async fn log(jetstream: &jetstream::Context) -> Result<stream::Stream> {
    let config = stream::Config {
        name: "TROUPE_LOG".into(),
        subjects: vec![format!("{}>", crate::log::PREFIX)],
        // A log without its beginning is of no use.
        discard: stream::DiscardPolicy::New,
        ..Default::default()
    };
    jetstream.get_or_create_stream(config).await.map_err(cannot("open the log"))
}

/// The client's own way to make a bucket cannot read the account of a server older than 2.10.
async fn notices(jetstream: &jetstream::Context) -> Result<kv::Store> {
    const BUCKET: &str = "TROUPE_NOTICES";
    let config = stream::Config {
        name: format!("KV_{BUCKET}"),
        subjects: vec![format!("$KV.{BUCKET}.>")],
        max_messages_per_subject: 1,
        max_age: NOTICES_LAST,
        discard: stream::DiscardPolicy::New,
        allow_rollup: true,
        deny_delete: true,
        allow_direct: true,
        ..Default::default()
    };
    jetstream.get_or_create_stream(config).await.map_err(cannot("open the notices"))?;
    jetstream.get_key_value(BUCKET).await.map_err(cannot("open the notices"))
}

async fn objects(jetstream: &jetstream::Context) -> Result<object_store::ObjectStore> {
    let config = object_store::Config { bucket: "TROUPE_OBJECTS".into(), ..Default::default() };
    match jetstream.get_object_store(&config.bucket).await {
        Ok(store) => Ok(store),
        Err(_) => jetstream.create_object_store(config).await.map_err(cannot("open the objects")),
    }
}
