use troupe_core::Timestamp;

use super::*;
use crate::testing::{Fixture, saying};
use crate::{Effect, TimerEffect};

fn outage(provider: &str) -> Arc<Outage> {
    Arc::new(Outage {
        provider: provider.into(),
        cause: Failure::new(FailureKind::Passing, "503"),
        began: Duration::ZERO,
        began_at: Timestamp::default(),
    })
}

fn warnings(fixture: &Fixture) -> Vec<&str> {
    let mut warnings = Vec::new();
    for event in fixture.events() {
        if let Event::Warning { message } = event {
            warnings.push(message.as_str());
        }
    }
    warnings
}

#[test]
fn an_admission_for_a_request_that_was_given_up_is_ignored() {
    let mut fixture = Fixture::prompted();
    let mut driver = RequestDriver::default();
    driver.queue_request(&mut fixture.context());
    driver.release(&mut fixture.context());
    driver.queue_request(&mut fixture.context());
    driver.queue_request(&mut fixture.context());

    assert!(!driver.grant(1, Ok(None)));
    assert!(!driver.grant(3, Ok(None)));
    assert!(driver.grant(2, Ok(Some(500))));
    assert_eq!(driver.take_grant(&mut fixture.context()), Some(Ok(Some(500))));
}

#[test]
fn a_response_to_a_request_that_timed_out_is_not_recorded() {
    let mut fixture = Fixture::prompted();
    let mut driver = RequestDriver::default();
    let earlier = fixture.record_request();
    let latest = fixture.record_request();
    fixture.effects.clear();

    let _ = driver.on_answered(earlier, Ok(saying("late")), &mut fixture.context());
    assert!(fixture.effects.is_empty());

    let _ = driver.on_answered(latest, Ok(saying("in time")), &mut fixture.context());
    assert!(matches!(fixture.events()[..], [Event::Response(_)]));
}

#[test]
fn an_abandoned_request_is_charged_for_what_it_streamed() {
    let mut fixture = Fixture::prompted();
    let mut driver = RequestDriver::default();
    let request = fixture.record_request();

    driver.on_streamed(request, StreamPart::CallInput(40_000), &mut fixture.context());

    let Some(Event::RequestAbandoned { usage, .. }) = driver.abandoned_request(&fixture.context())
    else {
        panic!("the request is under way")
    };
    assert!(usage.output_tokens >= 10_000, "{usage:?}");
}

#[test]
fn the_user_is_told_once_of_an_outage_and_once_of_its_end() {
    let mut fixture = Fixture::prompted();
    let mut driver = RequestDriver::default();
    driver.on_held(outage("other"), Duration::ZERO, &mut fixture.context());
    driver.on_held(outage("test"), Duration::ZERO, &mut fixture.context());
    driver.on_held(outage("test"), Duration::ZERO, &mut fixture.context());
    assert!(driver.is_clock_paused());

    let request = fixture.record_request();
    let _ = driver.on_answered(request, Ok(saying("back")), &mut fixture.context());

    let [began, ended] = warnings(&fixture)[..] else { panic!("{:?}", fixture.events()) };
    assert!(began.starts_with("test has been away since"));
    assert!(ended.ends_with("is back"));
    assert!(!driver.is_clock_paused());
}

#[test]
fn a_run_is_suspended_only_when_the_outage_has_passed_its_limit() {
    let mut fixture = Fixture::prompted();
    let limit = fixture.environment.limits.outage;
    let mut driver = RequestDriver::default();
    driver.on_held(outage("test"), Duration::ZERO, &mut fixture.context());

    fixture.advance(limit / 2);
    let decision = driver.check_outage_limit(&mut fixture.context());
    assert!(matches!(decision, RequestDecision::Continue));
    let rest = TimerEffect::Set(Alarm::OutageLimit, limit / 2);
    assert!(matches!(fixture.effects.last(), Some(Effect::Timer(set)) if *set == rest));

    fixture.advance(limit / 2);
    let decision = driver.check_outage_limit(&mut fixture.context());
    assert!(matches!(decision, RequestDecision::Suspend(Outcome::Failed { .. })));
}
