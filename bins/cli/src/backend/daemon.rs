//! Connecting to the daemon, and starting it if it is not running.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use troupe_daemon::protocol::{Context, FaultKind};
use troupe_daemon::{Client, DaemonPaths, VERSION};

use crate::error::CliError;
use crate::output::warn;

/// The only variables that the daemon inherits from the shell that happens to start it.
const INHERITED_VARIABLES: [&str; 5] = ["HOME", "PATH", "TMPDIR", "TROUPE_LOG", "TZ"];
/// How long to keep trying while another daemon is starting or stopping.
const START_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Returns `None` if no daemon is running.
pub(crate) async fn connect(home: &Path) -> Result<Option<Client>, CliError> {
    Client::connect(home).await.map_err(CliError::io("cannot reach the daemon"))
}

/// Returns a client that has sent its `hello`.
pub(crate) async fn connect_or_start(home: &Path, context: Context) -> Result<Client, CliError> {
    let client = match connect(home).await? {
        Some(client) => client,
        None => start(home, &[]).await?,
    };
    send_hello(&client, context).await?;
    Ok(client)
}

/// Sends `context` with this process's folder and environment, and warns of a version mismatch.
pub(crate) async fn send_hello(client: &Client, context: Context) -> Result<(), CliError> {
    let cwd = std::env::current_dir().map_err(CliError::io("cannot find this folder"))?;
    let mut env = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str()) {
            env.insert(name.to_owned(), value.to_owned());
        } else {
            warn(format_args!("${} is not UTF-8, so the daemon does not get it", name.display()));
        }
    }

    let about = client.hello(Context { cwd: Some(cwd), env: Some(env), ..context }).await?;
    if about.version != VERSION {
        warn(format_args!(
            "the daemon is Troupe {}, and this is {VERSION}. To replace it, run `troupe daemon stop` \
             and `troupe daemon start`; what is running goes on",
            about.version
        ));
    }
    Ok(())
}

/// Starts a daemon in the background, unless another process does so first, and connects to it.
pub(crate) async fn start(home: &Path, flags: &[String]) -> Result<Client, CliError> {
    let began = Instant::now();
    for attempt in 1.. {
        let startup_error = spawn(home, flags).map_err(CliError::io("cannot start the daemon"))?;
        if let Some(client) = connect(home).await? {
            return Ok(client);
        }
        if !startup_error.is_empty() {
            return Err(FaultKind::Failed.with_message(startup_error).into());
        }
        if began.elapsed() > START_TIMEOUT {
            break;
        }
        tokio::time::sleep(POLL_INTERVAL * attempt).await;
    }
    let message =
        format!("the daemon does not answer; see {}", DaemonPaths::new(home).log().display());
    Err(FaultKind::Failed.with_message(message).into())
}

/// Spawns the daemon, and returns its one line of output. The line is empty, or says why the daemon
/// cannot run.
fn spawn(home: &Path, flags: &[String]) -> io::Result<String> {
    let paths = DaemonPaths::new(home);
    paths.create()?;
    let inherited =
        INHERITED_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    // Otherwise the daemon would hold this process's pipes and locks, such as `flock`'s, for ever.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut child = Command::new(std::env::current_exe()?)
        .args(["daemon", "start", "--spawned"])
        .args(flags)
        .env_clear()
        .envs(inherited)
        .env("TROUPE_HOME", std::path::absolute(home)?)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::options().create(true).append(true).open(paths.log())?)
        .spawn()?;

    let mut line = String::new();
    if let Some(stdout) = child.stdout.take() {
        BufReader::new(stdout).read_line(&mut line)?;
    }
    // Otherwise a daemon that exits would stay a zombie for as long as this process runs.
    std::thread::spawn(move || child.wait());
    Ok(line.trim().into())
}
