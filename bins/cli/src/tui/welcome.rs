//! The first run, when there is no model to talk to.

use std::io;

use crossterm::event::Event;
use crossterm::event::KeyCode::{Char, Esc};
use troupe_actors::ModelName;
use troupe_daemon::protocol::Cause;

use super::input::Key::{self, Ctrl, Plain};
use super::input::{Item, Menu, Typing};
use super::terminal::{Live, Terminal};
use super::text::theme::BAD;
use super::text::{Row, markdown, row, wrap};

const LOCAL: &str = "Which model? Such as ollama/qwen3-coder, or llamacpp/default";

pub(super) enum Choice {
    Demo,
    Model(ModelName),
    Quit,
}

#[derive(Clone)]
enum Step {
    Demo,
    AskForModel,
    Named(String),
    Quit,
}

pub(super) async fn choose(terminal: &mut Terminal, explanation: &str) -> io::Result<Choice> {
    let mut settled = markdown::rows(explanation, terminal.width());
    let items = vec![
        Item::new("Watch the demo", "(a scripted model fixes a bug)", Step::Demo),
        Item::new("Use a local model", "", Step::AskForModel),
        Item::new("Quit", "", Step::Quit),
    ];
    let mut menu = Menu::new("What now?", items, Typing::Chooses).hint("enter chooses · esc quits");
    let choice = loop {
        let mut live = Live { rows: vec![Row::default()], caret: None };
        live.append(menu.view(terminal.width(), terminal.size().1));
        terminal.draw(&std::mem::take(&mut settled), &live)?;
        let step = match terminal.input().await {
            None => Some(Step::Quit),
            Some(Event::Key(key)) => match Key::from(key) {
                Plain(Esc) | Ctrl(Char('c' | 'd')) => Some(Step::Quit),
                key => menu.key(key),
            },
            Some(Event::Paste(text)) => menu.typed.paste(&text).ok().and(None),
            Some(_) => None,
        };
        match step {
            None => {}
            Some(Step::Demo) => break Choice::Demo,
            Some(Step::Quit) => break Choice::Quit,
            Some(Step::AskForModel) => {
                let typing = Typing::Answers("provider/model", Box::new(Step::Named));
                menu = Menu::new(LOCAL, Vec::new(), typing).hint("enter starts · esc quits");
            }
            Some(Step::Named(name)) => match name.parse() {
                Ok(model) => break Choice::Model(model),
                Err(error) => settled = wrap(&row(BAD, format!("✗ {error}")), terminal.width()),
            },
        }
    };
    terminal.draw(&[Row::default()], &Live::default()).map(|()| choice)
}

/// If that is what is wrong.
pub(super) fn explanation(cause: &Cause) -> Option<String> {
    let (lack, keys) = match cause {
        Cause::NoKey { provider, variable } => (format!("{provider} needs a key"), variable),
        Cause::NoModel { variables } => ("No API key is set".into(), variables),
        _ => return None,
    };
    Some(format!(
        "# Welcome to Troupe\n\n{lack}. There are three ways to a model:\n\n\
         - **A provider.** Export its key and start again: {keys}.\n\
         - **A local server.** Ollama and llama.cpp need no key.\n\
         - **Any other endpoint**, named in `~/.troupe/config.toml`.\n\n\
         `troupe doctor` checks your set-up, and `troupe models` lists the models."
    ))
}
