//! Skills: folders with a `SKILL.md`, in the Agent Skills format. A file in `.claude/commands` is a
//! skill too, but only the user can invoke it.

mod arguments;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use troupe_core::{Note, NoteKind, ToolSpec, text};
use troupe_journal::disk;

use self::arguments::Placeholders;
use crate::folders::folders_down_to;
use crate::markdown::front_matter::{self, Field, LineError};
use crate::{HomeFolders, ProjectFiles, ToolCatalog, markdown};

/// The name of the tool that loads a skill.
pub const SKILL: &str = "Skill";
/// The folders that may hold a `skills` folder, in rising precedence.
const USER_FOLDERS: [&str; 2] = [".claude", ".agents"];
const PROJECT_FOLDERS: [&str; 3] = [".claude", ".agents", ".troupe"];
const MAX_FILE_BYTES: u64 = 256 * 1024;
/// The limits of the Agent Skills format.
const NAME_CHARS: usize = 64;
const DESCRIPTION_CHARS: usize = 1024;
/// The limit on all descriptions together.
const LIST_CHARS: usize = 16_000;
const LISTED_FILES: usize = 30;

/// The skills of one project, by name.
#[derive(Debug, Default)]
pub struct Skills {
    known: BTreeMap<String, Skill>,
    errors: Vec<String>,
}

/// Instructions for one kind of task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skill {
    /// The skill's name, in lower case.
    pub name: String,
    /// When to use the skill.
    pub description: String,
    /// The skill's `SKILL.md`, or a command's file.
    pub path: PathBuf,
    format: FileFormat,
    /// If false, only the user can invoke the skill.
    is_for_models: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum FileFormat {
    /// A skill has a folder of its own, and front matter.
    Skill,
    /// A command is named by its path, and needs no front matter.
    Command,
}

/// The parsed file of a skill or a command.
struct SkillFile {
    name: String,
    description: String,
    is_for_models: bool,
    placeholders: Placeholders,
    body: String,
}

impl Skills {
    /// Loads the user's skills, then those from the repository's root down to the project. A later
    /// skill replaces an earlier skill of the same name.
    pub fn load(homes: &dyn HomeFolders, files: &dyn ProjectFiles) -> Self {
        let mut settings_folders = Vec::new();
        if let Some(home) = homes.user_home() {
            settings_folders.extend(USER_FOLDERS.map(|name| home.join(name)));
        }
        settings_folders.push(homes.troupe_home().into());
        for folder in folders_down_to(files.project()) {
            settings_folders.extend(PROJECT_FOLDERS.map(|name| folder.join(name)));
        }

        let mut skills = Self::default();
        skills.load_commands(homes, files);
        for folder in settings_folders {
            skills.load_skills(&folder.join("skills"), files);
        }
        skills.errors.dedup();
        skills
    }

    fn load_skills(&mut self, folder: &Path, files: &dyn ProjectFiles) {
        let Ok(entries) = std::fs::read_dir(folder) else { return };
        let mut paths = Vec::new();
        for entry in entries.flatten() {
            let candidates = ["SKILL.md", "skill.md"].map(|name| entry.path().join(name));
            paths.extend(candidates.into_iter().find(|path| files.may_open(path)));
        }

        paths.sort();
        for path in paths {
            self.add(path, FileFormat::Skill, None);
        }
    }

    fn load_commands(&mut self, homes: &dyn HomeFolders, files: &dyn ProjectFiles) {
        if let Some(home) = homes.user_home() {
            self.load_commands_in(home, Path::new("/"), files);
        }
        // A link in a repository must not bring in a file from outside the repository.
        let folders = folders_down_to(files.project());
        for folder in &folders {
            self.load_commands_in(folder, folders[0], files);
        }

        // A command in a sub-folder also gets its bare file name, if that name is free.
        for command in Vec::from_iter(self.known.values().cloned()) {
            if let Some((_, name)) = command.name.rsplit_once(':') {
                let name = name.to_owned();
                self.known.entry(name.clone()).or_insert(Skill { name, ..command });
            }
        }
    }

    /// Loads the files in the `.claude/commands` of `base` whose real paths lie inside `boundary`.
    fn load_commands_in(&mut self, base: &Path, boundary: &Path, files: &dyn ProjectFiles) {
        let folder = base.join(".claude/commands");
        for path in markdown::list_files(&folder) {
            let is_inside = path.canonicalize().is_ok_and(|real| real.starts_with(boundary));
            if is_inside && files.may_open(&path) && !markdown::is_readme(&path) {
                let relative = path.strip_prefix(&folder).unwrap_or(&path).with_extension("");
                let name = relative.to_string_lossy().replace('/', ":").replace(' ', "-");
                self.add(path, FileFormat::Command, Some(name.to_lowercase()));
            }
        }
    }

    /// Adds the skill at `path`. `name` overrides the name that the file gives.
    fn add(&mut self, path: PathBuf, format: FileFormat, name: Option<String>) {
        match SkillFile::read(&path, format) {
            Ok(SkillFile { name: own_name, description, is_for_models, .. }) => {
                let name = name.unwrap_or(own_name);
                let skill = Skill { name: name.clone(), description, path, format, is_for_models };
                self.known.insert(name, skill);
            }
            Err(problem) => self.errors.push(format!("a skill is left out: {problem}")),
        }
    }

