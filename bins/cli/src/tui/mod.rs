//! The terminal UI. It is a client of the protocol: it sends sessions their messages, shows their
//! updates, and makes no decision for them.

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

use troupe_actors::{Schema, SessionOptions};

use self::app::{App, Connection, Tab};
pub(crate) use self::pages::{AgentSource, show_agents};
use self::terminal::LiveArea;
pub(crate) use self::terminal::Terminal;
use self::text::row;
use self::text::theme::FAINT;
use self::welcome::WelcomeChoice;
use crate::backend::Backend;
use crate::error::{CliError, EXIT_INTERRUPTED};

/// If the first session takes longer than this to open, the UI says that it is waiting.
const OPENING_NOTICE_DELAY: Duration = Duration::from_millis(20);

/// How the user left the UI.
pub(crate) enum UiExit {
    Quit(ExitCode),
    /// There is no model to use, and the user has chosen to watch the demo.
    RunDemo,
}

/// Opens a session with `options`, sends `prompt` unless it is blank, and runs until the user
/// quits. `schema` is for the first run.
pub(crate) async fn run(
    backend: &Backend,
    mut options: SessionOptions,
    prompt: String,
    schema: Option<Schema>,
) -> Result<UiExit, CliError> {
    let mut terminal = Terminal::open().map_err(terminal_error)?;
    let tab = loop {
        match open_first_tab(&mut terminal, backend, options.clone()).await {
            Ok(tab) => break tab,
            Err(CliError::Runtime(fault))
                if let Some(explanation) = welcome::explain_missing_model(&fault.data) =>
            {
                match welcome::choose(&mut terminal, &explanation).await.map_err(terminal_error)? {
                    WelcomeChoice::Model(model) => options.model = Some(model),
                    WelcomeChoice::Quit => return Ok(UiExit::Quit(ExitCode::SUCCESS)),
                    WelcomeChoice::Demo => return Ok(UiExit::RunDemo),
                }
            }
            Err(error) => return Err(error),
        }
    };

    let client = backend.client();
    let connection = Connection { client, home: backend.home(), is_daemon: backend.is_daemon() };
    let mut app = App::new(&connection, options, tab);
    app.start(prompt, schema);
    let result = client.run_while_connected(app.run(&mut terminal)).await;
    app.close(&mut terminal).await;

    result?.map_err(terminal_error)?;
    let code = if terminal.is_closed() { EXIT_INTERRUPTED.into() } else { ExitCode::SUCCESS };
    Ok(UiExit::Quit(code))
}

/// Whether `stream` is a terminal that the UI can draw on.
pub(crate) fn is_terminal(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub(crate) fn terminal_error(error: io::Error) -> CliError {
    CliError::Io("cannot use the terminal", error)
}

async fn open_first_tab(
    terminal: &mut Terminal,
    backend: &Backend,
    options: SessionOptions,
) -> Result<Tab, CliError> {
    let mut opening = std::pin::pin!(async {
        match Tab::open(backend.client().open(options)).await {
            Ok(tab) => Ok(tab),
            Err(fault) => Err(backend.explain_open_failure(fault).await),
        }
    });
    if let Ok(tab) = tokio::time::timeout(OPENING_NOTICE_DELAY, &mut opening).await {
        return tab;
    }

    let notice = LiveArea::new(vec![row(FAINT, "Opening the session…")]);
    terminal.draw(&[], &notice).map_err(terminal_error)?;
    let tab = tokio::select! {
        tab = opening => tab,
        () = terminal.wait_for_interrupt() => Err(CliError::Interrupted),
    };
    terminal.draw(&[], &LiveArea::default()).map_err(terminal_error)?;
    tab
}
