//! Skills: folders with a `SKILL.md`, in the Agent Skills format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use troupe_core::{Note, ToolSpec, Topic, disk, text};

use crate::{Machine, Rights, Toolbox, briefing, front_matter};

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
    /// Its `SKILL.md`.
    pub path: PathBuf,
    /// If not, only the user can call on it.
    is_for_models: bool,
}

/// What a `SKILL.md` holds.
struct SkillFile {
    name: String,
    description: String,
    is_for_models: bool,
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
                match SkillFile::read(&path) {
                    Ok(SkillFile { name, description, is_for_models, .. }) => {
                        let skill = Skill { name: name.clone(), description, path, is_for_models };
                        skills.known.insert(name, skill);
                    }
                    Err(problem) => skills.broken.push(format!("a skill is left out: {problem}")),
                }
            }
        }
        skills.broken.dedup();
        skills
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
    /// Its instructions, and the names of the files that go with them.
    #[doc(hidden)]
    pub fn read(&self) -> Result<String, String> {
        let SkillFile { body, .. } = SkillFile::read(&self.path)?;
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
    fn read(path: &Path) -> Result<Self, String> {
        let wrong = |(line, problem): (usize, String)| {
            format!("{}, line {line}: {problem}", path.display())
        };
        let bytes = disk::read_at_most(path, MAX_FILE_BYTES)
            .map_err(|error| wrong((1, error.to_string())))?;
        let (fields, body) = front_matter::split(&text::decode(&bytes)).map_err(wrong)?;
        let field = |key| fields.iter().find(|it| it.key == key).filter(|it| !it.text().is_empty());
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let name = field("name").map_or(folder.into(), |it| it.words().join(" ")).to_lowercase();
        let description = field("description").map(front_matter::Field::text);
        let is_hidden = field("disable-model-invocation")
            .is_some_and(|it| matches!(it.words()[..], ["true" | "True" | "TRUE" | "yes"]));
        Ok(Self {
            name: text::first_line(&name, NAME_CHARS),
            description: description
                .ok_or_else(|| wrong((1, "it needs a `description` of when to use it".into())))?,
            is_for_models: !is_hidden,
            body,
        })
    }
}
