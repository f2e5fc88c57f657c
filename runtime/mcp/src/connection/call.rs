//! One call, through all the questions that the server asks before it answers.
//!
//! Up to version 2025-11-25, a server asks while the request is open, or refuses the request until
//! the user has visited a page. From 2026-07-28 it responds with its questions, and the request is
//! sent again with the answers.

use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, DEFAULT_MRTR_MAX_ROUNDS,
    ElicitationAction, GetPromptRequest, GetPromptRequestParams, InputResponses,
    ReadResourceRequest, ReadResourceRequestParams, Request, ServerResult,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use troupe_process::deadline::timeout;
use troupe_process::resources::WorkKind;
use troupe_tools::ToolError;
use troupe_tools::server::{McpCallResult, McpCaller, McpRequest};

use super::Connection;
use super::pages::{self, PagePosition};
use crate::config::Transport;
use crate::elicitation::{ELICITATION_METHOD, Elicitation};
use crate::error::URL_ELICITATION_REQUIRED;
use crate::{McpError, tools};

/// The wait before a request is repeated for a server that has asked for nothing but time.
const REPEAT_DELAY: Duration = Duration::from_millis(250);
const MAX_QUESTIONS_IN_A_ROUND: usize = 20;

/// What a request carries when it is sent again.
struct Continuation {
    responses: Option<InputResponses>,
    state: Option<String>,
}

impl Connection {
    /// Sends `request` for `caller`. Dropping the future tells the server to stop.
    pub async fn call(
        &self,
        request: McpRequest,
        caller: &McpCaller,
    ) -> Result<McpCallResult, ToolError> {
        let server = &self.spec.name;
        let result = match request {
            McpRequest::ListResources { cursor } => {
                let position = PagePosition::parse(cursor.as_deref(), pages::RESOURCES)?;
                self.list_page(pages::RESOURCES, position).await
            }
            McpRequest::ListPrompts { cursor } => {
                let position = PagePosition::parse(cursor.as_deref(), pages::PROMPTS)?;
                self.list_page(pages::PROMPTS, position).await
            }
            McpRequest::CallTool { name, input } => {
                tracing::debug!(server, tool = name, "calling an MCP tool");
                let params = CallToolRequestParams::new(name).with_arguments(input);
                self.call_in_rounds(CallToolRequest::new(params).into(), caller).await
            }
            McpRequest::ReadResource { uri } => {
                let params = ReadResourceRequestParams::new(uri);
                self.call_in_rounds(ReadResourceRequest::new(params).into(), caller).await
            }
            McpRequest::GetPrompt { name, arguments } => {
                let params = GetPromptRequestParams::new(name).with_arguments(arguments);
                self.call_in_rounds(GetPromptRequest::new(params).into(), caller).await
            }
        };

        result.map_err(|failure| {
            tracing::debug!(server, error = failure.kind(), "MCP call failed");
            if matches!(failure, McpError::Rejected(_) | McpError::Closed(_)) {
                tracing::info!(server, "MCP connection lost");
                let _ = self.lost_reason.set(failure.to_string());
            }
            failure.to_tool_error(server)
        })
    }

    async fn call_in_rounds(
        &self,
        mut request: ClientRequest,
        caller: &McpCaller,
    ) -> Result<McpCallResult, McpError> {
        let mut time_left = self.call_timeout;
        for _ in 0..DEFAULT_MRTR_MAX_ROUNDS {
            let mut pages_to_visit = Vec::new();
            let sending = async {
                let response = self.send(request.clone(), caller, &mut time_left).await;
                if let Err(ServiceError::McpError(error)) = &response
                    && error.code == URL_ELICITATION_REQUIRED
                    && let Some(Value::Array(pages)) =
                        error.data.as_ref().map(|data| &data["elicitations"])
                {
                    pages_to_visit.clone_from(pages);
                }
                response
            };
            match Box::pin(self.request(sending)).await {
                Ok(None) => {
                    let time = self.call_timeout;
                    return Err(McpError::Timeout {
                        time,
                        limit: "mcp_call",
                        stderr_tail: String::new(),
                    });
                }
                Ok(Some(result)) if let Some(required) = required_input(&result) => {
                    self.answer_all(&required, caller).await?.add_to(&mut request);
                }
                Ok(Some(result)) => return tools::result::convert(&request, result),
                Err(failure) => {
                    if !self.have_user_visit(&pages_to_visit, caller).await? {
                        return Err(failure);
                    }
                }
            }
        }
        Err(McpError::Other(format!(
            "it still had questions after {DEFAULT_MRTR_MAX_ROUNDS} rounds"
        )))
    }

