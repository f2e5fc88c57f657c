//! Tests of the fold, with records written as the journal stores them.

use serde_json::{Value, json};
use troupe_core::{Record, Spend, State, Timestamp};

use crate::{CallStatus, CallView, SessionView, ViewChange, call_label};

/// A view of the session `main`. Record number `n` is written at `n` seconds.
struct Follower {
    view: SessionView,
    seq: u64,
}

impl Follower {
    fn new() -> Self {
        let session = serde_json::from_value(json!("main")).unwrap();
        Self { view: SessionView::new(session), seq: 0 }
    }

    fn apply(&mut self, mut event: Value) -> Vec<ViewChange> {
        self.seq += 1;
        event["seq"] = json!(self.seq);
        event["at"] = json!(self.seq * 1000);
        let record: Record = serde_json::from_value(event).unwrap();
        self.view.apply(&record)
    }

    /// Applies `event`, and describes each change in one line.
    fn describe(&mut self, event: Value) -> Vec<String> {
        self.apply(event).iter().map(describe_change).collect()
    }

    /// Applies `event`, which must end a call.
    fn end_call(&mut self, event: Value) -> CallView {
        match self.apply(event).remove(0) {
            ViewChange::CallEnded { call } => call,
            other => panic!("no call ended: {other:?}"),
        }
    }
}

fn describe_change(change: &ViewChange) -> String {
    let change = json!(change);
    let paths = ["/type", "/call/id", "/call/status", "/notice/text"];
    let parts: Vec<_> = paths.iter().filter_map(|path| change.pointer(path)?.as_str()).collect();
    parts.join(" ")
}

fn command(call: &str) -> Value {
    json!({"type": "tool_call", "call": call, "tool": "Execute", "input": {"command": "make"}})
}

fn result(call: &str, summary: &str) -> Value {
    json!({"type": "tool_result", "call": call, "tool": "Execute", "output": {"summary": summary}})
}

fn error(call: &str) -> Value {
    json!({"type": "tool_result", "call": call, "tool": "Execute", "output": {"is_error": true}})
}

fn job_started(call: &str) -> Value {
    json!({"type": "job_started", "job": "j1", "call": call, "label": "Execute make", "wake": true})
}

fn job_ended() -> Value {
    json!({"type": "job_ended", "job": "j1", "output": {"summary": "exit 0"}})
}

fn run_started(recovered: bool) -> Value {
    json!({"type": "run_started", "cwd": "/project", "auto": "low", "recovered": recovered})
}

fn run_ended(suspended: bool) -> Value {
    let outcome = json!({"status": "done"});
    json!({"type": "run_ended", "outcome": outcome, "total": Spend::default(), "suspended": suspended})
}

fn permission(call: &str, decision: &str) -> Value {
    json!({"type": "permission", "call": call, "decision": decision, "rule": "", "subject": "", "needs": "high"})
}

fn approval_asked(agent: &str, call: &str) -> Value {
    let input = json!({"command": "make"});
    json!({"type": "approval_asked", "agent": agent, "call": call, "tool": "Execute", "input": input, "needs": "high"})
}

fn approval_answered(seq: u64, allowed: bool) -> Value {
    json!({"type": "approval_answered", "approval": seq, "allowed": allowed})
}

#[test]
fn an_ended_call_has_its_times_and_result_and_is_then_forgotten() {
    let mut follower = Follower::new();
    assert_eq!(follower.describe(command("1.1.2")), ["call_started 1.1.2 running"]);

    let call = follower.end_call(result("1.1.2", "exit 0"));
    assert_eq!(call.label(), "Execute make");
    assert_eq!(call.parent, "1.1".parse().ok());
    assert_eq!(call.status, CallStatus::Succeeded);
    assert_eq!((call.started_at, call.ended_at), (Timestamp(1000), Some(Timestamp(2000))));
    assert_eq!(call.output.unwrap().summary, "exit 0");
    assert!(follower.apply(run_started(false)).is_empty());
    assert_eq!(follower.view.running_calls().count(), 0);
}

#[test]
fn a_label_has_the_main_input_as_plain_text() {
    assert_eq!(call_label("Glob", &json!({"patterns": ["*.rs", "*.md"]})), "Glob *.rs *.md");
    assert_eq!(call_label("TodoWrite", &json!({"todos": []})), "TodoWrite");
}

#[test]
fn a_command_that_exits_with_an_error_code_has_failed() {
    assert_eq!(Follower::new().end_call(result("1.1.1", "exit 2")).status, CallStatus::Failed);
}

#[test]
fn a_background_command_runs_until_its_job_ends() {
    let mut follower = Follower::new();
    follower.apply(command("1.1"));
    assert_eq!(
        follower.describe(job_started("1.1")),
        ["call_updated 1.1 running", "notice Job j1 goes on in the background: Execute make"]
    );
    assert_eq!(
        follower.describe(result("1.1", "running as job j1")),
        ["call_detached 1.1 running"]
    );
    assert_eq!(follower.view.running_jobs().count(), 1);

    assert_eq!(
        follower.describe(job_ended()),
        ["call_ended 1.1 succeeded", "notice Job j1 ended: exit 0"]
    );
    assert_eq!(follower.view.running_jobs().count(), 0);
}

#[test]
fn a_follower_may_start_in_the_middle_of_a_call_or_a_job() {
    assert_eq!(Follower::new().describe(result("1.1", "exit 0")), ["call_ended 1.1 succeeded"]);
    assert_eq!(Follower::new().describe(job_ended()), ["notice Job j1 ended: exit 0"]);
    assert!(Follower::new().apply(approval_answered(7, true)).is_empty());

    let mut follower = Follower::new();
    assert_eq!(follower.describe(job_started("1.1.1"))[0], "call_started 1.1.1 running");
    assert_eq!(follower.end_call(job_ended()).label(), "Execute make");
}

