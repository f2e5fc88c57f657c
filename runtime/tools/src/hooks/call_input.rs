//! A call's input as a hook is shown it, and the way back from the input that a hook returns.

use std::path::{Component, PathBuf};

use serde_json::{Map, Value, json};
use troupe_core::config::Hook;
use troupe_core::text;
use troupe_permissions::CLAUDE_AGENT_TYPES;

use super::claude_agent_type;
use super::tool_names::{self, APPLY_PATCH, FileTraits, NOTEBOOK_EDIT, ToolName};
use crate::Workspace;
use crate::agent_type::WORKER;
use crate::patch::{self, Operation};

/// Each tool's fields that Claude Code names otherwise: the tool, our name and theirs.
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
/// Claude Code's fields that mean nothing to our tool.
const IDLE_FIELDS: [(&str, &str); 5] = [
    ("Execute", "description"),
    ("Execute", "dangerouslyDisableSandbox"),
    ("FetchUrl", "prompt"),
    ("Grep", "output_mode"),
    ("Grep", "-n"),
];
const PATH_FIELDS: [(&str, &str); 7] = [
    ("Read", "file_path"),
    ("Create", "file_path"),
    ("Edit", "file_path"),
    ("Glob", "folder"),
    ("Grep", "path"),
    ("LS", "directory_path"),
    ("Execute", "cwd"),
];

/// A call, or one file of a patch, as one hook is told of it.
pub(super) struct CallView {
    pub(super) tool: ToolName,
    pub(super) input: Value,
}

/// Why the input that a hook returned cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum RewriteError {
    #[error("A hook's `updatedInput` is not an object, so the call was not run.")]
    NotAnObject,
    #[error(
        "A hook wants this in place of a part of the patch: {0}. Nothing was changed; make the change that way."
    )]
    PartOfPatch(String),
}

impl Workspace {
    /// What `hook` is told of a call: nothing, one view, or one for each file of a patch.
    pub(super) fn views_for(&self, hook: &Hook, tool: &str, input: &Value) -> Vec<CallView> {
        if tool == APPLY_PATCH
            && let Some(Ok(patches)) = input["input"].as_str().map(patch::parse)
        {
            let views = patches.iter().flat_map(|patch| self.patch_views(hook, input, patch));
            return views.collect();
        }
        let file = FileTraits { is_added: false, is_notebook: is_notebook(&input["file_path"]) };
        let Some(name) = tool_names::name_for(hook, tool, file) else { return Vec::new() };
        let mut shown = input.clone();
        if let Some(fields) = shown.as_object_mut() {
            for (_, key) in PATH_FIELDS.iter().filter(|(owner, _)| *owner == tool) {
                if let Some(Value::String(path)) = fields.get_mut(*key) {
                    *path = self.path_for_hooks(path);
                }
            }
            if name.has_claude_fields {
                add_claude_fields(tool, &name, fields);
            }
        }
        vec![self.view(name, shown)]
    }

    /// A hook hears of each file as it would of an edit, with both an edit's and a write's fields.
    fn patch_views(
        &self,
        hook: &Hook,
        input: &Value,
        patch: &patch::FilePatch<'_>,
    ) -> Vec<CallView> {
        let (old, new) = patch.old_and_new_text();
        let mut files = vec![(patch.path, patch.operation == Operation::Add)];
        if let Operation::Update { move_to: Some(target) } = patch.operation {
            files.push((target, true));
        }
        let view = |(path, is_added): (&str, bool)| {
            let mut fields = input.as_object()?.clone();
            fields.insert("file_path".into(), self.path_for_hooks(path).into());
            let file = FileTraits { is_added, is_notebook: is_notebook(&fields["file_path"]) };
            let name = tool_names::name_for(hook, APPLY_PATCH, file)?;
            if name.name != APPLY_PATCH {
                fields.insert("content".into(), json!(new));
                fields.insert("old_str".into(), json!(old));
                fields.insert("new_str".into(), json!(new));
            }
            if name.has_claude_fields {
                add_claude_fields("Edit", &name, &mut fields);
            }
            if !name.has_troupe_fields {
                fields.shift_remove("input");
            }
            Some(self.view(name, fields.into()))
        };
        files.into_iter().filter_map(view).collect()
    }

