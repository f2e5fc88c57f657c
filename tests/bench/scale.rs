//! Many sessions in one process, against a loopback server in another.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::{
    Pid, Resource, WaitOptions, getpid, getrlimit, set_child_subreaper, setrlimit, waitpid,
};
use serde_json::{Value, json};
use troupe_actors::{Activity, Config, Runtime, RuntimeOptions, SessionOptions};
use troupe_testkit::{Api, Fault, Server, Turn};

use crate::measure::{binary, report, size};
use crate::processes::Process;

/// The argument that makes this program the server.
pub(crate) const SERVER: &str = "scale-server";
const FAULT_PERCENT: u32 = 5;
const CONCURRENCY: usize = 200;

pub(crate) fn run() {
    let count = size(10_000, 20);
    let (mut server, url) = start_server();
    let folder = || tempfile::tempdir().unwrap();
    // The fleets come first, since a child starts as a copy of this process.
    for tasks in [count / 10, count] {
        fleet(folder().path(), &url, tasks, None);
    }

    // The second command has an effect, so each task syncs its journal.
    for command in ["echo", "echo > file"] {
        fleet(folder().path(), &url, count, Some(command));
    }

    let tokio =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(64).enable_all().build();
    tokio.unwrap().block_on(sessions(folder().path(), &url, count));
    drop(server.stdin.take());
    server.wait().unwrap();
}

/// Runs the model server until stdin closes. A task reads a file, runs a Script, and answers with
/// both results.
pub(crate) fn serve() {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    let server = Server::start();
    let random = Mutex::new(fastrand::Rng::with_seed(1));
    server.stop_recording();
    server.respond_with(move |request| {
        let prompt = request.prompt();
        let roll = random.lock().unwrap().u32(..100);
        let turn = match (&*prompt, request.turn()) {
            ("hello", 1) => return Turn::text("hello"),
            ("hello", _) => return Turn::text("wait").with_fault(Fault::Silent),
            (_, 1) => Turn::script("text(await tools.Read({file_path: 'word'}))"),
            (prompt, 2) => Turn::script(&match prompt.split_once(' ') {
                Some((number, command)) => {
                    format!("await tools.Execute({{command: '{command}'}}); text({number} * 2)")
                }
                None => format!("text({prompt} * 2)"),
            }),
            _ => Turn::text(
                &Vec::from_iter(
                    request.results().iter().filter_map(|result| result.lines().next()),
                )
                .join(" "),
            ),
        };
        match roll {
            FAULT_PERCENT.. => turn,
            0 => turn.with_fault(Fault::Drops),
            1 => turn.with_fault(Fault::EndsEarly),
            2 => turn.with_fault(Fault::ErrorEvent),
            3 => Turn::error(500, json!({"type": "api_error", "message": "fault"})),
            _ => Turn::error(429, json!({"type": "rate_limit_error", "message": "fault"})),
        }
    });
    println!("{}", server.url);
    let _ = std::io::stdin().read(&mut [0]);
}

fn start_server() -> (Child, String) {
    let mut server = Command::new(std::env::current_exe().unwrap());
    let mut server =
        server.arg(SERVER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (server, url)
}

fn environment(home: &Path, url: &str) -> [(&'static str, String); 3] {
    [
        ("HOME", home.display().to_string()),
        ("ANTHROPIC_BASE_URL", url.into()),
        ("ANTHROPIC_API_KEY", "dummy".into()),
    ]
}

/// Measures a fleet. Each task also runs `shell_command`, if one is given.
fn fleet(folder: &Path, url: &str, tasks: usize, shell_command: Option<&str>) {
    let prompt_end = shell_command.map(|command| format!(" {command}")).unwrap_or_default();
    let write = |name, text: String| std::fs::write(folder.join(name), text).unwrap();
    write("word", "read".into());
    write("rows.csv", (0..tasks).fold("n\n".into(), |rows: String, n| rows + &format!("{n}\n")));
    write(
        "fleet.toml",
        format!(
            "concurrency = {CONCURRENCY}\n[[task]]\nid = 't{{{{n}}}}'\neach = 'rows.csv'\nprompt = '{{{{n}}}}{prompt_end}'"
        ),
    );

    let mut command = Command::new(binary());
    command.args(["fleet", "run", "fleet.toml", "-o", "json", "-m", Api::Messages.model()]);
    command.args(["--set", "limits.snapshot_size=0"]);
    // Every fleet should make the same requests, whether or not its command writes.
    command.args(["--set", r#"models."*".disabled_rules=["unchecked_changes"]"#]);
    command.args(["--auto", "high"]);
    command.current_dir(folder).env_clear().envs(environment(folder, url));
    // Script workers that outlive Troupe are adopted, so that their processor time is counted.
    set_child_subreaper(Some(getpid())).unwrap();
    let own = Process::own();
    let started = Instant::now();
    let time = own.children_time();
    let others = own.children();
    let mut troupe = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut right = 0;
    let mut peak = 0;
    for line in BufReader::new(troupe.stdout.take().unwrap()).lines() {
        let result: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let number: usize = result["row"]["n"].as_str().unwrap().parse().unwrap();
        assert!(
            result["result"] == format!("read {}", number * 2) && result["num_turns"] == 3,
            "{result}"
        );

        right += 1;
        peak = peak.max(Process(troupe.id()).status("VmHWM"));
    }
    assert!(troupe.wait().unwrap().success() && right == tasks);
    for orphan in own.children().into_iter().filter(|child| !others.contains(child)) {
        waitpid(Pid::from_raw(orphan.0 as i32), WaitOptions::empty()).unwrap();
    }

    println!(
        "fleet of {tasks}{prompt_end}: all right in {:.1} s; {:.2} ms of processor a task; peak {:.0} MB",
        started.elapsed().as_secs_f64(),
        (own.children_time() - time) / tasks as f64,
        peak as f64 / 1e3
    );
}

async fn sessions(folder: &Path, url: &str, count: usize) {
    let config = Config::load(folder, &[format!("model={}", Api::Messages.model())]).unwrap();
    let env = environment(folder, url).map(|(name, value)| (name.into(), value.into()));
    let runtime =
        Runtime::start(RuntimeOptions::new(folder, config, env).raise_file_limit()).await.unwrap();
    let own = Process::own();
    let before = own.status("VmRSS");
    let report_memory = |state: &str| {
        let each = own.status("VmRSS").saturating_sub(before) as f64 / count as f64;
        let files = own.descriptors();
        println!("{count} sessions {state}: {each:.0} KB each; {files} open files");
    };

    let mut sessions = Vec::new();
    let mut times = Vec::new();
    for _ in 0..count {
        let started = Instant::now();
        sessions.push(runtime.open(SessionOptions::default().cwd(folder)).await.unwrap());
        times.push(started.elapsed());
    }

    report("a new session", times);
    report_memory("open");

    let results =
        join_all(Vec::from_iter(sessions.iter().map(|session| session.run("hello")))).await;
    assert!(results.into_iter().all(|result| result.unwrap().answer == "hello"));

    report_memory("after a turn");

    // The server never ends these responses.
    let _running = Vec::from_iter(sessions.iter().map(|session| session.run("again")));
    let mut streaming = 0;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = runtime
            .inspect()
            .await
            .iter()
            .filter(|agent| agent.activity == Activity::Thinking)
            .count();
        if std::mem::replace(&mut streaming, now) == now {
            break report_memory(&format!("in a run, {now} streaming and the rest at the gate"));
        }
    }
}
