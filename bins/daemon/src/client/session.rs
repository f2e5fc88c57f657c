//! A session's methods, as the library's handle has them.

use std::ops::Deref;
use std::sync::Arc;

use futures_util::FutureExt;
use troupe_actors::journal::{Restore, Rewound, Summary};
use troupe_actors::{
    Autonomy, Closed, Cursor, Decision, JobId, ModelName, SessionId, SessionOptions, Status,
};

use super::{Client, Feed};
use crate::protocol::*;

/// Any agent of the tree, by its id.
#[derive(Clone)]
pub struct Agent {
    client: Client,
    id: SessionId,
}

/// A session that this client has opened.
#[derive(Clone)]
pub struct Session {
    agent: Agent,
    /// How it stood then.
    pub opened: Arc<Opened>,
}

impl Deref for Session {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

impl Client {
    /// The agent called `id`, which may or may not be there.
    pub fn agent(&self, id: SessionId) -> Agent {
        Agent { client: self.clone(), id }
    }

    /// See [`SessionOpen`].
    pub fn open(
        &self,
        options: SessionOptions,
    ) -> impl Future<Output = Result<Session, Fault>> + use<> {
        self.session(SessionOpen { options, servers: Servers::new() })
    }

    /// Sends a request that gives an open session.
    pub fn session<M: Method<Reply = Opened>>(
        &self,
        params: M,
    ) -> impl Future<Output = Result<Session, Fault>> + use<M> {
        let client = self.clone();
        self.call(params).map(move |opened| {
            let opened = Arc::new(opened?);
            Ok(Session { agent: client.agent(opened.session_id.clone()), opened })
        })
    }
}

macro_rules! methods {
    ($($name:ident($($field:ident: $type:ty),*): $params:ident => $reply:ty;)*) => {
        $(#[doc = concat!("See [`", stringify!($params), "`].")]
        pub fn $name(&self, $($field: $type),*) -> impl Future<Output = Result<$reply, Fault>> + use<> {
            self.client.call($params { session_id: self.id.clone(), $($field),* })
        })*
    };
}

impl Agent {
    methods! {
        run(prompt: Prompt): SessionPrompt => Ran;
        finish(): SessionFinish => Ran;
        compact(): SessionCompact => Ran;
        wait(): SessionWait => Option<Ran>;
        steer(prompt: Prompt): SessionSteer => ();
        approve(approval: u64, decision: Decision): SessionApprove => ();
        respond(question: u64, answer: Option<String>): SessionRespond => ();
        set_auto(auto: Autonomy): SessionSetAuto => Autonomy;
        set_model(model: ModelName): SessionSetModel => ();
        stop_job(job: JobId): SessionStopJob => ();
        status(): SessionStatus => Status;
        summary(): SessionSummary => Summary;
        prompts(): SessionPrompts => Vec<PastPrompt>;
        rewind(number: Option<usize>, restore: Restore): SessionRewind => Rewound;
        release(): SessionRelease => Option<Closed>;
        stop(): SessionStop => Closed;
        remove(): SessionRemove => ();
    }

    /// The id to resume it by.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The connection that it is reached by.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// See [`SessionInterrupt`].
    pub fn interrupt(&self) {
        self.client.call(SessionInterrupt { session_id: self.id.clone() }).now_or_never();
    }

    /// See [`SessionFork`].
    pub fn fork(&self) -> impl Future<Output = Result<Session, Fault>> + use<> {
        self.client.session(SessionFork { session_id: self.id.clone() })
    }

    /// See [`SessionSubscribe`].
    pub fn subscribe(
        &self,
        cursor: Cursor,
        diffs: bool,
    ) -> impl Future<Output = Result<Feed<Update>, Fault>> + use<> {
        let (client, session_id) = (self.client.clone(), self.id.clone());
        self.client.call(SessionSubscribe { session_id, cursor, diffs }).map(|subscribed| {
            Ok(Feed::new(client, subscribed?, |client, subscription| {
                client.call(SessionNext { subscription }).boxed()
            }))
        })
    }
}
