//! The types of sub-agent: two built in, and one for each Markdown file in an `agents` folder.

mod model;
mod tools;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use troupe_core::{EXPLORER, ModelName, Note, NoteKind, text};
use troupe_journal::disk;

use self::model::ModelChoice;
use crate::folders::folders_down_to;
use crate::markdown::front_matter::{self, Field, LineError};
use crate::tool_patterns::READ_ONLY_MCP_TOOLS;
use crate::{HomeFolders, ToolCatalog, markdown, prompt};

/// The built-in type that has its parent's prompt and tools.
pub const WORKER: &str = "worker";
const KEYS: [&str; 5] = ["name", "description", "model", "tools", "disallowedTools"];
/// The folder that Claude Code keeps its definitions in.
const CLAUDE_FOLDER: &str = ".claude";
const MAX_FILE_BYTES: u64 = 256 * 1024;
const DESCRIPTION_CHARS: usize = 500;

/// The settings in which a sub-agent differs from its parent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AgentType {
    description: String,
    model: ModelChoice,
    /// The only tools that the sub-agent may call. `None` allows all.
    tools: Option<Vec<String>>,
    /// Text that is added to the sub-agent's system prompt.
    pub instructions: String,
}

impl AgentType {
    /// Chooses the sub-agent's model. `usable` lists the models that a short name may stand for.
    pub fn model(
        &self,
        parent_model: &ModelName,
        usable: impl FnOnce() -> Vec<ModelName>,
    ) -> ModelName {
        self.model.resolve(parent_model, usable)
    }

    /// The sub-agent's tools, which never exceed `parent_tools`. `None` stands for all tools.
    pub fn tools(&self, parent_tools: Option<&[String]>) -> Option<Vec<String>> {
        tools::intersect(self.tools.as_deref(), parent_tools)
    }

    /// Narrows the type's tools to `allowed`.
    fn limit_tools(&mut self, allowed: Option<Vec<String>>) {
        self.tools = tools::intersect(allowed.as_deref(), self.tools.as_deref());
    }

    /// Applies one field of a definition file.
    fn apply_field(
        &mut self,
        field: &Field,
        is_claude_file: bool,
        catalog: &dyn ToolCatalog,
    ) -> Result<(), String> {
        match (field.key.as_str(), field.words().as_slice()) {
            ("name", _) => {}
            // Exclusions are applied after all other fields.
            _ if is_disallowed_tools(field) => {}
            ("description", _) => self.description = field.text(),
            ("model", words) => match ModelChoice::parse(words.first().unwrap_or(&"")) {
                Ok(model) => self.model = model,
                // The name may be a model of some gateway that Claude Code was pointed at.
                Err(_) if is_claude_file => {}
                Err(error) => return Err(error.to_string()),
            },
            ("tools" | "allowed-tools" | "allowedtools", _) => {
                self.limit_tools(tools::allowed(field, catalog)?);
            }
            ("permissionmode", ["plan"]) => self.limit_tools(Some(read_only_tools(catalog))),
            ("hooks", _) if field.text().contains("PreToolUse") => {
                return Err("its PreToolUse hooks would not run; move them to the settings".into());
            }
            (key, _) if is_misspelled_key(key) => {
                return Err(format!("`{key}` is not known; the keys are {}", KEYS.join(", ")));
            }
            // Other programs keep keys of their own in these files.
            _ => {}
        }
        Ok(())
    }
}

/// An error in the file that defines an agent type.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}, line {line}: {problem}", path.display())]
pub struct AgentTypeFileError {
    path: PathBuf,
    line: usize,
    problem: String,
}

/// Why an agent type cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum AgentTypeError {
    /// The type's file has an error.
    #[error("that type of agent cannot be used; tell the user. {0}")]
    Broken(AgentTypeFileError),
    /// No type has the requested name. Holds that name and the known names.
    #[error("there is no type of agent called `{0}`; use one of {1}")]
    Unknown(String, String),
}

/// The types that a user has defined, by name.
#[derive(Debug, Default)]
pub struct AgentTypes(BTreeMap<String, Result<AgentType, AgentTypeFileError>>);

impl AgentTypes {
    /// Loads the user's types, then those from the repository's root down to `project`. A later
    /// type replaces an earlier type of the same name.
    pub fn load(homes: &dyn HomeFolders, project: &Path, catalog: &dyn ToolCatalog) -> Self {
        let mut folders = Vec::from_iter(homes.user_home().map(|home| home.join(CLAUDE_FOLDER)));
        folders.push(homes.troupe_home().into());
        for folder in folders_down_to(project) {
            folders.extend([CLAUDE_FOLDER, ".troupe"].map(|name| folder.join(name)));
        }
        Self::load_from(&folders, catalog)
    }

