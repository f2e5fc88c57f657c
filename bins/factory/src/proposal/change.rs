//! A change to models' prompts and profiles, and how it applies to one model.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};
use troupe_actors::{
    Effort, ModelName, OptionalRule, PromptPreview, PromptSection, ToolMode, text,
};
use wildmatch::WildMatch;

use crate::error::Result;
use crate::execution::RunContext;
use crate::execution::agents::quote_section;
use crate::runs::files::read_text;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Change {
    /// The models that it is for, in which * stands for any text; with none, all
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) models: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) edits: Vec<Edit>,
    #[serde(skip_serializing_if = "Settings::is_empty")]
    pub(crate) profile: Settings,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    /// The passage's name
    pub(crate) passage: String,
    /// Text that it has exactly once; empty to add at its end
    #[serde(default)]
    pub(crate) old: String,
    pub(crate) new: String,
}

/// The keys of a profile that say how a model is used, and not what it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(description = "")]
pub(crate) struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_mode: Option<ToolMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edit_tool: Option<EditTool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disabled_rules: Option<Vec<OptionalRule>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum EditTool {
    Edit,
    ApplyPatch,
}

impl Settings {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The paths and texts of the user's AGENTS.md files. Each is a passage whose name is its path.
#[derive(Clone, Default)]
pub(crate) struct Instructions {
    pub(crate) files: Vec<(PathBuf, String)>,
}

impl Instructions {
    pub(crate) fn read(context: &RunContext<'_>) -> Result<Self> {
        let mut files = Vec::new();
        for path in context.runtime.instruction_files(&context.request.project)? {
            let text = read_text(&path)?;
            files.push((path, text));
        }
        Ok(Self { files })
    }

    /// Quotes the files for an agent's prompt.
    pub(crate) fn to_prompt(&self) -> String {
        self.files
            .iter()
            .map(|(path, text)| quote_section("passage", &path.to_string_lossy(), text))
            .collect()
    }
}

/// A passage before and after a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rewrite {
    pub(crate) passage: String,
    /// The passage's file in Troupe's source, unless the user's config replaces that text.
    pub(crate) source: Option<String>,
    /// The old text and the new text.
    pub(crate) texts: [String; 2],
}

impl Rewrite {
    fn unchanged(passage: &str, source: Option<String>, text: &str) -> Self {
        Self { passage: passage.into(), source, texts: [text.into(), text.into()] }
    }

    pub(crate) fn old_text(&self) -> &str {
        &self.texts[0]
    }

    pub(crate) fn new_text(&self) -> &str {
        &self.texts[1]
    }

    /// Returns the passage's path if it is an AGENTS.md, and `None` if it is built in.
    pub(crate) fn instruction_file(&self) -> Option<&Path> {
        let path = Path::new(&self.passage);
        path.is_absolute().then_some(path)
    }
}

/// A change as it applies to one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ModelChange {
    pub(crate) model: ModelName,
    pub(crate) rewrites: Vec<Rewrite>,
    /// The keys to set in the model's `[models]` table.
    pub(crate) profile: Table,
}

impl ModelChange {
    /// Returns the config that applies each of `changes` to its own model only.
    pub(crate) fn to_config(changes: &[Self]) -> Table {
        let mut models = Table::new();
        for change in changes.iter().filter(|change| !change.profile.is_empty()) {
            models.insert(change.model.to_string(), change.profile.clone().into());
        }
        let mut config = Table::new();
        if !models.is_empty() {
            config.insert("models".into(), models.into());
        }
        config
    }

    /// Returns each rewrite once, however many models it applies to.
    pub(crate) fn unique_rewrites(changes: &[Self]) -> Vec<&Rewrite> {
        let mut unique = Vec::new();
        for rewrite in changes.iter().flat_map(|change| &change.rewrites) {
            if !unique.contains(&rewrite) {
                unique.push(rewrite);
            }
        }
        unique
    }
}

