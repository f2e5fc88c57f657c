//! Translates a call's input into a hook's vocabulary, and a hook's `updatedInput` back.

use std::path::{Component, PathBuf};

use serde_json::{Map, Value, json};
use troupe_context::agent_type::WORKER;
use troupe_core::policy::Hook;
use troupe_core::text;
use troupe_permissions::{CLAUDE_AGENT_TYPES, real_path};

use crate::tool_names::{
    self, APPLY_PATCH, FileTraits, NOTEBOOK_EDIT, ToolName, claude_agent_type,
};
use crate::{HookHost, PatchFile};

/// The fields that Claude Code names differently: the tool, Troupe's name and Claude Code's.
const RENAMED_FIELDS: [(&str, &str, &str); 12] = [
    ("Execute", "background", "run_in_background"),
    ("Edit", "old_str", "old_string"),
    ("Edit", "new_str", "new_string"),
    ("Edit", "change_all", "replace_all"),
    ("Glob", "patterns", "pattern"),
    ("Glob", "folder", "path"),
    ("Grep", "case_insensitive", "-i"),
    ("Grep", "context", "-C"),
    ("Grep", "limit", "head_limit"),
    ("LS", "directory_path", "path"),
    ("Task", "background", "run_in_background"),
    ("Skill", "name", "skill"),
];
/// The fields of Claude Code's tools that Troupe's tools ignore.
const IGNORED_FIELDS: [(&str, &str); 5] = [
    ("Execute", "description"),
    ("Execute", "dangerouslyDisableSandbox"),
    ("FetchUrl", "prompt"),
    ("Grep", "output_mode"),
    ("Grep", "-n"),
];
/// The fields that hold a path, which a hook gets as an absolute path.
const PATH_FIELDS: [(&str, &str); 7] = [
    ("Read", "file_path"),
    ("Create", "file_path"),
    ("Edit", "file_path"),
    ("Glob", "folder"),
    ("Grep", "path"),
    ("LS", "directory_path"),
    ("Execute", "cwd"),
];

/// A call, or one file of a patch, as one hook sees it.
pub(crate) struct CallView {
    pub(crate) tool: ToolName,
    pub(crate) input: Value,
}

/// Why the input that a hook returned cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RewriteError {
    #[error("A hook's `updatedInput` is not an object, so the call was not run.")]
    NotAnObject,
    #[error(
        "A hook wants this in place of a part of the patch: {0}. Nothing was changed; make the change that way."
    )]
    PartOfPatch(String),
}

impl CallView {
    /// The view of an ordinary call, or `None` if the hook's matcher does not match the tool.
    pub(crate) fn for_call(
        host: &dyn HookHost,
        hook: &Hook,
        tool: &str,
        input: &Value,
    ) -> Option<Self> {
        let traits = FileTraits { is_added: false, is_notebook: is_notebook(&input["file_path"]) };
        let name = tool_names::name_for(hook, tool, traits)?;

        let mut input = input.clone();
        if let Some(fields) = input.as_object_mut() {
            for (_, key) in PATH_FIELDS.iter().filter(|(owner, _)| *owner == tool) {
                if let Some(Value::String(path)) = fields.get_mut(*key) {
                    *path = normalize_path(host, path);
                }
            }
            if name.has_claude_fields {
                add_claude_fields(tool, &name, fields);
            }
        }
        Some(Self::masked(host, name, input))
    }

    /// The view of one file of a patch. The view has the fields of both an edit and a write, so
    /// that a hook written for either tool works.
    pub(crate) fn for_patch_file(
        host: &dyn HookHost,
        hook: &Hook,
        input: &Value,
        file: &PatchFile,
    ) -> Option<Self> {
        let mut fields = input.as_object()?.clone();
        fields.insert("file_path".into(), normalize_path(host, &file.path).into());
        let traits =
            FileTraits { is_added: file.is_added, is_notebook: is_notebook(&fields["file_path"]) };
        let name = tool_names::name_for(hook, APPLY_PATCH, traits)?;

        if name.name != APPLY_PATCH {
            fields.insert("content".into(), json!(file.new_text));
            fields.insert("old_str".into(), json!(file.old_text));
            fields.insert("new_str".into(), json!(file.new_text));
        }
        if name.has_claude_fields {
            add_claude_fields("Edit", &name, &mut fields);
        }
        if !name.has_troupe_fields {
            fields.shift_remove("input");
        }
        Some(Self::masked(host, name, fields.into()))
    }

