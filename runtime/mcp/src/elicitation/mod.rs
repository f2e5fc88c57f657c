//! A server's question for the user: a form to fill in, or a page to visit. Either is put as a
//! series of the plain questions that every front end can ask.

mod field;
mod pending;

pub(crate) use pending::PendingCalls;
use reqwest::Url;
use rmcp::model::{ElicitResult, ElicitationAction};
use serde_json::{Map, Value};
use troupe_core::text;
use troupe_tools::server::McpCaller;

use self::field::Field;
use crate::McpError;

pub(crate) const ELICITATION_METHOD: &str = "elicitation/create";

const MAX_FIELDS: usize = 50;
const MAX_MESSAGE_CHARS: usize = 2000;
const MAX_URL_BYTES: usize = 8000;
/// A program that answers for the user may never get it right.
const MAX_ATTEMPTS: usize = 5;

// The brackets keep these apart from the answers that a field may have. The terminal UI gives no
// numbers to options that are all in brackets, so that a number which is typed is the answer.
const DEFAULT: &str = "(use the default)";
const DECLINE: &str = "(decline)";
const SKIP: &str = "(skip)";
const SKIP_REST: &str = "(defaults for the rest)";

const ACCEPT: &str = "Accept";
const DONE: &str = "Done";
const SEND: &str = "Send";
const START_AGAIN: &str = "Start again";

pub(crate) struct Elicitation {
    message: String,
    mode: Mode,
}

enum Mode {
    Form(Vec<Field>),
    Page(Url),
}

/// Why a question ended with nothing to send.
enum NoAnswer {
    Declined,
    Unanswered,
}

/// The questions of one elicitation.
struct Dialog<'a> {
    heading: String,
    caller: &'a McpCaller,
}

impl Elicitation {
    /// Reads the parameters of `elicitation/create`.
    pub(crate) fn parse(params: &Value) -> Result<Self, McpError> {
        let invalid = |problem: &str| McpError::Other(format!("its question {problem}"));
        let message = params["message"].as_str().ok_or_else(|| invalid("has no message"))?;
        let mode = if params["mode"] == "url" {
            let url = params["url"].as_str().filter(|url| url.len() <= MAX_URL_BYTES);
            match url.map(Url::parse) {
                Some(Ok(url)) if matches!(url.scheme(), "http" | "https") => Mode::Page(url),
                _ => return Err(invalid("does not link to a web page")),
            }
        } else {
            let schema = &params["requestedSchema"];
            let properties = schema["properties"].as_object();
            if properties.is_some_and(|properties| properties.len() > MAX_FIELDS) {
                return Err(invalid(&format!("has over {MAX_FIELDS} fields")));
            }
            let fields = properties.into_iter().flatten().map(|(name, _)| {
                Field::new(name, schema)
                    .ok_or_else(|| invalid("has a field with an invalid schema"))
            });
            Mode::Form(fields.collect::<Result<_, _>>()?)
        };
        Ok(Self { message: text::clip(message, MAX_MESSAGE_CHARS), mode })
    }

    /// Asks the user of `caller`. Without a user, this declines at once.
    pub(crate) async fn ask(&self, server: &str, caller: &McpCaller) -> ElicitResult {
        if !caller.has_user() {
            caller.remark(self.describe_unasked());
            return ElicitResult::new(ElicitationAction::Decline);
        }

        let heading = format!("For the MCP server {server}: {}", self.message);
        let dialog = Dialog { heading, caller };
        let accepted = ElicitResult::new(ElicitationAction::Accept);
        let answer = match &self.mode {
            Mode::Form(fields) => {
                dialog.fill_in(fields).await.map(|content| accepted.with_content(content.into()))
            }
            Mode::Page(url) => dialog.show_link(url).await.map(|()| accepted),
        };
        answer.unwrap_or_else(|no_answer| {
            let (action, reaction) = match no_answer {
                NoAnswer::Declined => (ElicitationAction::Decline, "declined"),
                NoAnswer::Unanswered => (ElicitationAction::Cancel, "did not answer"),
            };
            caller
                .remark(format!("The user {reaction} the server's question: {}", self.describe()));
            ElicitResult::new(action)
        })
    }

    /// Tells the model of a question that there was nobody to ask.
    fn describe_unasked(&self) -> String {
        format!(
            "Nobody is there to ask, so the server's question was declined: {}",
            self.describe()
        )
    }

