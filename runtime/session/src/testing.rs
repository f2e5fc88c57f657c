//! A session's surroundings for tests: plain data that a test sets, and effects that it inspects.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use troupe_config::Config;
use troupe_core::limits::Limits;
use troupe_core::model::Profile;
use troupe_core::rules::{BudgetSnapshot, CustomRule, OutputCapacity, ProviderHealth};
use troupe_core::turn::ToolAvailability;
use troupe_core::{
    Autonomy, Block, CallId, Event, HookPoint, JOBS, JobsRequest, ModelName, ModelResponse, Note,
    NoteKind, Outcome, RequestPrefix, SCRIPT, SessionId, Spend, State, StopReason, Timestamp,
    ToolCall, ToolMode, ToolSpec,
};

use crate::context::{Context, SessionData};
use crate::{
    ControlTool, Effect, Environment, JournalEffect, Now, ReplyId, ReplyValue, SessionModel,
    Settings, ToolKind,
};

/// What a part needs in order to be called, and the effects that it has emitted.
pub(crate) struct Fixture {
    pub(crate) data: SessionData,
    pub(crate) environment: TestEnvironment,
    pub(crate) effects: Vec<Effect>,
    now: Now,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self {
            data: SessionData::new(settings(), State::default(), 0, TestModel::named("test/model")),
            environment: TestEnvironment::default(),
            effects: Vec::new(),
            now: Now::default(),
        }
    }

    /// A session whose run has a prompt, and has sent no request yet.
    pub(crate) fn prompted() -> Self {
        let mut fixture = Self::new();
        let context = &mut fixture.context();
        context.record(Event::RunStarted {
            cwd: "/project".into(),
            auto: Autonomy::Medium,
            recovered: false,
            schema: None,
            verify: None,
            restrictions: Vec::new(),
            budget: Default::default(),
        });
        context.record(Event::Configured(context.model().setup().clone()));
        context.record(Event::Prompt { text: "go".into(), key: None });
        fixture.effects.clear();
        fixture
    }

    /// Records a request, and gives its `seq`.
    pub(crate) fn record_request(&mut self) -> u64 {
        self.context().record(Event::Request { attempt: 1, summary: None, output_limit: None })
    }

    /// Records a response that makes `calls`, and gives their ids.
    pub(crate) fn record_calls(&mut self, calls: &[(&str, Value)]) -> Vec<CallId> {
        self.record_request();
        self.context().record(Event::Response(calling(calls).into()));
        self.effects.clear();
        self.data.state.calls.iter().map(|open| open.id).collect()
    }

    pub(crate) fn context(&mut self) -> Context<'_> {
        Context::new(&mut self.data, self.now, &self.environment, &mut self.effects)
    }

    pub(crate) fn advance(&mut self, time: Duration) {
        self.now.uptime += time;
        self.now.timestamp.0 += time.as_millis() as u64;
    }

    pub(crate) fn events(&self) -> Vec<&Event> {
        events(&self.effects)
    }

    pub(crate) fn replies(&self) -> Vec<(ReplyId, &ReplyValue)> {
        replies(&self.effects)
    }
}

pub(crate) fn events(effects: &[Effect]) -> Vec<&Event> {
    let mut events = Vec::new();
    for effect in effects {
        if let Effect::Journal(JournalEffect::Append(record)) = effect {
            events.push(&record.event);
        }
    }
    events
}

pub(crate) fn replies(effects: &[Effect]) -> Vec<(ReplyId, &ReplyValue)> {
    let mut replies = Vec::new();
    for effect in effects {
        if let Effect::Reply(id, value) = effect {
            replies.push((*id, value));
        }
    }
    replies
}

pub(crate) fn settings() -> Settings {
    Settings {
        id: session_id(1),
        cwd: "/project".into(),
        budget: Default::default(),
        agent_type: None,
        depth: 0,
        has_owner: false,
        is_verified_by_owner: false,
        is_watched: false,
        seed: 1,
    }
}

pub(crate) fn session_id(number: u8) -> SessionId {
    serde_json::from_value(json!(format!("session{number}"))).unwrap()
}

pub(crate) fn interrupted() -> Outcome {
    Outcome::Stopped { reason: StopReason::Interrupted, message: "interrupted".into() }
}

pub(crate) fn saying(text: &str) -> ModelResponse {
    ModelResponse::new([Block::Text { text: text.into(), native: Default::default() }])
}

pub(crate) fn calling(calls: &[(&str, Value)]) -> ModelResponse {
    ModelResponse::new(calls.iter().map(|(name, input)| {
        let arguments = input.to_string();
        Block::Call(ToolCall { name: (*name).into(), arguments, ..ToolCall::default() })
    }))
}

/// A model with the tools Read, Edit, Execute, Task, Script and Jobs.
#[derive(Debug)]
pub(crate) struct TestModel {
    setup: Arc<RequestPrefix>,
    profile: Profile,
}

