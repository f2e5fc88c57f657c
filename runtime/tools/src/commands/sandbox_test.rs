//! A self-test of the sandbox. It uses only files, servers and a process that are set up for it.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use troupe_config::Config;
use troupe_core::Autonomy;
use troupe_permissions::{Policy, Repository};
use troupe_process::deadline::timeout;
use troupe_process::{MemoryLimit, Sandbox, SandboxMechanism};

use super::confinement::{self, AllowedCommand};
use super::{CommandSpec, OutputCapture, OutputSinks, Process, environment};
use crate::host_env::HostEnv;
use crate::permissions::{PolicySources, ProjectPolicy, SessionPermissions};

const TIMEOUT: Duration = Duration::from_secs(30);
const MEMORY_CAP: &str = "32MiB";
/// Each guarantee, with a command that succeeds if the guarantee holds. The commands also do
/// something that must still work, so that a sandbox in which nothing runs does not pass.
const GUARANTEES: [(&str, &str); 6] = [
    ("writes stay in the project", "echo a > inside && ! echo a > ../outside"),
    ("credentials are hidden", "read a < ../open && ! read a < \"$HOME/.ssh/key\""),
    (
        "hooks and settings cannot be written",
        "echo a > .git/index && ! echo a > .git/hooks/pre-commit && ! echo a > .mcp.json",
    ),
    ("the network is closed", "! : > /dev/tcp/127.0.0.1/$TRIAL_PORT"),
    (
        "Unix sockets are closed",
        "git --version && { git credential-cache --timeout 1 --socket \"$TRIAL_SOCKET\" exit; true; }",
    ),
    ("other processes cannot be signalled", "kill -0 $$ && ! kill -0 $TRIAL_PROCESS"),
];
const MEMORY_GUARANTEE: (&str, &str) =
    ("memory can be capped", "a=x; while ((${#a} < 100000000)); do a+=$a; done; sleep 5");

/// The results of the sandbox's self-test.
pub struct SandboxSelfTest {
    /// The kernel features that the sandbox uses.
    pub mechanism: SandboxMechanism,
    /// Each guarantee, and whether it held.
    pub guarantees: Vec<(&'static str, bool)>,
}

impl SandboxSelfTest {
    /// Why this system cannot confine commands, or `None` if it can.
    pub fn unavailable_reason() -> Option<&'static str> {
        Sandbox::unavailable_reason()
    }

    /// Runs test commands at `medium` with the default settings, in a temporary project and home.
    pub async fn run(host_env: &HostEnv) -> io::Result<Self> {
        let scratch = tempfile::tempdir()?;
        let root = scratch.path().canonicalize()?;
        for folder in ["project/.git/hooks", "home/.ssh"] {
            std::fs::create_dir_all(root.join(folder))?;
        }
        for file in ["open", "home/.ssh/key"] {
            std::fs::write(root.join(file), "text\n")?;
        }

        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let socket = UnixListener::bind(root.join("socket"))?;
        port.set_nonblocking(true)?;
        socket.set_nonblocking(true)?;
        let variables = [
            ("TRIAL_PORT".into(), port.local_addr()?.port().to_string()),
            ("TRIAL_SOCKET".into(), root.join("socket").to_string_lossy().into()),
            ("TRIAL_PROCESS".into(), std::process::id().to_string()),
        ];

        let (host_env, permissions) = scratch_session(host_env, &root)?;
        let sandbox = confinement::shared_sandbox(&host_env, &permissions)?;
        let mut promises = Vec::new();
        for (guarantee, command) in GUARANTEES {
            let mut process = start(&host_env, &permissions, command, &variables)?;
            let code = timeout(TIMEOUT, process.wait()).await;
            let was_reached = port.accept().is_ok() || socket.accept().is_ok();
            promises.push((guarantee, matches!(code, Ok(Ok(0))) && !was_reached));
        }
        if MemoryLimit::IS_SUPPORTED {
            let (guarantee, command) = MEMORY_GUARANTEE;
            let mut process = start(&host_env, &permissions, command, &variables)?;
            let _ = timeout(TIMEOUT, process.wait()).await;
            promises.push((guarantee, process.exceeded_memory()));
        }
        Ok(Self { mechanism: sandbox.mechanism(), guarantees: promises })
    }
}

fn scratch_session(real: &HostEnv, root: &Path) -> io::Result<(HostEnv, SessionPermissions)> {
    let mut env =
        HashMap::from([("HOME".into(), root.join("home").into()), ("TMPDIR".into(), root.into())]);
    env.extend(real.var("PATH").map(|path| ("PATH".into(), path.into())));
    let no_web = Box::new(|| Err(String::new()));
    let host_env =
        HostEnv::new(root.join("home/.troupe"), env, Default::default(), no_web, 1, None);

    let config = Config::load(host_env.home(), &[format!("confinement.memory={MEMORY_CAP}")])
        .map_err(io::Error::other)?;
    let project = root.join("project");
    let sources = PolicySources::read(&host_env, &project, None, true).map_err(io::Error::other)?;
    let project_policy =
        ProjectPolicy::new(&host_env, &config, &Policy::default(), sources, &Default::default())
            .map_err(io::Error::other)?;

    let repository = Repository::discover(&project);
    let permissions = SessionPermissions::new(
        project_policy.into(),
        project,
        repository,
        Autonomy::Medium,
        None,
        "trial/tmp".as_ref(),
    );
    Ok((host_env, permissions))
}

fn start(
    host_env: &HostEnv,
    permissions: &SessionPermissions,
    command: &str,
    variables: &[(String, String)],
) -> io::Result<Process> {
    let folder = permissions.paths.project();
    let verdict = permissions.allow_user_command(command, folder);
    let allowed =
        AllowedCommand { text: command, verdict: &verdict, report: &Arc::default(), call: None };
    let limits = confinement::limits_for(host_env, permissions, &allowed)?;

    let output = OutputCapture::new(1000, folder.with_file_name("log"));
    let environment = environment::unfiltered(host_env, permissions);
    Process::spawn(
        host_env,
        CommandSpec { script: command, folder, environment, variables, limits, stdin: None },
        OutputSinks::Merged(output),
    )
}
