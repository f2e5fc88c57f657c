//! Writes a repository's files directly, as gitrepository-layout(5) and git-config(1) describe them.
//! That is much faster than `git init` and a `git config` for each setting.

use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

/// Creates a repository at `git_folder`. `head` is a commit, or `ref: NAME`.
pub(crate) fn write(
    git_folder: &Path,
    head: &str,
    settings: &[(String, String)],
) -> io::Result<()> {
    for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "info"] {
        fs::create_dir_all(git_folder.join(folder))?;
    }
    fs::write(git_folder.join("config"), config_text(settings))?;
    // HEAD comes last, since git treats the folder as a repository once HEAD exists.
    fs::write(git_folder.join("HEAD"), format!("{head}\n"))
}

/// Creates a bare repository, unless it exists.
pub(crate) fn write_bare(git_folder: &Path) -> io::Result<()> {
    if git_folder.join("HEAD").exists() {
        return Ok(());
    }
    let settings = [("core.bare", "true"), ("core.compression", "1")];
    write(
        git_folder,
        "ref: refs/heads/main",
        &settings.map(|(key, value)| (key.into(), value.into())),
    )
}

/// Sets the reference `name` to `value`, which is a commit or `ref: NAME`.
pub(crate) fn write_reference(git_folder: &Path, name: &str, value: &str) -> io::Result<()> {
    let file = git_folder.join(name);
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(file, format!("{value}\n"))
}

fn config_text(settings: &[(String, String)]) -> String {
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let mut text = String::new();
    let mut last_heading = "";
    for (key, value) in settings {
        let Some((heading, name)) = key.rsplit_once('.') else { continue };
        if heading != last_heading {
            let _ = match heading.split_once('.') {
                Some((section, subsection)) => {
                    writeln!(text, "[{section} \"{}\"]", escape(subsection))
                }
                None => writeln!(text, "[{heading}]"),
            };
            last_heading = heading;
        }
        let needs_quotes = value.contains(['#', ';', '\t', '\r']) || value.trim() != value;
        let quote = if needs_quotes { "\"" } else { "" };
        let _ = writeln!(text, "\t{name} = {quote}{}{quote}", escape(value));
    }
    text
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn git_reads_back_each_setting_as_it_was_given() {
        let settings = [
            ("core.bare", "false"),
            ("core.editor", " vim \"-c\" a\\b "),
            ("url.https://a.example/x \"y\\.insteadof", "a;b#c"),
            ("alias.two", "!echo 1\necho\t2"),
            ("alias.two", ""),
        ]
        .map(|(key, value)| (key.to_owned(), value.to_owned()));
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "ref: refs/heads/main", &settings).unwrap();
        let mut git = Command::new("git");
        git.args(["config", "--list", "-z", "--file"]).arg(folder.path().join("config"));
        assert_eq!(troupe_process::list_git_config(&mut git).unwrap(), settings);
    }
}
