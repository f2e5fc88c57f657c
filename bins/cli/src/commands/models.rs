//! `troupe models`: lists the known models.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::{Value, json};
use troupe_actors::provider::KeyState;
use troupe_actors::{KnownModel, Rates};
use unicode_width::UnicodeWidthStr;

use super::flags::SetupFlags;
use crate::backend::runtime;
use crate::error::CliError;
use crate::output::style::{FAINT, PLAIN, STRONG, paint};
use crate::output::{OutputFormat, console, ignore_closed_pipe, print_json};

pub(super) async fn run(flags: SetupFlags, settings: &[String]) -> Result<ExitCode, CliError> {
    let settings = flags.extend_settings(settings);
    let options = runtime::project_options(Some(&flags.cwd), flags.trust, &settings)?;
    let models = runtime::start(options).await?.models();

    let mut objects = models.iter().map(model_json);
    ignore_closed_pipe(match flags.output_format {
        OutputFormat::Json => print_json(&Value::from_iter(objects)),
        OutputFormat::StreamJson => objects.try_for_each(|object| print_json(&object)),
        OutputFormat::Text => print_table(&models),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn model_json(model: &KnownModel) -> Value {
    let (key, variable) = match &model.key {
        KeyState::Present(variable) => ("present", Some(variable)),
        KeyState::Missing(variable) => ("missing", Some(variable)),
        KeyState::AwsCredentials => ("aws_credentials", None),
        KeyState::Command => ("command", None),
        KeyState::EntraIdentity => ("entra_identity", None),
        KeyState::GoogleCredentials => ("google_credentials", None),
        _ => ("not_needed", None),
    };
    json!({
        "model": model.name,
        "window": model.window,
        "tool_mode": model.tool_mode,
        "prices": model.prices,
        "key": key,
        "key_variable": variable,
        "is_default": model.is_default,
        "is_allowed": model.is_allowed,
    })
}

fn print_table(models: &[KnownModel]) -> io::Result<()> {
    let mut out = console::styled_stdout();
    let width = models.iter().map(|model| model.name.to_string().width()).max().unwrap_or(0);
    let row = |[name, window, tools, input, cached, output, key]: [&str; 7]| {
        let gap = " ".repeat(width.saturating_sub(name.width()));
        format!("{name}{gap}  {window:>6}  {tools:<6}  {input:>6}  {cached:>6}  {output:>6}  {key}")
    };
    let heading = ["MODEL", "WINDOW", "TOOLS", "INPUT", "CACHED", "OUTPUT", "KEY"];
    writeln!(out, "{}", paint(FAINT, row(heading)))?;

    for model in models {
        let price =
            |select: fn(Rates) -> f64| model.prices.map(select).map_or("-".into(), format_price);
        let (style, key) = match &model.key {
            _ if !model.is_allowed => (FAINT, "not allowed by policy".into()),
            KeyState::Present(_) => (PLAIN, "present".into()),
            KeyState::Missing(variable) => (FAINT, format!("set {variable}")),
            KeyState::AwsCredentials => (PLAIN, "your AWS credentials, if any".into()),
            KeyState::Command => (PLAIN, "from its command".into()),
            KeyState::EntraIdentity => (PLAIN, "your Entra identity".into()),
            KeyState::GoogleCredentials => (PLAIN, "your Google credentials, if any".into()),
            _ => (PLAIN, "not needed".into()),
        };
        let (style, key) =
            if model.is_default { (STRONG, key + " (default)") } else { (style, key) };
        let cells = [
            &*model.name.to_string(),
            &format!("{}k", model.window / 1000),
            &model.tool_mode.to_string(),
            &price(|rates| rates.input),
            &price(|rates| rates.cache_read),
            &price(|rates| rates.output),
            &key,
        ];
        writeln!(out, "{}", paint(style, row(cells)))?;
    }

    let note =
        "Prices are US dollars a million tokens. -m takes any other model of a provider too.";
    writeln!(out, "\n{}", paint(FAINT, note))
}

/// Two decimals, or three if the third is not zero.
fn format_price(price: f64) -> String {
    let text = format!("{price:.3}");
    text.strip_suffix('0').unwrap_or(&text).into()
}