#[test]
fn open_calls_are_adopted_from_the_state_only_once() {
    let mut event = command("1.1.1");
    event["seq"] = json!(1);
    event["at"] = json!(1000);
    let record: Record = serde_json::from_value(event).unwrap();
    let mut state = State::default();
    state.apply(&record);

    let mut view = SessionView::default();
    let changes = view.adopt_open_calls(&state, &record);
    assert_eq!(describe_change(&changes[0]), "call_started 1.1.1 running");
    assert!(view.adopt_open_calls(&state, &record).is_empty());
}

#[test]
fn a_call_waits_for_the_user_until_its_approval_is_answered() {
    let mut follower = Follower::new();
    follower.apply(command("1.1"));
    assert_eq!(
        follower.describe(approval_asked("main", "1.1")),
        ["call_updated 1.1 waiting_for_user", "ask_opened"]
    );
    assert_eq!(
        follower.describe(approval_answered(2, true)),
        ["ask_closed", "call_updated 1.1 running", "notice Allowed: Execute make"]
    );

    let wait = follower.end_call(result("1.1", "exit 0")).wait.unwrap();
    assert_eq!((wait.started_at, wait.ended_at), (Timestamp(2000), Some(Timestamp(3000))));
}

#[test]
fn an_error_is_a_refusal_only_if_the_call_was_not_allowed() {
    for allowed in [true, false] {
        let mut follower = Follower::new();
        follower.apply(command("1.1"));
        follower.apply(permission("1.1", "ask"));
        follower.apply(approval_asked("main", "1.1"));
        follower.apply(approval_answered(3, allowed));
        assert_eq!(follower.end_call(error("1.1")).is_refused(), !allowed);
    }
}

#[test]
fn a_task_waits_while_its_sub_agent_has_any_approval_pending() {
    let mut follower = Follower::new();
    follower.apply(json!({"type": "tool_call", "call": "1.1", "tool": "Task", "input": {}}));
    follower.apply(
        json!({"type": "agent_started", "call": "1.1", "agent": "child", "kind": "explore"}),
    );
    follower.apply(approval_asked("child", "4.1"));
    follower.apply(approval_asked("child", "4.2"));
    follower.apply(approval_answered(3, false));
    follower.apply(json!({"type": "agent_spent", "agent": "child", "total": Spend::default(), "doing": "Read a"}));

    let task = follower.view.running_calls().next().unwrap();
    assert_eq!(task.status, CallStatus::WaitingForUser);
    assert_eq!(task.agent.as_ref().unwrap().doing, "Read a");
    assert!(!task.lacks_permission);
    assert_eq!(follower.describe(approval_answered(4, true))[1], "call_updated 1.1 running");
}

#[test]
fn only_a_suspended_run_leaves_calls_for_the_next_run_to_resume() {
    let mut follower = Follower::new();
    follower.apply(command("1.1"));
    assert_eq!(follower.describe(run_ended(true)), ["call_ended 1.1 cut_short"]);
    assert_eq!(follower.view.running_calls().count(), 0);
    assert_eq!(follower.describe(run_started(true))[0], "call_resumed 1.1 running");

    assert_eq!(follower.describe(run_ended(false)), ["call_ended 1.1 cut_short"]);
    assert!(follower.apply(run_started(false)).is_empty());
}

#[test]
fn after_a_crash_approvals_are_withdrawn_and_calls_stay_open_for_their_results() {
    let mut follower = Follower::new();
    follower.apply(command("1.1"));
    follower.apply(approval_asked("main", "1.1"));

    assert_eq!(follower.describe(run_started(false)), ["ask_closed", "call_updated 1.1 running"]);
    assert!(follower.apply(approval_answered(2, false)).is_empty());
    assert_eq!(follower.end_call(error("1.1")).label(), "Execute make");
}

#[test]
fn a_rewind_forgets_the_calls_that_it_takes_back() {
    let mut follower = Follower::new();
    follower.apply(json!({"type": "prompt", "text": "build"}));
    follower.apply(command("1.1"));

    assert_eq!(
        follower.describe(json!({"type": "rewound", "to": 1})),
        ["call_ended 1.1 cut_short", "rewound", "notice Rewound to here"]
    );
    assert!(follower.apply(run_started(false)).is_empty());
}

#[test]
fn a_nudge_is_shown_without_its_advice_to_the_model() {
    let nudge = json!({"type": "note", "topic": "nudge", "text": "You repeat yourself. Stop."});
    assert_eq!(Follower::new().describe(nudge), ["notice Nudged: You repeat yourself"]);
}

#[test]
fn changes_are_serialized_without_inputs_and_unknown_changes_are_accepted() {
    let mut follower = Follower::new();
    let call = json!({"id": "1.1", "tool": "Execute", "subject": "make", "seq": 1, "started_at": 1000, "status": "running"});
    assert_eq!(
        json!(follower.apply(command("1.1"))),
        json!([{"type": "call_started", "call": call}])
    );

    let opened = follower.apply(approval_asked("main", "1.1")).remove(1);
    assert_eq!(serde_json::from_value::<ViewChange>(json!(opened)).unwrap(), opened);
    let later = serde_json::from_value::<ViewChange>(json!({"type": "later", "field": 1}));
    assert_eq!(later.unwrap(), ViewChange::Unknown);
}
