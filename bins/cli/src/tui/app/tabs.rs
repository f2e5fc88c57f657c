//! The open sessions, and which of them is on screen.

use futures_util::future::select_all;
use troupe_actors::SessionId;

use super::menus::OpenSession;
use super::tab::{Tab, TabEvent};

/// There is always at least one tab. Tabs are never removed, so an index stays valid.
pub(super) struct Tabs {
    tabs: Vec<Tab>,
    current: usize,
}

impl Tabs {
    pub(super) fn new(first: Tab) -> Self {
        Self { tabs: vec![first], current: 0 }
    }

    pub(super) fn current(&self) -> &Tab {
        &self.tabs[self.current]
    }

    pub(super) fn current_mut(&mut self) -> &mut Tab {
        &mut self.tabs[self.current]
    }

    pub(super) fn current_index(&self) -> usize {
        self.current
    }

    /// The index after the current one, wrapping around.
    pub(super) fn next_index(&self) -> usize {
        (self.current + 1) % self.tabs.len()
    }

    pub(super) fn get_mut(&mut self, index: usize) -> &mut Tab {
        &mut self.tabs[index]
    }

    pub(super) fn count(&self) -> usize {
        self.tabs.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Tab> {
        self.tabs.iter()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Tab> {
        self.tabs.iter_mut()
    }

    /// Every tab but the current one, starting with the next.
    pub(super) fn others(&self) -> impl Iterator<Item = &Tab> {
        self.tabs[self.current + 1..].iter().chain(&self.tabs[..self.current])
    }

    pub(super) fn find(&self, id: &SessionId) -> Option<usize> {
        self.tabs.iter().position(|tab| tab.id() == id)
    }

    pub(super) fn find_by_prefix(&self, id_prefix: &str) -> Option<usize> {
        let id_prefix = id_prefix.to_ascii_lowercase();
        self.tabs.iter().position(|tab| tab.id().as_str().starts_with(&id_prefix))
    }

    /// Adds a tab without selecting it, and returns its index.
    pub(super) fn add(&mut self, mut tab: Tab) -> usize {
        let previous = self.current_mut();
        // What the user typed while the session was opening was meant for the new session.
        std::mem::swap(tab.editor_mut(), previous.editor_mut());
        previous.set_output_schema(None);
        self.tabs.push(tab);
        self.tabs.len() - 1
    }

    pub(super) fn select(&mut self, index: usize) {
        self.current = index;
        self.current_mut().set_has_unseen_result(false);
    }

    /// Waits for any tab's next event, and returns it with the tab's index. This is cancel-safe.
    pub(super) async fn next_event(&mut self) -> (usize, TabEvent) {
        let events = self.tabs.iter_mut().map(|tab| Box::pin(tab.next_event()));
        let (event, index, _) = select_all(events).await;
        (index, event)
    }

    /// Brings every tab up to date after an event. Returns whether any session has become idle.
    pub(super) fn sync(&mut self) -> bool {
        let mut has_any_stopped = false;
        for (index, tab) in self.tabs.iter_mut().enumerate() {
            if tab.sync() {
                tab.set_has_unseen_result(index != self.current);
                has_any_stopped = true;
            }
        }
        has_any_stopped
    }

    /// The tabs for the `/sessions` menu. The current tab is last, as the least likely choice.
    pub(super) fn listing(&self) -> Vec<OpenSession<'_>> {
        let mut listing = Vec::new();
        for tab in self.others() {
            let state = if tab.needs_user() {
                "needs you"
            } else if tab.is_busy() {
                "running"
            } else {
                "open"
            };
            listing.push(OpenSession { id: tab.id(), title: tab.title(), state });
        }

        let current = self.current();
        listing.push(OpenSession { id: current.id(), title: current.title(), state: "this one" });
        listing
    }
}
