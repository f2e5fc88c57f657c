//! `troupe demo`: the real runtime on a sample project, with a scripted model.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use tempfile::TempDir;
use troupe_actors::{Autonomy, Outcome, SessionOptions};
use troupe_daemon::protocol::FleetStart;

use crate::backend::{self, Backend, Interruption};
use crate::commands::exec;
use crate::commands::fleet::{self, FleetFormat};
use crate::error::CliError;
use crate::output::progress::Progress;
use crate::output::result::exit_code;
use crate::output::style::{STRONG, paint};
use crate::output::{OutputFormat, print_styled};

const FILES: [(&str, &str); 9] = [
    ("fleet.toml", include_str!("fleet.toml")),
    ("rules.csv", include_str!("rules.csv")),
    ("model.toml", include_str!("model.toml")),
    ("shop/AGENTS.md", include_str!("project/AGENTS.md.txt")),
    ("shop/check.sh", include_str!("project/check.sh")),
    ("shop/src/invoice.sh", include_str!("project/invoice.sh")),
    ("shop/src/discount.sh", include_str!("project/discount.sh")),
    ("shop/src/shipping.sh", include_str!("project/shipping.sh")),
    ("shop/PRICING.md", include_str!("project/PRICING.md")),
];
const INTRODUCTION: &str = "\
The model is scripted: its replies come from a file, so this shows the runtime
and not a model's skill. The actors, sandbox, tools and journal are real, and
work in a temporary folder. On the way, the model stalls, loops and sleeps.";
const FLEET_INTRODUCTION: &str = "\
Three agents now each write a test, side by side. A command checks each one's work,
and sends one back for a second attempt. A fourth is given their results.";
const PROMPT: &str = "The check fails. Find out why and fix it.";

pub(crate) async fn run(settings: &[String]) -> Result<ExitCode, CliError> {
    let folder = unpack_files().map_err(CliError::io("cannot make the sample project"))?;
    let backend = start_backend(folder.path(), settings).await?;
    let project = folder.path().join("shop");
    let options = SessionOptions::default().cwd(&project).auto(Autonomy::Medium);
    let session = backend.client().open(options).await?;

    print_styled(&format!("{}\n{INTRODUCTION}\n\n", paint(STRONG, "Troupe demo")))?;
    let interruption = backend.listen_for_interruption()?;
    let mut progress = Progress::on_stdout();
    let result = exec::run_to_end(
        &backend,
        &session,
        Some(PROMPT.into()),
        OutputFormat::Text,
        Some(&mut progress),
        &interruption,
    )
    .await?;
    session.stop().await?;
    progress.print_result(&result, None);
    if result.outcome != Outcome::Done {
        return Ok(exit_code(&result.outcome).into());
    }

    let code = run_fleet(&backend, folder.path(), &project, &interruption).await?;
    print_styled(&format!(
        "\nTo use a real model, set its provider's key and run this in your own project:\n\n  {}\n",
        paint(STRONG, r#"ANTHROPIC_API_KEY=... troupe exec --auto medium "fix the failing test""#)
    ))?;
    Ok(code)
}

fn unpack_files() -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("troupe-demo-").tempdir()?;
    std::fs::create_dir_all(folder.path().join("shop/src"))?;
    for (name, content) in FILES {
        std::fs::write(folder.path().join(name), content)?;
    }
    Ok(folder)
}

/// The demo has its own home in `folder`, so it leaves nothing in the user's.
async fn start_backend(folder: &Path, user_settings: &[String]) -> Result<Backend, CliError> {
    let mut settings = vec![
        format!("model=scripted/{}", folder.join("model.toml").display()),
        "limits.stream_silence=1s".into(),
    ];
    // Every command is scripted, so the demo can run on a machine that has no sandbox.
    if troupe_process::Sandbox::unavailable_reason().is_some() {
        settings.push("confinement.mode=off".into());
    }
    settings.extend_from_slice(user_settings);
    Backend::in_process(&folder.join("home"), backend::client_context(&settings, false, &[])).await
}

async fn run_fleet(
    backend: &Backend,
    folder: &Path,
    project: &Path,
    interruption: &Interruption,
) -> Result<ExitCode, CliError> {
    print_styled(&format!("\n{}\n{FLEET_INTRODUCTION}\n\n", paint(STRONG, "A fleet")))?;
    let mut request = FleetStart {
        file: Some(folder.join("fleet.toml")),
        cwd: Some(project.into()),
        ..FleetStart::default()
    };
    request.options.id = Some("demo".into());
    let fleet = backend.client().launch_fleet(request).await?;
    fleet::follow(backend, &fleet, FleetFormat::Text, interruption).await
}
