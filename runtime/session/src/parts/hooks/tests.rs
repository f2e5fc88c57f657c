use troupe_core::HookOutcome;

use super::*;
use crate::testing::Fixture;
use crate::{Effect, PromptInput};

fn prompt() -> RunCommand {
    RunCommand::Prompt(PromptInput { text: "go".into(), ..PromptInput::default() })
}

fn result(point: HookPoint, outcome: HookOutcome) -> HookResults {
    let mut run = HookRun::passed(point, "hook".into(), None);
    run.outcome = outcome;
    HookResults { runs: vec![run], context: Vec::new() }
}

fn started_points(fixture: &Fixture) -> Vec<Vec<HookPoint>> {
    let mut rounds = Vec::new();
    for effect in &fixture.effects {
        if let Effect::Task(TaskEffect::RunHooks { hooks, .. }) = effect {
            rounds.push(hooks.iter().map(|hook| hook.point).collect());
        }
    }
    rounds
}

#[test]
fn start_hooks_run_before_the_first_prompt_only() {
    use HookPoint::{SessionStart, UserPromptSubmit};
    let mut fixture = Fixture::new();
    fixture.environment.hooks = vec![SessionStart, UserPromptSubmit];
    let mut hooks = Hooks::default();

    assert!(hooks.start_for_command(&prompt(), true, &mut fixture.context()));
    let results = vec![
        result(SessionStart, HookOutcome::Blocked),
        result(UserPromptSubmit, HookOutcome::Passed),
    ];
    let verdict = hooks.finish_for_command(1, results, &mut fixture.context());
    hooks.start_for_command(&prompt(), true, &mut fixture.context());

    assert_eq!(verdict, Some(CommandHookVerdict::Proceed), "a start hook cannot object");
    let expected = [vec![SessionStart, UserPromptSubmit], vec![UserPromptSubmit]];
    assert_eq!(started_points(&fixture), expected);
}

#[test]
fn the_results_of_cancelled_hooks_are_dropped() {
    let mut fixture = Fixture::new();
    fixture.environment.hooks = vec![HookPoint::UserPromptSubmit];
    let mut hooks = Hooks::default();
    hooks.start_for_command(&prompt(), true, &mut fixture.context());
    hooks.cancel(HookStage::Command, &mut fixture.context());
    hooks.start_for_command(&prompt(), true, &mut fixture.context());

    let stale = vec![result(HookPoint::UserPromptSubmit, HookOutcome::Blocked)];

    assert_eq!(hooks.finish_for_command(1, stale, &mut fixture.context()), None);
    assert!(hooks.is_running(HookStage::Command));
    assert!(fixture.events().is_empty());
}

#[test]
fn stop_hooks_do_not_end_a_run_that_was_steered_while_they_ran() {
    let mut fixture = Fixture::prompted();
    fixture.environment.hooks = vec![HookPoint::Stop];
    let mut hooks = Hooks::default();
    let passed = || vec![result(HookPoint::Stop, HookOutcome::Passed)];

    hooks.start_for_finish(&mut fixture.context());
    fixture.context().record(Event::Prompt { text: "and also".into(), key: None });
    assert_eq!(hooks.finish_for_finish(1, passed(), &mut fixture.context()), None);

    hooks.start_for_finish(&mut fixture.context());
    let rule_outcome = hooks.finish_for_finish(2, passed(), &mut fixture.context());
    assert_eq!(rule_outcome, Some(Outcome::Done.into()));
}
