//! A full disk leaves every file whole. Each run has a small disk of its own, at `disk`.

use serde_json::json;
use troupe_testkit::{FinishedProcess, RunningProcess, Turn, World, assert_has, wrap_command};

use crate::{done, world};

/// Runs the shell's `script`, in which `"$@"` is `troupe exec` and `fill` uses up the disk.
fn on_a_small_disk(world: &World, script: &str, turns: Vec<Turn>) -> FinishedProcess {
    let script = format!(
        "mkdir disk; mount -t tmpfs -o size=512k small disk
        fill() {{ cat /dev/zero > disk/filler 2> /dev/null || true; }}
        {script}"
    );
    world.server.enqueue(turns);
    let shell = ["unshare", "--map-root-user", "--mount", "sh", "-ec", &script, "sh"];
    let exec = world.exec_command(&["--auto", "medium", "--tool-mode", "both", "go"]);
    RunningProcess::start(&mut wrap_command(&shell, &exec)).wait().expect(0)
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_change_that_does_not_fit_touches_no_file() {
    let world = world();
    let large = "a much longer line than before\n".repeat(20_000);
    let added = large.replace("a much", "+a much");
    let patch = |last: &str| {
        let input = format!(
            "*** Begin Patch\n*** Update File: disk/a_linked\n@@\n-one\n+1\n*** Update File: disk/b_plain\n@@\n-one\n+1\n\
             *** Add File: disk/c/new\n+new\n*** Delete File: disk/d_gone\n{last}{added}*** End Patch"
        );
        Turn::call("ApplyPatch", json!({"input": input}))
    };
    let create = |path| Turn::call("Create", json!({"file_path": path, "content": large}));
    let edit = json!({"file_path": "disk/e_linked", "old_str": "one\n", "new_str": large});
    let turns = vec![
        Turn::call("Edit", edit),
        create("disk/e_linked"),
        create("disk/b_plain"),
        create("disk/folder/new"),
        // Writing over a hole takes space too.
        create("disk/sparse"),
        patch("*** Update File: disk/e_linked\n@@\n-one\n"),
        patch("*** Add File: disk/f_new\n"),
        done(),
    ];
    let script = r#"cd disk
        for name in a_linked b_plain d_gone e_linked; do printf 'one\ntwo\n' > $name; done
        echo start > sparse; truncate -s 1M sparse
        for name in a_linked e_linked sparse; do ln $name $name.other; done
        cd ..; cp -r disk before; "$@"; diff -r before disk"#;
    on_a_small_disk(&world, script, turns);
    let results = world.server.last().results();
    assert_eq!(results.len(), 7);
    for result in results {
        assert_has!(result, "No space left");
    }
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_rewind_that_does_not_fit_touches_no_file_and_works_once_there_is_room() {
    let world = world();
    let script = "for (const file_path of ['disk/a', 'disk/b']) await tools.Create({file_path, content: 'short'})";
    let shell = r#"seq 20000 > original; cp original disk/a; cp original disk/b; ln disk/b disk/other
        "$@"; fill
        if "$1" sessions rewind --files; then exit 1; fi
        cat disk/a disk/b > when_full
        rm disk/filler; "$1" sessions rewind --files; cmp original disk/a; cmp original disk/other"#;
    let run = on_a_small_disk(&world, shell, vec![Turn::script(script), done()]);
    assert_has!(run.stderr, "No space left");
    assert_eq!(world.read("when_full"), "shortshort");
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn troupes_own_files_stay_whole() {
    let world = world();
    world.write(".troupe/config.toml", "[[hooks.Stop]]\ncommand = 'true'");
    let shell = r#"export TROUPE_HOME="$PWD/disk/home"
        "$1" mcp add first -- true; "$1" trust
        cp -r disk/home before; fill; echo '# changed' >> .troupe/config.toml
        if "$1" mcp add second -- true || "$1" trust; then exit 1; fi
        diff -r before disk/home"#;
    let run = on_a_small_disk(&world, shell, Vec::new());
    assert_eq!(run.stderr.matches("No space left").count(), 2, "{run:#?}");
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_task_whose_commit_does_not_fit_is_left_for_a_resume_that_only_commits() {
    let world = world();
    world.server.enqueue([crate::create("made", "new"), done()]);
    // The `verify` command fills the disk, after the agent has answered.
    let filler = world.path("disk/filler");
    let task = "id = 'a'\nprompt = 'a'\nworktree = true\nauto = 'high'\ntool_mode = 'direct'";
    let verify = format!("verify = 'cat /dev/zero > {} || true'", filler.display());
    world.write("fleet.toml", format!("[[task]]\n{task}\n{verify}"));
    let script = r#"mkdir disk; mount -t tmpfs -o size=1m small disk; cd disk; git init -q
        git -c user.name=T -c user.email=t@example.com commit -qm start --allow-empty
        "$@" run ../fleet.toml --id f -o json || true
        rm filler; "$@" resume f -o json; git show troupe/f/a:made >&2"#;
    let shell = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh"];
    let run = RunningProcess::start(&mut wrap_command(&shell, &world.troupe(&["fleet"])))
        .wait()
        .expect(0);
    let results = run.json_lines();
    assert_eq!([&results[0]["status"], &results[1]["status"]], ["unfinished", "done"]);
    assert!(run.stderr.ends_with("new"), "{}", run.stderr);
}
