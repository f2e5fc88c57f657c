//! Scripts in worker processes, on whichever engines are compiled in.

use std::fs;

use troupe_testkit::{Api, RunningProcess, Turn, World, assert_has};

use crate::{done, orchestrate, run_top, world};

const ENGINES: &[&str] = if cfg!(feature = "v8") { &["quickjs", "v8"] } else { &["quickjs"] };
const AUTO: [&str; 3] = ["--auto", "medium", "go"];

/// A statement that makes the file `up`, and then waits for the file `go`.
const PAUSE: &str =
    "await tools.Execute({command: 'echo > up; until [ -e go ]; do sleep 0.01; done'})";

/// Returns a config for each engine, once in threads and once in one worker.
fn setups() -> Vec<String> {
    let setup =
        |engine, workers| format!("script = {{engine = '{engine}', workers = {workers}}}\n");
    ENGINES.iter().flat_map(|engine| [setup(engine, 0), setup(engine, 1)]).collect()
}

#[test]
fn v8_is_the_default_where_it_is_compiled_in_and_the_config_chooses() {
    let world = world();
    let probe = "return typeof InternalError == 'function' ? 'quickjs' : 'v8'";
    assert_eq!(world.script(probe).lines().next(), ENGINES.last().copied());
    for engine in ENGINES {
        world.configure(format!("script.engine = '{engine}'"));
        assert_eq!(world.script(probe).lines().next(), Some(*engine));
    }
    if !ENGINES.contains(&"v8") {
        let refused = world.exec(&["--set", "script.engine=v8", "go"], []);
        assert_ne!(refused.code, Some(0));
        assert_has!(refused.stderr, "--features v8");
    }
}

#[test]
fn a_script_cut_short_under_one_engine_is_finished_under_another() {
    let script = "const mark = `${Math.random()} ${Date.now()}`; await sleep(2); store('k', mark)
        await Promise.all(['a', 'b'].map((file_path) => tools.Create({file_path, content: mark})))
        await tools.Create({file_path: 'c', content: load('k')}); text('finished')";
    let setups = setups();
    for (first, second) in setups.iter().zip(setups.iter().rev()) {
        let world = world();
        world.configure(first);
        world.script(script);
        crate::crashes::crash_before(&world, "tool_call", 3);
        world.sh("rm c; echo kept > b");
        world.configure(second);
        crate::crashes::finish(&world, [done()]);
        assert_has!(world.server.last().results()[0], "finished\n-- Script succeeded, 3 calls");
        assert_eq!([world.read("c"), world.read("b")], [world.read("a"), "kept\n".into()]);
        assert_eq!(world.events("stored").len(), 1);
    }
}

#[test]
fn runaway_sub_agents_share_a_worker_with_the_script_that_waits_for_them() {
    let runaways = [
        ("for (;;) {}", "processor time"),
        ("/(a+)+b/.test('a'.repeat(60))", "processor time"),
        ("Array.prototype.reverse.call({length: 2 ** 52})", "processor time"),
        ("const a = []; for (;;) a.push(new Uint8Array(1e6))", "16 MiB"),
        ("globalThis.a = 'ab'.repeat(1e8).split('')", "Script failed"),
        ("const f = () => 1 + f(); f()", "stack"),
    ];
    for engine in ENGINES {
        let world = world();
        world.configure(format!(
            "script = {{engine = '{engine}', workers = 1}}
             limits = {{script_cpu = '500ms', script_memory = '16MiB'}}"
        ));
        let script = format!(
            "text('begun'); const ask = async (_, n) => (await tools.Task({{prompt: `${{n}}`}})).result
             text(await Promise.all(Array.from({{length: {}}}, ask)))",
            runaways.len()
        );
        orchestrate(&world, &script, move |request| match request.turn() {
            1 => Turn::script(runaways[request.prompt().parse::<usize>().unwrap()].0),
            _ => Turn::text(&request.results()[0]),
        });
        let result = run_top(&world, &[]).expect(0).json();
        let told = result["result"].as_str().unwrap().strip_prefix("begun\n").unwrap();
        let told: [String; 6] = serde_json::from_str(told).unwrap();
        for (told, (_, why)) in told.iter().zip(runaways) {
            assert_has!(told, why);
        }
        assert_eq!(result["agent_turns"], 2 * runaways.len());
    }
}

#[test]
fn local_time_is_the_same_in_workers_as_in_threads() {
    // A time zone file with one rule: five and a half hours east.
    let counts = [0, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    let zone = [&b"TZif"[..], &[0; 16], &counts, &19_800u32.to_be_bytes(), b"\0\0IST\0"].concat();
    for setup in setups() {
        let world = world();
        world.configure(&setup);
        world.write("zone", &zone);
        world.server.enqueue([Turn::script("return new Date(0).getTimezoneOffset()"), done()]);
        RunningProcess::start(world.exec_command(&AUTO).env("TZ", world.path("zone")))
            .wait()
            .expect(0);
        assert!(world.server.last().results()[0].starts_with("-330\n"), "{setup}");
    }
}

#[test]
fn scripts_run_after_the_executable_has_been_replaced() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let binary = folder.path().join("troupe");
    fs::hard_link(env!("CARGO_BIN_EXE_troupe"), &binary).unwrap();
    let world = World::new(binary.to_str().unwrap(), Api::Messages);
    let replacing = Turn::script("return 6 * 7").before_response(move || {
        fs::remove_file(&binary).unwrap();
        fs::write(&binary, "").unwrap();
    });
    assert!(world.results("low", [replacing])[0].starts_with("42\n"));
}