impl Change {
    /// Applies the change to each of the previewed models that it fits. Fails if it fits none.
    pub(crate) fn apply(
        &self,
        previews: &[PromptPreview],
        instructions: &Instructions,
    ) -> Result<Vec<ModelChange>, String> {
        let mut changes = Vec::new();
        let mut first_error = None;
        for preview in previews.iter().filter(|preview| self.targets(&preview.setup.model)) {
            match self.apply_to_model(preview, instructions) {
                Ok(change) => changes.push(change),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        if !changes.is_empty() {
            return Ok(changes);
        }

        Err(first_error.unwrap_or_else(|| {
            let available: Vec<_> =
                previews.iter().map(|preview| preview.setup.model.to_string()).collect();
            format!(
                "it is for {}, and not for {}; name a model with -m",
                self.models.join(" and "),
                available.join(" or ")
            )
        }))
    }

    /// A pattern may match a model's name with or without its provider.
    fn targets(&self, model: &ModelName) -> bool {
        let matches = |pattern: &String| {
            let pattern = WildMatch::new(pattern);
            pattern.matches(&model.to_string()) || pattern.matches(model.model())
        };
        self.models.is_empty() || self.models.iter().any(matches)
    }

    fn apply_to_model(
        &self,
        preview: &PromptPreview,
        instructions: &Instructions,
    ) -> Result<ModelChange, String> {
        let model = preview.setup.model.clone();
        let mut rewrites = Vec::new();
        for PromptSection { key, text, source, .. } in &preview.sections {
            rewrites.push(Rewrite::unchanged(key, source.clone(), text));
        }
        for (path, text) in &instructions.files {
            rewrites.push(Rewrite::unchanged(&path.to_string_lossy(), None, text));
        }

        for edit in &self.edits {
            match rewrites.iter_mut().find(|rewrite| rewrite.passage == edit.passage) {
                Some(rewrite) => rewrite.texts[1] = edit.apply(rewrite.new_text())?,
                None => return Err(unknown_passage(&model, &edit.passage, &rewrites)),
            }
        }
        rewrites.retain(|rewrite| rewrite.old_text() != rewrite.new_text());

        let mut profile = Table::try_from(&self.profile).map_err(|error| error.to_string())?;
        for rewrite in rewrites.iter().filter(|rewrite| rewrite.instruction_file().is_none()) {
            set_profile_key(&mut profile, &rewrite.passage, rewrite.new_text().into());
        }
        if rewrites.is_empty() && profile.is_empty() {
            return Err("it changes nothing".into());
        }
        Ok(ModelChange { model, rewrites, profile })
    }
}

fn unknown_passage(model: &ModelName, passage: &str, known: &[Rewrite]) -> String {
    let names = known.iter().map(|rewrite| rewrite.passage.as_str());
    let by_suffix = names.clone().rfind(|name| name.ends_with(passage));
    let nearest = by_suffix.or_else(|| text::nearest(passage, names));
    let hint = nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
    format!("{model} has no passage `{passage}`{hint}")
}

/// A built-in passage is named after its key in a profile, such as `tool_descriptions.LS`.
fn set_profile_key(profile: &mut Table, passage: &str, value: Value) {
    let Some((table, key)) = passage.split_once('.') else {
        profile.insert(passage.into(), value);
        return;
    };
    if let Some(table) = profile.entry(table).or_insert(Table::new().into()).as_table_mut() {
        table.insert(key.into(), value);
    }
}

impl Edit {
    /// Returns the edited text of the passage.
    fn apply(&self, passage: &str) -> Result<String, String> {
        if self.old.is_empty() {
            let (text, trailing_space) = passage.split_at(passage.trim_end().len());
            let extended = format!("{text}\n\n{}", self.new.trim());
            return Ok(extended.trim_start().to_owned() + trailing_space);
        }

        let old = self.old.replace("\r\n", "\n");
        let times = passage.matches(&old).count();
        if times != 1 {
            let old = text::first_line(&old, 80);
            return Err(format!("`{}` has \"{old}\" {times} times, and not once", self.passage));
        }
        Ok(passage.replace(&old, &self.new))
    }
}
