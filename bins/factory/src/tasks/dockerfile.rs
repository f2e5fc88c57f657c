//! A task's Dockerfile as a shell script, in which this machine stands in for the image.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use ignore::gitignore::GitignoreBuilder;
use parse_dockerfile::{Command, CopyInstruction, Instruction, RunInstruction, Source};
use regex::{Captures, Regex};
use troupe_actors::text;
use walkdir::WalkDir;

use super::needs_harbor;
use crate::error::{Error, Result};
use crate::runs::read_text;

const USUAL_WORKDIR: &str = "/app";
/// A step that runs one of these installs the system's packages, which the machine must have already.
/// None of it is run, since the rest tidies the system's folders.
const INSTALLERS: [&str; 6] = ["apt-get", "apt", "apk", "dnf", "yum", "microdnf"];

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})").expect("the tests use it"));

/// Paths in it are as the task has them.
#[derive(Debug, Default)]
pub(super) struct Build {
    pub(super) script: String,
    pub(super) variables: Vec<(String, String)>,
    /// The folders that it works in, of which the last is the agent's.
    pub(super) workdirs: Vec<String>,
    pub(super) skipped: Vec<String>,
    /// Where it copies to.
    targets: Vec<String>,
}

impl Build {
    /// With no Dockerfile, the whole `environment` is the agent's folder.
    pub(super) fn read(environment: &Path, workdir: Option<&str>) -> Result<Self> {
        let path = environment.join("Dockerfile");
        let plain = format!("FROM host\nWORKDIR {}\nCOPY . .", workdir.unwrap_or(USUAL_WORKDIR));
        let text = if path.exists() { read_text(&path)? } else { plain };
        let parsed = parse_dockerfile::parse(&text).map_err(|error| match text.contains("<<") {
            true => needs_harbor(format!(
                "its Dockerfile has a here-document that is not read here ({error})"
            )),
            false => Error::in_file(&path, error),
        })?;
        if parsed.stages().len() > 1 {
            return Err(needs_harbor("its Dockerfile has several stages"));
        }
        let mut build = Self { script: include_str!("build.sh").into(), ..Self::default() };
        parsed.instructions.iter().try_for_each(|it| build.add(it))?;
        if workdir.is_some() || build.workdirs.is_empty() {
            build.enter(workdir.unwrap_or(USUAL_WORKDIR))?;
        }
        let moved = || build.workdirs.iter().map(String::as_str).chain([USUAL_WORKDIR]);
        match build.targets.iter().find(|to| !moved().any(|it| Path::new(to).starts_with(it))) {
            Some(target) => {
                Err(needs_harbor(format!("it copies to {target}, outside its WORKDIR")))
            }
            None => Ok(build),
        }
    }

    pub(super) fn workdir(&self) -> &str {
        self.workdirs.last().map_or("", String::as_str)
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        let value = self.expand(value);
        self.variables.retain(|it| it.0 != name);
        self.variables.push((name.into(), value));
    }

