//! A provider that the embedding program supplies.

use std::sync::Arc;

use futures_util::FutureExt;
use troupe_core::model::Prices;
use troupe_core::{Failure, Image, Message, Reply, Setup, Transcript, Usage};
use troupe_journal::SessionFiles;

use crate::{Attempt, Conversation, Delta, Live, Model};

/// A source of responses. The runtime does the retrying, the queueing and the keeping of deadlines.
pub trait Provider: Send + Sync + 'static {
    /// Makes one attempt at one request. Dropping the future abandons it. A reply with no cost is
    /// priced from its usage and the model's profile.
    fn respond(&self, request: Request) -> impl Future<Output = Result<Reply, Failure>> + Send;
}

/// What a [`Provider`] is asked.
pub struct Request {
    setup: Arc<Setup>,
    messages: Arc<Vec<Message>>,
    summary_tokens: Option<u64>,
    output_limit: Option<u64>,
    files: SessionFiles,
    live: Live,
}

impl Request {
    /// The model's name, the effort, the system prompt and the tools.
    pub fn setup(&self) -> &Setup {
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
    /// limit. A response that reaches it should end with [`Stop::Cut`](troupe_core::Stop::Cut).
    pub fn output_limit(&self) -> Option<u64> {
        self.output_limit
    }

    /// The bytes of an image in the conversation.
    pub fn image(&self, image: &Image) -> std::io::Result<Vec<u8>> {
        self.files.read_blob(image.blob)
    }

    /// Shows more of the response's text. Even an empty piece tells the runtime that the response
    /// has begun and is not silent.
    pub fn stream(&self, text: &str) {
        [Delta::Bytes, Delta::Text(text.into())].into_iter().for_each(&*self.live);
    }
}

/// A [`Provider`] with its type erased.
pub(crate) type Respond = dyn Fn(Request) -> Attempt + Send + Sync;

pub(crate) fn erase(provider: impl Provider) -> Arc<Respond> {
    let provider = Arc::new(provider);
    Arc::new(move |request| {
        let provider = provider.clone();
        async move { provider.respond(request).await }.boxed()
    })
}

pub(crate) struct Custom {
    pub(crate) respond: Arc<Respond>,
    pub(crate) prices: Option<Prices>,
}

impl Model for Custom {
    fn converse(self: Arc<Self>, files: SessionFiles) -> Box<dyn Conversation> {
        Box::new(Copying { model: self, files, messages: Arc::default(), epoch: 0 })
    }
}

/// Keeps a copy of the messages, so that each is copied once.
struct Copying {
    model: Arc<Custom>,
    files: SessionFiles,
    messages: Arc<Vec<Message>>,
    epoch: u32,
}

impl Conversation for Copying {
    fn request(&mut self, transcript: &Transcript, live: Live) -> Attempt {
        let Some(setup) = transcript.setup().cloned() else {
            return std::future::pending().boxed();
        };
        if std::mem::replace(&mut self.epoch, transcript.epoch()) != transcript.epoch() {
            self.messages = Arc::default();
        }
        let news = &transcript.messages()[self.messages.len()..];
        Arc::make_mut(&mut self.messages).extend_from_slice(news);
        let (mut messages, aside) = (self.messages.clone(), transcript.aside());
        if let Some(aside) = &aside {
            let earlier = messages.iter().filter(|_| !aside.stands_alone).cloned();
            messages = Arc::new(earlier.chain([Message::User(aside.turn.clone())]).collect());
        }
        let (summary_tokens, files) = (aside.map(|aside| aside.max_tokens), self.files.clone());
        let output_limit = transcript.output_limit();
        let request = Request { setup, messages, summary_tokens, output_limit, files, live };
        let attempt = (self.model.respond)(request);
        let prices = self.model.prices;
        async move {
            let reply = attempt.await?;
            let prices = prices.filter(|_| reply.usage != Usage::default());
            let cost = prices.map(|it| it.cost(reply.usage));
            Ok(reply.priced(cost))
        }
        .boxed()
    }
}
