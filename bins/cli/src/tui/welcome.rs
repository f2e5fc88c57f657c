//! The screen of a first start, when there is no model to use.

use std::io;

use crossterm::event::Event;
use crossterm::event::KeyCode::{Char, Esc};
use troupe_actors::ModelName;
use troupe_daemon::protocol::FaultKind;

use super::input::Key::{self, Ctrl, Plain};
use super::input::{Menu, MenuItem, TypingMode};
use super::terminal::{LiveArea, Terminal};
use super::text::theme::BAD;
use super::text::{Row, markdown, row, wrap};

pub(super) enum WelcomeChoice {
    Demo,
    Model(ModelName),
    Quit,
}

#[derive(Clone)]
enum MenuAction {
    Demo,
    AskForModel,
    UseModel(String),
    Quit,
}

/// The welcome text, in Markdown, if `cause` is that no model can be used.
pub(super) fn explain_missing_model(cause: &FaultKind) -> Option<String> {
    let (problem, variables) = match cause {
        FaultKind::NoKey { provider, variable } => (format!("{provider} needs a key"), variable),
        FaultKind::NoModel { variables } => ("No API key is set".into(), variables),
        _ => return None,
    };
    Some(format!(
        "# Welcome to Troupe\n\n{problem}. There are three ways to a model:\n\n\
         - **A provider.** Export its key and start again: {variables}.\n\
         - **A local server.** Ollama and llama.cpp need no key.\n\
         - **Any other endpoint**, named in `~/.troupe/config.toml`.\n\n\
         `troupe doctor` checks your set-up, and `troupe models` lists the models."
    ))
}

/// Prints `explanation`, and asks the user what to do.
pub(super) async fn choose(
    terminal: &mut Terminal,
    explanation: &str,
) -> io::Result<WelcomeChoice> {
    let mut scrollback = markdown::rows(explanation, terminal.width());
    let mut menu = main_menu();
    let choice = loop {
        let mut live = LiveArea::new(vec![Row::default()]);
        live.append(menu.render(terminal.width(), terminal.height()));
        terminal.draw(&std::mem::take(&mut scrollback), &live)?;

        let Some(event) = terminal.next_event().await else { break WelcomeChoice::Quit };
        match handle_input(&mut menu, event) {
            None => {}
            Some(MenuAction::Demo) => break WelcomeChoice::Demo,
            Some(MenuAction::Quit) => break WelcomeChoice::Quit,
            Some(MenuAction::AskForModel) => menu = model_menu(),
            Some(MenuAction::UseModel(name)) => match name.parse() {
                Ok(model) => break WelcomeChoice::Model(model),
                Err(error) => scrollback = wrap(&row(BAD, format!("✗ {error}")), terminal.width()),
            },
        }
    };
    terminal.draw(&[Row::default()], &LiveArea::default())?;
    Ok(choice)
}

fn handle_input(menu: &mut Menu<MenuAction>, event: Event) -> Option<MenuAction> {
    match event {
        Event::Key(key) => match Key::from(key) {
            Plain(Esc) | Ctrl(Char('c' | 'd')) => Some(MenuAction::Quit),
            key => menu.handle_key(key),
        },
        Event::Paste(text) => {
            // A paste that is too long cannot be a model's name.
            let _ = menu.paste(&text);
            None
        }
        _ => None,
    }
}

fn main_menu() -> Menu<MenuAction> {
    let items = vec![
        MenuItem::new("Watch the demo", "(a scripted model fixes a bug)", MenuAction::Demo),
        MenuItem::new("Use a local model", "", MenuAction::AskForModel),
        MenuItem::new("Quit", "", MenuAction::Quit),
    ];
    Menu::new("What now?", items, TypingMode::SelectByDigit).with_hint("enter chooses · esc quits")
}

fn model_menu() -> Menu<MenuAction> {
    let title = "Which model? Such as ollama/qwen3-coder, or llamacpp/default";
    let typing = TypingMode::FreeText {
        placeholder: "provider/model",
        into_action: Box::new(MenuAction::UseModel),
    };
    Menu::new(title, Vec::new(), typing).with_hint("enter starts · esc quits")
}
