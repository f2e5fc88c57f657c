//! Too few descriptors, threads or processes make work wait, and fail none of it.

use serde_json::json;
use troupe_testkit::{
    FinishedProcess, MockMcpServer, MockToolResult, RunningProcess, Turn, World, assert_has,
    wrap_command,
};

use crate::{done, orchestrate, world};

const FEW_FILES: &[&str] = &["sh", "-c", r#"ulimit -n 96; exec "$@""#, "sh"];

/// A Script function that runs commands, searches and edits at once, and counts the correct
/// results.
const MIXED_WORK: &str = "async function work(name, count) {
    const checks = await Promise.all([...Array(count).keys()].flatMap((n) => [
        tools.Execute({command: `sleep 0.05; echo ${n} | cat`}).then((exit) => exit.stdout + exit.stderr == `${n}\\n`),
        tools.Grep({pattern: 'needle', path: 'hay'}).then((found) => found.matches.length == 1),
        tools.Create({file_path: `out/${name}-${n}`, content: 'x'}).then(() => true),
    ]))
    return checks.filter(Boolean).length
}";

fn run_under(limits: &[&str], world: &World, args: &[&str]) -> FinishedProcess {
    let args = [args, &["--auto", "high", "-o", "json", "top"]].concat();
    RunningProcess::start(&mut wrap_command(limits, &world.exec_command(&args))).wait().expect(0)
}

fn assert_fleet_finishes(limits: &[&str]) {
    let world = world();
    world.write("hay/stack", "needle");
    world.write("rows.csv", (0..40).fold("n\n".to_owned(), |rows, n| format!("{rows}t{n}\n")));
    world.write(
        "fleet.toml",
        "concurrency = 40\n[[task]]\nid = '{{n}}'\neach = 'rows.csv'\nprompt = '{{n}}'\nauto = 'high'\nverify = 'sleep 0.05'",
    );
    world.configure(
        "model = 'anthropic/claude-opus-5-5'\n[[hooks.PreToolUse]]\nmatcher = 'Create'\ncommand = 'echo >> hooked'",
    );
    world.make_repository();
    world.server.respond_with(|request| match request.turn() {
        1 => Turn::script(&format!("{MIXED_WORK}; return work('{}', 3)", request.prompt())),
        _ => Turn::text(request.results()[0].lines().next().unwrap()),
    });
    let fleet = world.troupe(&["fleet", "run", "fleet.toml", "-o", "json"]);
    let run = RunningProcess::start(&mut wrap_command(limits, &fleet)).wait().expect(0);
    let tasks = run.json_lines();
    assert!(tasks.len() == 40 && tasks.iter().all(|task| task["result"] == "9"), "{run:#?}");
    assert_eq!(world.read("hooked").len(), 120);
}

fn assert_nested_sub_agents_finish(limits: &[&str]) {
    let world = world();
    world.write("hay/stack", "needle");
    let fan_out = |count: usize, prompt: &str| {
        format!(
            "const all = await Promise.all([...Array({count})].map(() => tools.Task({{prompt: '{prompt}'}})))
            return all.reduce((sum, task) => sum + Number(task.result), 0)"
        )
    };
    orchestrate(&world, &fan_out(40, "middle"), move |request| {
        match (request.prompt().starts_with("middle"), request.turn()) {
            (true, 1) => Turn::script(&fan_out(2, "leaf")),
            (false, 1) => Turn::script(&format!("{MIXED_WORK}; return work(Math.random(), 1)")),
            _ => Turn::text(request.results()[0].lines().next().unwrap()),
        }
    });
    assert_eq!(run_under(limits, &world, &[]).json()["result"], "240");
}

/// No background command can end until the Script has started them all and run one more command.
fn assert_background_commands_queue(limits: &[&str]) {
    let world = world();
    let script = "for (let n = 0; n < 80; n++) await tools.Execute({
            command: 'until [ -e go ]; do sleep 0.05; done; echo >> ran', background: true})
        await tools.Execute({command: 'touch go'})";
    world.server.respond_with(move |request| match request.turn() {
        1 => Turn::script(script),
        _ => done(),
    });
    run_under(limits, &world, &[]);
    assert_eq!(world.read("ran").len(), 80);
    assert_has!(world.server.last().body, "queued until");
    assert_has!(world.server.last().results()[0], "This command is queued");
}

#[test]
fn a_fleet_waits_for_descriptors() {
    assert_fleet_finishes(FEW_FILES);
}

#[test]
fn nested_sub_agents_wait_for_descriptors() {
    assert_nested_sub_agents_finish(FEW_FILES);
}

#[test]
fn background_commands_wait_for_descriptors() {
    assert_background_commands_queue(FEW_FILES);
}

#[test]
fn calls_over_http_wait_for_descriptors() {
    let world = world();
    let server = MockMcpServer::default();
    server.read_only_tool("slow", |_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        MockToolResult::Text("ok".into())
    });
    world.add_servers(json!({"s": server.http()}));
    let script = "return (await Promise.all([...Array(200)].map(() => tools.s.slow({})))).length";
    orchestrate(&world, script, |_| done());
    let run = run_under(FEW_FILES, &world, &["--set", "limits.script_concurrency=200"]);
    assert_eq!(run.json()["result"], "200");
}

