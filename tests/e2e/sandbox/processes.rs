//! Signals, memory, and what runs where little or nothing is understood.

use std::process::Command;

use troupe_testkit::{Kernel, RunningProcess, assert_has, without_landlock};

use super::on_every_kernel;
use crate::{done, execute, world};

#[test]
#[ignore = "needs Landlock"]
fn the_users_processes_cannot_be_signalled_changed_or_inspected() {
    on_every_kernel(|sandbox, _| {
        let mut sleep = Command::new("sleep");
        let mut mine = RunningProcess::start(std::os::unix::process::CommandExt::process_group(
            sleep.arg("600"),
            0,
        ));
        let id = mine.child.id();
        let attempts = [
            format!("kill {id}"),
            format!("kill -- -{id}"),
            format!("renice 5 -p {id}"),
            format!("prlimit --pid {id} --nofile=1"),
            format!("cat /proc/{id}/environ"),
            format!("readlink /proc/{id}/fd/1"),
            format!("exec 3<> /proc/{id}/mem"),
        ];
        sandbox.assert_all_fail("medium", &Vec::from_iter(attempts.iter().map(String::as_str)));
        assert!(mine.child.try_wait().unwrap().is_none());
        sandbox.assert_all_work(&[
            "sleep 600 & kill $!",
            "timeout 0.05 sleep 600; [ $? = 124 ]",
            "setsid sleep 600 & sleep 0.1; kill -- -$!",
        ]);
    });
}

#[test]
#[ignore = "needs Landlock"]
fn what_has_left_its_session_ends_with_the_run() {
    on_every_kernel(|sandbox, world| {
        sandbox.execute(["setsid flock held sh -c 'touch began; exec sleep 600' >/dev/null 2>&1 & until [ -f began ]; do sleep 0.01; done"]);
        world.sh("flock -w 30 held true");
    });
}

#[test]
#[ignore = "needs Landlock and Python"]
fn memory_is_capped_for_all_of_a_commands_processes_together() {
    on_every_kernel(|sandbox, world| {
        world.configure("confinement.memory = '200MiB'");
        world.write(
            "hold.py",
            "import sys, time\ndata = b'x' * (80 << 20)\ntime.sleep(float(sys.argv[1]))",
        );
        let four = "for n in 1 2 3 4; do python3 hold.py 50 & done; wait";
        for auto in ["medium", "high"] {
            let results = sandbox.run(
                auto,
                ["python3 hold.py 0.1; cat /proc/self/oom_score_adj", four].map(execute),
            );
            assert_eq!(results[0], "1000\n[exit 0]");
            assert_has!(results[1], "exit 137", "confinement.memory");
        }
    });
}

#[test]
#[ignore = "needs Landlock"]
fn what_cannot_be_read_runs_confined_unless_a_rule_may_be_about_it() {
    on_every_kernel(|sandbox, world| {
        world.write("a", "TEXT");
        let odd = [
            "cat - 2>/dev/null < a",
            "P=cat\n$P a",
            "eval \"$(echo cat a)\"",
            "echo 'cat a; touch made' | sh",
        ];
        for auto in ["read-only", "medium"] {
            for result in sandbox.run(auto, odd.map(execute)) {
                assert_has!(result, "TEXT");
            }
            assert_eq!(world.path("made").exists(), auto == "medium");
        }

        for rule in ["Execute(git push)", "Read(.env)"] {
            world.configure(format!("permissions.deny = ['{rule}']"));
            assert_has!(sandbox.execute([odd[2]])[0], "Refused", rule);
        }
    });
}

#[test]
#[ignore = "needs Landlock"]
fn where_nothing_confines_only_what_reads_runs_unless_the_user_has_turned_confinement_off() {
    let world = world();
    let run = |flags: &[&str], policy: Option<&str>| {
        world.server.allow_rewrite();
        world.server.enqueue([execute("echo read"), execute("touch made"), done()]);
        let mut exec = world
            .exec_command(&[flags, &["--auto", "medium", "--tool-mode", "both", "go"]].concat());
        exec.envs(policy.map(|file| ("TROUPE_POLICY", world.path(file))));
        let warnings = RunningProcess::start(without_landlock(&mut exec)).wait().expect(0).stderr;
        (warnings, world.server.last().results())
    };
    let (warnings, results) = run(&[], None);
    assert_has!(warnings, "cannot confine commands");
    assert_has!(results[0], "read\n");
    assert_has!(results[1], "Refused", "confinement.mode");

    let off = ["--set", "confinement.mode=off"];
    world.write("../policy.toml", "require_confinement = true");
    assert_has!(run(&off, Some("../policy.toml")).0, "no command will run");
    assert_eq!(world.events("permission")[0]["rule"], "confinement required");
    assert!(!world.path("made").exists());

    run(&off, None);
    assert!(world.path("made").exists());
}

#[test]
fn the_demo_runs_where_nothing_confines() {
    let world = world();
    let run = RunningProcess::start(without_landlock(&mut world.troupe_without_keys(&["demo"])))
        .wait()
        .expect(0);
    assert!(!run.stdout.contains("Refused"), "{}", run.stdout);
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn doctor_tests_each_guarantee_and_names_the_mechanism() {
    on_every_kernel(|sandbox, world| {
        let report = RunningProcess::start(
            sandbox.kernel.apply(&mut world.troupe_without_keys(&["doctor"])),
        )
        .wait()
        .stdout;
        let mechanism = if sandbox.kernel == Kernel::Unrestricted {
            "tried under namespaces"
        } else {
            "tried under Landlock"
        };
        let report = Vec::from_iter(report.split_whitespace()).join(" ");
        assert_has!(
            report,
            mechanism,
            "credentials are hidden",
            "the network is closed",
            "Unix sockets",
            "signalled",
            "memory"
        );
    });
}
