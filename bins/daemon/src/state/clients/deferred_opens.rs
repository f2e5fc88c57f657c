//! A client's requests to open sessions that are open with another client's options.

use std::collections::HashMap;
use std::sync::Mutex;

use troupe_actors::{SessionId, SessionOptions};

use crate::state::runtimes::RuntimeKey;
use crate::sync::lock;

/// How a client wants a session to be open.
#[derive(Clone)]
pub(crate) struct OpenRequest {
    pub(crate) runtime_key: RuntimeKey,
    pub(crate) options: SessionOptions,
}

/// Each request takes effect at the client's next prompt to that session.
#[derive(Default)]
pub(crate) struct DeferredOpens(Mutex<HashMap<SessionId, OpenRequest>>);

impl DeferredOpens {
    pub(crate) fn get(&self, id: &SessionId) -> Option<OpenRequest> {
        lock(&self.0).get(id).cloned()
    }

    pub(crate) fn insert(&self, id: SessionId, request: OpenRequest) {
        lock(&self.0).insert(id, request);
    }

    pub(crate) fn insert_if_absent(&self, id: SessionId, request: OpenRequest) {
        lock(&self.0).entry(id).or_insert(request);
    }

    /// Changes the options of the request for `id`, if there is one.
    pub(crate) fn update(&self, id: &SessionId, change: impl FnOnce(&mut SessionOptions)) {
        if let Some(request) = lock(&self.0).get_mut(id) {
            change(&mut request.options);
        }
    }

    pub(crate) fn remove(&self, id: &SessionId) {
        lock(&self.0).remove(id);
    }
}
