//! What the model is told of its surroundings. It follows the shared prefix, as notes.

use std::path::{Path, PathBuf};

use troupe_core::{Autonomy, Note, Timestamp, Topic, text};

use crate::server::Server;
use crate::{Rights, Toolbox, Workspace};

const MAX_INSTRUCTION_CHARS: usize = 64_000;
/// Of one server.
const NAMED_TOOLS: usize = 50;

/// The date, the folder and the run's rights. `is_watched` says that a person reads its answers.
pub fn environment(workspace: &Workspace, now: Timestamp, is_watched: bool) -> Note {
    let time = jiff::Timestamp::from_millisecond(now.0 as i64).unwrap_or_default();
    let auto = workspace.rights.auto();
    let rights = match auto {
        Autonomy::ReadOnly => {
            "you may read, also with commands such as rg and git diff, but change nothing"
        }
        Autonomy::Low => {
            "you may read and change files in the project, but not build or run its code"
        }
        Autonomy::Medium => {
            "you may edit, build, test and commit in the project, but not publish, or write elsewhere than there and $TMPDIR"
        }
        Autonomy::High => "you may change any file and run commands",
    };
    let asks = if workspace.asks { ". For more, make the call, and the user is asked" } else { "" };
    let plans = match (is_watched, auto) {
        (false, _) => String::new(),
        (true, Autonomy::ReadOnly) => format!("\n{}", include_str!("prompt/planning.md").trim()),
        (true, _) => "\nThe user is here; ask only what you cannot find out.".into(),
    };
    let text = format!(
        "Date: {}\nProject: {} ({})\nAutonomy: {auto}; {rights}{asks}{plans}",
        jiff::tz::TimeZone::system().to_datetime(time).date(),
        workspace.root.display(),
        std::env::consts::OS,
    );
    Note::new(Topic::Environment, text)
}

/// Whether `answer` is a plan in the form that a read-only agent is asked for.
pub fn is_plan(answer: &str) -> bool {
    answer.lines().any(|line| {
        let title = line.trim_start_matches('#');
        let first = title.split(|it: char| !it.is_alphanumeric()).find(|it| !it.is_empty());
        title.len() < line.len() && first.is_some_and(|word| word.eq_ignore_ascii_case("plan"))
    })
}

/// The user's AGENTS.md, then those from the repository's root down to the project.
pub fn instructions(workspace: &Workspace) -> Option<Note> {
    let folders = [&*workspace.machine.home].into_iter().chain(folders_down_to(&workspace.root));
    let texts: Vec<_> = folders.filter_map(|folder| instructions_in(folder, workspace)).collect();
    (!texts.is_empty()).then(|| Note::new(Topic::Instructions, texts.join("\n\n")))
}

/// What the AGENTS.md in `folder` says, or else its CLAUDE.md.
pub(crate) fn instructions_in(folder: &Path, workspace: &Workspace) -> Option<String> {
    files_in(folder, &workspace.rights).find_map(|path| {
        let content = match crate::editing::read_whole(&path, "it") {
            Ok(bytes) => text::clip(text::decode(&bytes).trim(), MAX_INSTRUCTION_CHARS),
            Err(error) => format!("(They cannot be read; tell the user. {error})"),
        };
        let name = workspace.relative(&path);
        (!content.is_empty()).then(|| format!("Instructions from {name}:\n\n{content}"))
    })
}

/// The files that a session with `rights` begins with the instructions of. `home` is Troupe's.
pub fn instruction_files(home: &Path, rights: &Rights) -> Vec<PathBuf> {
    let folders = [home].into_iter().chain(folders_down_to(rights.places.project()));
    let has_text = |path: &PathBuf| path.metadata().is_ok_and(|it| it.len() > 0);
    folders.filter_map(|folder| files_in(folder, rights).find(has_text)).collect()
}

fn files_in(folder: &Path, rights: &Rights) -> impl Iterator<Item = PathBuf> {
    let paths = ["AGENTS.md", "CLAUDE.md"].into_iter().map(|name| folder.join(name));
    paths.filter(|path| rights.may_open(path))
}

/// The MCP servers, with the names of their tools as far as those are known. `told` is the last such
/// note, which a server that is only starting again does not outdate.
pub fn servers(toolbox: &Toolbox, workspace: &Workspace, told: Option<&str>) -> Option<Note> {
    let line = |server: &dyn Server| {
        let lead = format!("- {}:", server.name());
        match server.listing() {
            Some(Ok(offer)) => {
                let tools = Vec::from_iter(offer.tools.iter().filter(|it| toolbox.offers(it)));
                let names = tools.iter().take(NAMED_TOOLS).map(|it| text::first_line(&it.name, 64));
                let more =
                    tools.len().checked_sub(NAMED_TOOLS + 1).map(|it| format!("{} more", it + 1));
                format!("{lead} {}", Vec::from_iter(names.chain(more)).join(", "))
            }
            Some(Err(_)) => format!("{lead} (not available)"),
            None => {
                let before = told.unwrap_or_default().lines().find(|it| it.starts_with(&lead));
                before.map_or(format!("{lead} (search to see)"), str::to_owned)
            }
        }
    };
    let lines = Vec::from_iter(toolbox.servers(workspace).map(line));
    let text = format!(
        "MCP servers, and their tools. ToolSearch declares those you need:\n{}",
        lines.join("\n")
    );
    (!lines.is_empty()).then(|| Note::new(Topic::Servers, text))
}

/// What a sub-agent is told of being one.
pub fn role() -> Note {
    Note::new(Topic::Role, include_str!("prompt/sub_agent.md").trim())
}

/// The folders from the repository's root, if there is one, down to `project`.
pub(crate) fn folders_down_to(project: &Path) -> Vec<&Path> {
    let top = repository(project).unwrap_or(project);
    let mut folders = Vec::from_iter(project.ancestors().filter(|it| it.starts_with(top)));
    folders.reverse();
    folders
}

pub(crate) fn repository(project: &Path) -> Option<&Path> {
    project.ancestors().find(|folder| folder.join(".git").exists())
}
