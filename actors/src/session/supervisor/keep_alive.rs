//! Keeping the cache entry alive while the model waits for its calls or its jobs.

use std::time::Duration;

use troupe_core::{Event, Reply, rules};

use super::{Handled, Supervision};
use crate::session::turn_loop::TurnMsg;
use crate::session::watchdog::Alarm;

impl Supervision {
    pub(super) fn plan_renewal(&self) {
        self.renewal_due().into_iter().for_each(|wait| self.set_alarm(Alarm::Renew, wait));
    }

    /// The alarm is not cleared when a wait ends, so it may be about one that is over.
    pub(super) fn renew_if_due(&mut self) -> Handled {
        match self.renewal_due() {
            Some(Duration::ZERO) if self.can_afford_renewal() => self.tell_session(TurnMsg::Renew),
            Some(Duration::ZERO) => {}
            Some(wait) => self.set_alarm(Alarm::Renew, wait),
            None => {}
        }
        Ok(())
    }

    pub(super) fn renewed(&mut self, reply: &Reply) -> Handled {
        match self.is_working() {
            true => {
                self.record(Event::CacheRenewed { usage: reply.usage, cost_usd: reply.cost_usd })
            }
            false => Ok(()),
        }
    }

    /// A renewal reserves nothing, and every session that waits may send one at the same moment.
    fn can_afford_renewal(&self) -> bool {
        self.shared_budget()
            .is_some_and(|shared_budget| shared_budget.has_room_for_all(self.likely_spend()))
    }

    fn renewal_due(&self) -> Option<Duration> {
        let profile = Some(&self.settings.resolved_model.profile)
            .filter(|it| it.keep_alive && self.is_working())?;
        self.consult(|situation| rules::renewal_due(situation, profile))
    }
}
