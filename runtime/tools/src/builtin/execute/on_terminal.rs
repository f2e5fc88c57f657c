//! Runs a command on a terminal, as a job that `Jobs` can type into.

use std::sync::Arc;

use troupe_core::state::Job;
use troupe_permissions::PermissionRequest;

use super::{Command, Ending, Exit};
use crate::commands::confinement::SandboxReport;
use crate::commands::terminal::{Terminal, TerminalCommand, TerminalEnding, TerminalInput};
use crate::commands::{CommandSpec, Process};
use crate::error::ToolError;
use crate::toolbox::permission;

impl Command<'_> {
    /// Answers the caller once the command has gone quiet, and returns when the command has ended.
    pub(super) async fn run_on_terminal(
        &self,
        request: PermissionRequest,
    ) -> Result<Exit, ToolError> {
        let context = self.context;
        let host_env = &context.workspace.host_env;
        let requests = vec![request.clone(), PermissionRequest::Terminal];
        let mut verdict = permission::require(context, requests).await?;
        // The sandbox holds a command that only reads to the `Read` rules, also on a terminal.
        verdict.required_level = permission::check(context, &[request]).required_level;

        let registration = context.workspace.terminals.register(context.call);
        let report = Arc::new(SandboxReport::default());
        let spawn = |spec: CommandSpec<'_>| Process::spawn_on_terminal(host_env, spec);
        let (_permits, (process, device)) = self.start(&verdict, &report, spawn).await?;

        let command = TerminalCommand {
            text: self.text.clone(),
            folder: self.folder.clone(),
            confinement_level: verdict.confinement_level,
            session: process.session(),
            sandbox_report: report.clone(),
        };
        context.capture.log("");
        let terminal =
            Terminal::new(device, command, context.capture.clone(), host_env.secrets.clone());
        let first_turn = terminal.turn().await;
        registration.set_terminal(terminal.clone());

        let answer_caller = async move {
            // A command that was queued has answered its caller already.
            if context.is_detached() {
                return;
            }
            let no_input = TerminalInput::default();
            let answer = context.cancel.run_until_cancelled(first_turn.exchange(&no_input));
            if let Some(report) = answer.await {
                context.detach_terminal(report);
            }
        };
        let run_to_end = async {
            let ending = terminal.show_output_of(self.wait(process)).await;
            let Ok(Some(Ending { exit_code, note })) = ending else {
                let stopped = TerminalEnding { status: Job::STOPPED.into(), note: None };
                let output = terminal.finish(stopped).await;
                return Err(ending.err().unwrap_or_else(|| self.killed(&output)));
            };

            let stdout = terminal.peek_output();
            let mut exit = Exit { exit_code, stdout, stderr: String::new(), note };
            self.explain_denials(&mut exit, &verdict, &report);
            let status = format!("exit {exit_code}");
            exit.stdout = terminal.finish(TerminalEnding { status, note: exit.note.clone() }).await;
            Ok(exit)
        };
        let ((), result) = tokio::join!(answer_caller, run_to_end);
        result
    }
}
