//! What agents need of the machine: a place for sessions, Scripts, confinement, a shell and git.

use std::sync::Arc;
use std::time::Duration;

use troupe_core::config::{Config, ConfinementMode};
use troupe_sandbox::{Engine, Event, Limits, Program};
use troupe_tools::{Machine, Mechanism, SandboxTrial};

use super::{Finding, Status};

const DEADLINE: Duration = Duration::from_secs(30);

pub(super) async fn examine(
    machine: &Machine,
    engine: Arc<dyn Engine>,
    config: &Config,
    mode: ConfinementMode,
) -> Vec<Finding> {
    let (scripts, confinement, shell, git) = tokio::join!(
        scripts(engine, config),
        confinement(machine, mode),
        shell(machine),
        git(machine)
    );
    vec![home(machine), scripts, confinement, shell, git]
}

fn home(machine: &Machine) -> Finding {
    let home = machine.home().display();
    match machine.try_home() {
        Ok(()) => Status::Ok.of("home", home),
        Err(error) => Status::Failed.of(
            "home",
            format!("cannot write in {home}: {error}. Set TROUPE_HOME to a folder of your own"),
        ),
    }
}

async fn scripts(engine: Arc<dyn Engine>, config: &Config) -> Finding {
    let ran = tokio::time::timeout(DEADLINE, run_script(&*engine, config)).await;
    if let Err(problem) = ran.unwrap_or(Err("it did not finish".into())) {
        let fix = "Check limits.script_memory and limits.script_cpu, or try script.workers = 0";
        let problem = problem.trim_end_matches('.');
        return Status::Failed.of("scripts", format!("a Script failed: {problem}. {fix}"));
    }
    let held = tokio::task::spawn_blocking(move || engine.confinement()).await.unwrap_or_default();
    let (status, how) = match (held.landlock, held.seccomp) {
        (true, true) => (Status::Ok, "in a worker, under Landlock and seccomp"),
        (false, true) => (Status::Ok, "in a worker, under seccomp"),
        (true, false) => (Status::Warning, "in a worker, under Landlock but with no seccomp"),
        _ if config.script.workers == Some(0) => {
            (Status::Warning, "in this process; unset script.workers to have it confined")
        }
        _ => (Status::Warning, "with only its engine to hold it; confining it takes Linux"),
    };
    status.of("scripts", format!("a Script ran {how}"))
}

async fn run_script(engine: &dyn Engine, config: &Config) -> Result<(), String> {
    let (cpu, memory) = (config.limits.script_cpu, config.limits.script_memory.as_u64() as usize);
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
    let (_isolate, mut printed) = (started.map_err(|error| error.to_string())?, String::new());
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

async fn confinement(machine: &Machine, mode: ConfinementMode) -> Finding {
    let (status, message) = match (mode, SandboxTrial::obstacle()) {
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
        (_, None) => match SandboxTrial::run(machine).await {
            Ok(trial) => describe_trial(&trial),
            Err(error) => (Status::Failed, format!("cannot be tried: {error}. Check TMPDIR")),
        },
    };
    status.of("confinement", message)
}

fn describe_trial(trial: &SandboxTrial) -> (Status, String) {
    let mechanism = match trial.mechanism {
        Mechanism::Namespaces => "namespaces, Landlock and seccomp",
        Mechanism::Landlock => "Landlock and seccomp, without namespaces",
        Mechanism::Seatbelt => "Seatbelt",
    };
    let promises = |held: bool| {
        let chosen = trial.promises.iter().filter(|(_, outcome)| *outcome == held);
        Vec::from_iter(chosen.map(|(promise, _)| *promise)).join("; ")
    };
    match promises(false) {
        broken if broken.is_empty() => {
            (Status::Ok, format!("tried under {mechanism}: {}", promises(true)))
        }
        broken => (
            Status::Failed,
            format!("under {mechanism} it is not so that {broken}. Run agents in a container"),
        ),
    }
}

async fn shell(machine: &Machine) -> Finding {
    let fix = "Install bash, and have it on PATH";
    let (status, message) = match machine.try_shell().await {
        Ok((path, Some(version))) => (Status::Ok, format!("{} {version}", path.display())),
        Ok((path, None)) => (
            Status::Warning,
            format!("commands run in {}, but models write bash. {fix}", path.display()),
        ),
        Err(error) => (Status::Failed, format!("cannot run commands: {error}. {fix}")),
    };
    status.of("shell", message)
}

async fn git(machine: &Machine) -> Finding {
    match machine.try_git().await {
        Ok(version) => Status::Ok.of("git", version),
        Err(error) => Status::Failed.of(
            "git",
            format!("cannot run git, which worktrees and the status need: {error}. Install it"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use troupe_sandbox::{EventSink, Isolate, Kind, Threads};

    use super::*;

    /// A real engine that runs this in place of what it is given.
    struct Wayward(&'static str);

    impl Engine for Wayward {
        fn start(&self, program: Program, events: EventSink) -> std::io::Result<Box<dyn Isolate>> {
            let program = Program { source: self.0.into(), ..program };
            Threads::new(Kind::QuickJs, program.limits.memory).start(program, events)
        }
    }

    #[tokio::test]
    async fn an_engine_that_throws_or_miscounts_fails_the_check() {
        for (source, said) in [("throw Error('broken')", "broken"), ("text(41)", "printed \"41")] {
            let finding = scripts(Arc::new(Wayward(source)), &Config::default()).await;
            assert!(
                finding.status == Status::Failed && finding.message.contains(said),
                "{finding:?}"
            );
        }
    }
}