    /// Masks the input here, so that a reply can be compared with exactly what the hook saw.
    fn masked(host: &dyn HookHost, tool: ToolName, mut input: Value) -> Self {
        host.session().secrets.mask_json(&mut input);
        Self { tool, input }
    }
    /// Applies to `input` only the fields that the hook changed in `updated`.
    pub(crate) fn rewrite(
        &self,
        tool: &str,
        input: &Value,
        updated: &Value,
    ) -> Result<Value, RewriteError> {
        let updated = updated.as_object().ok_or(RewriteError::NotAnObject)?;
        let mut changes = Map::new();
        for (key, value) in
            updated.iter().filter(|(key, value)| self.input[key.as_str()] != **value)
        {
            match (key.as_str(), value.as_array().map(Vec::as_slice)) {
                ("edits", Some([Value::Object(edit)])) if self.tool.name == "MultiEdit" => {
                    changes.extend(edit.clone());
                }
                _ => {
                    changes.insert(key.clone(), value.clone());
                }
            }
        }

        if tool == APPLY_PATCH && changes.keys().any(|key| key != "input") {
            return Err(RewriteError::PartOfPatch(text::clip(&json!(changes).to_string(), 2000)));
        }

        let mut fields = input.as_object().cloned().unwrap_or_default();
        for (key, value) in changes {
            if !IGNORED_FIELDS.contains(&(tool, &key)) {
                let (key, value) = self.to_troupe_field(tool, key, value);
                fields.insert(key, value);
            }
        }
        Ok(fields.into())
    }

    /// Translates a field that a hook returned into Troupe's name and unit.
    fn to_troupe_field(&self, tool: &str, key: String, value: Value) -> (String, Value) {
        let renamed = RENAMED_FIELDS
            .iter()
            .find(|(owner, _, claude_name)| *owner == tool && *claude_name == key);
        match (tool, key.as_str()) {
            _ if let Some((_, troupe_name, _)) = renamed => ((*troupe_name).into(), value),
            ("Execute", "timeout") if self.tool.has_claude_fields => {
                (key, value.as_f64().map_or(value, |milliseconds| json!(milliseconds / 1000.0)))
            }
            ("Task", "subagent_type") => {
                let known =
                    CLAUDE_AGENT_TYPES.iter().find(|(claude_name, _)| value == *claude_name);
                (key, known.map_or(value, |(_, troupe_name)| json!(troupe_name)))
            }
            ("Create" | "Edit", "notebook_path") => ("file_path".into(), value),
            _ => (key, value),
        }
    }
}

/// Gives a path one spelling, however the model wrote it.
fn normalize_path(host: &dyn HookHost, path: &str) -> String {
    let mut absolute = host.absolute_path(path);
    // Only the file system knows where `..` leads, because of links.
    if absolute.components().any(|part| part == Component::ParentDir)
        && let Ok(real) = real_path(&absolute)
    {
        absolute = real;
    }

    let mut normalized = PathBuf::new();
    for part in absolute.components() {
        if part == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(part);
        }
    }
    normalized.to_string_lossy().into()
}

fn is_notebook(path: &Value) -> bool {
    path.as_str().is_some_and(|path| path.ends_with(".ipynb"))
}

fn add_claude_fields(tool: &str, name: &ToolName, fields: &mut Map<String, Value>) {
    for (_, troupe_name, claude_name) in RENAMED_FIELDS.iter().filter(|(owner, ..)| *owner == tool)
    {
        let value = if name.has_troupe_fields {
            fields.get(*troupe_name).cloned()
        } else {
            fields.shift_remove(*troupe_name)
        };
        fields.extend(value.map(|value| ((*claude_name).into(), value)));
    }
    add_derived_fields(name, fields);
}

/// Adds the fields of Claude Code's tool that have to be computed rather than renamed.
fn add_derived_fields(name: &ToolName, fields: &mut Map<String, Value>) {
    let field = |key: &str| fields.get(key).cloned().unwrap_or_default();
    let derived = match name.name.as_str() {
        "Bash" => match field("timeout").as_f64() {
            Some(seconds) => json!({"timeout": (seconds * 1000.0) as u64}),
            None => return,
        },
        "Glob" => match field("pattern").as_array().map(Vec::as_slice) {
            Some([pattern]) => json!({"pattern": pattern}),
            Some(patterns) => {
                let patterns = Vec::from_iter(patterns.iter().filter_map(Value::as_str));
                json!({"pattern": format!("{{{}}}", patterns.join(","))})
            }
            None => return,
        },
        "MultiEdit" => {
            json!({"edits": [{"old_string": field("old_string"), "new_string": field("new_string")}]})
        }
        NOTEBOOK_EDIT => {
            let source = fields.get("content").or(fields.get("new_string"));
            json!({"notebook_path": field("file_path"), "new_source": source})
        }
        "WebFetch" => json!({"prompt": ""}),
        "AskUserQuestion" => {
            let labels = field("options").as_array().cloned().unwrap_or_default();
            let options = Vec::from_iter(labels.iter().map(|label| json!({"label": label})));
            json!({"questions": [{"question": field("question"), "options": options}]})
        }
        "Agent" | "Task" if name.name == "Agent" || !name.has_troupe_fields => {
            let agent_type = fields.get("subagent_type").and_then(Value::as_str).unwrap_or(WORKER);
            let prompt = field("prompt");
            let label = json!(text::first_line(prompt.as_str().unwrap_or_default(), 60));
            json!({
                "subagent_type": claude_agent_type(agent_type).unwrap_or(agent_type),
                "description": fields.get("description").unwrap_or(&label),
            })
        }
        _ => return,
    };
    if let Value::Object(derived) = derived {
        fields.extend(derived);
    }
}
