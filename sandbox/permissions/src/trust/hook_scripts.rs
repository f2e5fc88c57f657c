//! Finds the scripts that a project's hooks run, and checks that they are unchanged since the user
//! trusted them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use troupe_core::PinnedFiles;
use troupe_core::policy::{Hook, SettingsFormat};

use super::claude_files::PROJECT_FILES;
use super::{digest_file, read_if_file};
use crate::paths::normalize_lexically;
use crate::programs;
use crate::shell::{self, ShellAction, Word};

pub(crate) const TROUPE_HOOKS: &str = ".troupe/hooks";
pub(crate) const CLAUDE_HOOKS: &str = ".claude/hooks";
/// The variables that give a hook the project's folder, or a worktree's copy of it.
pub const PROJECT_VARIABLES: [&str; 3] =
    ["TROUPE_PROJECT_DIR", "CLAUDE_PROJECT_DIR", "FACTORY_PROJECT_DIR"];
/// The variable that gives a project's hook the trusted folder, even in a worktree.
pub const TRUSTED_ROOT_VARIABLE: &str = "TROUPE_TRUSTED_DIR";
/// Other ways in which Claude Code's hooks name the project's folder.
const PROJECT_IDIOMS: [&str; 7] = [
    "${CLAUDE_PROJECT_DIR:-.}",
    "${CLAUDE_PROJECT_DIR:-$PWD}",
    "${CLAUDE_PROJECT_DIR:-$(pwd)}",
    "$(git rev-parse --show-toplevel)",
    "$(pwd)",
    "${PWD}",
    "$PWD",
];
/// The first operand of these programs is a script, and so is any operand with a script's
/// extension.
const SCRIPT_RUNNERS: &str = "sh bash zsh source . python python3 node bun deno tsx ruby perl uv poetry npx env exec timeout";
const SCRIPT_EXTENSIONS: &str = "sh bash py js mjs cjs ts rb pl";

/// Returns the command to run for `hook` in `folder`, which is the project's root or a worktree's
/// copy of it. If the worktree lacks a script or has another version, the command names the trusted
/// script instead. The error is the name of a file that has changed.
pub fn trusted_command(hook: &Hook, pinned: &PinnedFiles, folder: &Path) -> Result<String, String> {
    let check = ScriptCheck { pinned, folder, written_for: hook.written_for };
    if let Some(name) = check.changed_hook_file(&pinned.root) {
        return Err(name);
    }

    let Some(changed) = check.changed_file(&hook.command) else { return Ok(hook.command.clone()) };

    let mut command = format!(" {}", hook.command);
    let mentioned = check.mentioned_hook_files(&hook.command).cloned();
    for name in BTreeSet::from_iter(scripts_run_by(hook, &pinned.root).into_iter().chain(mentioned))
    {
        command = rewrite_to_trusted_root(&command, &name);
    }
    match check.changed_file(&command) {
        None => Ok(command),
        Some(_) => Err(changed),
    }
}

/// The project's own scripts that `hook` runs, as paths relative to `root`.
pub(crate) fn scripts_run_by(hook: &Hook, root: &Path) -> Vec<String> {
    let scripts = scripts(&hook.command, hook.written_for, root, root);
    scripts.into_iter().map(|script| script.name).collect()
}

/// Lists a hooks `folder` three levels deep, as paths relative to `root`.
pub(crate) fn list_hook_files(root: &Path, folder: &str) -> Vec<String> {
    let start = glob::Pattern::escape(&root.join(folder).to_string_lossy());
    let found = ["*", "*/*", "*/*/*"]
        .into_iter()
        .flat_map(|depth| glob::glob(&format!("{start}/{depth}")).into_iter().flatten().flatten());
    let names = found.filter_map(|path| Some(path.strip_prefix(root).ok()?.to_str()?.to_owned()));

    // Python writes its cache there, and hooks for Claude Code often keep their logs there.
    let is_log = |name: &str| {
        name.ends_with(".log")
            || name.ends_with(".jsonl")
            || (name.contains("/logs/") && name.ends_with(".json"))
    };
    let is_output = |name: &str| {
        name.split('/').any(|part| part == "__pycache__")
            || (folder == CLAUDE_HOOKS && is_log(name))
    };
    names.filter(|name| !is_output(name)).collect()
}

struct ScriptCheck<'a> {
    pinned: &'a PinnedFiles,
    folder: &'a Path,
    written_for: SettingsFormat,
}

