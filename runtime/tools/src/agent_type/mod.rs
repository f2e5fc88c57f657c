//! The types of sub-agent: two built in, and one for each Markdown file in an `agents` folder.

mod model;
mod tools;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use troupe_core::{ModelName, Note, Topic, disk, text};

use self::model::ModelChoice;
use crate::{Access, Machine, Toolbox, briefing, front_matter, markdown_files, server};

/// The type that has its parent's prompt and tools.
pub const WORKER: &str = "worker";
/// The type that only reads.
pub const EXPLORER: &str = "explorer";
const KEYS: [&str; 5] = ["name", "description", "model", "tools", "disallowedTools"];
/// The folder that Claude Code keeps its definitions in.
const CLAUDE_FOLDER: &str = ".claude";
const MAX_FILE_BYTES: u64 = 256 * 1024;
const DESCRIPTION_CHARS: usize = 500;

/// What sets a sub-agent apart from its parent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AgentType {
    description: String,
    model: ModelChoice,
    /// The only tools that it may call.
    tools: Option<Vec<String>>,
    /// What is added to its system prompt.
    pub instructions: String,
}

impl AgentType {
    /// Its model under a parent that runs on `parents`. `usable` lists those that may be chosen.
    pub fn model(&self, parents: &ModelName, usable: impl FnOnce() -> Vec<ModelName>) -> ModelName {
        self.model.resolve(parents, usable)
    }

    /// Its tools under a parent that has only `parents`. `None` stands for all.
    pub fn tools(&self, parents: Option<&[String]>) -> Option<Vec<String>> {
        tools::within(self.tools.as_deref(), parents)
    }
}

/// A file that defines no usable type.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}, line {line}: {problem}", path.display())]
pub struct BrokenType {
    path: PathBuf,
    line: usize,
    problem: String,
}

/// Why there is no type to use.
#[derive(Debug, thiserror::Error)]
pub enum NoType {
    /// Its file is wrong.
    #[error("that type of agent cannot be used; tell the user. {0}")]
    Broken(BrokenType),
    /// There is none of that name.
    #[error("there is no type of agent called `{0}`; use one of {1}")]
    Unknown(String, String),
}

/// The types that a user has defined, by name.
#[derive(Debug, Default)]
pub struct AgentTypes(BTreeMap<String, Result<AgentType, BrokenType>>);

impl AgentTypes {
    /// Reads the user's, then those from the repository's root down to `project`; the later wins.
    pub fn load(machine: &Machine, project: &Path, toolbox: &Toolbox) -> Self {
        let mut folders = Vec::from_iter(machine.var("HOME").map(|home| home.join(CLAUDE_FOLDER)));
        folders.push(machine.home.clone());
        for folder in briefing::folders_down_to(project) {
            folders.extend([CLAUDE_FOLDER, ".troupe"].map(|name| folder.join(name)));
        }
        Self::load_from(&folders, toolbox)
    }

    fn load_from(folders: &[PathBuf], toolbox: &Toolbox) -> Self {
        let mut types = BTreeMap::new();
        for folder in folders {
            let is_borrowed = folder.ends_with(CLAUDE_FOLDER);
            let folder = folder.join("agents");
            let mut paths = markdown_files::below(&folder);
            paths.retain(|path| match is_borrowed {
                // Claude Code looks in sub-folders too, and passes over notes that lie among them.
                true => has_front_matter(path),
                false => path.parent() == Some(&folder) && !markdown_files::is_readme(path),
            });
            let mut here = BTreeMap::new();
            for path in paths {
                let mut name =
                    path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
                let read =
                    read(&path, &mut name, is_borrowed, toolbox).and_then(|read| match &*name {
                        WORKER | EXPLORER => {
                            Err((1, format!("`{name}` is built in; choose another name")))
                        }
                        _ if here.contains_key(&name) => {
                            Err((1, format!("another file here is `{name}` too")))
                        }
                        _ => Ok(read),
                    });
                here.insert(
                    name,
                    read.map_err(|(line, problem)| BrokenType { path, line, problem }),
                );
            }
            types.append(&mut here);
        }
        Self(types)
    }

    /// The files that are wrong.
    pub fn broken(&self) -> impl Iterator<Item = &BrokenType> {
        self.0.values().filter_map(|read| read.as_ref().err())
    }

    /// The type called `name`, which is in lower case.
    pub fn get(&self, name: &str, toolbox: &Toolbox) -> Result<AgentType, NoType> {
        match (name, self.0.get(name)) {
            (WORKER, _) => Ok(AgentType::default()),
            (EXPLORER, _) => {
                let instructions = include_str!("../prompt/explorer.md").trim().into();
                let tools = Some(reading_tools(toolbox));
                Ok(AgentType { tools, instructions, ..AgentType::default() })
            }
            (_, Some(read)) => read.clone().map_err(NoType::Broken),
            (_, None) => {
                let names =
                    [WORKER, EXPLORER].into_iter().chain(self.usable().map(|(name, _)| name));
                Err(NoType::Unknown(text::head(name, 100).into(), Vec::from_iter(names).join(", ")))
            }
        }
    }

