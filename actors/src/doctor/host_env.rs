//! What agents need of the machine: a place for sessions, Scripts, confinement, a shell and git.

use std::sync::Arc;
use std::time::Duration;

use troupe_config::Config;
use troupe_core::policy::ConfinementMode;
use troupe_process::SandboxMechanism;
use troupe_sandbox::{Engine, Event, Limits, Program};
use troupe_tools::{HostEnv, SandboxSelfTest};

use super::{Finding, Status};

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn check(
    host_env: &HostEnv,
    engine: Arc<dyn Engine>,
    config: &Config,
    mode: ConfinementMode,
) -> Vec<Finding> {
    let (scripts, confinement, shell, git) = tokio::join!(
        check_scripts(engine, config),
        check_confinement(host_env, mode),
        check_shell(host_env),
        check_git(host_env)
    );
    vec![check_home(host_env), scripts, confinement, shell, git]
}

fn check_home(host_env: &HostEnv) -> Finding {
    let home = host_env.home().display();
    match host_env.check_home_is_writable() {
        Ok(()) => Finding::new(Status::Ok, "home", home),
        Err(error) => Finding::new(
            Status::Failed,
            "home",
            format!("cannot write in {home}: {error}. Set TROUPE_HOME to a folder of your own"),
        ),
    }
}

async fn check_scripts(engine: Arc<dyn Engine>, config: &Config) -> Finding {
    let result = tokio::time::timeout(SCRIPT_TIMEOUT, run_script(&*engine, config)).await;
    if let Err(problem) = result.unwrap_or(Err("it did not finish".into())) {
        let fix = "Check limits.script_memory and limits.script_cpu, or try script.workers = 0";
        let problem = problem.trim_end_matches('.');
        return Finding::new(
            Status::Failed,
            "scripts",
            format!("a Script failed: {problem}. {fix}"),
        );
    }

    let confinement =
        tokio::task::spawn_blocking(move || engine.confinement()).await.unwrap_or_default();
    let (status, how) = match (confinement.landlock, confinement.seccomp) {
        (true, true) => (Status::Ok, "in a worker, under Landlock and seccomp"),
        (false, true) => (Status::Ok, "in a worker, under seccomp"),
        (true, false) => (Status::Warning, "in a worker, under Landlock but with no seccomp"),
        _ if config.script.workers == Some(0) => {
            (Status::Warning, "in this process; unset script.workers to have it confined")
        }
        _ => (Status::Warning, "with only its engine to hold it; confining it takes Linux"),
    };
    Finding::new(status, "scripts", format!("a Script ran {how}"))
}

async fn run_script(engine: &dyn Engine, config: &Config) -> Result<(), String> {
    let cpu = config.limits.script_cpu;
    let memory = config.limits.script_memory.as_u64() as usize;
    let program = Program {
        source: "text(await Promise.resolve(6 * 7))".into(),
        tools: Vec::new(),
        store: Vec::new(),
        seed: 1,
        now: 0,
        limits: Limits { cpu, memory, concurrency: 1 },
    };
    let (sink, mut events) = tokio::sync::mpsc::unbounded_channel();
    let started = engine.start(program, Box::new(move |event| drop(sink.send(event))));
    let _isolate = started.map_err(|error| error.to_string())?;

    let mut printed = String::new();
    loop {
        match events.recv().await.ok_or("its engine crashed")? {
            Event::Print(lines) => printed += &lines,
            Event::Ended(ending) if let Some(error) = ending.error.clone() => return Err(error),
            Event::Ended(_) if printed.trim() == "42" => return Ok(()),
            Event::Ended(_) => return Err(format!("it printed {printed:?} for 6 * 7")),
            _ => {}
        }
    }
}

async fn check_confinement(host_env: &HostEnv, mode: ConfinementMode) -> Finding {
    let (status, message) = match (mode, SandboxSelfTest::unavailable_reason()) {
        (ConfinementMode::Off, _) => (
            Status::Warning,
            "off, so commands are only judged by their words; unset confinement.mode".into(),
        ),
        (ConfinementMode::Required, Some(why)) => {
            (Status::Failed, format!("it is required, so no command will run: {why}"))
        }
        (_, Some(why)) => (
            Status::Warning,
            format!("none, so a command that may do more than read needs an approval: {why}"),
        ),
        (_, None) => match SandboxSelfTest::run(host_env).await {
            Ok(trial) => describe_trial(&trial),
            Err(error) => (Status::Failed, format!("cannot be tried: {error}. Check TMPDIR")),
        },
    };
    Finding::new(status, "confinement", message)
}

fn describe_trial(trial: &SandboxSelfTest) -> (Status, String) {
    let mechanism = match trial.mechanism {
        SandboxMechanism::Namespaces => "namespaces, Landlock and seccomp",
        SandboxMechanism::Landlock => "Landlock and seccomp, without namespaces",
        SandboxMechanism::Seatbelt => "Seatbelt",
    };
    let promises_where = |is_kept: bool| {
        let chosen = trial.guarantees.iter().filter(|(_, outcome)| *outcome == is_kept);
        chosen.map(|(promise, _)| *promise).collect::<Vec<_>>().join("; ")
    };
    let broken = promises_where(false);
    if broken.is_empty() {
        return (Status::Ok, format!("tried under {mechanism}: {}", promises_where(true)));
    }
    (
        Status::Failed,
        format!("under {mechanism} it is not so that {broken}. Run agents in a container"),
    )
}

async fn check_shell(host_env: &HostEnv) -> Finding {
    let fix = "Install bash, and have it on PATH";
    let (status, message) = match host_env.check_shell().await {
        Ok((path, Some(version))) => (Status::Ok, format!("{} {version}", path.display())),
        Ok((path, None)) => (
            Status::Warning,
            format!("commands run in {}, but models write bash. {fix}", path.display()),
        ),
        Err(error) => (Status::Failed, format!("cannot run commands: {error}. {fix}")),
    };
    Finding::new(status, "shell", message)
}

async fn check_git(host_env: &HostEnv) -> Finding {
    match host_env.check_git().await {
        Ok(version) => Finding::new(Status::Ok, "git", version),
        Err(error) => Finding::new(
            Status::Failed,
            "git",
            format!("cannot run git, which worktrees and the status need: {error}. Install it"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use troupe_sandbox::{EngineKind, EventSink, Isolate, ThreadEngine};

    use super::*;

    /// A real engine that runs this source in place of the program that it is given.
    struct SubstitutingEngine(&'static str);

    impl Engine for SubstitutingEngine {
        fn start(&self, program: Program, events: EventSink) -> std::io::Result<Box<dyn Isolate>> {
            let program = Program { source: self.0.into(), ..program };
            ThreadEngine::new(EngineKind::QuickJs, program.limits.memory).start(program, events)
        }
    }

    #[tokio::test]
    async fn an_engine_that_throws_or_miscounts_fails_the_check() {
        for (source, said) in [("throw Error('broken')", "broken"), ("text(41)", "printed \"41")] {
            let finding =
                check_scripts(Arc::new(SubstitutingEngine(source)), &Config::default()).await;
            assert!(
                finding.status == Status::Failed && finding.message.contains(said),
                "{finding:?}"
            );
        }
    }
}
