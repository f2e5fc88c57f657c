//! The terminal UI. It sends sessions their messages and shows their updates, and decides nothing
//! for them.

mod app;
mod conversation;
mod input;
mod pages;
mod terminal;
mod text;
mod welcome;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use futures_util::FutureExt;
pub(crate) use pages::{Agents, show_agents};
pub(crate) use terminal::Terminal;
use troupe_actors::journal::Store;
use troupe_actors::provider::ProviderError;
use troupe_actors::{Error, Runtime, SessionOptions, Update, Updates};

use self::app::{App, Tab};
use self::terminal::Live;
use self::text::row;
use self::text::theme::FAINT;
use self::welcome::Choice;
use crate::args::{Exec, Format};
use crate::error::{CliError, INTERRUPTED};
use crate::{demo, exec};

/// An opening that takes longer is announced.
const AT_ONCE: Duration = Duration::from_millis(20);
/// So that a flood of updates cannot keep keys waiting.
const BATCH: usize = 2000;

pub(crate) async fn run(flags: Exec, settings: &[String]) -> Result<ExitCode, CliError> {
    if !is_terminal(&io::stdout()) || flags.output_format != Format::Text {
        let advice = "the terminal UI needs a terminal, and takes no -o; to run a prompt \
                      without it, use `troupe exec PROMPT`. `troupe --help` lists the commands";
        return Err(CliError::Usage(advice.into()));
    }
    let options = exec::runtime_options(&flags, settings)?;
    let prompt = crate::input::given(&flags)?;
    let schema = flags.output_schema.as_deref().map(crate::input::schema).transpose()?;
    let mut terms = exec::session_options(&flags, &options, settings).interactive();
    let home = options.home().to_owned();
    let runtime = crate::runtime::start(options).await?;
    let mut terminal = Terminal::take().map_err(lost)?;

    let store = Store::new(&home);
    let tab = loop {
        match open_first(&mut terminal, &runtime, terms.clone(), &store).await {
            Err(CliError::Runtime(Error::Provider(
                cause @ (ProviderError::NoModel { .. } | ProviderError::NoKey { .. }),
            ))) => match welcome::choose(&mut terminal, &cause).await.map_err(lost)? {
                Choice::Model(model) => terms.model = Some(model),
                Choice::Quit => return Ok(ExitCode::SUCCESS),
                Choice::Demo => {
                    drop((terminal, runtime));
                    return demo::run(settings).await;
                }
            },
            Err(error) => {
                drop(terminal);
                runtime.shut_down().await;
                return Err(error);
            }
            Ok(tab) => break tab,
        }
    };
    let mut app = App::new(&runtime, &home, terms, tab);
    app.begin(prompt, schema);
    let shown = app.run(&mut terminal).await;
    app.close(&mut terminal).await;
    let code = if terminal.is_ended() { INTERRUPTED.into() } else { ExitCode::SUCCESS };
    drop(terminal);
    runtime.shut_down().await;
    shown.map(|()| code).map_err(lost)
}

pub(crate) fn is_terminal(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub(crate) fn lost(error: io::Error) -> CliError {
    CliError::Io("cannot use the terminal", error)
}

async fn open_first(
    terminal: &mut Terminal,
    runtime: &Runtime,
    terms: SessionOptions,
    store: &Store,
) -> Result<Tab, CliError> {
    let mut opening = std::pin::pin!(Tab::open(runtime.open(terms), store));
    if let Ok(tab) = tokio::time::timeout(AT_ONCE, &mut opening).await {
        return Ok(tab?);
    }
    let rows = vec![row(FAINT, "Opening the session…")];
    terminal.draw(&[], &Live { rows, caret: None }).map_err(lost)?;
    let tab = tokio::select! {
        tab = opening => tab.map_err(Into::into),
        () = terminal.interruption() => Err(CliError::Interrupted),
    };
    terminal.draw(&[], &Live::default()).map_err(lost).and(tab)
}

/// The updates that are there without waiting. An end or an error is left for the next wait.
fn ready_updates(updates: &mut Updates) -> impl Iterator<Item = Update> {
    let next = || tokio::task::unconstrained(updates.next()).now_or_never()?.ok()?;
    std::iter::from_fn(next).take(BATCH)
}
