//! Skills: folders with a `SKILL.md`, in the Agent Skills format. A file in
//! `.claude/commands` is a skill too, which only the user can call on.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use troupe_core::{Note, ToolSpec, Topic, disk, text};

use crate::skill_arguments::Placeholders;
use crate::{Machine, Rights, Toolbox, briefing, front_matter, markdown_files};

/// The name of the tool that loads one.
pub const SKILL: &str = "Skill";
/// Where `skills` folders are looked for. The later wins.
const HOMES: [&str; 3] = [".claude", ".agents", ".troupe"];
const MAX_FILE_BYTES: u64 = 256 * 1024;
/// The format's own limits.
const NAME_CHARS: usize = 64;
const DESCRIPTION_CHARS: usize = 1024;
/// What all descriptions together may take of the context.
const LIST_CHARS: usize = 16_000;
const LISTED_FILES: usize = 30;

/// The skills of one project, by name.
#[derive(Debug, Default)]
pub struct Skills {
    known: BTreeMap<String, Skill>,
    broken: Vec<String>,
}

/// Instructions for one kind of task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skill {
    /// What it is called.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// Its `SKILL.md`, or a command's file.
    pub path: PathBuf,
    format: FileFormat,
    /// If not, only the user can call on it.
    is_for_models: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum FileFormat {
    /// It has a folder of its own, and front matter.
    Skill,
    /// It is named by its path, and needs no front matter.
    Command,
}

/// What the file of a skill holds.
struct SkillFile {
    name: String,
    description: String,
    is_for_models: bool,
    placeholders: Placeholders,
    body: String,
}

impl Skills {
    /// Reads the user's, then those from the repository's root down to the project; the later wins.
    pub fn load(machine: &Machine, rights: &Rights) -> Self {
        let homes = |folder: &Path| HOMES.map(|it| folder.join(it));
        let of_user = machine.var("HOME").into_iter().flat_map(|it| homes(it).into_iter().take(2));
        let of_project =
            briefing::folders_down_to(rights.places.project()).into_iter().flat_map(homes);
        let mut skills = Self::default();
        skills.load_commands(machine, rights);
        for home in of_user.chain([machine.home.clone()]).chain(of_project) {
            let entries = std::fs::read_dir(home.join("skills")).into_iter().flatten().flatten();
            let mut paths = Vec::from_iter(entries.filter_map(|entry| {
                ["SKILL.md", "skill.md"]
                    .map(|it| entry.path().join(it))
                    .into_iter()
                    .find(|it| rights.may_open(it))
            }));
            paths.sort();
            for path in paths {
                skills.add(path, FileFormat::Skill, None);
            }
        }
        skills.broken.dedup();
        skills
    }

    fn load_commands(&mut self, machine: &Machine, rights: &Rights) {
        let folders = briefing::folders_down_to(rights.places.project());
        // A repository's link must not bring in a file from outside it.
        let of_project = folders.iter().map(|folder| (*folder, folders[0]));
        let of_user = machine.var("HOME").map(|home| (home, Path::new("/")));
        for (folder, bound) in of_user.into_iter().chain(of_project) {
            let folder = folder.join(".claude/commands");
            for path in markdown_files::below(&folder) {
                let is_in_reach = path.canonicalize().is_ok_and(|real| real.starts_with(bound));
                if is_in_reach && rights.may_open(&path) && !markdown_files::is_readme(&path) {
                    let relative = path.strip_prefix(&folder).unwrap_or(&path).with_extension("");
                    let name = relative.to_string_lossy().replace('/', ":").replace(' ', "-");
                    self.add(path, FileFormat::Command, Some(name.to_lowercase()));
                }
            }
        }
        // A command in a sub-folder also answers to its file's name, if that is free.
        for command in Vec::from_iter(self.known.values().cloned()) {
            if let Some((_, name)) = command.name.rsplit_once(':') {
                let name = name.to_owned();
                self.known.entry(name.clone()).or_insert(Skill { name, ..command });
            }
        }
    }

    /// `name` takes the place of the one that the file gives.
    fn add(&mut self, path: PathBuf, format: FileFormat, name: Option<String>) {
        match SkillFile::read(&path, format) {
            Ok(SkillFile { name: own_name, description, is_for_models, .. }) => {
                let name = name.unwrap_or(own_name);
                let skill = Skill { name: name.clone(), description, path, format, is_for_models };
                self.known.insert(name, skill);
            }
            Err(problem) => self.broken.push(format!("a skill is left out: {problem}")),
        }
    }

    /// Those that the user can call on.
    pub fn all(&self) -> impl Iterator<Item = &Skill> {
        self.known.values()
    }

