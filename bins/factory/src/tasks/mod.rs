//! Tasks in Harbor's layout, run on this machine in place of a container.

mod dockerfile;
mod paths;
mod proof;
mod site;
mod suite;

use std::path::{Path, PathBuf};
use std::time::Duration;

use dockerfile::Build;
pub(crate) use proof::{Proof, prove};
use serde::Deserialize;
pub(crate) use site::Tasks;
pub(crate) use suite::Suite;

use crate::error::{Error, Result};
use crate::runs::{read_text, read_toml};

const CONFIG: &str = "task.toml";
/// Harbor has no limit on an agent unless the task sets one, but a nightly run needs an end.
const AGENT_SECONDS: f64 = 3600.0;
/// Harbor's own default for a build and for a verifier.
const COMMAND_SECONDS: f64 = 600.0;

pub(crate) struct Task {
    pub(crate) instruction: String,
    folder: PathBuf,
    build: Build,
    /// What its tests get beside the build's variables.
    test_variables: Vec<(String, String)>,
    solution_variables: Vec<(String, String)>,
    build_time: Duration,
    agent_time: Duration,
    test_time: Duration,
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
    env: std::collections::BTreeMap<String, String>,
}

impl Task {
    fn load(folder: &Path) -> Result<Self> {
        let file = folder.join(CONFIG);
        let Config { agent, verifier, environment, solution, steps } = read_toml(&file)?;
        let time = |phase: &Phase, usual| {
            let time = Duration::try_from_secs_f64(phase.timeout_sec.unwrap_or(usual)).ok();
            let fits = |it: &Duration| !it.is_zero() && it.as_secs() <= 30 * 86_400;
            time.filter(fits).ok_or_else(|| {
                Error::in_file(&file, "a timeout must be above 0 and at most 30 days")
            })
        };
        let composed =
            ["yaml", "yml"].map(|it| folder.join(format!("environment/docker-compose.{it}")));
        if !steps.is_empty() {
            return Err(needs_harbor("it has several steps"));
        } else if composed.iter().any(|it| it.exists()) {
            return Err(needs_harbor("it has a compose file"));
        }
        let instruction = without_canary(&read_text(&folder.join("instruction.md"))?);
        if instruction.is_empty() {
            return Err(Error::in_file(&folder.join("instruction.md"), "it is empty"));
        }
        read_text(&folder.join("tests/test.sh"))?;
        let mut build = Build::read(&folder.join("environment"), environment.workdir.as_deref())?;
        environment.env.iter().for_each(|(name, value)| build.set(name, value));
        let expand = |(name, value): (&String, &String)| (name.clone(), build.expand(value));
        Ok(Self {
            instruction,
            folder: folder.into(),
            test_variables: verifier.env.iter().map(expand).collect(),
            solution_variables: solution.env.iter().map(expand).collect(),
            build,
            build_time: time(&environment, COMMAND_SECONDS)?,
            agent_time: time(&agent, AGENT_SECONDS)?,
            test_time: time(&verifier, COMMAND_SECONDS)?,
        })
    }
}

fn name_of(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into()
}

fn needs_harbor(why: impl std::fmt::Display) -> Error {
    Error::Refused(format!("{why}, so it needs a container; run it with Harbor"))
}

/// A benchmark marks its files for those who filter training data, and Harbor shows agents no such line.
fn without_canary(instruction: &str) -> String {
    let is_mark = |line: &&str| {
        let line = line.trim().to_lowercase();
        line.contains("canary")
            && (line.starts_with('#') || line.starts_with("<!--") && line.ends_with("-->"))
    };
    Vec::from_iter(instruction.lines().skip_while(is_mark)).join("\n").trim().into()
}
