//! `troupe doctor`: checks the set-up.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::json;
use troupe_actors::doctor::{self, Finding, Status};

use super::flags::SetupFlags;
use crate::backend::runtime::trust_level;
use crate::error::{CliError, EXIT_FAILED};
use crate::output::style::{BAD, FAINT, GOOD, PLAIN, WARN, paint};
use crate::output::{OutputFormat, console, ignore_closed_pipe, print_json};

pub(super) async fn run(flags: SetupFlags, settings: &[String]) -> Result<ExitCode, CliError> {
    let settings = flags.extend_settings(settings);
    let findings = doctor::examine(&flags.cwd, trust_level(flags.trust), &settings).await;
    let is_ok = findings.iter().all(|finding| finding.status != Status::Failed);

    ignore_closed_pipe(match flags.output_format {
        OutputFormat::Json => print_json(&json!({"ok": is_ok, "checks": findings})),
        OutputFormat::StreamJson => findings.iter().try_for_each(print_json),
        OutputFormat::Text => print_list(&findings),
    })?;
    Ok(if is_ok { ExitCode::SUCCESS } else { EXIT_FAILED.into() })
}

fn print_list(findings: &[Finding]) -> io::Result<()> {
    let mut out = console::styled_stdout();
    let width = findings.iter().map(|finding| finding.name.len()).max().unwrap_or(0);
    for Finding { name, status, message, .. } in findings {
        let (style, label) = match status {
            Status::Ok => (GOOD, "ok"),
            Status::Warning => (WARN, "warning"),
            Status::Failed => (BAD, "FAILED"),
            _ => (FAINT, "skipped"),
        };
        // Later lines are indented, so that a server's message cannot pose as another finding.
        let message = message.replace('\n', &format!("\n{:1$}", "", width + 11));
        let rest = paint(PLAIN, format!("{name:<width$}  {message}"));
        writeln!(out, "{}  {rest}", paint(style, format!("{label:<7}")))?;
    }
    Ok(())
}