    fn load_from(folders: &[PathBuf], catalog: &dyn ToolCatalog) -> Self {
        let mut types = BTreeMap::new();
        for folder in folders {
            types.append(&mut Self::load_folder(folder, catalog).0);
        }
        Self(types)
    }

    fn load_folder(settings_folder: &Path, catalog: &dyn ToolCatalog) -> Self {
        let is_claude_folder = settings_folder.ends_with(CLAUDE_FOLDER);
        let folder = settings_folder.join("agents");
        let mut paths = markdown::list_files(&folder);
        if is_claude_folder {
            // Claude Code looks in sub-folders too, and skips files without front matter.
            paths.retain(|path| has_front_matter(path));
        } else {
            paths.retain(|path| path.parent() == Some(&folder) && !markdown::is_readme(path));
        }

        let mut types = BTreeMap::new();
        for path in paths {
            let mut name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            let definition = match read_definition(&path, &mut name, is_claude_folder, catalog) {
                Ok(_) if name == WORKER || name == EXPLORER => {
                    Err(LineError::new(1, format!("`{name}` is built in; choose another name")))
                }
                Ok(_) if types.contains_key(&name) => {
                    Err(LineError::new(1, format!("another file here is `{name}` too")))
                }
                definition => definition,
            };
            let locate = |LineError { line, problem }| AgentTypeFileError { path, line, problem };
            types.insert(name, definition.map_err(locate));
        }
        Self(types)
    }

    /// The errors in the files that could not be loaded.
    pub fn errors(&self) -> impl Iterator<Item = &AgentTypeFileError> {
        self.0.values().filter_map(|definition| definition.as_ref().err())
    }

    /// The type called `name`, which is in lower case.
    pub fn get(&self, name: &str, catalog: &dyn ToolCatalog) -> Result<AgentType, AgentTypeError> {
        match (name, self.0.get(name)) {
            (WORKER, _) => Ok(AgentType::default()),
            (EXPLORER, _) => {
                let instructions = prompt::EXPLORER.trim().into();
                let tools = Some(read_only_tools(catalog));
                Ok(AgentType { tools, instructions, ..AgentType::default() })
            }
            (_, Some(definition)) => definition.clone().map_err(AgentTypeError::Broken),
            (_, None) => {
                let names =
                    [WORKER, EXPLORER].into_iter().chain(self.usable().map(|(name, _)| name));
                Err(AgentTypeError::Unknown(
                    text::head(name, 100).into(),
                    Vec::from_iter(names).join(", "),
                ))
            }
        }
    }

    /// Lists the types for the model. The list is a note rather than part of the prompt, so that
    /// all projects share one cached prefix.
    pub fn note(&self) -> Option<Note> {
        let mut list = String::new();
        for (name, agent_type) in self.usable() {
            let _ = write!(
                list,
                "\n- {name}: {}",
                text::head(&agent_type.description, DESCRIPTION_CHARS)
            );
        }
        let text = format!("More values for Task's subagent_type:{list}");
        (!list.is_empty()).then(|| Note::new(NoteKind::AgentTypes, text))
    }

    fn usable(&self) -> impl Iterator<Item = (&str, &AgentType)> {
        self.0
            .iter()
            .filter_map(|(name, definition)| Some((name.as_str(), definition.as_ref().ok()?)))
    }
}

fn read_only_tools(catalog: &dyn ToolCatalog) -> Vec<String> {
    let mut names = catalog.tool_names();
    names.retain(|name| catalog.only_reads(name));
    names.push(READ_ONLY_MCP_TOOLS);
    names.into_iter().map(str::to_owned).collect()
}

fn is_disallowed_tools(field: &Field) -> bool {
    matches!(field.key.as_str(), "disallowedtools" | "disallowed-tools")
}

fn is_misspelled_key(key: &str) -> bool {
    key.contains("tool") || KEYS.iter().any(|known| strsim::osa_distance(known, key) == 1)
}

fn has_front_matter(path: &Path) -> bool {
    let bytes = disk::read_at_most(path, MAX_FILE_BYTES);
    bytes.map_or(true, |bytes| text::decode(&bytes).trim_start().starts_with("---"))
}

