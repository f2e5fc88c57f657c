//! The notes that tell a model about its session. They come after the shared, cached prefix.

pub mod git_status;
mod project;
mod toolchains;

pub use troupe_context::instructions::instruction_files;
use troupe_context::prompt;
use troupe_core::{Autonomy, Note, NoteKind, Timestamp, Worktree, WorktreeBaseline, text};

pub use self::project::project_note;
use crate::commands::environment::describe_withheld;
use crate::mcp::server::{McpToolList, Server};
use crate::toolbox::Toolbox;
use crate::workspace::Workspace;

/// How many of one server's tools are listed by name.
const MAX_LISTED_TOOLS: usize = 50;

/// The note with the date, the project and the run's permissions. `is_watched` says that a person
/// reads the run's answers.
pub fn environment_note(workspace: &Workspace, now: Timestamp, is_watched: bool) -> Note {
    let time = jiff::Timestamp::from_millisecond(now.0 as i64).unwrap_or_default();
    let date = jiff::tz::TimeZone::system().to_datetime(time).date();
    let mut lines = vec![
        format!("Date: {date}"),
        format!("Project: {} ({})", workspace.root.display(), std::env::consts::OS),
    ];
    lines.extend(workspace.worktree_note.clone());

    let autonomy = workspace.permissions.autonomy();
    let approvals = if workspace.asks_for_approval {
        ". For more, make the call, and the user is asked"
    } else {
        ""
    };
    lines.push(format!("Autonomy: {autonomy}; {}{approvals}", describe_autonomy(autonomy)));
    lines.extend(describe_withheld(&workspace.host_env, &workspace.permissions));

    if is_watched {
        lines.push(match autonomy {
            Autonomy::ReadOnly => prompt::PLANNING.trim().into(),
            _ => "The user is here; ask only what you cannot find out.".into(),
        });
    }
    Note::new(NoteKind::Environment, lines.join("\n"))
}

fn describe_autonomy(autonomy: Autonomy) -> &'static str {
    match autonomy {
        Autonomy::ReadOnly => {
            "you may read, also with commands, which run with no writes and no network"
        }
        Autonomy::Low => {
            "you may read and change files in the project, but not build or commit; other programs, \
            such as tests, run with no network and write only in $TMPDIR"
        }
        Autonomy::Medium => {
            "you may edit, build, test and commit in the project, but not publish, or write \
            elsewhere than there and $TMPDIR. A refused connection names the rule that it needs"
        }
        Autonomy::High => "you may change any file and run commands",
    }
}

/// Describes an agent's worktree for the model.
pub fn describe_worktree(worktree: &Worktree, baseline: &WorktreeBaseline) -> String {
    let mut text = format!(
        "This is a worktree of {}, on the branch {}. Work only here; \
         what you leave is committed for you.",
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

/// Whether `answer` has a heading that starts with "Plan", as a read-only agent is asked to write.
pub fn is_plan(answer: &str) -> bool {
    answer.lines().filter(|line| line.starts_with('#')).any(|heading| {
        let mut words = heading.split(|character: char| !character.is_alphanumeric());
        words.find(|word| !word.is_empty()).is_some_and(|word| word.eq_ignore_ascii_case("plan"))
    })
}

/// The note with the instructions of the user and the project. Rules that are limited to some paths
/// are held back until the agent touches a matching file.
pub fn instructions_note(workspace: &Workspace) -> Option<Note> {
    workspace.instructions.load_initial(&workspace.host_env, &workspace.permissions)
}

/// The note that lists the MCP servers and their known tools. A server that is still starting keeps
/// its line from the `previous` note.
pub fn mcp_servers_note(
    toolbox: &Toolbox,
    workspace: &Workspace,
    previous: Option<&str>,
) -> Option<Note> {
    let describe = |server| describe_server(server, toolbox, previous.unwrap_or_default());
    let lines = Vec::from_iter(toolbox.mcp_servers(workspace).map(describe));
    if lines.is_empty() {
        return None;
    }

    let heading = "MCP servers, and their tools. ToolSearch declares those you need:";
    Some(Note::new(NoteKind::Servers, format!("{heading}\n{}", lines.join("\n"))))
}

fn describe_server(server: &dyn Server, toolbox: &Toolbox, previous: &str) -> String {
    let prefix = format!("- {}:", server.name());
    match server.listing() {
        Some(Ok(tool_list)) => format!("{prefix} {}", list_tools(&tool_list, toolbox)),
        Some(Err(_)) => format!("{prefix} (not available)"),
        None => match previous.lines().find(|line| line.starts_with(&prefix)) {
            Some(line) => line.to_owned(),
            None => format!("{prefix} (search to see)"),
        },
    }
}

fn list_tools(tool_list: &McpToolList, toolbox: &Toolbox) -> String {
    let offered = tool_list.tools.iter().filter(|tool| toolbox.offers_mcp_tool(tool));
    let mut names = Vec::from_iter(offered.map(|tool| text::first_line(&tool.name, 64)));
    if names.len() > MAX_LISTED_TOOLS {
        let more = names.split_off(MAX_LISTED_TOOLS).len();
        names.push(format!("{more} more"));
    }
    names.join(", ")
}

/// The first of `items` that fit in `bytes`, with a separator of two bytes after each.
fn take_while_fitting(items: &[String], bytes: usize) -> &[String] {
    let mut used = 0;
    let fits = |item: &&String| {
        used += item.len() + 2;
        used <= bytes
    };
    &items[..items.iter().take_while(fits).count()]
}
