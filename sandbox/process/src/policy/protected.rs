//! Protects the files in a project that could make programs run later, outside any sandbox.

use std::path::{Path, PathBuf};

use super::is_within;

/// The settings that Troupe, other agents, editors and hook managers run commands from.
pub(crate) const SETTINGS_FOLDERS: [&str; 18] = [
    ".troupe",
    ".claude",
    ".codex",
    ".cursor",
    ".factory",
    ".gemini",
    ".opencode",
    ".windsurf",
    ".continue",
    ".kiro",
    ".roo",
    ".amazonq",
    ".vscode",
    ".idea",
    ".zed",
    ".devcontainer",
    ".husky",
    ".githooks",
];
pub(crate) const SETTINGS_FILES: [&str; 9] = [
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
    ".aider.conf.yml",
    ".envrc",
    ".exrc",
    ".nvimrc",
    ".nvim.lua",
    ".dir-locals.el",
];
pub(crate) const WORKSPACE_SUFFIX: &str = ".code-workspace";
/// The entries directly inside a settings folder that run nothing. Project templates contain the
/// first, and hooks keep their records in the others.
pub(crate) const HARMLESS_NAMES: [&str; 6] =
    ["extensions.json", "logs", "data", "state", "cache", "plans"];
pub(crate) const HARMLESS_SUFFIXES: [&str; 2] = [".log", ".jsonl"];
/// Packages bring their authors' settings into these folders, where no editor or agent is started.
pub(crate) const DEPENDENCY_FOLDERS: [&str; 9] = [
    "node_modules",
    "site-packages",
    "vendor",
    "target",
    "build",
    "_deps",
    "deps",
    ".yarn",
    ".cache",
];
/// The name under which a checked git config is written, before it is renamed into place.
pub(crate) const GIT_CONFIG_COPY: &str = "config.checked";
/// Git keeps data under these folders, in files that may have any name.
const GIT_DATA_FOLDERS: [&str; 4] = ["refs", "logs", "objects", "lfs"];
/// Each folder below these is the git folder of a submodule or a worktree.
const GIT_CHECKOUT_FOLDERS: [&str; 2] = ["modules", "worktrees"];

/// What a command may not change, even inside a writable folder.
#[derive(Clone, Debug, Default)]
pub struct ProtectedPaths {
    /// The folders in which git's and other programs' settings are protected, at any depth.
    pub projects: Vec<PathBuf>,
    /// The git folders of those projects, wherever they are.
    pub git_folders: Vec<PathBuf>,
    /// Other protected files and folders. They do not protect a project that is inside them.
    pub listed: Vec<PathBuf>,
    /// The git executable, which parses a config that a command wants to install.
    pub git: PathBuf,
}

/// How a path is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// The path cannot be written, and can be created only as an empty folder.
    ReadOnly,
    /// The path can only be a folder that was created in place, since its contents may be
    /// protected.
    FolderOnly,
    /// The path cannot be a link, since what is below it may be protected.
    NoLink,
    /// The path is a git config, which can be replaced by one that differs only in harmless
    /// settings.
    GitConfig,
    /// The path is a worktree's `commondir`, which can point only to the repository that contains
    /// it.
    GitCommonDir,
}

impl ProtectedPaths {
    /// How `path`, whose links are resolved, is protected. `None` if it is not.
    pub fn protection_of(&self, path: &Path) -> Option<Protection> {
        let project = self.project_of(path);
        if self.is_listed(path) {
            return Some(Protection::ReadOnly);
        }
        if self.contains_protected_root(path) {
            return Some(Protection::FolderOnly);
        }
        if let Some(folder) = self.git_folders.iter().find(|folder| is_within(path, folder)) {
            return protection_in_git_folder(&names_below(path, folder));
        }
        // With a `HEAD` at its root, git could take the project itself for a git folder.
        if path.file_name()? == "HEAD" && path.parent() == project {
            return Some(Protection::ReadOnly);
        }
        protection_in_project(&names_below(path, project?))
    }

    /// Whether a protected `path` may be removed. The settings in a subfolder may, since they go
    /// when that folder does. The settings that guard the project itself may not.
    #[cfg(target_os = "linux")]
    pub(crate) fn is_removable(&self, path: &Path) -> bool {
        if self.is_listed(path) || self.contains_protected_root(path) {
            return false;
        }
        if let Some(folder) = self.git_folders.iter().find(|folder| is_within(path, folder)) {
            let names = names_below(path, folder);
            return names.len() > 1 && names[0] == "worktrees";
        }
        let names = self.project_of(path).map(|project| names_below(path, project));
        names.is_some_and(|names| names.len() > 1 && protection_in_project(&names[..1]).is_none())
    }

    /// Whether `path` is one of the projects, git folders or listed paths, or a folder above one.
    pub(crate) fn contains_protected_root(&self, path: &Path) -> bool {
        let mut all = self.projects.iter().chain(&self.git_folders).chain(&self.listed);
        all.any(|inner| is_within(inner, path))
    }

    /// Whether anything at or below `path` may be protected.
    #[cfg(target_os = "linux")]
    pub(crate) fn may_protect(&self, path: &Path) -> bool {
        let mut all = self.projects.iter().chain(&self.git_folders).chain(&self.listed);
        all.any(|place| is_within(place, path) || is_within(path, place))
    }