/// Reads one definition file, and sets `name` if the file gives one.
///
/// A tool limit that cannot be parsed is an error, because dropping it would grant more tools.
fn read_definition(
    path: &Path,
    name: &mut String,
    is_claude_file: bool,
    catalog: &dyn ToolCatalog,
) -> Result<AgentType, LineError> {
    let bytes =
        disk::read_at_most(path, MAX_FILE_BYTES).map_err(|error| LineError::new(1, error))?;
    let (fields, instructions) = front_matter::split(&text::decode(&bytes))?;
    for key in ["tools", "disallowedTools"] {
        if let Some(line) = fields.iter().find_map(|field| field.line_of_nested(key)) {
            let problem = format!("`{key}` is indented, and so would limit nothing");
            return Err(LineError::new(line, problem));
        }
    }

    let name_field = fields.iter().find(|field| field.key == "name" && !field.words().is_empty());
    if let Some(field) = name_field {
        *name = field.words().join(" ").to_lowercase();
    }

    let mut agent_type = AgentType { instructions, ..AgentType::default() };
    for field in &fields {
        agent_type
            .apply_field(field, is_claude_file, catalog)
            .map_err(|problem| LineError::new(field.line, problem))?;
    }
    for field in fields.iter().filter(|field| is_disallowed_tools(field)) {
        agent_type.tools = tools::without_disallowed(agent_type.tools.take(), field, catalog)
            .map_err(|problem| LineError::new(field.line, problem))?;
    }
    Ok(agent_type)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct FileTools;

    impl ToolCatalog for FileTools {
        fn tool_names(&self) -> Vec<&str> {
            vec!["Read", "Grep", "Create"]
        }

        fn only_reads(&self, name: &str) -> bool {
            !self.writes_files(name)
        }

        fn writes_files(&self, name: &str) -> bool {
            name == "Create"
        }

        fn on_demand_spec(&self, _: &str) -> Option<troupe_core::ToolSpec> {
            None
        }
    }

    fn load(source: impl AsRef<[u8]>) -> Result<AgentType, String> {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join("agents")).unwrap();
        std::fs::write(home.path().join("agents/Critic.md"), source).unwrap();
        let types = AgentTypes::load_from(&[home.path().into()], &FileTools);
        types.get("critic", &FileTools).map_err(|error| error.to_string())
    }

    #[test]
    fn front_matter_is_read_as_people_write_it() {
        let expected = AgentType {
            description: "Use when: a diff is ready".into(),
            model: ModelChoice::Named("ollama/qwen3:8b".parse().unwrap()),
            tools: Some(vec!["Read".into(), "Grep".into()]),
            instructions: "Be harsh.\n---\nVery.".into(),
        };
        for head in [
            "---\ndescription: Use when: a diff is ready\nmodel: ollama/qwen3:8b\ntools: Read, Grep\n---",
            "\u{feff}\n--- \nName: 'critic'\ndescription: \"Use when: a diff is ready\"\ncolor: red\nmodel: ollama/qwen3:8b # cheap\ntools: [\"read\", Grep,]\n---\n",
            "---\n# mine\ndescription: >-\n  Use when:\n  a diff is ready\n\nmodel: 'ollama/qwen3:8b'\ntools:\n- Read\n\t- Grep\n---",
        ] {
            let source = format!("{head}\nBe harsh.\n---\nVery.\n");
            assert_eq!(load(&source).as_ref(), Ok(&expected), "{source}");
            assert_eq!(load(source.replace('\n', "\r\n")).as_ref(), Ok(&expected), "{source}");
        }
    }

    #[test]
    fn a_limit_that_cannot_be_read_is_never_dropped() {
        for (source, problem) in [
            ("tools: Read\nBe harsh.", "line 1: it must begin with front matter"),
            ("---\ntools: Read\n", "line 1: the front matter has no closing"),
            ("---\nname: critic\ntools Read\n---", "line 3: expected `key: value`"),
            ("---\ntool: Read\n---", "line 2: `tool` is not known"),
            ("---\ndisallowedTools: Wrtie\n---", "line 2: there is no tool `Wrtie`"),
            ("---\nname: critic\n tools: Read\n---", "line 3: `tools` is indented"),
            ("---\nhooks:\n  PreToolUse:\n---", "line 2: its PreToolUse hooks would not run"),
            ("---\nmodel: gpt\n---", "line 2: `gpt` is not PROVIDER/MODEL"),
        ] {
            let error = load(source).unwrap_err();
            assert!(error.contains(&format!("Critic.md, {problem}")), "{error}");
        }
    }
}
