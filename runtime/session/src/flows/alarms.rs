//! What each deadline leads to.

use std::time::Duration;

use troupe_core::state::Phase;
use troupe_core::{Failure, FailureKind, rules};

use super::run_end::{apply_rule_outcome, kill_suspended_work};
use super::{Parts, calls, requests, run_start};
use crate::Alarm;
use crate::context::Context;

/// The least time between two checks of a time limit while the run's clock is paused.
const PAUSED_CLOCK_CHECK: Duration = Duration::from_secs(1);

pub(crate) fn on_alarm(parts: &mut Parts, alarm: Alarm, context: &mut Context) {
    let limits = context.limits();
    let is_working = parts.run.is_working();
    match alarm {
        Alarm::GitStatus => run_start::begin_pending_run(parts, context),
        Alarm::StreamSilence(request) => {
            let limit = humantime::format_duration(limits.stream_silence);
            let message = format!("the model sent nothing for {limit} (limits.stream_silence)");
            time_out(parts, request, Failure::new(FailureKind::Passing, message), context);
        }
        Alarm::ResponseDeadline(request) => {
            let limit = humantime::format_duration(limits.response_deadline);
            let message = format!("the response took over {limit} (limits.response_deadline)");
            time_out(parts, request, Failure::new(FailureKind::Deadline, message), context);
        }
        Alarm::Retry if is_working => parts.requests.queue_retry(context),
        Alarm::OutageLimit => {
            let decision = parts.requests.check_outage_limit(context);
            requests::carry_out(parts, decision, context);
        }
        Alarm::RenewCache if is_working => parts.requests.renew_cache_if_due(context),
        Alarm::CallWait(call) => calls::on_call_wait_over(parts, call, context),
        // A resumed call has the id of the call that the alarm may have been set for.
        Alarm::CancelTimeout(call)
            if parts.calls.is_cancelled(call) || parts.run.has_killed_work() =>
        {
            calls::fail_call(parts, call, "did not stop when told to, and was killed", context);
        }
        Alarm::WakeModel => calls::wake_model(parts, context),
        Alarm::LongSleep(seq) if is_working && context.state().phase == Phase::Asleep(seq) => {
            let rule_outcome = parts.calls.after_long_sleep(context);
            apply_rule_outcome(parts, rule_outcome, context);
        }
        Alarm::RunTimeLimit(run) if parts.run.is_active() && run == parts.run.number() => {
            check_time_limit(parts, context);
        }
        Alarm::Unanswered(seq) => parts.approvals.withdraw(seq, context),
        Alarm::TurnLoopStuck(seq) if parts.turn_loop.is_responsible_for(seq) => {
            let limit = humantime::format_duration(limits.wedged);
            let cause = format!("it did not respond for {limit} (limits.wedged)");
            requests::on_turn_loop_failed(parts, cause, context);
        }
        Alarm::RestartTurnLoop => parts.turn_loop.start_if_stopped(context),
        Alarm::Retry
        | Alarm::CancelTimeout(_)
        | Alarm::RenewCache
        | Alarm::LongSleep(_)
        | Alarm::RunTimeLimit(_)
        | Alarm::TurnLoopStuck(_) => {}
    }
}

fn time_out(parts: &mut Parts, request: u64, failure: Failure, context: &mut Context) {
    let decision = parts.requests.on_timeout(request, failure, context);
    requests::carry_out(parts, decision, context);
}

/// Pauses of the run's clock may have moved the limit since the alarm was set.
fn check_time_limit(parts: &mut Parts, context: &mut Context) {
    parts.requests.record_pause(context);
    let time_left = context.evaluate(rules::time_left).unwrap_or_default();
    if time_left.is_zero() {
        kill_suspended_work(parts, context);
        let rule_outcome = context.evaluate(rules::stop_for_time_limit);
        return apply_rule_outcome(parts, rule_outcome, context);
    }
    let is_paused = context.settings().has_owner && parts.requests.is_clock_paused();
    let wait = if is_paused { time_left.max(PAUSED_CLOCK_CHECK) } else { time_left };
    context.set_alarm(Alarm::RunTimeLimit(parts.run.number()), wait);
}
