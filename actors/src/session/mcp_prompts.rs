//! The prompts of a session's MCP servers, which the user calls on as they do on skills.

use std::sync::Arc;

use troupe_tools::Workspace;
use troupe_tools::server::{PromptCommand, prompt_commands, run_prompt_command};

use super::internal_message::InternalMsg;
use super::{Attachment, SessionHandle};
use crate::base::Error;
use crate::base::actor::call_actor;

impl SessionHandle {
    /// The prompts of the session's MCP servers. This waits for the servers to start, and leaves out
    /// those that fail.
    pub async fn mcp_prompts(&self) -> Result<Vec<PromptCommand>, Error> {
        Ok(prompt_commands(&*self.workspace().await?).await)
    }

    /// Gets the prompt called `name` from its server, with `arguments` as the user typed them.
    /// Returns its text and images, for [`Prompt::attach`](crate::Prompt::attach).
    pub async fn get_mcp_prompt(
        &self,
        name: &str,
        arguments: &str,
    ) -> Result<Vec<Attachment>, Error> {
        let content = run_prompt_command(&*self.workspace().await?, name, arguments).await;
        let content = content.map_err(|error| Error::Attachment(error.to_string()))?;

        let text = format!("The user called on the prompt {name}\n\n{}", content.text);
        let mut attachments = vec![Attachment { text, prepared_image: None }];
        for image in content.images {
            let text = format!("The prompt {name} has this image");
            attachments.push(Attachment { text, prepared_image: Some(image.into()) });
        }
        Ok(attachments)
    }

    async fn workspace(&self) -> Result<Arc<Workspace>, Error> {
        call_actor(&self.actor, |reply| InternalMsg::Workspace(reply).into()).await
    }
}
