//! A provider that the embedding program supplies.

use std::sync::Arc;

use futures_util::FutureExt;
use troupe_core::model::Prices;
use troupe_core::{Failure, Image, Message, ModelResponse, RequestPrefix, Transcript, Usage};
use troupe_journal::SessionFiles;

use crate::{AttemptFuture, Conversation, Delta, DeltaSink, Model};

/// A source of model responses. The runtime handles retries, queueing and timeouts.
pub trait Provider: Send + Sync + 'static {
    /// Makes one attempt at one request. Dropping the future cancels the attempt. A reply with no
    /// cost is priced from its usage and the model's profile.
    fn respond(
        &self,
        request: Request,
    ) -> impl Future<Output = Result<ModelResponse, Failure>> + Send;
}

/// A request to a [`Provider`].
pub struct Request {
    setup: Arc<RequestPrefix>,
    messages: Arc<Vec<Message>>,
    summary_tokens: Option<u64>,
    output_limit: Option<u64>,
    files: SessionFiles,
    on_delta: DeltaSink,
}

impl Request {
    /// The model's name, the effort, the system prompt and the tools.
    pub fn setup(&self) -> &RequestPrefix {
        &self.setup
    }

    /// The conversation. A user's turn has one result for each call of the response before it.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The output limit, if this asks for a summary.
    pub fn summary_tokens(&self) -> Option<u64> {
        self.summary_tokens
    }

    /// The most output that a budget or a summary allows this request, if less than the model's own
    /// limit. A response that reaches it should end with [`FinishReason::Cut`](troupe_core::FinishReason::Cut).
    pub fn output_limit(&self) -> Option<u64> {
        self.output_limit
    }

    /// The bytes of an image in the conversation.
    pub fn image(&self, image: &Image) -> std::io::Result<Vec<u8>> {
        self.files.read_blob(image.blob)
    }

    /// Streams more of the response's text. Even an empty string tells the runtime that the
    /// response has begun and has not stalled.
    pub fn stream(&self, text: &str) {
        (self.on_delta)(Delta::Bytes);
        (self.on_delta)(Delta::Text(text.into()));
    }
}

/// A [`Provider`] with its type erased.
pub(crate) type RespondFn = dyn Fn(Request) -> AttemptFuture + Send + Sync;

pub(crate) fn erase_type(provider: impl Provider) -> Arc<RespondFn> {
    let provider = Arc::new(provider);
    Arc::new(move |request| {
        let provider = provider.clone();
        async move { provider.respond(request).await }.boxed()
    })
}

pub(crate) struct CustomModel {
    pub(crate) respond: Arc<RespondFn>,
    pub(crate) prices: Option<Prices>,
}

impl Model for CustomModel {
    fn start_conversation(self: Arc<Self>, files: SessionFiles) -> Box<dyn Conversation> {
        Box::new(CustomConversation { model: self, files, messages: Arc::default(), epoch: 0 })
    }
}

/// Keeps a copy of the messages, so that each is copied once.
struct CustomConversation {
    model: Arc<CustomModel>,
    files: SessionFiles,
    messages: Arc<Vec<Message>>,
    epoch: u32,
}

impl Conversation for CustomConversation {
    fn request(&mut self, transcript: &Transcript, on_delta: DeltaSink) -> AttemptFuture {
        let Some(setup) = transcript.setup().cloned() else {
            return std::future::pending().boxed();
        };
        if self.epoch != transcript.epoch() {
            self.epoch = transcript.epoch();
            self.messages = Arc::default();
        }
        let new_messages = &transcript.messages()[self.messages.len()..];
        Arc::make_mut(&mut self.messages).extend_from_slice(new_messages);

        let mut messages = self.messages.clone();
        let mut summary_tokens = None;
        if let Some(summary) = transcript.summary_request() {
            if summary.replaces_messages {
                messages = Arc::default();
            }
            Arc::make_mut(&mut messages).push(Message::User(summary.turn.clone()));
            summary_tokens = Some(summary.max_tokens);
        }

        let request = Request {
            setup,
            messages,
            summary_tokens,
            output_limit: transcript.output_limit(),
            files: self.files.clone(),
            on_delta,
        };
        let attempt = (self.model.respond)(request);
        let prices = self.model.prices;
        async move {
            let reply = attempt.await?;
            let prices = prices.filter(|_| reply.usage != Usage::default());
            let cost = prices.map(|prices| prices.cost(reply.usage));
            Ok(reply.with_default_cost(cost))
        }
        .boxed()
    }
}
