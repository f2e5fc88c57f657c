//! Tasks in Harbor's layout, and the proof that each works here.

use serde_json::Value;
use troupe_testkit::{World, assert_has};

use super::world_with_tasks;

fn problems(world: &World, code: i32) -> Vec<String> {
    let report = world.factory("tasks --tasks tasks -o json").expect(code).json();
    let problem = |task: &Value| task["problem"].as_str().unwrap_or_default().to_owned();
    report["tasks"].as_array().unwrap().iter().map(problem).collect()
}

#[test]
#[ignore = "needs Python and make, and is slow"]
fn every_built_in_task_fails_untouched_and_passes_with_its_solution() {
    let world = crate::world();
    let proving = world.troupe_without_keys(&["factory", "tasks", "-o", "json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&proving.stdout).unwrap();
    let tasks = report["tasks"].as_array().unwrap();
    assert!(tasks.len() >= 12 && proving.status.success(), "{report:#}");
    assert!(tasks.iter().all(|task| task["has_solution"] == true && task["problem"].is_null()));
}

#[test]
fn a_task_that_cannot_tell_good_work_from_none_is_named_with_the_cause() {
    let world = world_with_tasks(9);
    world.write("tasks/task-1/environment/answer.txt", "clue-of-1\n");
    world.write("tasks/task-2/solution/solve.sh", "true");
    world.write("tasks/task-3/tests/test.sh", "pytest-is-missing");
    world.write("tasks/task-4/task.toml", "[agent]\ntimeout_sec = 'soon'");
    world.write("tasks/task-5/environment/Dockerfile", "FROM a AS b\nFROM c");
    world.write("tasks/task-6/environment/Dockerfile", "FROM a\nRUN echo no disk >&2; exit 3");
    world.write("tasks/task-7/task.toml", "[verifier]\ntimeout_sec = 0.2");
    world.write("tasks/task-7/tests/test.sh", "sleep 60");
    world.sh("rm tasks/task-8/tests/test.sh");
    let problems = problems(&world, 1);
    assert_has!(problems[0], "it passes untouched");
    assert_has!(problems[1], "it fails with its solution", "the answer is wrong");
    assert_has!(problems[2], "wrote no number", "pytest-is-missing");
    assert_has!(problems[3], "tasks/task-4/task.toml", "timeout_sec");
    assert_has!(problems[4], "several stages", "run it with Harbor");
    assert_has!(problems[5], "its set-up exited with 3", "no disk");
    assert_has!(problems[6], "verifier.timeout_sec");
    assert_has!(problems[7], "tasks/task-8/tests/test.sh");
    assert_eq!(problems[8], "");
}

#[test]
fn a_dockerfile_is_followed_with_its_paths_moved_to_the_trials_folder() {
    let world = world_with_tasks(1);
    let dockerfile = "FROM debian\nRUN apt-get install -y nothing\nENV PART=of WHERE=/srv/site\n\
                      WORKDIR $WHERE\nCOPY *.txt seed/\nRUN cat seed/clue.txt \\\n  # why\n  > /srv/site/kept";
    world.write("tasks/task-1/environment/Dockerfile", dockerfile);
    world.write("tasks/task-1/solution/solve.sh", "cp kept $WHERE/$PART");
    let test = r#"cmp -s /srv/site/of /tests/expected.txt; echo "{\"reward\": $((!$?))}" > /logs/verifier/reward.json"#;
    world.write("tasks/task-1/tests/test.sh", test);
    assert_eq!(problems(&world, 0), [""]);
}

#[test]
fn a_task_saved_on_windows_works_the_same() {
    let world = world_with_tasks(1);
    world.write("tasks/task-1/task.toml", "[agent]\ntimeout_sec = 60\n");
    world.write("tasks/task-1/environment/Dockerfile", "FROM a\nWORKDIR /app\nCOPY . .\n");
    for file in [
        "task.toml",
        "instruction.md",
        "environment/Dockerfile",
        "tests/test.sh",
        "solution/solve.sh",
    ] {
        let path = format!("tasks/task-1/{file}");
        world.write(&path, format!("\u{feff}{}\r\n", world.read(&path).replace('\n', "\r\n")));
    }
    assert_eq!(problems(&world, 0), [""]);
}

#[test]
fn what_dockerfiles_commonly_do_works() {
    let world = world_with_tasks(1);
    let dockerfile = "FROM debian\nRUN set -eu; apt-get update && exit 9\nCOPY --chmod=755 . /work/\n\
                      WORKDIR /work\nRUN <<EOF\nmkdir ro; touch ro/x; chmod 555 ro\nEOF\n\
                      RUN [\"./run.sh\", \"it's\"]";
    let write = |name, text| world.write(&format!("tasks/task-1/{name}"), text);
    write("environment/Dockerfile", dockerfile);
    write("environment/.dockerignore", "# not for agents\n**/*.key\n./notes/\n!notes/open\n");
    for name in ["deep/a.key", "notes/shut", "notes/open", "deep/notes"] {
        world.write(&format!("tasks/task-1/environment/{name}"), "");
    }

    write("environment/run.sh", "D=/work/deep; mkdir \"$D\"/app; echo $1 > /work/deep/app/said");
    write("environment/access.log.1", "GET /app/login\n");
    world.sh("ln -s /work/clue.txt tasks/task-1/environment/link");
    write("task.toml", "[solution.env]\nFROM = 'link'");
    write("solution/solve.sh", "cp $FROM answer.txt; exit 1");
    let conditions = "cmp answer.txt clue.txt && grep -qx 'GET .app.login' access.log.1 && \
                      grep -q it.s deep/app/said && ls notes/open deep/notes /logs/agent && \
                      [ ! -e deep/a.key -a ! -e notes/shut ]";
    write("tests/test.sh", &format!("{conditions}; echo $((!$?)) > /logs/verifier/reward.txt"));
    assert_eq!(problems(&world, 0), [""]);
    assert_eq!(world.sh("find ../home/.troupe/factory -name ro"), "");
}

#[test]
fn a_task_that_would_mislead_outside_a_container_is_left_out() {
    let world = world_with_tasks(5);
    let dockerfile = |task, steps| {
        world
            .write(&format!("tasks/task-{task}/environment/Dockerfile"), format!("FROM a\n{steps}"))
    };
    dockerfile(1, "WORKDIR /app/src\nCOPY clue.txt /app/");
    dockerfile(2, "RUN cat <<EOF > f\nok\nEOF");
    dockerfile(3, "RUN <<EOF\n#!/usr/bin/env python3\nEOF");
    dockerfile(4, "WORKDIR /app\nRUN apt-get install x && touch made\nRUN test -e made");
    world.sh("mv tasks/task-5/environment shared; ln -s ../../shared tasks/task-5/environment");
    let problems = problems(&world, 1);
    assert_has!(problems[0], "outside its last WORKDIR", "run it with Harbor");
    assert_has!(problems[1], "here-document", "run it with Harbor");
    assert_has!(problems[2], "here-document", "run it with Harbor");
    assert_has!(problems[3], "test -e made", "Skipped: RUN apt-get install x");
    assert_has!(problems[4], "task-5/environment", "a link out of the task");
}