#[cfg(target_os = "linux")]
mod processes {
    use rustix::process::{Pid, Signal, kill_process};

    use super::*;
    use crate::assert_ends;

    fn proc(pid: &str, name: &str) -> String {
        fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default()
    }

    /// A field of a process's `stat`, counted from its state.
    fn stat(pid: &str, field: usize) -> Option<String> {
        Some(proc(pid, "stat").rsplit_once(") ")?.1.split(' ').nth(field)?.into())
    }

    fn workers_of(running: &RunningProcess) -> Vec<String> {
        let pids = fs::read_dir("/proc").unwrap().flatten();
        pids.map(|entry| entry.file_name().to_string_lossy().into_owned())
            .filter(|pid| stat(pid, 1) == Some(running.child.id().to_string()))
            .filter(|pid| proc(pid, "cmdline") == "troupe-script-worker\0")
            .collect()
    }

    fn signal(pid: &str, signal: Signal) {
        kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), signal).unwrap();
    }

    #[test]
    fn a_worker_inherits_nothing_and_dies_with_the_command_even_if_stopped() {
        let world = world();
        world.server.enqueue([Turn::script(PAUSE)]);
        // The shell leaves a descriptor open for the command to pass on.
        let troupe = world.exec_command(&AUTO);
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", "exec \"$@\" 7> leaked", "sh"]).arg(troupe.get_program());
        shell
            .args(troupe.get_args())
            .current_dir(&world.project)
            .stdin(std::process::Stdio::null());
        shell.env_clear().envs(troupe.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let running = RunningProcess::start(&mut shell);
        world.await_line("up");

        let [worker] = &workers_of(&running)[..] else { panic!("there is not one worker") };
        assert_eq!(fs::read(format!("/proc/{worker}/environ")).unwrap(), b"");
        assert_has!(proc(worker, "status"), "NoNewPrivs:\t1", "Seccomp:\t2");
        assert_eq!(stat(worker, 2).as_ref(), Some(worker), "Ctrl-C would reach its group");

        let open = |pid: &str| {
            let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
            let targets = descriptors.flat_map(|entry| fs::read_link(entry.path()));
            std::collections::BTreeSet::from_iter(
                targets.map(|target| target.display().to_string()),
            )
        };
        assert!(
            open(&running.child.id().to_string()).iter().any(|target| target.ends_with("/leaked"))
        );

        let open = Vec::from_iter(open(worker));
        assert!(
            matches!(&open[..], [null, socket] if null == "/dev/null" && socket.starts_with("socket:")),
            "{open:?}"
        );

        signal(worker, Signal::STOP);
        drop(running);
        assert_ends(worker);
    }

    #[test]
    fn a_session_without_scripts_or_with_workers_turned_off_starts_none() {
        let direct = crate::execute("echo > up; until [ -e go ]; do sleep 0.01; done");
        for (mode, config, turn) in
            [("direct", "", direct), ("script", "script.workers = 0", Turn::script(PAUSE))]
        {
            let world = world();
            world.configure(config);
            let running = world.start(&[&["--tool-mode", mode], &AUTO[..]].concat(), [turn]);
            world.await_line("up");
            assert_eq!(workers_of(&running), [""; 0]);
        }
    }

    #[test]
    fn a_worker_is_started_before_the_first_script() {
        let world = world();
        let running = world.start(&AUTO, [done().with_fault(troupe_testkit::Fault::Silent)]);
        troupe_testkit::eventually("a worker", || workers_of(&running).pop());
        assert!(world.events("script_started").is_empty());
    }

    #[test]
    fn a_script_whose_worker_is_killed_repeats_no_call_print_or_store() {
        for engine in ENGINES {
            let world = world();
            world.configure(format!("script.engine = '{engine}'"));
            let script = format!(
                "text('one'); store('k', Math.random()); await sleep(1)
                 await tools.Execute({{command: `echo ${{load('k')}} >> marks`}}); {PAUSE}
                 text(await tools.Read({{file_path: 'marks'}}) == load('k') + '\\n')"
            );
            let running = world.start(&AUTO, [Turn::script(&script), done()]);
            world.await_line("up");
            let [worker] = &workers_of(&running)[..] else { panic!("there is not one worker") };
            signal(worker, Signal::KILL);
            assert_ends(worker);
            world.write("go", "");
            running.wait().expect(0);
            let result = world.server.last().results().remove(0);
            assert!(result.starts_with("one\ntrue\n-- Script succeeded, 3 calls"), "{result}");
            assert_eq!((world.events("stored").len(), world.events("tool_call").len()), (1, 4));
        }
    }
}
