//! The `/commands`.

use troupe_actors::text;

use super::{App, Errand};

type Command = (&'static str, &'static str, fn(&mut App<'_>, &str));

/// Each is given the words after its name.
const COMMANDS: [Command; 13] = [
    ("/new", "Start another session; this one goes on", |app, prompt| app.open_new(prompt)),
    ("/sessions", "Switch to an open or a stored session", |app, id| app.choose_session(id)),
    ("/model", "Choose who answers", |app, name| app.choose_model(name)),
    ("/compact", "Replace the history by a summary", |app, _| {
        let run = app.tab().session.compact();
        app.await_run(app.current, run, None);
    }),
    ("/rewind", "Go back to before a prompt", |app, _| app.choose_prompt()),
    ("/fork", "Go on in a copy of this session", |app, _| app.fork()),
    ("/jobs", "List the background jobs, and stop one", |app, _| app.choose_job()),
    ("/agents", "Watch, steer or stop any agent", |app, _| app.errand = Some(Errand::Agents)),
    ("/cost", "Show what this session has spent", |app, _| app.report_cost()),
    ("/context", "Show what fills the context", |app, _| app.report_context()),
    ("/mcp", "Show how the MCP servers stand", |app, _| app.report_servers()),
    ("/help", "List the keys and commands", |app, _| app.help()),
    ("/quit", "Leave; only the daemon's sessions go on", |app, _| app.errand = Some(Errand::Quit)),
];

/// What users of other agents will type.
const ALIASES: [(&str, &str); 3] =
    [("/exit", "/quit"), ("/clear", "/new"), ("/resume", "/sessions")];

impl App<'_> {
    /// The commands, then the skills, each with what it does.
    pub(super) fn commands(&self) -> Vec<(String, String)> {
        let skills = self.tabs[self.current].session.opened.skills.iter();
        let skills =
            skills.map(|it| (format!("/{}", it.name), text::first_line(&it.description, 80)));
        COMMANDS.iter().map(|it| (it.0.into(), it.1.into())).chain(skills).collect()
    }

    /// Tells whether `line` was meant as a command. A skill or a path is part of a prompt.
    pub(super) fn obey(&mut self, line: &str) -> bool {
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let known = self.commands();
        let is_skill = known[COMMANDS.len()..].iter().any(|it| it.0 == name.to_lowercase());
        let alias = ALIASES.iter().find(|it| it.0 == name && !is_skill);
        if let Some((.., run)) = COMMANDS.iter().find(|it| it.0 == alias.map_or(name, |it| it.1)) {
            run(self, rest.trim());
            return true;
        } else if is_skill
            || name.strip_prefix('/').is_none_or(|word| word.contains(['/', '.', '*']))
        {
            return false;
        }
        let advice = match text::nearest(name, known.iter().map(|it| it.0.as_str())) {
            Some(nearest) => format!("Did you mean {nearest}?"),
            None => "/help lists them; a space before it sends it as a prompt.".into(),
        };
        self.tab().conversation.fail(format_args!("There is no command {name}. {advice}"));
        self.tab().give_back([line.into()]);
        true
    }
}
