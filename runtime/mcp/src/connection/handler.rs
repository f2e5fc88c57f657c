//! Receives the requests and notifications that a server sends.

use std::sync::Arc;

use rmcp::model::{
    ClientCapabilities, ClientConfig, CustomRequest, CustomResult, ElicitRequestParams,
    ElicitResult, ElicitationAction, ElicitationCapability, ErrorCode, FormElicitationCapability,
    Implementation, ProtocolVersion, UrlElicitationCapability,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::elicitation::{ELICITATION_METHOD, Elicitation, PendingCalls};

#[derive(Default)]
pub(super) struct ServerMessageHandler {
    pub(super) tools_changed: Arc<Notify>,
    pub(super) calls: PendingCalls,
}

impl ServerMessageHandler {
    async fn elicit(
        &self,
        params: &Value,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let elicitation = Elicitation::parse(params)
            .map_err(|error| ErrorData::invalid_params(error.to_string(), None))?;
        let origin = match context.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => Some(id),
            _ => None,
        };
        let answer = context.ct.run_until_cancelled(self.calls.ask(elicitation, origin)).await;
        Ok(answer.unwrap_or(ElicitResult::new(ElicitationAction::Cancel)))
    }
}

impl ClientHandler for ServerMessageHandler {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation = Some(
            ElicitationCapability::new()
                .with_form(FormElicitationCapability::new())
                .with_url(UrlElicitationCapability::new()),
        );
        let troupe = Implementation::new("troupe", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(capabilities, troupe)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.elicit(&json!(params), context).await
    }

    /// A question arrives here if its form is more than rmcp's types allow, as one with a nullable
    /// field is.
    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<CustomResult, ErrorData> {
        if request.method != ELICITATION_METHOD {
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None));
        }
        let result = self.elicit(&request.params.unwrap_or_default(), context).await?;
        Ok(CustomResult::new(json!(result)))
    }
}
