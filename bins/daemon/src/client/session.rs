//! Handles to sessions and agents, with the same methods as the library's handle.

use std::ops::Deref;
use std::sync::Arc;

use futures_util::FutureExt;
use troupe_actors::journal::{Restore, Rewound, Summary};
use troupe_actors::{Autonomy, Cursor, Decision, JobId, ModelName, SessionId, Status, StopReport};

use super::{Client, Subscription};
use crate::protocol::*;

/// A handle to any agent: a session, a sub-agent or a fleet's task.
#[derive(Clone, Debug)]
pub struct Agent {
    client: Client,
    id: SessionId,
}

/// A session that this client has opened. It has all the methods of an [`Agent`].
#[derive(Clone, Debug)]
pub struct Session {
    agent: Agent,
    /// The session's state when it was opened.
    pub opened: Arc<OpenedSession>,
}

impl Session {
    pub(super) fn new(client: Client, opened: OpenedSession) -> Self {
        Self { agent: Agent::new(client, opened.session_id.clone()), opened: Arc::new(opened) }
    }
}

impl Deref for Session {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

/// Defines methods that each send one request about this agent.
macro_rules! methods {
    ($($name:ident($($field:ident: $type:ty),*): $params:ident => $reply:ty;)*) => {
        $(#[doc = concat!("See [`", stringify!($params), "`].")]
        pub fn $name(&self, $($field: $type),*) -> impl Future<Output = Result<$reply, Fault>> + use<> {
            self.client.call($params { session_id: self.id.clone(), $($field),* })
        })*
    };
}

impl Agent {
    pub(super) fn new(client: Client, id: SessionId) -> Self {
        Self { client, id }
    }

    methods! {
        run(prompt: Prompt): SessionPrompt => RunOutcome;
        finish(): SessionFinish => RunOutcome;
        compact(): SessionCompact => RunOutcome;
        wait(): SessionWait => Option<RunOutcome>;
        steer(prompt: Prompt): SessionSteer => ();
        approve(approval: u64, decision: Decision): SessionApprove => ();
        respond(question: u64, answer: Option<String>): SessionRespond => ();
        set_auto(auto: Autonomy): SessionSetAuto => Autonomy;
        set_model(model: ModelName): SessionSetModel => ();
        stop_job(job: JobId): SessionStopJob => ();
        status(): SessionStatus => Status;
        mcp_prompts(): SessionMcpPrompts => Vec<Skill>;
        summary(): SessionSummary => Summary;
        prompts(): SessionPrompts => Vec<PastPrompt>;
        rewind(number: Option<usize>, restore: Restore): SessionRewind => Rewound;
        release(): SessionRelease => Option<StopReport>;
        stop(): SessionStop => StopReport;
        remove(): SessionRemove => ();
    }

    /// The session's id, which a resume takes.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The connection that this handle uses.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// See [`SessionInterrupt`].
    pub fn interrupt(&self) {
        self.client.send(SessionInterrupt { session_id: self.id.clone() });
    }

    /// See [`SessionFork`].
    pub fn fork(&self) -> impl Future<Output = Result<Session, Fault>> + use<> {
        self.client.open_with(SessionFork { session_id: self.id.clone() })
    }

    /// See [`SessionSubscribe`].
    pub fn subscribe(
        &self,
        cursor: Cursor,
        diffs: bool,
    ) -> impl Future<Output = Result<Subscription<Update>, Fault>> + use<> {
        let client = self.client.clone();
        let subscribed = client.call(SessionSubscribe {
            session_id: self.id.clone(),
            cursor,
            diffs,
            view: false,
        });
        async {
            Ok(Subscription::new(client, subscribed.await?, |client, subscription| {
                client.call(SessionNext { subscription }).boxed()
            }))
        }
    }
}