    /// The input is masked here, so that a reply can be compared with just what the hook saw.
    fn view(&self, tool: ToolName, mut input: Value) -> CallView {
        self.machine.secrets.mask_json(&mut input);
        CallView { tool, input }
    }

    /// One spelling for a path, however the model wrote it. Only the file system knows where `..` leads.
    fn path_for_hooks(&self, path: &str) -> String {
        let absolute = self.absolute(path);
        let goes_up = absolute.components().any(|part| part == Component::ParentDir);
        let resolved = goes_up.then(|| self.resolve(path).ok()).flatten();
        let tidy = |mut path: PathBuf, part: Component<'_>| {
            match part {
                Component::ParentDir => drop(path.pop()),
                _ => path.push(part),
            }
            path
        };
        let path = resolved.unwrap_or(absolute).components().fold(PathBuf::new(), tidy);
        path.to_string_lossy().into()
    }
}

impl CallView {
    /// The `input` of a call of `tool`, with each field that the hook has changed in `updated`.
    pub(super) fn rewrite(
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
                _ => drop(changes.insert(key.clone(), value.clone())),
            }
        }
        if tool == APPLY_PATCH && changes.keys().any(|key| key != "input") {
            return Err(RewriteError::PartOfPatch(text::clip(&json!(changes).to_string(), 2000)));
        }
        let mut fields = input.as_object().cloned().unwrap_or_default();
        for (key, value) in changes {
            if !IDLE_FIELDS.contains(&(tool, &key)) {
                let (key, value) = self.our_field(tool, key, value);
                fields.insert(key, value);
            }
        }
        Ok(fields.into())
    }

    fn our_field(&self, tool: &str, key: String, value: Value) -> (String, Value) {
        let renamed =
            RENAMED_FIELDS.iter().find(|(owner, _, theirs)| *owner == tool && *theirs == key);
        match (tool, key.as_str()) {
            _ if let Some((_, ours, _)) = renamed => ((*ours).into(), value),
            ("Execute", "timeout") if self.tool.has_claude_fields => {
                (key, value.as_f64().map_or(value, |milliseconds| json!(milliseconds / 1000.0)))
            }
            ("Task", "subagent_type") => {
                let known = CLAUDE_AGENT_TYPES.iter().find(|(theirs, _)| value == *theirs);
                (key, known.map_or(value, |(_, ours)| json!(ours)))
            }
            ("Create" | "Edit", "notebook_path") => ("file_path".into(), value),
            _ => (key, value),
        }
    }
}

fn is_notebook(path: &Value) -> bool {
    path.as_str().is_some_and(|path| path.ends_with(".ipynb"))
}

fn add_claude_fields(tool: &str, name: &ToolName, fields: &mut Map<String, Value>) {
    for (_, ours, theirs) in RENAMED_FIELDS.iter().filter(|(owner, ..)| *owner == tool) {
        let value = if name.has_troupe_fields {
            fields.get(*ours).cloned()
        } else {
            fields.shift_remove(*ours)
        };
        fields.extend(value.map(|value| ((*theirs).into(), value)));
    }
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
            let kind = fields.get("subagent_type").and_then(Value::as_str).unwrap_or(WORKER);
            let prompt = field("prompt");
            let label = json!(text::first_line(prompt.as_str().unwrap_or_default(), 60));
            json!({
                "subagent_type": claude_agent_type(kind).unwrap_or(kind),
                "description": fields.get("description").unwrap_or(&label),
            })
        }
        _ => return,
    };
    if let Value::Object(derived) = derived {
        fields.extend(derived);
    }
}
