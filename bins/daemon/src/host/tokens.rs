//! The tokens of the WebSocket, and the tickets for them. Only their hashes are kept, in memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::lock;
use crate::protocol::{Cause, Context, Fault};

const TICKET_LIFE: Duration = Duration::from_secs(600);

/// Each has the context of whoever asked for it.
#[derive(Default)]
pub(crate) struct Tokens {
    tokens: Mutex<HashMap<blake3::Hash, Arc<Context>>>,
    tickets: Mutex<HashMap<blake3::Hash, (Arc<Context>, Instant)>>,
}

impl Tokens {
    pub(super) fn token(&self, context: Arc<Context>) -> Result<String, Fault> {
        let token = secret()?;
        lock(&self.tokens).insert(hash(&token), context);
        Ok(token)
    }

    pub(super) fn ticket(&self, context: Arc<Context>) -> Result<String, Fault> {
        let (ticket, mut tickets) = (secret()?, lock(&self.tickets));
        tickets.retain(|_, (_, made)| made.elapsed() < TICKET_LIFE);
        tickets.insert(hash(&ticket), (context, Instant::now()));
        Ok(ticket)
    }

    pub(crate) fn redeem(&self, ticket: &str) -> Option<String> {
        let (context, made) = lock(&self.tickets).remove(&hash(ticket))?;
        (made.elapsed() < TICKET_LIFE).then(|| self.token(context).ok())?
    }

    pub(crate) fn context_of(&self, token: &str) -> Option<Arc<Context>> {
        lock(&self.tokens).get(&hash(token)).cloned()
    }
}

fn hash(secret: &str) -> blake3::Hash {
    blake3::hash(secret.trim().as_bytes())
}

fn secret() -> Result<String, Fault> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| Cause::Failed.because(error))?;
    Ok(blake3::Hash::from(bytes).to_string())
}
