//! Translates a task's Dockerfile into a shell script that runs on this machine instead of an image.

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
use crate::runs::files::read_text;

const DEFAULT_WORKDIR: &str = "/app";
/// A `RUN` that calls one of these programs installs system packages, which the machine must already
/// have. The whole `RUN` is skipped, because its other commands clean up system folders.
const PACKAGE_MANAGERS: [&str; 6] = ["apt-get", "apt", "apk", "dnf", "yum", "microdnf"];

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})").expect("the pattern is valid")
});

/// A translated Dockerfile. Its paths are the container's, and are relocated when the script runs.
#[derive(Debug, Default)]
pub(super) struct Build {
    pub(super) script: String,
    pub(super) variables: Vec<(String, String)>,
    /// Every `WORKDIR`. The agent works in the last.
    pub(super) workdirs: Vec<String>,
    /// The first line of each `RUN` that was skipped.
    pub(super) skipped: Vec<String>,
    /// The destination of every `COPY`.
    targets: Vec<String>,
}

impl Build {
    /// Reads the Dockerfile in `environment`. Without one, that whole folder becomes the agent's.
    pub(super) fn read(environment: &Path, workdir: Option<&str>) -> Result<Self> {
        let path = environment.join("Dockerfile");
        let default =
            format!("FROM host\nWORKDIR {}\nCOPY . .", workdir.unwrap_or(DEFAULT_WORKDIR));
        let text = if path.exists() { read_text(&path)? } else { default };
        let parsed = parse_dockerfile::parse(&text).map_err(|error| {
            if text.contains("<<") {
                needs_harbor(format!(
                    "its Dockerfile has a here-document that is not read here ({error})"
                ))
            } else {
                Error::in_file(&path, error)
            }
        })?;
        if parsed.stages().len() > 1 {
            return Err(needs_harbor("its Dockerfile has several stages"));
        }

        let mut build = Self { script: include_str!("build.sh").into(), ..Self::default() };
        for instruction in &parsed.instructions {
            build.add_instruction(instruction)?;
        }
        if workdir.is_some() || build.workdirs.is_empty() {
            build.add_workdir(workdir.unwrap_or(DEFAULT_WORKDIR))?;
        }

        for target in &build.targets {
            let mut relocated = build.workdirs.iter().map(String::as_str).chain([DEFAULT_WORKDIR]);
            if !relocated.any(|folder| Path::new(target).starts_with(folder)) {
                return Err(needs_harbor(format!("it copies to {target}, outside its WORKDIR")));
            }
        }
        Ok(build)
    }

    pub(super) fn workdir(&self) -> &str {
        self.workdirs.last().map_or("", String::as_str)
    }

    pub(super) fn set_variable(&mut self, name: &str, value: &str) {
        let value = self.expand(value);
        self.variables.retain(|(known, _)| known != name);
        self.variables.push((name.into(), value));
    }

