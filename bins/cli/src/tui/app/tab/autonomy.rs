//! The autonomy level that the user has chosen, until the session has it.

use troupe_actors::Autonomy;

#[derive(Default)]
pub(super) struct AutonomyChoice {
    pending: Option<Autonomy>,
}

impl AutonomyChoice {
    pub(super) fn pending(&self) -> Option<Autonomy> {
        self.pending
    }

    pub(super) fn choose(&mut self, level: Autonomy) {
        self.pending = Some(level);
    }

    /// Chooses the next level up, or read-only after `ceiling`, and returns the choice.
    pub(super) fn cycle(&mut self, session_level: Autonomy, ceiling: Autonomy) -> Autonomy {
        let next = match self.pending.unwrap_or(session_level) {
            level if level >= ceiling => Autonomy::ReadOnly,
            Autonomy::ReadOnly => Autonomy::Low,
            Autonomy::Low => Autonomy::Medium,
            _ => Autonomy::High,
        };
        self.choose(next);
        next
    }

    /// Notes that the session has answered a request for `requested`. A later choice stays pending.
    pub(super) fn acknowledge(&mut self, requested: Autonomy) {
        if self.pending == Some(requested) {
            self.pending = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use troupe_actors::Autonomy::{High, Low, Medium, ReadOnly};

    use super::*;

    #[test]
    fn cycling_wraps_around_at_the_ceiling() {
        let mut choice = AutonomyChoice::default();
        let levels = [(); 3].map(|()| choice.cycle(ReadOnly, Medium));
        assert_eq!(levels, [Low, Medium, ReadOnly]);
    }

    #[test]
    fn the_reply_to_an_earlier_choice_keeps_a_later_choice() {
        let mut choice = AutonomyChoice::default();
        choice.cycle(Low, High);
        choice.cycle(Low, High);
        choice.acknowledge(Medium);
        assert_eq!(choice.pending(), Some(High));
        choice.acknowledge(High);
        assert_eq!(choice.pending(), None);
    }
}