impl TestModel {
    pub(crate) fn named(name: &str) -> Arc<dyn SessionModel> {
        let model: ModelName = name.parse().unwrap();
        let tools = ["Read", "Edit", "Execute", "Task", SCRIPT, JOBS].map(|name| ToolSpec {
            name: name.into(),
            description: String::new(),
            schema: json!({}),
            text_field: None,
            read_only: name == "Read",
        });
        let profile = Config::default().profile(&model);
        let setup = RequestPrefix {
            model,
            effort: None,
            tool_mode: ToolMode::Both,
            system: String::new(),
            tools: tools.into(),
            allowed: None,
            streams_eagerly: false,
        };
        Arc::new(Self { setup: setup.into(), profile })
    }
}

impl SessionModel for TestModel {
    fn setup(&self) -> &Arc<RequestPrefix> {
        &self.setup
    }

    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn output(&self) -> OutputCapacity {
        OutputCapacity::default()
    }

    fn offered(&self, _: &str) -> ToolAvailability {
        ToolAvailability::Unavailable
    }

    fn tool_kind(&self, tool: &str) -> ToolKind {
        match tool {
            "Read" => ToolKind::Reads,
            "Edit" => ToolKind::WritesFiles,
            "Task" => ToolKind::Delegates,
            _ => ToolKind::Other,
        }
    }

    fn can_run_again(&self, tool: &str, _: bool) -> bool {
        tool != "Execute"
    }

    /// Every call of `Jobs` waits a minute for any job.
    fn parse_control_tool(&self, tool: &str, input: &Value) -> Option<Result<ControlTool, String>> {
        let background = input["background"] == true;
        match tool {
            SCRIPT => Some(Ok(ControlTool::Script { source: String::new(), background })),
            JOBS => Some(Ok(ControlTool::Jobs(JobsRequest::Wait(None, Duration::from_mins(1))))),
            _ => None,
        }
    }

    fn skills_note(&self) -> Option<(Note, ToolSpec)> {
        None
    }

    fn agent_types_note(&self) -> Option<Note> {
        None
    }

    fn servers_note(&self, _: Option<&str>) -> Option<Note> {
        None
    }
}

#[derive(Default)]
pub(crate) struct TestEnvironment {
    pub(crate) limits: Limits,
    pub(crate) hooks: Vec<HookPoint>,
    /// The senders that no longer wait for their replies.
    pub(crate) gone_senders: Vec<ReplyId>,
    pub(crate) agent_actors: HashMap<CallId, u64>,
    pub(crate) server_warnings: Vec<String>,
    pub(crate) output_bytes: u64,
    /// The uptime at which every provider last answered.
    pub(crate) last_answer: Option<Duration>,
}

impl Environment for TestEnvironment {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn custom_rules(&self) -> &[Box<CustomRule>] {
        &[]
    }

    fn mask_secrets(&self, text: &mut String) {
        *text = text.replace("hunter2", "[secret]");
    }

    fn autonomy(&self) -> Autonomy {
        Autonomy::Medium
    }

    fn restriction_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn has_hooks(&self, point: HookPoint, _: Option<&str>) -> bool {
        self.hooks.contains(&point)
    }

    fn is_waiting(&self, reply: ReplyId) -> bool {
        !self.gone_senders.contains(&reply)
    }

    fn needs_final_snapshot(&self) -> bool {
        false
    }

    fn shared_budgets(&self) -> Vec<BudgetSnapshot> {
        Vec::new()
    }

    fn can_all_sessions_spend(&self, _: Spend) -> bool {
        true
    }

    fn has_answered(&self, _: &ModelName) -> bool {
        self.last_answer.is_some()
    }

    fn provider_health(&self, _: &str) -> ProviderHealth {
        ProviderHealth { last_answer: self.last_answer }
    }

    fn avoided_providers(&self) -> Vec<String> {
        Vec::new()
    }

    fn providers_avoided_since(&self, _: Duration) -> Vec<String> {
        Vec::new()
    }

    fn candidate_model(
        &self,
        name: &ModelName,
        _: Option<&RequestPrefix>,
    ) -> Result<Arc<dyn SessionModel>, String> {
        Ok(TestModel::named(&name.to_string()))
    }

    fn output_bytes(&self, _: CallId) -> u64 {
        self.output_bytes
    }

    fn peek_output(&self, _: CallId, _: usize) -> String {
        String::new()
    }

    fn take_output(&self, _: CallId) -> Option<(String, u64)> {
        None
    }

    fn log_path(&self, call: CallId) -> PathBuf {
        format!("/logs/{call}").into()
    }

    fn agent_actor(&self, call: CallId) -> Option<u64> {
        self.agent_actors.get(&call).copied()
    }

    fn check_agent_type(&self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn environment_note(&self, _: Timestamp) -> Note {
        Note::new(NoteKind::Environment, "environment")
    }

    fn server_warnings(&self) -> Vec<String> {
        self.server_warnings.clone()
    }
}
