//! Letting the parts react to new records, whichever part made them.

use std::time::Duration;

use troupe_core::Event;

use super::Parts;
use crate::Alarm;
use crate::context::Context;
use crate::parts::GitStatusTrigger;

pub(crate) fn react_to_new_records(parts: &mut Parts, context: &mut Context) {
    for record in context.take_new_records() {
        parts.requests.on_record(&record, context);
        parts.children.report_event(&record.event, context);
        match &record.event {
            Event::Request { .. } if parts.run.is_active() => {
                parts.notes.refresh_git_status(GitStatusTrigger::Request, context);
            }
            Event::Restarted { restart_in_ms, .. } => {
                context.set_alarm(Alarm::RestartTurnLoop, Duration::from_millis(*restart_in_ms));
            }
            Event::Asleep => parts.calls.on_asleep(record.seq, context),
            _ => {}
        }
        let model_may_wait =
            matches!(record.event, Event::Asleep | Event::Response(_) | Event::CacheRenewed { .. });
        if model_may_wait && parts.run.is_working() {
            parts.requests.schedule_cache_renewal(context);
        }
    }
    // This follows the charges, so that no other request can take the room that was just spent.
    parts.requests.release_if_over(context);
}
