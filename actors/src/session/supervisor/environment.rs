//! The answers to what a session's core looks up.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use troupe_core::limits::Limits;
use troupe_core::rules::{BudgetSnapshot, CustomRule, ProviderHealth};
use troupe_core::{Autonomy, CallId, HookPoint, ModelName, Note, RequestPrefix, Spend, Timestamp};
use troupe_session::{Environment, ReplyId, SessionModel};
use troupe_tools::{OutputCapture, context_notes};

use super::call_actors::CallActors;
use super::open_session::OpenSession;
use super::replies::PendingReplies;

pub(super) struct SessionEnvironment<'a> {
    pub(super) session: &'a OpenSession,
    pub(super) calls: &'a CallActors,
    pub(super) replies: &'a PendingReplies,
}

impl Environment for SessionEnvironment<'_> {
    fn limits(&self) -> &Limits {
        &self.session.services.config.limits
    }

    fn custom_rules(&self) -> &[Box<CustomRule>] {
        &self.session.services.rules
    }

    fn mask_secrets(&self, text: &mut String) {
        self.session.services.host_env.secrets.mask(text);
    }

    fn autonomy(&self) -> Autonomy {
        self.session.workspace.permissions.autonomy()
    }

    fn restriction_names(&self) -> Vec<String> {
        self.session.settings.project_policy.restriction_names()
    }

    fn has_hooks(&self, point: HookPoint, name: Option<&str>) -> bool {
        self.session.workspace.has_hooks(point, name)
    }

    fn is_waiting(&self, reply: ReplyId) -> bool {
        self.replies.is_waiting(reply)
    }

    fn needs_final_snapshot(&self) -> bool {
        self.session.workspace.changes.needs_final_snapshot()
    }

    fn shared_budgets(&self) -> Vec<BudgetSnapshot> {
        self.session.run_budget.as_ref().map(|budget| budget.snapshots()).unwrap_or_default()
    }

    fn can_all_sessions_spend(&self, each: Spend) -> bool {
        self.session.run_budget.as_ref().is_some_and(|budget| budget.has_room_for_all(each))
    }

    fn has_answered(&self, model: &ModelName) -> bool {
        self.session.services.last_responses.has_responded(model)
    }

    fn provider_health(&self, provider: &str) -> ProviderHealth {
        self.session.services.last_responses.health(provider)
    }

    fn avoided_providers(&self) -> Vec<String> {
        self.session.services.models.down_providers.current()
    }

    fn providers_avoided_since(&self, age: Duration) -> Vec<String> {
        self.session.services.models.down_providers.older_than(age)
    }

    fn candidate_model(
        &self,
        name: &ModelName,
        stored: Option<&RequestPrefix>,
    ) -> Result<Arc<dyn SessionModel>, String> {
        let model =
            self.session.candidate_model(name, stored).map_err(|error| error.to_string())?;
        Ok(self.session.adapt(model))
    }

    fn output_bytes(&self, call: CallId) -> u64 {
        self.calls.output(call).map_or(0, OutputCapture::total_bytes)
    }

    fn peek_output(&self, call: CallId, chars: usize) -> String {
        let captured = self.calls.output(call).map(|output| output.peek(chars)).unwrap_or_default();
        let unread = captured + &self.session.workspace.terminals.peek_screen(call);
        troupe_core::text::tail(&unread, chars).into()
    }

    fn take_output(&self, call: CallId) -> Option<(String, u64)> {
        self.session.workspace.terminals.capture_screen(call);
        self.calls.output(call).map(OutputCapture::take_with_offset)
    }

    fn log_path(&self, call: CallId) -> PathBuf {
        self.session.log_path(call)
    }

    fn agent_actor(&self, call: CallId) -> Option<u64> {
        Some(self.calls.agent_actor(call)?.get_id().pid())
    }

    fn check_agent_type(&self, kind: &str) -> Result<(), String> {
        let found = self.session.position.agent_types.get(kind, &self.session.services.toolbox);
        found.map(drop).map_err(|error| error.to_string())
    }

    fn environment_note(&self, now: Timestamp) -> Note {
        context_notes::environment_note(&self.session.workspace, now, self.session.is_watched())
    }

    fn server_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for server in self.session.workspace.servers.iter() {
            let name = server.name();
            match server.listing() {
                Some(Ok(listing)) => {
                    for reason in &listing.dropped {
                        warnings
                            .push(format!("a tool of the MCP server {name} is left out: {reason}"));
                    }
                }
                Some(Err(reason)) => {
                    warnings.push(format!("the MCP server {name} is left out: {reason}"));
                }
                None => {}
            }
        }
        warnings
    }
}
