//! `troupe demo`: the real runtime on a sample project, with a scripted model.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use troupe_actors::{Autonomy, Outcome, SessionOptions};
use troupe_daemon::protocol::FleetStart;

use crate::args::Format;
use crate::backend::{self, Backend};
use crate::console;
use crate::error::CliError;
use crate::progress::Progress;
use crate::progress::style::{STRONG, paint};
use crate::{exec, fleet, output};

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
    let folder = tempfile::Builder::new().prefix("troupe-demo-").tempdir();
    let folder = folder.and_then(|folder| unpack(folder.path()).map(|()| folder));
    let folder = folder.map_err(CliError::io("cannot make the sample project"))?;
    let (home, model) = (folder.path().join("home"), folder.path().join("model.toml"));
    let mut own =
        vec![format!("model=scripted/{}", model.display()), "limits.stream_silence=1s".into()];
    // Every command here is the demo's own, so it can do without a sandbox.
    own.extend(troupe_process::Sandbox::obstacle().map(|_| "confinement.mode=off".into()));
    let context = backend::context(&[&own[..], settings].concat(), false, &[]);
    let (backend, shop) = (Backend::own(&home, context).await?, folder.path().join("shop"));
    let options = SessionOptions::default().cwd(&shop).auto(Autonomy::Medium);
    let session = backend.client.open(options).await?;

    say(&format!("{}\n{INTRODUCTION}\n", paint(STRONG, "Troupe demo")))?;
    let (prompt, interruption) = (Some(PROMPT.into()), backend.interruption()?);
    let mut progress = Progress::on_stdout();
    let result =
        exec::drive(&backend, &session, prompt, Format::Text, Some(&mut progress), &interruption)
            .await?;
    session.stop().await?;
    progress.close(&result, None);
    if result.outcome != Outcome::Done {
        return Ok(output::exit_code(&result.outcome).into());
    }

    say(&format!("\n{}\n{FLEET_INTRODUCTION}\n", paint(STRONG, "A fleet")))?;
    let file = Some(folder.path().join("fleet.toml"));
    let mut start = FleetStart { file, cwd: Some(shop), ..FleetStart::default() };
    start.options.id = Some("demo".into());
    let fleet = backend.client.fleet(start).await?;
    let code = fleet::follow(&backend, &fleet, fleet::Format::Text, &interruption).await?;
    say(&format!(
        "\nTo use a real model, set its provider's key and run this in your own project:\n\n  {}",
        paint(STRONG, r#"ANTHROPIC_API_KEY=... troupe exec --auto medium "fix the failing test""#)
    ))?;
    Ok(code)
}

fn unpack(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder.join("shop/src"))?;
    FILES.iter().try_for_each(|(name, content)| std::fs::write(folder.join(name), content))
}

fn say(text: &str) -> Result<(), CliError> {
    output::ignore_closed_pipe(writeln!(console::styled_stdout(), "{text}"))
}
