//! The commands that tell how things stand, and offer what there is to choose.

use troupe_actors::provider::KeyState;
use troupe_actors::{KnownModel, RunningJob, Status, text};
use troupe_daemon::protocol::{McpCheck, ModelsList};

use super::App;
use super::dialog::Action;
use crate::economy;
use crate::progress::style::{short, spending};
use crate::tui::input::{Item, Menu, Typing};
use crate::tui::text::theme::{ACCENT, FAINT, PLAIN, STRONG};
use crate::tui::text::{Row, now, piece, row, span_of};

const KEYS: [(&str, &str); 12] = [
    ("enter", "Send; during a run, steer it"),
    ("tab", "During a run, send when that is over"),
    ("esc", "Interrupt; enter then goes on"),
    ("shift+tab", "Cycle read-only, low, medium, high"),
    ("ctrl+j", "New line; also shift+enter, or \\ enter"),
    ("↑ ↓", "Earlier prompts"),
    ("@", "Name a file; an image is attached"),
    ("ctrl+g", "Edit the prompt in $EDITOR"),
    ("ctrl+o", "Open a call: source, calls, output"),
    ("ctrl+t", "The next open session"),
    ("ctrl+c", "Clear the prompt, interrupt, or quit"),
    ("ctrl+d", "Quit"),
];

impl App<'_> {
    pub(super) fn help(&mut self) {
        let line = |name: &str, words: &str| {
            Row::from_iter([piece(ACCENT, format!("  {name:<10} ")), piece(PLAIN, words)])
        };
        let mut lines = vec![row(STRONG, "Keys")];
        lines.extend(KEYS.map(|(key, words)| line(key, words)));
        lines.extend([Row::default(), row(STRONG, "Commands")]);
        lines.extend(self.commands().iter().map(|(name, words)| line(name, words)));
        self.tab().conversation.show(lines);
    }

    pub(super) fn report_cost(&mut self) {
        self.report(|Status { total, .. }| {
            [format!("Spent: {}", spending(total))]
                .into_iter()
                .chain(economy::cache_line(total))
                .collect()
        });
    }

    pub(super) fn report_context(&mut self) {
        self.report(|Status { context, window, .. }| {
            vec![economy::context_table(context), format!("The window holds {}.", short(*window))]
        });
    }

    fn report(&mut self, lines: fn(&Status) -> Vec<String>) {
        let status = self.tab().session.status();
        self.request(status, move |tab, status| {
            tab.conversation.show(lines(&status).into_iter().map(|it| row(PLAIN, it)).collect());
        });
    }

    pub(super) fn report_servers(&mut self) {
        let check = McpCheck { cwd: Some(self.project.clone()) };
        self.request(self.backend.client.call(check), |tab, reports| {
            let table = anstream::adapter::strip_str(&crate::mcp::table(&reports)).to_string();
            tab.conversation.show(vec![row(PLAIN, table.trim_end())]);
        });
    }

    pub(super) fn choose_model(&mut self, name: &str) {
        if !name.is_empty() {
            return self.act(Action::Model(name.into()));
        }
        let list = ModelsList { cwd: Some(self.project.clone()) };
        self.then(self.backend.client.call(list), |app, models| match models {
            Ok(models) => app.offer_models(models),
            Err(error) => app.tab().conversation.fail(error),
        });
    }

    fn offer_models(&mut self, mut models: Vec<KnownModel>) {
        let current = self.tab().status.model.clone();
        models.retain(KnownModel::is_usable);
        models.sort_by_key(|it| (it.name != current, !matches!(it.key, KeyState::Present(_))));
        let item = |KnownModel { name, window, prices, .. }: KnownModel| {
            let prices = prices.map(|it| format!(" · ${} in, ${} out", it.input, it.output));
            let remark = format!("{}k{}", window / 1000, prices.unwrap_or_default());
            Item::new(name.to_string(), remark, Action::Model(name.to_string()))
        };
        let is_listed = models.first().is_some_and(|it| it.name == current);
        let same = (!is_listed).then(|| Item::new(current.to_string(), "", Action::Nothing));
        let router = Item::new("auto", "the router chooses", Action::Model("auto".into()));
        let items = same.into_iter().chain(models.into_iter().map(item)).chain([router]).collect();
        let title = "Which model? Any provider/model will do.";
        self.menu =
            Some(Menu::new(title, items, Typing::Narrows(|name| Some(Action::Model(name)))));
    }

    pub(super) fn choose_job(&mut self) {
        let status = self.tab().session.status();
        self.then(status, |app, status| {
            let item = |RunningJob { id, label, started, output, .. }: RunningJob| {
                let last = output.lines().rfind(|line| !line.trim().is_empty());
                let last = last.map(|line| format!(" · {}", text::first_line(line, 80)));
                let remark = span_of(now().since(started)) + &last.unwrap_or_default();
                Item::new(format!("{id} {label}"), remark, Action::StopJob(id))
            };
            let items = Vec::from_iter(status.into_iter().flat_map(|it| it.jobs).map(item));
            if items.is_empty() {
                return app.tab().conversation.notice(FAINT, "… no job is running");
            }
            let menu = Menu::new("Running jobs", items, Typing::Narrows(|_| None));
            app.menu = Some(menu.hint("enter stops the job · esc goes back"));
        });
    }
}
