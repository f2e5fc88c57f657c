//! The prompts that have left the editor, but are not in the journal yet.

use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Outbox {
    /// The prompts that were sent to the session, oldest first.
    sent: VecDeque<String>,
    /// The prompts to send after the current run, oldest first.
    queued: VecDeque<String>,
    /// How many of the last queued prompts are not in the history file yet.
    unsaved: usize,
}

impl Outbox {
    pub(super) fn sent(&self) -> impl Iterator<Item = &String> {
        self.sent.iter()
    }

    pub(super) fn record_sent(&mut self, prompt: String) {
        self.sent.push_back(prompt);
    }

    /// Notes that a prompt has reached the journal. Returns false if another client sent it.
    pub(super) fn confirm_oldest_sent(&mut self) -> bool {
        self.sent.pop_front().is_some()
    }

    /// Takes the oldest sent prompt if it equals `prompt`, which then never reached the journal.
    pub(super) fn take_oldest_sent_if(&mut self, prompt: &str) -> Option<String> {
        self.sent.pop_front_if(|oldest| oldest == prompt)
    }

    /// Forgets a sent prompt that the session refused.
    pub(super) fn withdraw_sent(&mut self, prompt: &str) {
        if let Some(index) = self.sent.iter().position(|sent| sent == prompt) {
            self.sent.remove(index);
        }
    }

    pub(super) fn enqueue(&mut self, prompt: String) {
        self.queued.push_back(prompt);
        self.unsaved += 1;
    }

    /// Notes that the history file has one more of the queued prompts.
    pub(super) fn mark_saved(&mut self) {
        self.unsaved = self.unsaved.saturating_sub(1);
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    pub(super) fn queued(&self) -> impl Iterator<Item = &String> {
        self.queued.iter()
    }

    /// The queued prompts that would survive a crash. The UI shows no others.
    pub(super) fn queued_and_saved(&self) -> impl Iterator<Item = &String> {
        self.queued.iter().take(self.queued.len().saturating_sub(self.unsaved))
    }

    pub(super) fn take_next_queued(&mut self) -> Option<String> {
        self.queued.pop_front()
    }

    pub(super) fn take_last_queued(&mut self) -> Option<String> {
        self.queued.pop_back()
    }

    pub(super) fn take_all_queued(&mut self) -> VecDeque<String> {
        std::mem::take(&mut self.queued)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queued_prompt_is_shown_only_once_it_is_saved() {
        let mut outbox = Outbox::default();
        outbox.enqueue("first".into());
        outbox.enqueue("second".into());
        assert_eq!(outbox.queued_and_saved().count(), 0);
        outbox.mark_saved();
        assert_eq!(Vec::from_iter(outbox.queued_and_saved()), ["first"]);
    }

    #[test]
    fn only_a_prompt_that_never_reached_the_journal_can_be_taken_back() {
        let mut outbox = Outbox::default();
        outbox.record_sent("first".into());
        outbox.record_sent("second".into());
        assert!(outbox.confirm_oldest_sent());
        assert_eq!(outbox.take_oldest_sent_if("first"), None);
        assert_eq!(outbox.take_oldest_sent_if("second").as_deref(), Some("second"));
        assert!(!outbox.confirm_oldest_sent());
    }
}