    /// Also protects the targets of the links among the projects' settings.
    pub fn add_link_targets(&mut self) {
        let in_projects = self.projects.iter().flat_map(|project| {
            let folders = SETTINGS_FOLDERS.iter().map(|name| project.join(name));
            folders.chain(SETTINGS_FILES.iter().map(|name| project.join(name)))
        });
        let in_git = self
            .git_folders
            .iter()
            .flat_map(|folder| [folder.join("hooks"), folder.join("config")]);
        for setting in in_projects.chain(in_git) {
            let Ok(metadata) = setting.symlink_metadata() else { continue };
            let mut links = Vec::new();
            for entry in std::fs::read_dir(&setting).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                    links.push(entry.path());
                }
            }
            if metadata.is_symlink() {
                links.push(setting);
            }
            self.listed.extend(links.iter().filter_map(|link| link.canonicalize().ok()));
        }
    }

    fn is_listed(&self, path: &Path) -> bool {
        let roots =
            self.projects.iter().chain(&self.git_folders).filter(|place| is_within(path, place));
        let innermost = roots.max_by_key(|place| place.as_os_str().len());
        let mut containing = self.listed.iter().filter(|top| is_within(path, top));
        containing.any(|top| innermost.is_none_or(|place| !is_within(place, top)))
    }

    fn project_of(&self, path: &Path) -> Option<&Path> {
        let containing = self.projects.iter().filter(|project| is_within(path, project));
        containing.max_by_key(|project| project.as_os_str().len()).map(PathBuf::as_path)
    }
}

/// The components of `path` below `top`, in lower case, since some file systems ignore case.
fn names_below(path: &Path, top: &Path) -> Vec<String> {
    let names = path.iter().skip(top.iter().count());
    names.map(|name| name.to_string_lossy().to_lowercase()).collect()
}

fn protection_in_project(names: &[String]) -> Option<Protection> {
    let mut is_dependency = false;
    for (index, name) in names.iter().map(String::as_str).enumerate() {
        let rest = &names[index + 1..];
        if name == ".git" {
            return protection_in_git_folder(rest);
        }
        is_dependency |= DEPENDENCY_FOLDERS.contains(&name);
        let is_setting = (SETTINGS_FOLDERS.contains(&name) && !is_harmless(name, rest))
            || SETTINGS_FILES.contains(&name)
            || name.ends_with(WORKSPACE_SUFFIX);
        if is_setting && !is_dependency {
            return Some(Protection::ReadOnly);
        }
    }
    None
}

/// Whether `rest`, inside the settings folder called `folder`, runs nothing. Everything in Troupe's
/// own hooks folder is pinned, so nothing there is harmless.
fn is_harmless(folder: &str, rest: &[String]) -> bool {
    let inside = match rest {
        [hooks, inside @ ..] if hooks == "hooks" && folder != ".troupe" => inside,
        _ => rest,
    };
    match inside {
        [name] if HARMLESS_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) => true,
        [name, ..] if inside.len() < rest.len() => name == "logs",
        [name, ..] => HARMLESS_NAMES.contains(&name.as_str()),
        [] => false,
    }
}

fn protection_in_git_folder(names: &[String]) -> Option<Protection> {
    let Some((last, folders)) = names.split_last() else { return Some(Protection::FolderOnly) };
    let is_checkout = GIT_CHECKOUT_FOLDERS.contains(&names[0].as_str());
    // A submodule may itself be called `objects`, so its name is skipped.
    let mut inner = folders.iter().skip(if is_checkout { 2 } else { 0 });
    if inner.any(|name| GIT_DATA_FOLDERS.contains(&name.as_str())) {
        return None;
    }
    match last.as_str() {
        _ if last.ends_with(".sample") => None,
        _ if names.iter().any(|name| name == "hooks") => Some(Protection::ReadOnly),
        "config" | "config.worktree" => Some(Protection::GitConfig),
        "commondir" if names.len() == 3 && names[0] == "worktrees" => {
            Some(Protection::GitCommonDir)
        }
        "commondir" | GIT_CONFIG_COPY => Some(Protection::ReadOnly),
        _ => is_checkout.then_some(Protection::NoLink),
    }
}

#[cfg(test)]
mod tests {
    use super::Protection::*;
    use super::*;

    #[test]
    fn each_kind_of_setting_is_protected_and_ordinary_files_are_not() {
        let protected = ProtectedPaths {
            projects: vec!["/h/.troupe/worktrees/p".into()],
            git_folders: vec!["/r/.git".into()],
            listed: vec!["/h/.troupe".into(), "/h/.troupe/worktrees/p/tools/hooks".into()],
            git: PathBuf::new(),
        };
        let cases = [
            (
                None,
                "src/config src/hooks/use.ts tools/x .claude/logs/a.json .claude/hooks/a.log .vscode/extensions.json node_modules/a/.vscode/tasks.json \
                    /r/.git/index /r/.git/config.lock /r/.git/refs/heads/hooks/config sub/.git/hooks/a.sample /tmp/a/.git/config",
            ),
            (
                Some(ReadOnly),
                ".mcp.json .claude/hooks/data/a .Claude/settings.json a/.vscode/tasks.json a.code-workspace HEAD tools/hooks/pre-push \
                    /r/.git/hooks/x /r/.git/commondir /r/.git/modules/objects/hooks/x target/a/.git/hooks/x /h/.troupe/config.toml",
            ),
            (Some(FolderOnly), ".git sub/.git tools /r /r/.git"),
            (Some(NoLink), "/r/.git/modules /r/.git/modules/a/b /r/.git/worktrees/w/HEAD"),
            (
                Some(GitConfig),
                "/r/.git/config /r/.git/modules/a/b/config /r/.git/worktrees/w/config.worktree sub/.git/config",
            ),
            (Some(GitCommonDir), "/r/.git/worktrees/w/commondir"),
        ];
        for (expected, paths) in cases {
            for path in paths.split_whitespace() {
                assert_eq!(
                    protected.protection_of(&protected.projects[0].join(path)),
                    expected,
                    "{path}"
                );
            }
        }
    }
}
