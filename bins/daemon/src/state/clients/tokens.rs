//! The WebSocket's tokens, and the single-use tickets that can be exchanged for tokens.
//!
//! Only their hashes are kept, in memory. Each carries the context of the client that asked for it.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::Instant;

use crate::protocol::{Context, Fault, FaultKind};

const TICKET_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Tokens {
    tokens: DashMap<blake3::Hash, Arc<Context>>,
    tickets: DashMap<blake3::Hash, Ticket>,
}

struct Ticket {
    context: Arc<Context>,
    issued: Instant,
}

impl Ticket {
    fn is_expired(&self) -> bool {
        self.issued.elapsed() >= TICKET_LIFETIME
    }
}

impl Tokens {
    pub(crate) fn issue_token(&self, context: Arc<Context>) -> Result<String, Fault> {
        let secret = random_secret()?;
        self.tokens.insert(hash(&secret), context);
        Ok(secret)
    }

    pub(crate) fn issue_ticket(&self, context: Arc<Context>) -> Result<String, Fault> {
        let secret = random_secret()?;
        self.tickets.retain(|_, ticket| !ticket.is_expired());
        self.tickets.insert(hash(&secret), Ticket { context, issued: Instant::now() });
        Ok(secret)
    }

    /// Exchanges a ticket for a token.
    pub(crate) fn redeem_ticket(&self, secret: &str) -> Option<String> {
        let (_, ticket) = self.tickets.remove(&hash(secret))?;
        if ticket.is_expired() {
            return None;
        }
        self.issue_token(ticket.context).ok()
    }

    /// Returns the token's context, if the token is valid.
    pub(crate) fn authenticate(&self, token: &str) -> Option<Arc<Context>> {
        self.tokens.get(&hash(token)).map(|context| context.clone())
    }
}

fn hash(secret: &str) -> blake3::Hash {
    blake3::hash(secret.trim().as_bytes())
}

fn random_secret() -> Result<String, Fault> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| FaultKind::Failed.with_message(error))?;
    Ok(blake3::Hash::from(bytes).to_string())
}