    /// Sends one message, and answers questions until its response comes. Returns `None` if
    /// `time_left` runs out, which it does not while the user is being asked.
    async fn send(
        &self,
        message: ClientRequest,
        caller: &McpCaller,
        time_left: &mut Duration,
    ) -> Result<Option<ServerResult>, ServiceError> {
        let _permit = match self.spec.transport {
            Transport::Stdio(_) | Transport::Stream(_) => None,
            Transport::Http(_) => Some(self.host_env.resources.acquire(WorkKind::Connection).await),
        };
        let calls = &self.service.service().calls;
        let Ok(sent) = timeout(*time_left, calls.send(self.service.peer(), message, caller)).await
        else {
            return Ok(None);
        };
        let (mut call, handle) = sent?;
        let mut response = std::pin::pin!(handle.await_response());

        let server = &self.spec.name;
        let response = loop {
            let start = Instant::now();
            let next = tokio::select! {
                biased;
                response = &mut response => Err(response),
                event = timeout(*time_left, call.next_event()) => Ok(event),
            };
            *time_left = time_left.saturating_sub(start.elapsed());
            let event = match next {
                Err(response) => break response,
                Ok(Ok(event)) => event,
                Ok(Err(_)) => return Ok(None),
            };
            tokio::select! {
                biased;
                () = event.handle(server, caller) => {}
                response = &mut response => break response,
            }
        };
        call.finish(caller);
        response.map(Some)
    }

    async fn answer_all(
        &self,
        required: &Value,
        caller: &McpCaller,
    ) -> Result<Continuation, McpError> {
        let requests = required["inputRequests"].as_object().cloned().unwrap_or_default();
        check_question_count(requests.len())?;
        if requests.is_empty() {
            sleep(REPEAT_DELAY).await;
        }

        let mut responses = InputResponses::new();
        for (key, request) in requests {
            if request["method"] != ELICITATION_METHOD {
                return Err(McpError::Other(
                    "it asked for sampling or roots, which Troupe lacks".into(),
                ));
            }
            let answer = Elicitation::parse(&request["params"])?.ask(&self.spec.name, caller).await;
            responses.insert(key, json!(answer));
        }
        let responses = Some(responses).filter(|responses| !responses.is_empty());
        Ok(Continuation { responses, state: required["requestState"].as_str().map(Into::into) })
    }

    /// Returns whether there are `pages`, and the user has been to each.
    async fn have_user_visit(&self, pages: &[Value], caller: &McpCaller) -> Result<bool, McpError> {
        check_question_count(pages.len())?;
        for page in pages {
            let answer = Elicitation::parse(page)?.ask(&self.spec.name, caller).await;
            if answer.action != ElicitationAction::Accept {
                return Ok(false);
            }
        }
        Ok(!pages.is_empty())
    }
}

/// A response that asks for input, as JSON, since its forms may be more than rmcp's types allow.
fn required_input(result: &ServerResult) -> Option<Value> {
    match result {
        ServerResult::InputRequiredResult(required) => Some(json!(required)),
        ServerResult::CustomResult(custom) if custom.0["resultType"] == "input_required" => {
            Some(custom.0.clone())
        }
        _ => None,
    }
}

fn check_question_count(count: usize) -> Result<(), McpError> {
    if count > MAX_QUESTIONS_IN_A_ROUND {
        return Err(McpError::Other(format!(
            "it asked over {MAX_QUESTIONS_IN_A_ROUND} questions at once"
        )));
    }
    Ok(())
}

impl Continuation {
    fn add_to(self, request: &mut ClientRequest) {
        let (responses, state) = match request {
            ClientRequest::CallToolRequest(Request { params, .. }) => {
                (&mut params.input_responses, &mut params.request_state)
            }
            ClientRequest::ReadResourceRequest(Request { params, .. }) => {
                (&mut params.input_responses, &mut params.request_state)
            }
            ClientRequest::GetPromptRequest(Request { params, .. }) => {
                (&mut params.input_responses, &mut params.request_state)
            }
            _ => return,
        };
        *responses = self.responses;
        *state = self.state;
    }
}