    fn usable(&self) -> impl Iterator<Item = &Skill> {
        self.all().filter(|skill| skill.is_for_models)
    }

    /// What is wrong with the files that could not be used.
    pub fn broken(&self) -> &[String] {
        &self.broken
    }

    /// What the model is told of them, and the tool that loads them, if `toolbox` has that.
    pub fn note(&self, toolbox: &Toolbox) -> Option<(Note, ToolSpec)> {
        let share = LIST_CHARS.checked_div(self.usable().count())?.min(DESCRIPTION_CHARS);
        let (tool, _) = toolbox.on_demand().find(|(it, _)| it.name == SKILL)?;
        let mut text = String::from(
            "Skills. When one fits the task, read it first with the tool Skill(a:{name:string}):",
        );
        for Skill { name, description, .. } in self.usable() {
            let _ = write!(text, "\n- {name}: {}", text::first_line(description, share));
        }
        Some((Note::new(Topic::Skills, text), tool))
    }

    /// The skill that a model calls `name`.
    pub(crate) fn find(&self, name: &str) -> Result<&Skill, String> {
        let found = self.known.get(&name.trim().to_lowercase());
        found.filter(|it| it.is_for_models).ok_or_else(|| {
            let names = Vec::from_iter(self.usable().map(|it| it.name.as_str())).join(", ");
            let names = if names.is_empty() { "none" } else { &names };
            format!(
                "There is no skill `{}`. The skills are: {names}.",
                text::head(name, NAME_CHARS)
            )
        })
    }
}

impl Skill {
    /// Its instructions, and the names of the files that go with them. `arguments` are the user's
    /// words after its name, if the user called on it.
    #[doc(hidden)]
    pub fn read(&self, arguments: Option<&str>) -> Result<String, String> {
        let SkillFile { mut body, placeholders, .. } = SkillFile::read(&self.path, self.format)?;
        if let Some(arguments) = arguments {
            body = placeholders.fill(&body, arguments);
        }
        if body.split_whitespace().any(|word| word.starts_with("!`")) {
            body += "\n\nThe commands written as !`command` have not been run. Run them first.";
        }
        if self.format == FileFormat::Command {
            return Ok(body);
        }
        let folder = self.path.parent().unwrap_or(&self.path);
        let mut walk = ignore::WalkBuilder::new(folder);
        let walk = walk.max_depth(Some(3)).parents(false).sort_by_file_name(Ord::cmp).build();
        let paths = walk.flatten().map(ignore::DirEntry::into_path);
        let files = paths.filter(|it| it.is_file() && *it != self.path).take(LISTED_FILES);
        let names =
            files.filter_map(|it| Some(format!("\n{}", it.strip_prefix(folder).ok()?.display())));
        let (folder, names) = (folder.display(), String::from_iter(names));
        Ok(format!("{body}\n\nThe skill's own files are in {folder}{names}"))
    }
}

impl SkillFile {
    fn read(path: &Path, format: FileFormat) -> Result<Self, String> {
        let wrong = |(line, problem): (usize, String)| {
            format!("{}, line {line}: {problem}", path.display())
        };
        let bytes = disk::read_at_most(path, MAX_FILE_BYTES)
            .map_err(|error| wrong((1, error.to_string())))?;
        let is_command = format == FileFormat::Command;
        let (fields, body) = match format {
            FileFormat::Skill => front_matter::split(&text::decode(&bytes)).map_err(wrong)?,
            FileFormat::Command => front_matter::split_optional(&text::decode(&bytes)),
        };
        let field = |key| fields.iter().find(|it| it.key == key).filter(|it| !it.text().is_empty());
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let name = field("name").map_or(folder.into(), |it| it.words().join(" ")).to_lowercase();
        let description = field("description").map(front_matter::Field::text).or_else(|| {
            is_command
                .then(|| text::first_line(body.trim_start_matches(['#', ' ']), DESCRIPTION_CHARS))
        });
        let names = field("arguments").map(front_matter::Field::words).unwrap_or_default();
        let placeholders = Placeholders {
            has_numbered: is_command || field("argument-hint").is_some() || !names.is_empty(),
            names: names.into_iter().map(str::to_owned).collect(),
        };
        let is_hidden = field("disable-model-invocation")
            .is_some_and(|it| matches!(it.words()[..], ["true" | "True" | "TRUE" | "yes"]));
        Ok(Self {
            name: text::first_line(&name, NAME_CHARS),
            description: description
                .ok_or_else(|| wrong((1, "it needs a `description` of when to use it".into())))?,
            is_for_models: !is_hidden && !is_command,
            placeholders,
            body,
        })
    }
}
