//! Reaching the daemon, and starting it if there is none.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use troupe_daemon::protocol::{Cause, Context};
use troupe_daemon::{Client, Paths, VERSION};

use crate::error::CliError;
use crate::output::warn;

/// All that the daemon itself gets of the shell that happens to start it.
const INHERITED: [&str; 5] = ["HOME", "PATH", "TMPDIR", "TROUPE_LOG", "TZ"];
/// For another that is just starting or stopping.
const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const PAUSE: Duration = Duration::from_millis(5);

pub(super) async fn connect(home: &Path) -> Result<Option<Client>, CliError> {
    Client::connect(home).await.map_err(CliError::io("cannot reach the daemon"))
}

/// Connects from this process's folder and environment.
pub(crate) async fn join(home: &Path, context: Context) -> Result<Client, CliError> {
    let client = match connect(home).await? {
        Some(client) => client,
        None => start(home, &[]).await?,
    };
    greet(&client, context).await?;
    Ok(client)
}

pub(super) async fn greet(client: &Client, context: Context) -> Result<(), CliError> {
    let cwd = std::env::current_dir().map_err(CliError::io("cannot find this folder"))?;
    let mut env = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        match (name.to_str(), value.into_string()) {
            (Some(name), Ok(value)) => drop(env.insert(name.to_owned(), value)),
            _ => warn(format_args!(
                "${} is not UTF-8, so the daemon does not get it",
                name.display()
            )),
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

/// Starts one in the background, unless another does so first.
pub(super) async fn start(home: &Path, flags: &[String]) -> Result<Client, CliError> {
    let began = Instant::now();
    for attempt in 1.. {
        let refusal = spawn(home, flags).map_err(CliError::io("cannot start the daemon"))?;
        if let Some(client) = connect(home).await? {
            return Ok(client);
        } else if !refusal.is_empty() {
            return Err(Cause::Failed.because(refusal).into());
        } else if began.elapsed() > PATIENCE {
            break;
        }
        tokio::time::sleep(PAUSE * attempt).await;
    }
    let log = Paths::of(home).log();
    Err(Cause::Failed
        .because(format_args!("the daemon does not answer; see {}", log.display()))
        .into())
}

/// Waits for its one line, which is empty unless it says why it cannot run.
fn spawn(home: &Path, flags: &[String]) -> io::Result<String> {
    let paths = Paths::of(home);
    paths.create()?;
    let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    // Or it would hold this process's locks and pipes for good, such as those of `flock`.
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
    child.stdout.take().map(|stdout| BufReader::new(stdout).read_line(&mut line)).transpose()?;
    // Or it would linger as a zombie for as long as this process runs.
    std::thread::spawn(move || child.wait());
    Ok(line.trim().into())
}
