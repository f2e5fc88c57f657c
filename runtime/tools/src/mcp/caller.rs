//! Who a request to a server is for, and so whom the server's questions go to.

use std::sync::{Mutex, PoisonError};

use troupe_core::{SessionId, text};

use crate::builtin::ask_user::put_question;
use crate::toolbox::{CallSignal, Context};

const MAX_REMARKS: usize = 10;
const MAX_REMARK_CHARS: usize = 2000;

/// The maker of one request. The default is part of no run, and has no user.
#[derive(Default)]
pub struct McpCaller {
    context: Option<Context>,
    remarks: Mutex<Vec<String>>,
}

impl McpCaller {
    pub(crate) fn new(context: Context) -> Self {
        Self { context: Some(context), remarks: Mutex::default() }
    }

    /// The top session of the caller's tree. Callers with the same one have the same user.
    pub fn top_session(&self) -> Option<&SessionId> {
        self.context.as_ref().map(|context| &context.workspace.top_session)
    }

    /// Whether there is a user to ask.
    pub fn has_user(&self) -> bool {
        self.context.as_ref().is_some_and(|context| context.workspace.has_user)
    }

    /// Asks the user a question. Returns `None` if no answer comes.
    pub async fn ask(&self, mut question: String, mut options: Vec<String>) -> Option<String> {
        let context = self.context.as_ref().filter(|_| self.has_user())?;
        for text in options.iter_mut().chain([&mut question]) {
            context.workspace.host_env.secrets.mask(text);
        }
        (context.signal)(CallSignal::Pause);
        put_question(context, question, options).await
    }

    /// Adds something that the model is told with the result, or with the error.
    pub fn remark(&self, mut remark: String) {
        // Mask first, because clipping could leave an unrecognisable part of a secret.
        if let Some(context) = &self.context {
            context.workspace.host_env.secrets.mask(&mut remark);
        }
        let remark = text::clip(&remark, MAX_REMARK_CHARS);
        let mut remarks = self.remarks.lock().unwrap_or_else(PoisonError::into_inner);
        if remarks.len() < MAX_REMARKS && !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }

    pub(crate) fn take_remarks(&self) -> Vec<String> {
        std::mem::take(&mut self.remarks.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
