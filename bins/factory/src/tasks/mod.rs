//! Tasks in Harbor's layout, run on this machine in place of a container.

mod dockerfile;
mod paths;
mod step;
mod suite;
mod task_dir;
mod validation;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dockerfile::Build;
use serde::Deserialize;
pub(crate) use step::run;
pub(crate) use suite::Suite;
pub(crate) use validation::TaskValidation;

use crate::error::{Error, Result};
use crate::runs::files::{read_text, read_toml};

const CONFIG_FILE: &str = "task.toml";
/// Harbor has no limit on an agent unless the task sets one, but a nightly run needs an end.
const DEFAULT_AGENT_SECONDS: f64 = 3600.0;
/// Harbor's own default for a build and for a verifier.
const DEFAULT_COMMAND_SECONDS: f64 = 600.0;
const MAX_TIMEOUT_SECONDS: u64 = 30 * 86_400;

struct Task {
    instruction: String,
    folder: PathBuf,
    build: Build,
    /// The environment variables of the tests, in addition to the build's.
    test_variables: Vec<(String, String)>,
    solution_variables: Vec<(String, String)>,
    build_timeout: Duration,
    agent_timeout: Duration,
    test_timeout: Duration,
}

/// The keys of `task.toml` that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    agent: Phase,
    verifier: Phase,
    environment: Phase,
    solution: Phase,
    steps: Vec<toml::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Phase {
    #[serde(alias = "build_timeout_sec")]
    timeout_sec: Option<f64>,
    workdir: Option<String>,
    env: BTreeMap<String, String>,
}

impl Phase {
    /// `file` is the `task.toml` to name in an error.
    fn timeout(&self, default_seconds: f64, file: &Path) -> Result<Duration> {
        match Duration::try_from_secs_f64(self.timeout_sec.unwrap_or(default_seconds)) {
            Ok(timeout) if !timeout.is_zero() && timeout.as_secs() <= MAX_TIMEOUT_SECONDS => {
                Ok(timeout)
            }
            _ => Err(Error::in_file(file, "a timeout must be above 0 and at most 30 days")),
        }
    }
}

impl Task {
    fn load(folder: &Path) -> Result<Self> {
        let file = folder.join(CONFIG_FILE);
        let Config { agent, verifier, environment, solution, steps } = read_toml(&file)?;
        if !steps.is_empty() {
            return Err(needs_harbor("it has several steps"));
        }
        for name in ["docker-compose.yaml", "docker-compose.yml"] {
            if folder.join("environment").join(name).exists() {
                return Err(needs_harbor("it has a compose file"));
            }
        }

        let instruction_file = folder.join("instruction.md");
        let instruction = without_canary(&read_text(&instruction_file)?);
        if instruction.is_empty() {
            return Err(Error::in_file(&instruction_file, "it is empty"));
        }
        // The tests run later, but a missing script is reported now.
        read_text(&folder.join("tests/test.sh"))?;

        let mut build = Build::read(&folder.join("environment"), environment.workdir.as_deref())?;
        for (name, value) in &environment.env {
            build.set_variable(name, value);
        }
        let expand = |(name, value): (&String, &String)| (name.clone(), build.expand(value));
        Ok(Self {
            instruction,
            folder: folder.into(),
            test_variables: verifier.env.iter().map(expand).collect(),
            solution_variables: solution.env.iter().map(expand).collect(),
            build,
            build_timeout: environment.timeout(DEFAULT_COMMAND_SECONDS, &file)?,
            agent_timeout: agent.timeout(DEFAULT_AGENT_SECONDS, &file)?,
            test_timeout: verifier.timeout(DEFAULT_COMMAND_SECONDS, &file)?,
        })
    }
}

fn task_name(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into()
}

fn needs_harbor(why: impl std::fmt::Display) -> Error {
    Error::Refused(format!("{why}, so it needs a container; run it with Harbor"))
}

/// Removes the leading canary lines, which mark a benchmark for training-data filters. Harbor hides
/// them from agents too.
fn without_canary(instruction: &str) -> String {
    let is_canary = |line: &&str| {
        let line = line.trim().to_lowercase();
        line.contains("canary")
            && (line.starts_with('#') || line.starts_with("<!--") && line.ends_with("-->"))
    };
    Vec::from_iter(instruction.lines().skip_while(is_canary)).join("\n").trim().into()
}