/// Each command leaves a process behind, which keeps the pipes open after the permit is released.
#[test]
fn commands_wait_for_descriptors_that_nothing_has_counted() {
    let world = world();
    let script = "await Promise.all([...Array(100)].map(() => tools.Execute({command: 'sleep 1 & echo >> ran'})))";
    orchestrate(&world, script, |_| done());
    run_under(FEW_FILES, &world, &[]);
    assert_eq!(world.read("ran").len(), 100, "{:?}", world.server.last().results());
}

#[cfg(target_os = "linux")]
mod on_linux {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    /// A wrapper that limits threads. The limit counts all of a user's threads, so the run gets its
    /// own user namespace. Root is exempt from the limit, so root first becomes another user, with
    /// a copy of the binary.
    const FEW_THREADS: &[&str] = &[
        "sh",
        "-ec",
        r#"if [ "$(id -u)" = 0 ]; then
            cp "$1" ../troupe; shift; chown -R 54321:54321 ..
            exec setpriv --reuid=54321 --regid=54321 --clear-groups \
                unshare --map-current-user prlimit --nproc=48 ../troupe "$@"
        fi
        exec unshare --map-current-user prlimit --nproc=48 "$@""#,
        "sh",
    ];

    /// After a first Script, lowers the limit on `resource` to almost nothing for a second, as if
    /// other programs had used it up. Meanwhile several Scripts start, with work of every kind.
    fn assert_work_survives_shortage(limits: &[&str], resource: &'static str, usual: u32) {
        let world = world();
        world.write("old", "one");
        let pids = world.path("pids");
        let set_limit = move |soft: u32| {
            for pid in std::fs::read_to_string(&pids).unwrap().split_whitespace() {
                let mut prlimit = std::process::Command::new("setpriv");
                let owner = std::fs::metadata(&pids).unwrap();
                prlimit
                    .args([format!("--reuid={}", owner.uid()), format!("--regid={}", owner.gid())]);
                prlimit.args([
                    "--keep-groups",
                    "prlimit",
                    "--pid",
                    pid,
                    &format!("--{resource}={soft}:"),
                ]);
                // The command that listed the processes is among them, and has ended.
                prlimit.output().unwrap();
            }
        };
        let refuse = move || {
            set_limit(3);
            let set_limit = set_limit.clone();
            std::thread::spawn(move || {
                std::thread::sleep(std::time::Duration::from_secs(1));
                set_limit(usual);
            });
        };
        let mut work = Turn::default();
        for call in [
            "Execute({command: 'echo >> ran'})",
            "Execute({command: 'echo >> ran', background: true})",
            "Read({file_path: 'old'})",
            "Task({prompt: 'child'})",
            "Edit({file_path: 'old', old_str: 'one', new_str: 'two'})",
        ] {
            let script = format!("await tools.{call}; await sleep(1500)");
            work = work.and_call("Script", json!({"script": script, "background": true}));
        }

        let list = "echo $PPID $(cat /proc/$PPID/task/*/children) > pids";
        world.server.respond_with(move |request| match (&*request.prompt(), request.turn()) {
            ("top", 1) => Turn::script(&format!("await tools.Execute({{command: '{list}'}})")),
            ("top", 2) => work.clone().before_response(refuse.clone()),
            _ => done(),
        });
        run_under(limits, &world, &["--set", "script.workers=2"]);
        let journal = world.sh("cat ../home/.troupe/sessions/*/journal.jsonl");
        assert!(!journal.contains(r#""is_error":true"#), "{journal}");
        assert_eq!(journal.matches(r#""job_ended""#).count(), 6);
        assert_eq!((world.read("ran").len(), world.read("old").as_str()), (2, "two"));
    }

    #[test]
    #[ignore = "needs user namespaces and util-linux"]
    fn work_is_tried_again_when_the_system_refuses_a_thread() {
        assert_work_survives_shortage(FEW_THREADS, "nproc", 48);
    }

    #[test]
    #[ignore = "needs util-linux"]
    fn work_is_tried_again_when_the_system_refuses_a_descriptor() {
        assert_work_survives_shortage(FEW_FILES, "nofile", 96);
    }

    #[test]
    #[ignore = "needs user namespaces and util-linux"]
    fn a_fleet_waits_for_threads() {
        assert_fleet_finishes(FEW_THREADS);
    }

    #[test]
    #[ignore = "needs user namespaces and util-linux"]
    fn nested_sub_agents_wait_for_threads() {
        assert_nested_sub_agents_finish(FEW_THREADS);
    }

    #[test]
    #[ignore = "needs user namespaces and util-linux"]
    fn background_commands_wait_for_processes() {
        assert_background_commands_queue(FEW_THREADS);
    }
}
