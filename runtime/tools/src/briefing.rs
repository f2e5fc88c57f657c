//! What the model is told of its surroundings. It follows the shared prefix, as notes.

use std::path::Path;

use troupe_core::{Autonomy, Baseline, Note, Timestamp, Topic, Worktree, text};

use crate::instructions::InstructionLoader;
pub use crate::instructions::instruction_files;
use crate::server::Server;
use crate::{Toolbox, Workspace, lock};

/// Of one server.
const NAMED_TOOLS: usize = 50;

/// The date, the folder and the run's rights. `is_watched` says that a person reads its answers.
pub fn environment(workspace: &Workspace, now: Timestamp, is_watched: bool) -> Note {
    let time = jiff::Timestamp::from_millisecond(now.0 as i64).unwrap_or_default();
    let auto = workspace.rights.auto();
    let rights = match auto {
        Autonomy::ReadOnly => {
            "you may read, also with commands, which run with no writes and no network"
        }
        Autonomy::Low => {
            "you may read and change files in the project, but not build; other programs run with no writes and no network"
        }
        Autonomy::Medium => {
            "you may edit, build, test and commit in the project, but not publish, or write elsewhere than there and $TMPDIR. A refused connection names the rule that it needs"
        }
        Autonomy::High => "you may change any file and run commands",
    };
    let asks = if workspace.asks { ". For more, make the call, and the user is asked" } else { "" };
    let plans = match (is_watched, auto) {
        (false, _) => String::new(),
        (true, Autonomy::ReadOnly) => format!("\n{}", include_str!("prompt/planning.md").trim()),
        (true, _) => "\nThe user is here; ask only what you cannot find out.".into(),
    };
    let withheld = workspace.rights.describe_withheld_variables(&workspace.machine);
    let withheld = withheld.map(|line| format!("\n{line}")).unwrap_or_default();
    let worktree =
        workspace.worktree_note.as_ref().map(|line| format!("\n{line}")).unwrap_or_default();
    let text = format!(
        "Date: {}\nProject: {} ({}){worktree}\nAutonomy: {auto}; {rights}{asks}{withheld}{plans}",
        jiff::tz::TimeZone::system().to_datetime(time).date(),
        workspace.root.display(),
        std::env::consts::OS,
    );
    Note::new(Topic::Environment, text)
}

/// What an agent should know of its worktree.
pub fn describe_worktree(worktree: &Worktree, baseline: &Baseline) -> String {
    let mut text = format!(
        "This is a worktree of {}, on the branch {}. Work only here; what you leave is committed for you.",
        worktree.main_checkout().display(),
        worktree.branch
    );
    if !baseline.missing_folders.is_empty() {
        let names = baseline.missing_folders.iter().map(|name| text::first_line(name, 100));
        text += &format!(
            " It lacks these folders, which git does not check out: {}",
            text::list(names, usize::MAX)
        );
    }
    text
}

/// Whether `answer` is a plan in the form that a read-only agent is asked for.
pub fn is_plan(answer: &str) -> bool {
    answer.lines().any(|line| {
        let title = line.trim_start_matches('#');
        let first = title.split(|it: char| !it.is_alphanumeric()).find(|it| !it.is_empty());
        title.len() < line.len() && first.is_some_and(|word| word.eq_ignore_ascii_case("plan"))
    })
}

/// The user's instructions, then those from the repository's root down to the project. The rules
/// among them that are for certain files are kept until one of those is touched.
pub fn instructions(workspace: &Workspace) -> Option<Note> {
    let mut loader = InstructionLoader::new(workspace);
    loader.add_users();
    for folder in folders_down_to(&workspace.root) {
        loader.add_folder(folder);
    }
    let text = loader.text();
    lock(&workspace.visits).add_rules(loader.scoped_rules);
    Some(Note::new(Topic::Instructions, text?))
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