    /// Of the machine's variables it sees only those that any image has, and so no secret.
    pub(super) fn expand(&self, text: &str) -> String {
        let value = |found: &Captures<'_>| {
            let name = found.get(1).or(found.get(2)).map_or("", |it| it.as_str());
            let own = self.variables.iter().find(|it| it.0 == name).map(|it| it.1.clone());
            let machines = || std::env::var(name).ok().filter(|_| ["PATH", "HOME"].contains(&name));
            own.or_else(machines).unwrap_or(found.get(3).map_or("", |it| it.as_str()).into())
        };
        VARIABLE.replace_all(text, value).into()
    }

    fn add(&mut self, instruction: &Instruction<'_>) -> Result<()> {
        match instruction {
            Instruction::Workdir(it) => {
                self.enter(&self.expand(it.arguments.value.trim_matches('"')))?
            }
            Instruction::Env(it) => self.assign(&it.arguments.value, true)?,
            Instruction::Arg(it) => self.assign(&it.arguments.value, false)?,
            Instruction::Copy(it) => self.copy(it)?,
            Instruction::Run(it) => self.run(it)?,
            Instruction::Add(_) => return Err(needs_harbor("its Dockerfile has an ADD")),
            Instruction::Entrypoint(_) => {
                return Err(needs_harbor("its Dockerfile has an ENTRYPOINT"));
            }
            _ => {}
        }
        Ok(())
    }

    fn say<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        self.script += &(Vec::from_iter(words.into_iter().map(quoted)).join(" ") + "\n");
    }

    fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.into() } else { format!("{}/{path}", self.workdir()) }
    }

    fn enter(&mut self, folder: &str) -> Result<()> {
        let folder = self.absolute(folder).trim_end_matches('/').to_owned();
        if folder.is_empty() || folder.split('/').any(|it| it == "..") {
            return Err(needs_harbor(format!("it works in {folder}/")));
        }
        self.say(["enter", &folder]);
        self.workdirs.push(folder);
        Ok(())
    }

    fn assign(&mut self, arguments: &str, takes_a_space: bool) -> Result<()> {
        let words = shlex::split(arguments)
            .ok_or_else(|| Error::Refused(format!("a quote is not closed in `{arguments}`")))?;
        let pairs = match words.split_first() {
            Some((name, rest)) if takes_a_space && !name.contains('=') => {
                vec![format!("{name}={}", rest.join(" "))]
            }
            _ => words,
        };
        for (name, value) in pairs.iter().filter_map(|it| it.split_once('=')) {
            self.say(["export", &format!("{name}={}", self.expand(value))]);
            self.set(name, value);
        }
        Ok(())
    }

    fn copy(
        &mut self,
        CopyInstruction { options, src, dest, .. }: &CopyInstruction<'_>,
    ) -> Result<()> {
        let target = self.absolute(&self.expand(&dest.value));
        let mut mode = "";
        for option in options {
            match &*option.name.value {
                "chmod" => mode = option.value.as_ref().map_or("", |it| &it.value),
                "chown" | "link" => {}
                other => return Err(needs_harbor(format!("it copies with --{other}"))),
            }
        }
        for source in src {
            let Source::Path(path) = source else {
                return Err(needs_harbor("it copies a here-document"));
            };
            self.say(["copy", self.expand(&path.value).trim_start_matches('/'), &target, mode]);
        }
        self.targets.push(target);
        Ok(())
    }

    fn run(
        &mut self,
        RunInstruction { arguments, here_docs, .. }: &RunInstruction<'_>,
    ) -> Result<()> {
        let line = match arguments {
            Command::Exec(words) => {
                &Vec::from_iter(words.value.iter().map(|it| quoted(&it.value))).join(" ")
            }
            Command::Shell(line) => line.value,
            _ => return Ok(()),
        };
        // Docker drops comments and blank lines in the middle of a command.
        let lines =
            line.lines().filter(|it| !it.trim().is_empty() && !it.trim_start().starts_with('#'));
        let command = match here_docs.as_slice() {
            [] => Vec::from_iter(lines).join("\n"),
            [only] if line.trim().is_empty() && !only.value.starts_with("#!") => {
                only.value.to_string()
            }
            _ => {
                return Err(needs_harbor(
                    "its Dockerfile gives a here-document to another program than the shell",
                ));
            }
        };
        let program = |part: &'_ str| {
            let mut words = part.split_whitespace();
            words
                .find(|it| !it.contains('=') && !["sudo", "\\"].contains(it))
                .is_some_and(|it| INSTALLERS.contains(&it.trim_matches('\'')))
        };
        match command.split([';', '&', '|', '(', '\n']).any(program) {
            true => self.skipped.push(text::first_line(&command, 100)),
            false => self.say(["bash", "-c", &command]),
        }
        Ok(())
    }
}

/// Always in quotes, so that a path stays one word when it is moved.
pub(super) fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Removes what the `.dockerignore` in `context` names. Unlike git's, its patterns start at the top.
pub(super) fn drop_ignored(context: &Path) -> Result<()> {
    let file = context.join(".dockerignore");
    if !file.exists() {
        return Ok(());
    }
    let mut patterns = GitignoreBuilder::new(context);
    for line in
        read_text(&file)?.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'))
    {
        let (not, pattern) = line.strip_prefix('!').map_or(("", line), |it| ("!", it));
        let line = format!("{not}/{}", pattern.trim_start_matches("./").trim_matches('/'));
        patterns.add_line(None, &line).map_err(|error| Error::in_file(&file, error))?;
    }
    let patterns = patterns.build().map_err(|error| Error::in_file(&file, error))?;
    for entry in WalkDir::new(context).min_depth(1).contents_first(true).into_iter().flatten() {
        if patterns.matched_path_or_any_parents(entry.path(), false).is_ignore() {
            // A folder stays if something in it is excepted.
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir(entry.path()));
        }
    }
    Ok(())
}
