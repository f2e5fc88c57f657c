//! A change as patches for a person to apply: to their config, to an AGENTS.md, and to Troupe's source.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use similar::TextDiff;
use toml_edit::{DocumentMut, Item, TableLike};
use troupe_actors::text;

use super::Revision;
use crate::error::{Error, Result};
use crate::runs::{Run, replace};

#[derive(Serialize, Deserialize)]
pub(crate) struct Patch {
    /// What it changes.
    pub(crate) of: String,
    pub(crate) file: PathBuf,
    pub(crate) command: String,
}

pub(crate) fn diff(name: &str, old: &str, new: &str) -> String {
    let (from, to) = (format!("a/{name}"), format!("b/{name}"));
    TextDiff::from_lines(old, new).unified_diff().context_radius(2).header(&from, &to).to_string()
}

impl Patch {
    /// Writes the patches that make `revisions` under `home`. Their files' names begin with `stem`.
    pub(crate) fn for_user(
        run: &Run,
        stem: &str,
        home: &Path,
        revisions: &[Revision],
    ) -> Result<Vec<Self>> {
        let (config, mut patches) = (Revision::config(revisions), Vec::new());
        if !config.is_empty() {
            let path = home.join("config.toml");
            let change =
                |old: &str| with_config(old, &config).map_err(|it| Error::in_file(&path, it));
            patches.push(Self::of_file(run.path(format!("{stem}.patch")), &path, change)?);
        }
        for rewrite in Revision::rewrites(revisions) {
            let Some(path) = rewrite.file() else { continue };
            let file = run.path(format!("{stem}-instructions-{}.patch", patches.len() + 1));
            // It may have been edited during the experiment, and a patch must not undo that.
            let change = |now: &str| Ok(now.replacen(&rewrite.texts[0], &rewrite.texts[1], 1));
            patches.push(Self::of_file(file, path, change)?);
        }
        Ok(patches)
    }

    /// The same for every model and user, if the change is all in built-in text.
    pub(crate) fn for_source(run: &Run, revisions: &[Revision]) -> Result<Option<Self>> {
        let diffs = Revision::rewrites(revisions).into_iter().map(|rewrite| {
            let [old, new] = rewrite.texts.each_ref().map(|it| format!("{it}\n"));
            Some(diff(rewrite.source.as_ref()?, &old, &new))
        });
        let Some(patch) = diffs.collect::<Option<String>>().filter(|it| !it.is_empty()) else {
            return Ok(None);
        };
        let file = run.path("source.patch");
        replace(&file, patch)?;
        Ok(Some(Self {
            of: "a checkout of Troupe".into(),
            command: format!("git apply {}", quote(&file)),
            file,
        }))
    }

    /// The file keeps its byte order mark and its line ends.
    fn of_file(
        file: PathBuf,
        target: &Path,
        change: impl Fn(&str) -> Result<String>,
    ) -> Result<Self> {
        // `patch` does not follow a link.
        let target = target.canonicalize().unwrap_or(target.into());
        let bytes = if target.exists() {
            std::fs::read(&target).map_err(Error::at(&target))?
        } else {
            Vec::new()
        };
        let old = text::decode(&bytes);
        let mut new = change(&old.replace("\r\n", "\n"))?;
        if old.contains("\r\n") {
            new = new.replace('\n', "\r\n");
        }
        let mark = if bytes.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
        let name = target.file_name().unwrap_or_default().to_string_lossy();
        replace(&file, diff(&name, &format!("{mark}{old}"), &format!("{mark}{new}")))?;
        let command = format!("patch {} {}", quote(&target), quote(&file));
        Ok(Self { of: target.display().to_string(), file, command })
    }
}

fn quote(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into()
}

/// `source` with the keys of `config`, and all else as it was.
fn with_config(source: &str, config: &toml::Table) -> Result<String, toml_edit::TomlError> {
    let mut document: DocumentMut = source.parse()?;
    merge(document.as_table_mut(), config);
    Ok(document.to_string())
}

fn merge(base: &mut dyn TableLike, layer: &toml::Table) {
    for (key, value) in layer {
        match value {
            toml::Value::Table(layer) => {
                if !base.contains_key(key) {
                    let mut table = toml_edit::Table::new();
                    table.set_implicit(true);
                    base.insert(key, Item::Table(table));
                }
                base.get_mut(key)
                    .and_then(Item::as_table_like_mut)
                    .into_iter()
                    .for_each(|it| merge(it, layer));
            }
            toml::Value::Integer(number) => drop(base.insert(key, toml_edit::value(*number))),
            text => drop(base.insert(key, toml_edit::value(text.as_str().unwrap_or_default()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_gains_the_change_however_its_tables_are_written() {
        let change =
            "[models.'a/b']\nprompt = \"one\\ntwo\"\noutput_tokens = 9\ntool_descriptions.LS = 'x'";
        let configs = [
            "",
            "# mine\n[models.\"a/b\"]\nprompt = 'old' # why\nwindow = 1\n\n[limits]\nretries = 1",
            "models.'a/b'.window = 1\n",
            "models = { 'a/b' = { window = 1 } }\n",
            "[models]\n'c/d' = { window = 1 }\n",
        ];
        for config in configs {
            let merged = with_config(config, &change.parse().unwrap()).unwrap();
            let profile = &merged.parse::<toml::Table>().unwrap()["models"]["a/b"];
            assert_eq!(profile["prompt"].as_str(), Some("one\ntwo"), "{merged}");
            assert_eq!(profile["tool_descriptions"]["LS"].as_str(), Some("x"), "{merged}");
            assert!(
                ["# mine", "window = 1", "retries"]
                    .iter()
                    .all(|it| merged.contains(it) == config.contains(it))
            );
        }
    }
}
