//! Tells a change of git's config that could run a program from a harmless change.
//!
//! Git rewrites its config to create a repository, track or delete a branch, and set an author. Git
//! itself parses both versions, so that no difference between parsers can hide a setting.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::ProtectedPaths;

/// The keys that name no program, file or host. `*` stands for a subsection.
const HARMLESS_KEYS: &str = "user.name user.email core.repositoryformatversion core.filemode core.bare \
    core.logallrefupdates core.ignorecase core.symlinks core.precomposeunicode core.autocrlf core.eol \
    core.sparsecheckout core.sparsecheckoutcone index.sparse init.defaultbranch pull.rebase pull.ff gc.auto \
    lfs.repositoryformatversion extensions.objectformat extensions.refstorage extensions.worktreeconfig \
    branch.*.merge branch.*.rebase branch.*.description remote.*.fetch remote.*.tagopt \
    submodule.active submodule.*.active";

/// A key, with its section and name in lower case, and its value.
type Setting = (String, String);

/// Runs `command`, which is `git config --list -z` with any other arguments, and returns each
/// NUL-terminated field as a key and a value.
pub fn list_git_config(command: &mut Command) -> io::Result<Vec<(String, String)>> {
    let output = command.stderr(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let listed = String::from_utf8_lossy(&output.stdout);
    // A key with no value is true.
    let settings = listed
        .split_terminator('\0')
        .map(|field| field.split_once('\n').unwrap_or((field, "true")));
    Ok(settings.map(|(key, value)| (key.into(), value.into())).collect())
}

/// Whether the content `new` may replace `old` in the config `file`.
pub(crate) fn is_harmless_change(
    protected: &ProtectedPaths,
    file: &Path,
    old: &[u8],
    new: &[u8],
) -> io::Result<bool> {
    let mut old = parse(&protected.git, old)?;
    let mut new = parse(&protected.git, new)?;
    // A clone must name its origin, but the user's pushes must not be sent elsewhere.
    let has_remote = old.iter().any(|(key, _)| with_wildcard_subsection(key) == "remote.*.url");
    for settings in [&mut old, &mut new] {
        settings.retain(|setting| {
            !is_harmless(setting, has_remote) && !is_own_checkout(protected, file, setting)
        });
    }
    Ok(old == new)
}

/// Whether `setting`, in a submodule's config `file`, names an unprotected checkout inside a
/// project. Git writes to the checkout that is named there.
fn is_own_checkout(protected: &ProtectedPaths, file: &Path, (key, value): &Setting) -> bool {
    if key != "core.worktree" || !file.iter().any(|name| name == "modules") {
        return false;
    }
    let Ok(checkout) = file.with_file_name("").join(value).canonicalize() else { return false };
    let is_in_project = protected
        .projects
        .iter()
        .any(|project| checkout.starts_with(project) && checkout != *project);
    is_in_project && protected.protection_of(&checkout).is_none()
}

fn parse(git: &Path, content: &[u8]) -> io::Result<Vec<Setting>> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content)?;
    file.rewind()?;
    let mut command = Command::new(git);
    command.args(["config", "--list", "-z", "--no-includes", "--file", "-"]);
    list_git_config(command.env_clear().current_dir("/").stdin(file))
}

fn is_harmless((key, value): &Setting, has_remote: bool) -> bool {
    let key = with_wildcard_subsection(key);
    match key.as_str() {
        "remote.*.url" => !has_remote && !value.contains("::"),
        "submodule.*.url" => !value.contains("::"),
        // The value may be a URL instead of a remote's name.
        "branch.*.remote" => !value.contains([':', '/']),
        _ => is_harmless_git_key(&key),
    }
}

/// Whether a command may give `key` any value in a repository's config.
pub fn is_harmless_git_key(key: &str) -> bool {
    let key = with_wildcard_subsection(key);
    HARMLESS_KEYS.split_whitespace().any(|harmless| harmless.eq_ignore_ascii_case(&key))
}

/// Replaces the subsection of `key`, if it has one, with `*`.
fn with_wildcard_subsection(key: &str) -> String {
    if let Some((section, rest)) = key.split_once('.')
        && let Some((_, name)) = rest.rsplit_once('.')
    {
        return format!("{section}.*.{name}");
    }
    key.into()
}