    /// The skills that the user can invoke.
    pub fn all(&self) -> impl Iterator<Item = &Skill> {
        self.known.values()
    }

    fn usable(&self) -> impl Iterator<Item = &Skill> {
        self.all().filter(|skill| skill.is_for_models)
    }

    /// A message for each file that could not be loaded.
    pub fn errors(&self) -> &[String] {
        &self.errors
    }

    /// Lists the skills for the model, and returns the tool that loads them. Returns `None` if the
    /// model has no skills, or `catalog` lacks that tool.
    pub fn note(&self, catalog: &dyn ToolCatalog) -> Option<(Note, ToolSpec)> {
        let chars_each = LIST_CHARS.checked_div(self.usable().count())?.min(DESCRIPTION_CHARS);
        let tool = catalog.on_demand_spec(SKILL)?;

        let mut text = String::from(
            "Skills. When one fits the task, read it first with the tool Skill(a:{name:string}):",
        );
        for Skill { name, description, .. } in self.usable() {
            let _ = write!(text, "\n- {name}: {}", text::first_line(description, chars_each));
        }
        Some((Note::new(NoteKind::Skills, text), tool))
    }

    /// Finds the skill that a model asked for. The error is a message for the model.
    pub fn find(&self, name: &str) -> Result<&Skill, String> {
        if let Some(skill) = self.known.get(&name.trim().to_lowercase())
            && skill.is_for_models
        {
            return Ok(skill);
        }

        let names = Vec::from_iter(self.usable().map(|skill| skill.name.as_str())).join(", ");
        let names = if names.is_empty() { "none" } else { &names };
        let name = text::head(name, NAME_CHARS);
        Err(format!("There is no skill `{name}`. The skills are: {names}."))
    }
}

impl Skill {
    /// Returns the skill's instructions and a list of its other files. If the user invoked the
    /// skill, `arguments` is what they typed after its name.
    #[doc(hidden)]
    pub fn read(&self, arguments: Option<&str>) -> Result<String, String> {
        let SkillFile { mut body, placeholders, .. } = SkillFile::read(&self.path, self.format)?;
        if let Some(arguments) = arguments {
            body = placeholders.fill(&body, arguments);
        }
        if body.split_whitespace().any(|word| word.starts_with("!`")) {
            body += "\n\nThe commands written as !`command` have not been run. Run them first.";
        }
        if self.format == FileFormat::Skill {
            body += &self.list_other_files();
        }
        Ok(body)
    }

    fn list_other_files(&self) -> String {
        let folder = self.path.parent().unwrap_or(&self.path);
        let walk = ignore::WalkBuilder::new(folder)
            .max_depth(Some(3))
            .parents(false)
            .sort_by_file_name(Ord::cmp)
            .build();
        let paths = walk.flatten().map(ignore::DirEntry::into_path);

        let mut list = format!("\n\nThe skill's own files are in {}", folder.display());
        for path in paths.filter(|path| path.is_file() && *path != self.path).take(LISTED_FILES) {
            if let Ok(relative) = path.strip_prefix(folder) {
                let _ = write!(list, "\n{}", relative.display());
            }
        }
        list
    }
}

impl SkillFile {
    fn read(path: &Path, format: FileFormat) -> Result<Self, String> {
        Self::parse(path, format).map_err(|LineError { line, problem }| {
            format!("{}, line {line}: {problem}", path.display())
        })
    }

    fn parse(path: &Path, format: FileFormat) -> Result<Self, LineError> {
        let bytes =
            disk::read_at_most(path, MAX_FILE_BYTES).map_err(|error| LineError::new(1, error))?;
        let (fields, body) = match format {
            FileFormat::Skill => front_matter::split(&text::decode(&bytes))?,
            FileFormat::Command => front_matter::split_optional(&text::decode(&bytes)),
        };
        let is_command = format == FileFormat::Command;
        let field = |key| fields.iter().find(|field| field.key == key && !field.text().is_empty());

        let name = match field("name") {
            Some(name) => name.words().join(" "),
            None => {
                path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into()
            }
        };
        let description = match field("description") {
            Some(description) => description.text(),
            None if is_command => {
                text::first_line(body.trim_start_matches(['#', ' ']), DESCRIPTION_CHARS)
            }
            None => return Err(LineError::new(1, "it needs a `description` of when to use it")),
        };

        let names = field("arguments").map(Field::words).unwrap_or_default();
        let placeholders = Placeholders {
            has_numbered: is_command || field("argument-hint").is_some() || !names.is_empty(),
            names: names.into_iter().map(str::to_owned).collect(),
        };
        let is_hidden = field("disable-model-invocation")
            .is_some_and(|flag| matches!(flag.words()[..], ["true" | "True" | "TRUE" | "yes"]));

        Ok(Self {
            name: text::first_line(&name.to_lowercase(), NAME_CHARS),
            description,
            is_for_models: !is_hidden && !is_command,
            placeholders,
            body,
        })
    }
}
