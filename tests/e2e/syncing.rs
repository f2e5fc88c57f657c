//! The journal is on the disk before an effect, and a file before its change is recorded as made.

use troupe_testkit::{RunningProcess, Turn, wrap_command};

use crate::{create, done, execute, world};

#[test]
#[ignore = "needs strace"]
fn changed_files_and_their_folders_are_synced_before_each_result_and_reads_sync_nothing() {
    let world = world();
    world.sh("mkdir from; echo one > plain; echo one > linked; ln linked other; echo one > from/a");
    let script = r"await tools.Create({file_path: 'new/deep/file', content: 'x'})
        await tools.Edit({file_path: 'plain', old_str: 'one', new_str: 'two'})
        await tools.Edit({file_path: 'linked', old_str: 'one', new_str: 'two'})
        await tools.ApplyPatch({input: '*** Begin Patch\n*** Delete File: from/a\n*** End Patch'})
        await tools.Read({file_path: 'plain'})";
    world.server.enqueue([Turn::script(script), done()]);
    let strace = ["strace", "-fy", "-s", "200", "-e", "trace=fsync,write", "-o", "../trace"];
    let exec = world.exec_command(&["--auto", "medium", "go"]);
    RunningProcess::start(&mut wrap_command(&strace, &exec)).wait().expect(0);

    let project = format!("<{}", world.project.display());
    let mut synced_by_call = Vec::new();
    let mut synced = Vec::new();
    for line in world.read("../trace").lines() {
        if line.contains("journal.jsonl") && line.contains("tool_result") {
            synced.dedup();
            synced_by_call.push(std::mem::take(&mut synced).join(" "));
        } else if let Some((_, rest)) =
            line.split_once(&project).filter(|_| line.contains("fsync("))
        {
            let path = rest.split_once('>').unwrap().0;
            synced.push(match path.split_once(".troupe-") {
                Some((folder, _)) => format!(".{folder}DRAFT"),
                None => format!(".{path}"),
            });
        }
    }

    let expected =
        ["./new/deep/DRAFT . ./new ./new/deep", "./DRAFT .", "./linked", "./from", "", ""];
    assert_eq!(synced_by_call, expected);
}

#[test]
#[ignore = "needs strace"]
fn the_journal_is_synced_before_each_effect_and_never_for_a_read() {
    let world = world();
    world.write("file", "text");
    let read = Turn::call("Read", serde_json::json!({"file_path": "file"}));
    world.server.enqueue([
        read,
        execute("cat file"),
        execute("touch made"),
        create("new", ""),
        done(),
    ]);
    let strace = ["strace", "-fy", "-e", "trace=fsync,execve,/^rename", "-o", "../trace"];
    let exec = world.exec_command(&["--auto", "medium", "--tool-mode", "direct", "go"]);
    RunningProcess::start(&mut wrap_command(&strace, &exec)).wait().expect(0);

    let trace = world.read("../trace");
    let marks = ["journal.jsonl>", r#""cat file""#, r#""touch made""#, r#"project/new""#];
    let seen = trace.lines().filter_map(|line| marks.iter().position(|mark| line.contains(mark)));
    assert_eq!(Vec::from_iter(seen), [1, 0, 2, 0, 3]);
}

#[test]
#[ignore = "needs strace"]
fn a_tasks_answer_is_synced_before_its_hook_and_its_verify_command() {
    let world = world();
    world.configure("hooks.Stop = [{command = 'true hook'}]");
    world.write("fleet.toml", "[[task]]\nid = 'a'\nprompt = 'a'\nverify = 'true check'");
    world.server.enqueue([done()]);
    let strace = ["strace", "-fy", "-e", "trace=fsync,execve", "-o", "../trace"];
    let fleet = world.troupe(&["fleet", "run", "fleet.toml"]);
    RunningProcess::start(&mut wrap_command(&strace, &fleet)).wait().expect(0);

    let trace = world.read("../trace");
    let journal = format!("{}>", world.journal().display());
    let marks = [journal.as_str(), r#""true hook""#, r#""true check""#];
    let seen = trace.lines().filter_map(|line| marks.iter().position(|mark| line.contains(mark)));
    assert_eq!(Vec::from_iter(seen), [0, 1, 0, 2]);
}
