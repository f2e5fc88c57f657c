//! A local copy of a session's status, refreshed by at most one request at a time.

pub(super) struct StatusCache<T> {
    status: T,
    /// Whether the status may have changed since the last request for it was sent.
    is_stale: bool,
    is_refreshing: bool,
}

impl<T> StatusCache<T> {
    pub(super) fn new(status: T) -> Self {
        Self { status, is_stale: false, is_refreshing: false }
    }

    pub(super) fn get(&self) -> &T {
        &self.status
    }

    /// Whether the copy reflects every change that this client knows of.
    pub(super) fn is_fresh(&self) -> bool {
        !self.is_stale && !self.is_refreshing
    }

    pub(super) fn invalidate(&mut self) {
        self.is_stale = true;
    }

    /// Applies a known change at once, ahead of the next refresh.
    pub(super) fn update(&mut self, change: impl FnOnce(&mut T)) {
        change(&mut self.status);
        self.invalidate();
    }

    /// Returns whether the caller must request the status, and pass the reply to
    /// [`finish_refresh`](Self::finish_refresh).
    pub(super) fn start_refresh(&mut self) -> bool {
        if !self.is_stale || self.is_refreshing {
            return false;
        }
        self.is_stale = false;
        self.is_refreshing = true;
        true
    }

    /// `status` is `None` if the request failed, and then the old copy stays.
    pub(super) fn finish_refresh(&mut self, status: Option<T>) {
        self.is_refreshing = false;
        if let Some(status) = status {
            self.status = status;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_during_a_refresh_causes_one_more_refresh_afterwards() {
        let mut cache = StatusCache::new(1);
        assert!(!cache.start_refresh());
        cache.invalidate();
        assert!(cache.start_refresh());
        cache.invalidate();
        assert!(!cache.start_refresh());

        cache.finish_refresh(Some(2));
        assert!(!cache.is_fresh() && cache.start_refresh());
        cache.finish_refresh(None);
        assert!(cache.is_fresh());
        assert_eq!(*cache.get(), 2);
    }
}
