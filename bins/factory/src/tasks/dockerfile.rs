//! A task's Dockerfile as a shell script, in which this machine stands in for the image.

use std::path::Path;
use std::sync::LazyLock;

use parse_dockerfile::{Command, CopyInstruction, Instruction, RunInstruction, Source};
use regex::{Captures, Regex};

use super::needs_harbor;
use crate::error::{Error, Result};
use crate::runs::read_text;

const USUAL_WORKDIR: &str = "/app";
/// A step that begins so installs the system's packages, which the machine must have already.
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
}

impl Build {
    /// With no Dockerfile, the whole `environment` is the agent's folder.
    pub(super) fn read(environment: &Path, workdir: Option<&str>) -> Result<Self> {
        let path = environment.join("Dockerfile");
        let plain = format!("FROM host\nWORKDIR {}\nCOPY . .", workdir.unwrap_or(USUAL_WORKDIR));
        let text = if path.exists() { read_text(&path)? } else { plain };
        let parsed =
            parse_dockerfile::parse(&text).map_err(|error| Error::in_file(&path, error))?;
        if parsed.stages().len() > 1 {
            return Err(needs_harbor("its Dockerfile has several stages"));
        }
        let mut build = Self { script: include_str!("build.sh").into(), ..Self::default() };
        parsed.instructions.iter().try_for_each(|it| build.add(it))?;
        if workdir.is_some() || build.workdirs.is_empty() {
            build.enter(workdir.unwrap_or(USUAL_WORKDIR))?;
        }
        Ok(build)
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
            Instruction::Run(it) => self.run(it),
            Instruction::Add(_) => return Err(needs_harbor("its Dockerfile has an ADD")),
            Instruction::Entrypoint(_) => {
                return Err(needs_harbor("its Dockerfile has an ENTRYPOINT"));
            }
            _ => {}
        }
        Ok(())
    }

    fn say<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        // Always in quotes, so that a path stays one word when it is moved.
        let quoted = words.into_iter().map(|it| format!("'{}'", it.replace('\'', r"'\''")));
        self.script += &(Vec::from_iter(quoted).join(" ") + "\n");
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
        let is_inside = (self.workdirs.iter().map(String::as_str).chain([USUAL_WORKDIR]))
            .any(|it| Path::new(&target).starts_with(it));
        if options.iter().any(|it| it.name.value == "from") {
            return Err(needs_harbor("it copies from another image"));
        } else if !is_inside {
            return Err(needs_harbor(format!("it copies to {target}, outside its WORKDIR")));
        }
        for source in src {
            let Source::Path(path) = source else {
                return Err(needs_harbor("it copies a here-document"));
            };
            self.say(["copy", self.expand(&path.value).trim_start_matches('/'), &target]);
        }
        Ok(())
    }

    fn run(&mut self, RunInstruction { arguments, here_docs, .. }: &RunInstruction<'_>) {
        let line = match arguments {
            Command::Exec(words) => return self.say(words.value.iter().map(|it| &*it.value)),
            Command::Shell(line) => line.value,
            _ => return,
        };
        // Docker drops comments and blank lines in the middle of a command.
        let lines =
            line.lines().filter(|it| !it.trim().is_empty() && !it.trim_start().starts_with('#'));
        let command = match here_docs.as_slice() {
            [only]
                if line.trim().is_empty()
                    || line.starts_with("<<") && !line.trim().contains(' ') =>
            {
                only.value.to_string()
            }
            _ => Vec::from_iter(lines).join("\n"),
        };
        let program = command.split_whitespace().find(|it| !it.contains('='));
        if !program.is_some_and(|it| INSTALLERS.contains(&it)) {
            self.say(["bash", "-c", &command]);
        }
    }
}
