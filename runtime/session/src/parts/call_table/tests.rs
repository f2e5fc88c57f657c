use serde_json::json;
use troupe_core::rules::UNKNOWN_OUTCOME_MESSAGE;

use super::*;
use crate::Effect;
use crate::testing::Fixture;

fn started_tools(fixture: &Fixture) -> Vec<CallId> {
    let mut started = Vec::new();
    for effect in &fixture.effects {
        if let Effect::Call(call, CallEffect::StartTool(_)) = effect {
            started.push(*call);
        }
    }
    started
}

fn results_of(fixture: &Fixture, wanted: CallId) -> Vec<&Output> {
    let mut results = Vec::new();
    for event in fixture.events() {
        if let Event::ToolResult { call, output, .. } = event
            && *call == wanted
        {
            results.push(output);
        }
    }
    results
}

/// A table with one running Script, which has called each of `tools`.
fn script_calling(fixture: &mut Fixture, tools: &[&str]) -> (CallTable, CallId) {
    let mut table = CallTable::default();
    let script = fixture.record_calls(&[(SCRIPT, json!({}))])[0];
    table.call_from_model(script, &mut fixture.context());
    for (number, tool) in (1..).zip(tools) {
        let call = script.child(number);
        table.call_from_script(call, (*tool).into(), json!({}), &mut fixture.context());
    }
    (table, script)
}

#[test]
fn calls_after_a_file_change_wait_for_it() {
    let mut fixture = Fixture::prompted();
    let (mut table, script) = script_calling(&mut fixture, &["Read", "Edit", "Read", "Read"]);
    assert_eq!(started_tools(&fixture), [1, 2].map(|number| script.child(number)));

    table.finish(script.child(2), Output::text("edited"), &mut fixture.context());

    assert_eq!(started_tools(&fixture), [1, 2, 3, 4].map(|number| script.child(number)));
}

#[test]
fn cancelling_a_script_answers_its_queued_and_later_calls_without_running_them() {
    let mut fixture = Fixture::prompted();
    let (mut table, script) = script_calling(&mut fixture, &["Edit", "Execute"]);

    table.cancel(script, &mut fixture.context());
    table.call_from_script(script.child(3), "Read".into(), json!({}), &mut fixture.context());

    assert!(table.is_cancelled(script.child(1)));
    assert_eq!(results_of(&fixture, script.child(2)), [&Output::error(NOT_RUN_MESSAGE)]);
    assert_eq!(results_of(&fixture, script.child(3)), [&Output::error(NOT_RUN_MESSAGE)]);
    assert_eq!(started_tools(&fixture), [script.child(1)]);
}

#[test]
fn a_call_gets_one_result_however_often_it_reports() {
    let mut fixture = Fixture::prompted();
    let (mut table, script) = script_calling(&mut fixture, &["Execute"]);
    let call = script.child(1);

    let output = table.kill(call, "crashed", &mut fixture.context()).unwrap();
    table.finish(call, output, &mut fixture.context());
    table.finish(call, Output::text("too late"), &mut fixture.context());

    let [result] = results_of(&fixture, call)[..] else { panic!("{:?}", fixture.events()) };
    assert_eq!(result.text, "Execute crashed; outcome unknown.");
    assert!(result.unknown);
}

#[test]
fn the_end_of_a_job_answers_the_call_that_waits_for_it() {
    let mut fixture = Fixture::prompted();
    let mut table = CallTable::default();
    let calls = fixture.record_calls(&[(SCRIPT, json!({"background": true})), (JOBS, json!({}))]);
    table.call_from_model(calls[0], &mut fixture.context());
    table.call_from_model(calls[1], &mut fixture.context());
    assert_eq!(results_of(&fixture, calls[0])[0].summary, "running as job j1");
    assert!(results_of(&fixture, calls[1]).is_empty());

    assert!(table.finish(calls[0], Output::text("built"), &mut fixture.context()));

    assert!(results_of(&fixture, calls[1])[0].text.contains("built"));
    assert_eq!(results_of(&fixture, calls[0]).len(), 1);
}

#[test]
fn a_job_says_stopped_only_after_a_stop_that_was_asked_for() {
    type Ending = fn(&mut CallTable, CallId, &mut Context);
    let endings: [(Ending, &str); 5] = [
        (|table, job, context| table.stop_job(job, context), "stopped"),
        (|table, _, context| table.stop_all(context), "stopped"),
        (|table, _, context| table.cancel_all(context), "unknown"),
        (|table, job, _| table.mark_crashed(job), "unknown"),
        (
            |table, job, context| {
                table.stop_job(job, context);
                table.mark_crashed(job);
            },
            "unknown",
        ),
    ];
    for (end, status) in endings {
        let mut fixture = Fixture::prompted();
        let mut table = CallTable::default();
        let job = fixture.record_calls(&[(SCRIPT, json!({"background": true}))])[0];
        table.call_from_model(job, &mut fixture.context());

        end(&mut table, job, &mut fixture.context());
        let output = table.kill(job, "was killed", &mut fixture.context()).unwrap();
        table.finish(job, output, &mut fixture.context());

        assert_eq!(fixture.context().state().jobs.all()[0].short_status(), status);
    }
}

#[test]
fn a_wait_counts_as_idle_only_if_the_job_printed_nothing() {
    for (printed, is_idle) in [(0, true), (5, false)] {
        let mut fixture = Fixture::prompted();
        let mut table = CallTable::default();
        let calls =
            fixture.record_calls(&[(SCRIPT, json!({"background": true})), (JOBS, json!({}))]);
        table.call_from_model(calls[0], &mut fixture.context());
        table.call_from_model(calls[1], &mut fixture.context());

        fixture.environment.output_bytes = printed;
        assert!(table.on_job_wait_alarm(calls[1], &mut fixture.context()));

        assert_eq!(results_of(&fixture, calls[1])[0].waited, is_idle);
    }
}

#[test]
fn recovery_runs_a_read_again_but_never_a_command() {
    let mut fixture = Fixture::prompted();
    let (_, script) = script_calling(&mut fixture, &["Execute", "Read"]);
    fixture.effects.clear();
    let command = script.child(1);
    let read = script.child(2);
    let calls = [(script, SCRIPT), (command, "Execute"), (read, "Read")];
    let work = UnfinishedWork {
        calls: calls.map(|(call, tool)| (call, (tool.into(), json!({})))).into(),
        scripts: [(script, 2)].into(),
        ..UnfinishedWork::default()
    };
    let logs = [(command, "/logs/command".into())].into();

    let mut table = CallTable::default();
    table.recover(work, &logs, false, &mut fixture.context());

    assert!(table.is_running(script));
    assert_eq!(started_tools(&fixture), [read]);
    let expected = format!("{UNKNOWN_OUTCOME_MESSAGE} Its log so far: /logs/command");
    assert_eq!(results_of(&fixture, command)[0].text, expected);
}
