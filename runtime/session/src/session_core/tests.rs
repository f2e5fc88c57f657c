//! Whole runs, with the test in the Supervisor's place.

use serde_json::json;
use troupe_core::{Event, ModelResponse, Outcome, Output, turn};

use super::*;
use crate::testing::{
    TestEnvironment, TestModel, calling, events, interrupted, replies, saying, settings,
};
use crate::{
    BudgetEffect, CallEffect, CallInput, Command, DiskRequest, JournalEffect, PromptInput,
    Rejection, ReplyId, RequestEffect, RequestInput, RunCommand,
};

struct Driver {
    core: SessionCore,
    environment: TestEnvironment,
    effects: Vec<Effect>,
}

impl Driver {
    fn new() -> Self {
        let model = TestModel::named("test/model");
        Self {
            core: SessionCore::new(settings(), State::default(), 0, model, None),
            environment: TestEnvironment::default(),
            effects: Vec::new(),
        }
    }

    fn handle(&mut self, input: Input) {
        self.core.handle(input, Now::default(), &self.environment, &mut self.effects);
    }

    fn send_prompt(&mut self, text: &str, reply: u64) {
        let prompt =
            PromptInput { text: text.into(), key: Some(text.into()), ..Default::default() };
        self.handle(Input::Command(Command::Run(RunCommand::Prompt(prompt), ReplyId(reply))));
    }

    fn finish_preparing(&mut self) {
        self.handle(Input::Disk(DiskResult::PrepareRun(Box::default())));
    }

    /// The `seq` of the latest record that `is_wanted`.
    fn last_seq(&self, is_wanted: impl Fn(&Event) -> bool) -> u64 {
        let seq = self.effects.iter().rev().find_map(|effect| match effect {
            Effect::Journal(JournalEffect::Append(record)) if is_wanted(&record.event) => {
                Some(record.seq)
            }
            _ => None,
        });
        seq.unwrap()
    }

    fn propose_next_step(&mut self) {
        let step = turn::next_step(self.core.state()).unwrap();
        self.handle(Input::StepProposed { seen: self.last_seq(turn::needs_event), step });
    }

    /// Takes one request from its proposal to its response.
    fn answer_request(&mut self, number: u64, response: ModelResponse) {
        self.propose_next_step();
        self.handle(Input::Request(RequestInput::Admitted { number, budget: Ok(None) }));
        let request = self.last_seq(|event| matches!(event, Event::Request { .. }));
        let result = Box::new(Ok(response));
        self.handle(Input::Request(RequestInput::Answered { request, result }));
    }

    fn position(&self, is_wanted: impl Fn(&Effect) -> bool) -> usize {
        self.effects.iter().position(is_wanted).unwrap()
    }

    fn position_of_event(&self, is_wanted: impl Fn(&Event) -> bool) -> usize {
        self.position(|effect| events(std::slice::from_ref(effect)).into_iter().any(&is_wanted))
    }

    fn outcomes(&self) -> Vec<(u64, &Outcome)> {
        let mut outcomes = Vec::new();
        for (ReplyId(id), value) in replies(&self.effects) {
            if let ReplyValue::RunEnded { outcome, .. } = value {
                outcomes.push((id, outcome));
            }
        }
        outcomes
    }
}

#[test]
fn every_action_of_a_run_follows_its_record() {
    let mut driver = Driver::new();
    driver.send_prompt("go", 1);
    driver.finish_preparing();
    driver.answer_request(1, calling(&[("Execute", json!({}))]));
    driver.propose_next_step();
    let call = driver.core.state().calls[0].id;
    driver.handle(Input::Call(call, CallInput::Finished(Output::text("ok").into())));
    driver.answer_request(2, saying("done"));
    driver.propose_next_step();

    assert_eq!(driver.outcomes(), [(1, &Outcome::Done)]);
    let order = [
        driver.position_of_event(|event| matches!(event, Event::Response(_))),
        driver.position(|effect| matches!(effect, Effect::Budget(BudgetEffect::Charge(_)))),
        driver.position(|effect| matches!(effect, Effect::Request(RequestEffect::Release))),
        driver.position_of_event(|event| matches!(event, Event::ToolCall { .. })),
        driver.position(|effect| matches!(effect, Effect::Call(_, CallEffect::StartTool(_)))),
        driver.position_of_event(|event| matches!(event, Event::RunEnded { .. })),
        driver.position(|effect| matches!(effect, Effect::Reply(..))),
    ];
    assert!(order.is_sorted(), "{order:?}");
}

#[test]
fn commands_keep_their_order_while_the_disk_is_read() {
    let mut driver = Driver::new();
    driver.send_prompt("first", 1);
    driver.send_prompt("second", 2);
    driver.send_prompt("first", 3);
    driver.handle(Input::Command(Command::Interrupt));
    assert!(matches!(driver.effects.last(), Some(Effect::Disk(DiskRequest::PrepareRun { .. }))));

    driver.finish_preparing();

    let busy = ReplyValue::Rejected(Rejection::Busy);
    assert_eq!(replies(&driver.effects)[0], (ReplyId(2), &busy));
    assert_eq!(driver.outcomes(), [(1, &interrupted()), (3, &interrupted())]);
    assert_eq!(driver.core.state().prompts, ["first"]);
}

#[test]
fn a_step_that_was_proposed_before_the_latest_record_is_ignored() {
    let mut driver = Driver::new();
    driver.send_prompt("go", 1);
    driver.finish_preparing();
    let seen = driver.last_seq(turn::needs_event) - 1;
    driver.effects.clear();

    driver.handle(Input::StepProposed { seen, step: turn::Step::Finish });

    assert!(driver.effects.is_empty());
}

#[test]
fn a_session_closes_only_after_its_calls_have_reported() {
    let mut driver = Driver::new();
    driver.send_prompt("go", 1);
    driver.finish_preparing();
    driver.answer_request(1, calling(&[("Execute", json!({}))]));
    driver.propose_next_step();
    let call = driver.core.state().calls[0].id;

    driver.handle(Input::Command(Command::Close));
    assert!(driver.core.has_run());
    driver.handle(Input::Call(call, CallInput::Finished(Output::error("stopped").into())));

    assert_eq!(driver.outcomes(), [(1, &interrupted())]);
    assert!(matches!(driver.effects.last(), Some(Effect::Close)));
}

#[test]
fn a_secret_in_a_prompt_never_reaches_the_journal() {
    let mut driver = Driver::new();
    driver.send_prompt("use hunter2", 1);
    driver.finish_preparing();

    assert_eq!(driver.core.state().prompts, ["use [secret]"]);
}

#[test]
fn an_alarm_that_was_set_for_an_earlier_call_with_the_same_id_kills_nothing() {
    let mut driver = Driver::new();
    driver.send_prompt("go", 1);
    driver.finish_preparing();
    driver.answer_request(1, calling(&[("Script", json!({}))]));
    driver.propose_next_step();
    let call = driver.core.state().calls[0].id;
    driver.effects.clear();

    driver.handle(Input::Alarm(crate::Alarm::CancelTimeout(call)));

    assert!(driver.effects.is_empty(), "{:?}", driver.effects);
}