impl ScriptCheck<'_> {
    /// The first file that `command` would run that differs from its pinned digest.
    fn changed_file(&self, command: &str) -> Option<String> {
        let root = &self.pinned.root;
        let mut scripts = scripts(command, self.written_for, root, self.folder);
        for name in self.mentioned_hook_files(command) {
            let from_root =
                |quote| command.matches(&format!("${TRUSTED_ROOT_VARIABLE}{quote}/{name}")).count();
            let is_trusted_copy = self.folder == root
                || command.matches(name).count() == from_root("") + from_root("\"");
            let path = if is_trusted_copy { root } else { self.folder }.join(name);
            scripts.push(Script { name: name.clone(), path, is_trusted_copy });
        }

        if let Some(script) =
            scripts.iter().find(|script| self.is_changed(&script.name, &script.path))
        {
            return Some(script.name.clone());
        }

        // A script may load other scripts from its own folder or through the project's folder.
        if self.folder != root && scripts.iter().any(Script::may_load_from_worktree) {
            return self.changed_hook_file(self.folder);
        }
        None
    }

    /// The pinned files in the hooks folders that `command` mentions. The command may run them in a
    /// way that the parser cannot follow.
    fn mentioned_hook_files(&self, command: &str) -> impl Iterator<Item = &String> {
        let is_for_hooks =
            |name: &&String| name.starts_with(TROUPE_HOOKS) || name.starts_with(CLAUDE_HOOKS);
        self.pinned.files.keys().filter(is_for_hooks).filter(move |name| command.contains(*name))
    }

    /// The first file in the hooks folders under `root` that was changed, added or removed.
    fn changed_hook_file(&self, root: &Path) -> Option<String> {
        let covers_claude = PROJECT_FILES.iter().any(|name| self.pinned.files.contains_key(*name));
        let folders = [TROUPE_HOOKS].into_iter().chain(covers_claude.then_some(CLAUDE_HOOKS));
        let mut names = folders.flat_map(|folder| {
            let pinned =
                self.pinned.files.keys().filter(move |name| Path::new(name).starts_with(folder));
            list_hook_files(root, folder).into_iter().chain(pinned.cloned())
        });
        names.find(|name| self.is_changed(name, &root.join(name)))
    }

    fn is_changed(&self, name: &str, path: &Path) -> bool {
        !digest_file(path).is_ok_and(|digest| digest.as_ref() == self.pinned.files.get(name))
    }
}

/// Rewrites `command`, which starts with a space, to run the script `name` from the trusted folder.
fn rewrite_to_trusted_root(command: &str, name: &str) -> String {
    let variables =
        PROJECT_VARIABLES.iter().flat_map(|name| [format!("${name}"), format!("${{{name}}}")]);
    let mut command = command.to_owned();
    for start in PROJECT_IDIOMS.map(String::from).into_iter().chain(variables) {
        for quote in ["", "\""] {
            let trusted = format!("${TRUSTED_ROOT_VARIABLE}{quote}/{name}");
            command = command.replace(&format!("{start}{quote}/{name}"), &trusted);
        }
    }
    let trusted = format!(" \"${TRUSTED_ROOT_VARIABLE}\"/{name}");
    command.replace(&format!(" ./{name}"), &trusted).replace(&format!(" {name}"), &trusted)
}

struct Script {
    /// The script's path relative to the project's root.
    name: String,
    /// The file that would be run.
    path: PathBuf,
    /// Whether `path` is in the trusted folder rather than in a worktree.
    is_trusted_copy: bool,
}

impl Script {
    fn may_load_from_worktree(&self) -> bool {
        let Ok(Some(text)) = read_if_file(&self.path) else { return false };
        let names_through_variable = |folder: &&str| {
            text.contains_str(format!("_DIR/{folder}"))
                || text.contains_str(format!("_DIR\"/{folder}"))
                || text.contains_str(format!("_DIR}}/{folder}"))
        };
        !self.is_trusted_copy || [TROUPE_HOOKS, CLAUDE_HOOKS].iter().any(names_through_variable)
    }
}

/// The scripts of the project at `root` that `command` runs from `folder`.
fn scripts(command: &str, written_for: SettingsFormat, root: &Path, folder: &Path) -> Vec<Script> {
    let mut command = command.to_owned();
    if written_for == SettingsFormat::Claude {
        for idiom in PROJECT_IDIOMS {
            command = command.replace(idiom, "${CLAUDE_PROJECT_DIR}");
        }
    }
    let known = |name: &str| match name {
        TRUSTED_ROOT_VARIABLE => root.to_str().map(Into::into),
        _ => folder.to_str().filter(|_| PROJECT_VARIABLES.contains(&name)).map(Into::into),
    };

    let mut current = folder.to_owned();
    let mut scripts = Vec::new();
    for part in shell::parse(&command, &known).unwrap_or_default() {
        let ShellAction::Run(words) = part else { continue };
        let Some((program, args)) = words.split_first() else { continue };
        if program.is("cd") {
            current.extend(literal_operands(args).next());
        }

        for text in script_paths(program, args) {
            let path = current.join(text);
            let normalized = normalize_lexically(&path);
            let in_copy = normalized.strip_prefix(folder).ok().filter(|_| folder != root);
            let name = in_copy.or(normalized.strip_prefix(root).ok()).and_then(Path::to_str);
            let is_trusted_copy = in_copy.is_none();
            scripts.extend(name.map(|name| Script { name: name.into(), path, is_trusted_copy }));
        }
    }
    scripts
}
fn literal_operands(args: &[Word]) -> impl Iterator<Item = &str> {
    args.iter().filter(|arg| !arg.is_flag()).filter_map(Word::literal)
}

/// The words of one command that name scripts which it runs.
fn script_paths<'a>(program: &'a Word, args: &'a [Word]) -> Vec<&'a str> {
    let mut paths = Vec::from_iter(program.literal().filter(|text| text.contains('/')));
    if !programs::name(program).is_some_and(|name| programs::is_listed(SCRIPT_RUNNERS, name)) {
        return paths;
    }

    for (index, text) in literal_operands(args).enumerate() {
        let has_extension = text
            .rsplit_once('.')
            .is_some_and(|(_, extension)| programs::is_listed(SCRIPT_EXTENSIONS, extension));
        if index == 0 || text.starts_with("./") || has_extension {
            paths.push(text);
        }
    }
    paths
}