    fn describe(&self) -> String {
        match &self.mode {
            Mode::Form(fields) if fields.is_empty() => format!("{:?}", self.message),
            Mode::Form(fields) => {
                let names = text::list(fields.iter().map(|field| &field.name), MAX_FIELDS);
                format!("{:?} (fields: {names})", self.message)
            }
            Mode::Page(url) => format!("{:?} (a page for the user to open: {url})", self.message),
        }
    }
}

impl Dialog<'_> {
    async fn show_link(&self, url: &Url) -> Result<(), NoAnswer> {
        let host = url.host_str().unwrap_or_default();
        let question =
            format!("If you trust {host}, open this page, and then answer {DONE}:\n{url}");
        self.choose(&question, &[DONE]).await.map(drop)
    }

    async fn fill_in(&self, fields: &[Field]) -> Result<Map<String, Value>, NoAnswer> {
        if fields.is_empty() {
            return self.choose("", &[ACCEPT]).await.map(|_| Map::new());
        }
        for _ in 0..MAX_ATTEMPTS {
            let content = self.ask_each(fields).await?;
            if fields.len() == 1 {
                return Ok(content);
            }

            let mut review = "Send these answers?".to_owned();
            for field in fields {
                if let Some(value) = content.get(&field.name) {
                    review += &format!("\n{}: {}", field.title, field.display(value));
                }
            }
            if self.choose(&review, &[SEND, START_AGAIN]).await? == SEND {
                return Ok(content);
            }
        }
        Err(NoAnswer::Unanswered)
    }

    async fn ask_each(&self, fields: &[Field]) -> Result<Map<String, Value>, NoAnswer> {
        let mut content = Map::new();
        let mut skips_rest = false;
        for (index, field) in fields.iter().enumerate() {
            let mut value = field.default.clone();
            if !skips_rest {
                let rest = &fields[index..];
                let may_skip_rest = rest.len() > 1
                    && rest.iter().all(|field| !field.is_required || field.default.is_some());
                let mut options = field.options();
                if options.is_empty() && field.default.is_some() {
                    options.push(DEFAULT.into());
                }
                options.extend((!field.is_required).then(|| SKIP.into()));
                options.extend(may_skip_rest.then(|| SKIP_REST.into()));

                let read = |answer: &str| match answer.trim() {
                    SKIP_REST if may_skip_rest => Ok((field.default.clone(), true)),
                    SKIP if !field.is_required => Ok((None, false)),
                    "" | DEFAULT if !field.is_required || field.default.is_some() => {
                        Ok((field.default.clone(), false))
                    }
                    "" | DEFAULT | SKIP | SKIP_REST => Err("this field is required".into()),
                    answer => field.parse(answer).map(|value| (Some(value), false)),
                };
                let question = field.question(index + 1, fields.len());
                (value, skips_rest) = self.ask(&question, options, read).await?;
            }
            content.extend(value.map(|value| (field.name.clone(), value)));
        }
        Ok(content)
    }

    async fn choose(
        &self,
        question: &str,
        options: &[&'static str],
    ) -> Result<&'static str, NoAnswer> {
        let read = |answer: &str| {
            let chosen = options.iter().find(|option| option.eq_ignore_ascii_case(answer.trim()));
            chosen.copied().ok_or_else(|| "it is not one of the options".into())
        };
        self.ask(question, options.iter().map(|&option| option.into()).collect(), read).await
    }

    /// Asks until `read` takes the answer. The user can always decline.
    async fn ask<T>(
        &self,
        question: &str,
        mut options: Vec<String>,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, NoAnswer> {
        options.push(DECLINE.into());
        let mut complaint = String::new();
        for _ in 0..MAX_ATTEMPTS {
            let text = format!("{}\n{complaint}{question}", self.heading).trim_end().to_owned();
            let answer =
                self.caller.ask(text, options.clone()).await.ok_or(NoAnswer::Unanswered)?;
            if answer.trim() == DECLINE {
                return Err(NoAnswer::Declined);
            }
            match read(&answer) {
                Ok(value) => return Ok(value),
                Err(problem) => complaint = format!("That answer does not fit: {problem}.\n"),
            }
        }
        Err(NoAnswer::Unanswered)
    }
}