    /// Substitutes `$NAME`, `${NAME}` and `${NAME:-default}` in `text`.
    pub(super) fn expand(&self, text: &str) -> String {
        let substitute = |captures: &Captures<'_>| {
            let name = captures.get(1).or(captures.get(2)).map_or("", |name| name.as_str());
            let default = captures.get(3).map_or("", |default| default.as_str());
            self.variable(name).unwrap_or(default.into())
        };
        VARIABLE.replace_all(text, substitute).into()
    }

    /// Of the machine's variables, only those that every image has are visible, so no secret leaks.
    fn variable(&self, name: &str) -> Option<String> {
        match self.variables.iter().find(|(known, _)| known == name) {
            Some((_, value)) => Some(value.clone()),
            None if ["PATH", "HOME"].contains(&name) => std::env::var(name).ok(),
            None => None,
        }
    }

    fn add_instruction(&mut self, instruction: &Instruction<'_>) -> Result<()> {
        match instruction {
            Instruction::Workdir(workdir) => {
                self.add_workdir(&self.expand(workdir.arguments.value.trim_matches('"')))?
            }
            Instruction::Env(env) => self.add_assignments(&env.arguments.value, true)?,
            Instruction::Arg(arg) => self.add_assignments(&arg.arguments.value, false)?,
            Instruction::Copy(copy) => self.add_copy(copy)?,
            Instruction::Run(run) => self.add_run(run)?,
            Instruction::Add(_) => return Err(needs_harbor("its Dockerfile has an ADD")),
            Instruction::Entrypoint(_) => {
                return Err(needs_harbor("its Dockerfile has an ENTRYPOINT"));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_command<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        let words: Vec<_> = words.into_iter().map(shell_quote).collect();
        self.script += &words.join(" ");
        self.script.push('\n');
    }

    fn absolute_path(&self, path: &str) -> String {
        if path.starts_with('/') { path.into() } else { format!("{}/{path}", self.workdir()) }
    }

    fn add_workdir(&mut self, folder: &str) -> Result<()> {
        let folder = self.absolute_path(folder).trim_end_matches('/').to_owned();
        if folder.is_empty() || folder.split('/').any(|part| part == "..") {
            return Err(needs_harbor(format!("it works in {folder}/")));
        }
        self.add_command(["enter", &folder]);
        self.workdirs.push(folder);
        Ok(())
    }

    /// `ENV` also accepts the form `NAME value`, and `ARG` does not.
    fn add_assignments(&mut self, arguments: &str, accepts_space_form: bool) -> Result<()> {
        let words = shlex::split(arguments)
            .ok_or_else(|| Error::Refused(format!("a quote is not closed in `{arguments}`")))?;
        let pairs = match words.split_first() {
            Some((name, rest)) if accepts_space_form && !name.contains('=') => {
                vec![format!("{name}={}", rest.join(" "))]
            }
            _ => words,
        };
        for (name, value) in pairs.iter().filter_map(|pair| pair.split_once('=')) {
            self.add_command(["export", &format!("{name}={}", self.expand(value))]);
            self.set_variable(name, value);
        }
        Ok(())
    }

    fn add_copy(
        &mut self,
        CopyInstruction { options, src, dest, .. }: &CopyInstruction<'_>,
    ) -> Result<()> {
        let target = self.absolute_path(&self.expand(&dest.value));
        let mut mode = "";
        for option in options {
            match &*option.name.value {
                "chmod" => mode = option.value.as_ref().map_or("", |mode| &mode.value),
                "chown" | "link" => {}
                other => return Err(needs_harbor(format!("it copies with --{other}"))),
            }
        }
        for source in src {
            let Source::Path(path) = source else {
                return Err(needs_harbor("it copies a here-document"));
            };
            self.add_command([
                "copy",
                self.expand(&path.value).trim_start_matches('/'),
                &target,
                mode,
            ]);
        }
        self.targets.push(target);
        Ok(())
    }

    fn add_run(
        &mut self,
        RunInstruction { arguments, here_docs, .. }: &RunInstruction<'_>,
    ) -> Result<()> {
        let line = match arguments {
            Command::Exec(words) => {
                &Vec::from_iter(words.value.iter().map(|word| shell_quote(&word.value))).join(" ")
            }
            Command::Shell(line) => line.value,
            _ => return Ok(()),
        };
        // Docker drops comments and blank lines in the middle of a command.
        let lines = line.lines().filter(|line| !is_blank_or_comment(line));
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
        if command.split([';', '&', '|', '(', '\n']).any(calls_package_manager) {
            self.skipped.push(text::first_line(&command, 100));
        } else {
            self.add_command(["bash", "-c", &command]);
        }
        Ok(())
    }
}

fn calls_package_manager(command: &str) -> bool {
    let mut words = command.split_whitespace();
    let program = words.find(|word| !word.contains('=') && !["sudo", "\\"].contains(word));
    program.is_some_and(|program| PACKAGE_MANAGERS.contains(&program.trim_matches('\'')))
}

fn is_blank_or_comment(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with('#')
}

/// Always adds quotes, so that a path stays one word after it is relocated.
pub(super) fn shell_quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Removes what the `.dockerignore` in `context` names. Unlike git's, Docker's patterns are anchored.
pub(super) fn remove_ignored(context: &Path) -> Result<()> {
    let file = context.join(".dockerignore");
    if !file.exists() {
        return Ok(());
    }
    let mut patterns = GitignoreBuilder::new(context);
    for line in read_text(&file)?.lines().map(str::trim) {
        if is_blank_or_comment(line) {
            continue;
        }
        let (negation, pattern) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
        let line = format!("{negation}/{}", pattern.trim_start_matches("./").trim_matches('/'));
        patterns.add_line(None, &line).map_err(|error| Error::in_file(&file, error))?;
    }
    let patterns = patterns.build().map_err(|error| Error::in_file(&file, error))?;
    for entry in WalkDir::new(context).min_depth(1).contents_first(true).into_iter().flatten() {
        if patterns.matched_path_or_any_parents(entry.path(), false).is_ignore() {
            // A folder stays if a `!` pattern keeps a file in it.
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir(entry.path()));
        }
    }
    Ok(())
}
