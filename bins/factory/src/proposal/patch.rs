//! A change as patches for a person to apply: to their config, to an AGENTS.md, and to Troupe's source.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use similar::TextDiff;
use toml_edit::{DocumentMut, Item, TableLike};
use troupe_actors::text;

use super::ModelChange;
use crate::error::{Error, Result};
use crate::runs::Run;
use crate::runs::files::write_atomically;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Serialize, Deserialize)]
pub(crate) struct Patch {
    /// What the patch changes, in words for the user.
    pub(crate) of: String,
    pub(crate) file: PathBuf,
    /// The shell command that applies the patch.
    pub(crate) command: String,
}

pub(crate) fn unified_diff(name: &str, old: &str, new: &str) -> String {
    let diff = TextDiff::from_lines(old, new);
    diff.unified_diff()
        .context_radius(2)
        .header(&format!("a/{name}"), &format!("b/{name}"))
        .to_string()
}

impl Patch {
    /// Writes the patches that apply `changes` to the config in `home` and to AGENTS.md files. The
    /// names of the patch files begin with `stem`.
    pub(crate) fn write_for_user(
        run: &Run,
        stem: &str,
        home: &Path,
        changes: &[ModelChange],
    ) -> Result<Vec<Self>> {
        let mut patches = Vec::new();
        let config = ModelChange::to_config(changes);
        if !config.is_empty() {
            let path = home.join("config.toml");
            let edit =
                |old: &str| with_config(old, &config).map_err(|error| Error::in_file(&path, error));
            patches.push(Self::write_for_file(run.path(format!("{stem}.patch")), &path, edit)?);
        }

        for rewrite in ModelChange::unique_rewrites(changes) {
            let Some(path) = rewrite.instruction_file() else { continue };
            let file = run.path(format!("{stem}-instructions-{}.patch", patches.len() + 1));
            // The user may have edited the file during the experiment, and a patch must not undo that.
            let edit =
                |current: &str| Ok(current.replacen(rewrite.old_text(), rewrite.new_text(), 1));
            patches.push(Self::write_for_file(file, path, edit)?);
        }
        Ok(patches)
    }

    /// Writes a patch for Troupe's source, if `changes` rewrite only built-in text.
    pub(crate) fn write_for_source(run: &Run, changes: &[ModelChange]) -> Result<Option<Self>> {
        let mut patch = String::new();
        for rewrite in ModelChange::unique_rewrites(changes) {
            let Some(source) = &rewrite.source else { return Ok(None) };
            let [old, new] = rewrite.texts.each_ref().map(|text| format!("{text}\n"));
            patch += &unified_diff(source, &old, &new);
        }
        if patch.is_empty() {
            return Ok(None);
        }

        let file = run.path("source.patch");
        write_atomically(&file, patch)?;
        let command = format!("git apply {}", shell_quote(&file));
        Ok(Some(Self { of: "a checkout of Troupe".into(), file, command }))
    }

    /// Writes to `file` the patch that applies `edit` to `target`. The patch keeps the target's byte
    /// order mark and line endings.
    fn write_for_file(
        file: PathBuf,
        target: &Path,
        edit: impl Fn(&str) -> Result<String>,
    ) -> Result<Self> {
        // `patch` does not follow a link.
        let target = target.canonicalize().unwrap_or(target.into());
        let bytes = if target.exists() {
            std::fs::read(&target).map_err(Error::io_at(&target))?
        } else {
            Vec::new()
        };

        let mut old = text::decode(&bytes).to_string();
        let mut new = edit(&old.replace("\r\n", "\n"))?;
        if old.contains("\r\n") {
            new = new.replace('\n', "\r\n");
        }
        if bytes.starts_with(BYTE_ORDER_MARK.as_bytes()) {
            old.insert_str(0, BYTE_ORDER_MARK);
            new.insert_str(0, BYTE_ORDER_MARK);
        }

        let name = target.file_name().unwrap_or_default().to_string_lossy();
        write_atomically(&file, unified_diff(&name, &old, &new))?;
        let command = format!("patch {} {}", shell_quote(&target), shell_quote(&file));
        Ok(Self { of: target.display().to_string(), file, command })
    }
}

fn shell_quote(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into()
}

/// Sets the keys of `config` in the TOML text `source`, keeping its comments and layout.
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
                if let Some(table) = base.get_mut(key).and_then(Item::as_table_like_mut) {
                    merge(table, layer);
                }
            }
            toml::Value::Integer(number) => {
                base.insert(key, toml_edit::value(*number));
            }
            text => {
                base.insert(key, toml_edit::value(text.as_str().unwrap_or_default()));
            }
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
                    .all(|part| merged.contains(part) == config.contains(part))
            );
        }
    }
}
