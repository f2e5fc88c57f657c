//! `troupe daemon status`.

use std::path::Path;
use std::process::ExitCode;

use troupe_actors::text;
use troupe_daemon::DaemonPaths;
use troupe_daemon::protocol::{DaemonStatus, DaemonStatusReport, PendingRecovery};

use crate::backend::daemon;
use crate::error::{CliError, EXIT_STOPPED};
use crate::output::time::{format_duration, now};
use crate::output::{OutputFormat, ignore_closed_pipe, print_json, print_line};

pub(super) const NOT_RUNNING: &str = "No daemon is running.";

pub(super) async fn run(home: &Path, format: OutputFormat) -> Result<ExitCode, CliError> {
    let status = match daemon::connect(home).await? {
        Some(client) => Some(client.call(DaemonStatus {}).await?),
        None => None,
    };
    match (format, &status) {
        (OutputFormat::Text, Some(status)) => print_line(&describe_running(status))?,
        (OutputFormat::Text, None) => print_line(&describe_not_running(home))?,
        _ => ignore_closed_pipe(print_json(&serde_json::json!(status)))?,
    }
    Ok(if status.is_some() { ExitCode::SUCCESS } else { EXIT_STOPPED.into() })
}

pub(super) fn describe_running(status: &DaemonStatusReport) -> String {
    let DaemonStatusReport { version, pid, running, .. } = status;
    let uptime = format_duration(now().since(status.started));
    let mut description = format!("Troupe daemon {version} · process {pid} · up {uptime}");
    if let Some(address) = &status.address {
        description += &format!(" · listening on {address}");
    }

    let sessions = text::count(status.sessions, "session");
    let fleets = text::count(status.fleets, "fleet");
    description += &format!("\n{sessions} in memory, {running} running · {fleets} running");

    for PendingRecovery { work, reason } in &status.waiting {
        let command = match work.split_once(' ') {
            Some(("fleet", id)) => format!("fleet resume --daemon {id}"),
            _ => format!("exec --daemon -s {} --auto LEVEL", work.trim_start_matches("session ")),
        };
        description += &format!(
            "\nNot resumed: {work}: {reason}\n  To go on from here instead: troupe {command}"
        );
    }
    description
}

pub(super) fn describe_not_running(home: &Path) -> String {
    match DaemonPaths::new(home).count_running_records() {
        0 => NOT_RUNNING.into(),
        count => format!(
            "{NOT_RUNNING} The last left {}: `troupe daemon start` goes on, and `troupe daemon stop --cancel` gives up.",
            text::count(count, "unfinished run")
        ),
    }
}
