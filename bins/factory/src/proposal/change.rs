//! A change to what models are told, and what it comes to for one model.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};
use troupe_actors::{Effort, ModelName, Passage, ToolMode, Wording, text};
use wildmatch::WildMatch;

use crate::agents::quoted;
use crate::error::Result;
use crate::runs::read_text;
use crate::work::Work;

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

/// The user's AGENTS.md files. Each is a passage whose name is its path.
#[derive(Clone, Default)]
pub(crate) struct Instructions(pub(crate) Vec<(PathBuf, String)>);

impl Instructions {
    pub(crate) fn read(work: &Work<'_>) -> Result<Self> {
        let files = work.runtime.instruction_files(&work.order.project)?.into_iter();
        files.map(|path| read_text(&path).map(|text| (path, text))).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn shown(&self) -> String {
        self.0.iter().map(|(path, text)| quoted("passage", &path.to_string_lossy(), text)).collect()
    }
}

/// A passage before and after.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rewrite {
    pub(crate) passage: String,
    /// Its file in Troupe's source, if it is that still.
    pub(crate) source: Option<String>,
    pub(crate) texts: [String; 2],
}

impl Rewrite {
    /// The AGENTS.md that it is, if it is one.
    pub(crate) fn file(&self) -> Option<&Path> {
        Some(Path::new(&self.passage)).filter(|it| it.is_absolute())
    }
}

/// What a change comes to for one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub(crate) model: ModelName,
    pub(crate) rewrites: Vec<Rewrite>,
    /// What its `[models]` table must have.
    pub(crate) profile: Table,
}

impl Change {
    /// What it comes to for each of the models that it applies to. With none, why not.
    pub(crate) fn revisions(
        &self,
        wordings: &[Wording],
        instructions: &Instructions,
    ) -> Result<Vec<Revision>, String> {
        let is_for = |model: &ModelName| {
            let names = [model.to_string(), model.model().into()];
            let fits =
                |pattern: &String| names.iter().any(|it| WildMatch::new(pattern).matches(it));
            self.models.is_empty() || self.models.iter().any(fits)
        };
        let at_hand = Vec::from_iter(wordings.iter().map(|it| it.setup.model.to_string()));
        let wordings = wordings.iter().filter(|it| is_for(&it.setup.model));
        let revisions = Vec::from_iter(wordings.map(|it| self.revise(it, instructions)));
        match revisions.iter().any(Result::is_ok) {
            true => Ok(revisions.into_iter().flatten().collect()),
            false => Err(revisions.into_iter().find_map(Result::err).unwrap_or_else(|| {
                format!(
                    "it is for {}, and not for {}; name a model with -m",
                    self.models.join(" and "),
                    at_hand.join(" or ")
                )
            })),
        }
    }

    fn revise(&self, wording: &Wording, instructions: &Instructions) -> Result<Revision, String> {
        let built_in = wording
            .passages
            .iter()
            .map(|Passage { key, text, source, .. }| (key.clone(), source, text));
        let users =
            instructions.0.iter().map(|(path, text)| (path.to_string_lossy().into(), &None, text));
        let mut rewrites = Vec::from_iter(built_in.chain(users).map(|(passage, source, text)| {
            Rewrite { passage, source: source.clone(), texts: [text.clone(), text.clone()] }
        }));
        for edit in &self.edits {
            let Some(index) = rewrites.iter().position(|it| it.passage == edit.passage) else {
                let names = rewrites.iter().map(|it| &*it.passage);
                let meant = names.clone().rfind(|it| it.ends_with(&edit.passage));
                let meant = meant.or_else(|| text::nearest(&edit.passage, names));
                let hint = meant.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
                return Err(format!(
                    "{} is told no passage `{}`{hint}",
                    wording.setup.model, edit.passage
                ));
            };
            edit.apply(&mut rewrites[index].texts[1])?;
        }
        rewrites.retain(|it| it.texts[0] != it.texts[1]);
        let mut profile = Table::try_from(&self.profile).map_err(|it| it.to_string())?;
        for Rewrite { passage, texts: [_, new], .. } in
            rewrites.iter().filter(|it| it.file().is_none())
        {
            let (table, key) = match passage.split_once('.') {
                Some((table, key)) => {
                    (profile.entry(table).or_insert(Table::new().into()).as_table_mut(), key)
                }
                None => (Some(&mut profile), &**passage),
            };
            table.map(|it| it.insert(key.into(), Value::from(&**new)));
        }
        match rewrites.is_empty() && profile.is_empty() {
            true => Err("it changes nothing".into()),
            false => Ok(Revision { model: wording.setup.model.clone(), rewrites, profile }),
        }
    }
}

impl Edit {
    fn apply(&self, passage: &mut String) -> Result<(), String> {
        let old = self.old.replace("\r\n", "\n");
        *passage = match passage.matches(&old).count() {
            _ if old.is_empty() => {
                let (text, end) = passage.split_at(passage.trim_end().len());
                format!("{text}\n\n{}", self.new.trim()).trim_start().to_owned() + end
            }
            1 => passage.replace(&old, &self.new),
            times => {
                let old = text::first_line(&old, 80);
                return Err(format!(
                    "`{}` has \"{old}\" {times} times, and not once",
                    self.passage
                ));
            }
        };
        Ok(())
    }
}

impl Revision {
    /// The config that makes `revisions`, each for its own model alone.
    pub(crate) fn config(revisions: &[Self]) -> Table {
        let changed = revisions.iter().filter(|it| !it.profile.is_empty());
        let models =
            Table::from_iter(changed.map(|it| (it.model.to_string(), it.profile.clone().into())));
        Table::from_iter((!models.is_empty()).then(|| ("models".into(), models.into())))
    }

    /// Each rewrite once, however many models it is for.
    pub(crate) fn rewrites(revisions: &[Self]) -> Vec<&Rewrite> {
        let mut all = Vec::new();
        for rewrite in revisions.iter().flat_map(|it| &it.rewrites) {
            all.extend((!all.contains(&rewrite)).then_some(rewrite));
        }
        all
    }
}