    /// What the model is told of them. It is a note, so that all projects share a prefix.
    pub fn note(&self) -> Option<Note> {
        let mut list = String::new();
        for (name, kind) in self.usable() {
            let _ =
                write!(list, "\n- {name}: {}", text::head(&kind.description, DESCRIPTION_CHARS));
        }
        let text = format!("More values for Task's subagent_type:{list}");
        (!list.is_empty()).then(|| Note::new(Topic::AgentTypes, text))
    }

    fn usable(&self) -> impl Iterator<Item = (&str, &AgentType)> {
        self.0.iter().filter_map(|(name, read)| Some((name.as_str(), read.as_ref().ok()?)))
    }
}

fn reading_tools(toolbox: &Toolbox) -> Vec<String> {
    let reads = toolbox.names().filter(|name| toolbox.access(name) == Some(Access::Reads));
    reads.chain([server::ALL_THAT_READ]).map(str::to_owned).collect()
}

fn has_front_matter(path: &Path) -> bool {
    let bytes = disk::read_at_most(path, MAX_FILE_BYTES);
    bytes.map_or(true, |bytes| text::decode(&bytes).trim_start().starts_with("---"))
}

/// Sets `name` if the file gives one. A limit that cannot be read makes the whole type unusable, since
/// it must not be lost.
fn read(
    path: &Path,
    name: &mut String,
    is_borrowed: bool,
    toolbox: &Toolbox,
) -> Result<AgentType, (usize, String)> {
    let bytes = disk::read_at_most(path, MAX_FILE_BYTES).map_err(|error| (1, error.to_string()))?;
    let (fields, instructions) = front_matter::split(&text::decode(&bytes))?;
    for key in ["tools", "disallowedTools"] {
        if let Some(line) = fields.iter().find_map(|field| field.line_of_nested(key)) {
            return Err((line, format!("`{key}` is indented, and so would limit nothing")));
        }
    }
    if let Some(given) =
        fields.iter().find(|field| field.key == "name" && !field.words().is_empty())
    {
        *name = given.words().join(" ").to_lowercase();
    }
    let mut kind = AgentType { instructions, ..AgentType::default() };
    let mut disallowed = Vec::new();
    for field in &fields {
        let wrong = |problem: String| (field.line, problem);
        let mut limit_to = |listed: Option<Vec<String>>| {
            kind.tools = tools::within(listed.as_deref(), kind.tools.as_deref());
        };
        match (field.key.as_str(), field.words().as_slice()) {
            ("name", _) => {}
            ("description", _) => kind.description = field.text(),
            ("model", words) => match ModelChoice::parse(words.first().unwrap_or(&"")) {
                Ok(model) => kind.model = model,
                // It names a model of some gateway that Claude Code was pointed at.
                Err(_) if is_borrowed => {}
                Err(error) => return Err(wrong(error.to_string())),
            },
            ("tools" | "allowed-tools" | "allowedtools", _) => {
                limit_to(tools::allowed(field, toolbox).map_err(wrong)?);
            }
            ("disallowedtools" | "disallowed-tools", _) => disallowed.push(field),
            ("permissionmode", ["plan"]) => limit_to(Some(reading_tools(toolbox))),
            ("hooks", _) if field.text().contains("PreToolUse") => {
                return Err(wrong(
                    "its PreToolUse hooks would not run; move them to the settings".into(),
                ));
            }
            (key, _)
                if key.contains("tool")
                    || KEYS.iter().any(|it| strsim::osa_distance(it, key) == 1) =>
            {
                return Err(wrong(format!(
                    "`{key}` is not known; the keys are {}",
                    KEYS.join(", ")
                )));
            }
            // Other programs keep keys of their own in such files.
            _ => {}
        }
    }
    for field in disallowed {
        let remaining = tools::without_disallowed(kind.tools.take(), field, toolbox);
        kind.tools = remaining.map_err(|problem| (field.line, problem))?;
    }
    Ok(kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(source: impl AsRef<[u8]>) -> Result<AgentType, String> {
        let (home, toolbox) = (tempfile::tempdir().unwrap(), Toolbox::default());
        std::fs::create_dir(home.path().join("agents")).unwrap();
        std::fs::write(home.path().join("agents/Critic.md"), source).unwrap();
        AgentTypes::load_from(&[home.path().into()], &toolbox)
            .get("critic", &toolbox)
            .map_err(|it| it.to_string())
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
