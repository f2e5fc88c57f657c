//! Changing files.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has};

use crate::world;

fn edit(file: &str, old: &str, new: &str) -> Turn {
    Turn::call("Edit", json!({"file_path": file, "old_str": old, "new_str": new}))
}

fn patch(body: &str) -> Turn {
    Turn::call("ApplyPatch", json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch")}))
}

fn names(world: &World) -> Vec<String> {
    let entries = fs::read_dir(&world.project).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn an_edit_or_a_patch_keeps_every_byte_that_it_does_not_change() {
    let cases: [(&[u8], &[u8]); 8] = [
        (b"a\r\nold\r\nz\r\n", b"a\r\nnew\r\nmore\r\nz\r\n"),
        (b"a\nold\r\nz\n", b"a\nnew\r\nmore\r\nz\n"),
        (b"\xEF\xBB\xBFold\nz\n", b"\xEF\xBB\xBFnew\nmore\nz\n"),
        (b"a\r\nold", b"a\r\nnew\r\nmore"),
        (b"old\n\n", b"new\nmore\n\n"),
        (b"caf\xE9\nold\n", b"caf\xE9\nnew\nmore\n"),
        (b"\xD6\xD0\xCE\xC4\nold\n", b"\xD6\xD0\xCE\xC4\nnew\nmore\n"),
        (b"a \t\nold\n\x0Cz", b"a \t\nnew\nmore\n\x0Cz"),
    ];
    let world = world();
    let mut turns = Vec::new();
    for (index, (before, _)) in cases.iter().enumerate() {
        for kind in ["e", "p"] {
            world.write(&format!("{kind}{index}"), before);
        }

        turns.push(edit(&format!("e{index}"), "old\n", "new\nmore\n"));
        turns.push(patch(&format!("*** Update File: p{index}\n@@\n-old\n+new\n+more")));
    }

    let results = world.results("low", turns);
    assert_eq!(results[..2], ["Edited e0 at line 2", "Updated p0 (+2 -1)"]);
    for (index, (_, after)) in cases.iter().enumerate() {
        for name in [format!("e{index}"), format!("p{index}")] {
            assert_eq!(fs::read(world.path(&name)).unwrap(), *after, "{name}");
        }
    }
}

#[test]
fn spaces_for_tabs_and_straight_quotes_only_find_the_place() {
    let world = world();
    world.write("a", "if x:\n\tsay(“hi”)\n\tend()\n");
    let loose = edit("a", "    say(\"hi\")\n    end()", "    say(\"hi\")\n    stop()");
    let results = world.results("low", [loose, edit("a", "stopp()", "x")]);
    assert_eq!(world.read("a"), "if x:\n\tsay(“hi”)\n\tstop()\n");
    assert_has!(results[1], "not found", "3\t\tstop()");
}

#[test]
fn a_lossy_decode_is_never_written_back() {
    let world = world();
    world.write("latin", b"caf\xE9 1\n");
    world.write("marked", "\u{feff}1\n");
    let result = world.script(
        "for (const file_path of ['marked', 'latin'])
           await tools.Create({file_path, content: (await tools.Read({file_path})).replace('1', '2')})",
    );
    assert_has!(result, "latin was not overwritten: it is not UTF-8");
    assert_eq!(fs::read(world.path("latin")).unwrap(), b"caf\xE9 1\n");
    assert_eq!(world.read("marked"), "\u{feff}2\n");
}

#[test]
fn links_and_modes_survive() {
    let world = world();
    world.sh("for f in real linked tool; do echo old > $f; done; ln -s real soft; ln linked hard; chmod 755 tool");
    let moved = patch("*** Update File: tool\n*** Move to: bin/tool\n-new\n+newer");
    let edits = ["soft", "hard", "tool"].map(|name| edit(name, "old", "new"));
    let results =
        world.results("low", edits.into_iter().chain([moved, patch("*** Delete File: soft")]));
    assert_eq!(
        ["real", "linked", "bin/tool"].map(|name| world.read(name)),
        ["new\n", "new\n", "newer\n"]
    );
    assert!(world.path("soft").is_symlink() && world.path("hard").metadata().unwrap().nlink() == 2);
    assert_eq!(world.path("bin/tool").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert_has!(results[4], "soft is a link");
    assert_eq!(names(&world), ["bin", "hard", "linked", "real", "soft"]);
}

#[test]
fn parallel_edits_to_one_file_all_land_in_the_order_made() {
    let world = world();
    world.sh("echo '<0>' > a; ln -s a alias");
    let result = world.script(
        "await Promise.all(Array.from({length: 100}, (_, n) =>
           tools.Edit({file_path: n % 2 ? 'a' : 'alias', old_str: `<${n}>`, new_str: `${n} <${n + 1}>`})))",
    );
    assert_has!(result, "succeeded, 100 calls");
    assert_eq!(world.read("a"), String::from_iter((0..100).map(|n| format!("{n} "))) + "<100>\n");
}

#[test]
fn a_call_made_after_an_edit_sees_it() {
    let world = world();
    let result = world.script(
        "const pairs = Array.from({length: 40}, (_, n) => [tools.Create({file_path: `${n}`, content: `${n}`}), tools.Read({file_path: `${n}`})])
         return (await Promise.all(pairs.flat())).length",
    );
    assert!(result.starts_with("80\n"), "{result}");
}

#[test]
fn an_outside_change_is_detected_by_content_and_never_overwritten() {
    let world = world();
    world.write("a", "one\ntwo\n");
    let save = |content: &'static str| {
        let path = world.path("a");
        move || {
            let modified = path.metadata().unwrap().modified().unwrap();
            fs::write(&path, content).unwrap();
            fs::File::open(&path).unwrap().set_modified(modified).unwrap();
        }
    };
    let read = || Turn::call("Read", json!({"file_path": "a"}));
    let create = || Turn::call("Create", json!({"file_path": "a", "content": "mine\n"}));
    let results = world.results(
        "low",
        [
            read(),
            edit("a", "one", "ONE").before_response(save("one\ntwo\n")),
            create().before_response(save("ONE\nTWO\n")),
            edit("a", "ONE", "1"),
            read(),
            create(),
        ],
    );
    assert_eq!(results[1], "Edited a at line 1", "saving the same content is no change");
    assert_has!(results[2], "not overwritten", "changed since you last read it");
    assert_has!(results[3], "those changes were kept");
    assert_eq!(results[4..], ["1\nTWO\n", "Overwrote a (1 line)"]);
}

#[test]
fn a_patch_is_all_or_nothing_and_overwrites_nothing() {
    let world = world();
    world.sh("echo a > a; echo b > b");
    let results = world.results(
        "low",
        [
            patch("*** Delete File: a\n*** Update File: b\n-nope\n+c"),
            patch("*** Delete File: a\n*** Add File: b\n+c"),
            patch("*** Update File: a\n*** Move to: b"),
            patch("*** Delete File: a\n*** Add File: ../outside\n+c"),
            patch("*** Delete File: a\n*** Add File: b/under-a-file\n+c"),
            patch("*** Delete File: a\n*** Add File: c\n+c\n*** Add File: c/d\n+d"),
        ],
    );
    assert_has!(results[0], "No file was changed", "b: hunk 1");

    for result in &results[1..3] {
        assert_has!(result, "b already exists");
    }
    assert_has!(results[3], "needs `--auto high`");
    assert_eq!(
        (names(&world), world.read("a"), world.read("b")),
        (vec!["a".into(), "b".into()], "a\n".into(), "b\n".into())
    );
}

#[test]
fn gits_own_diff_applies() {
    let world = world();
    world.sh("git init -q; seq 30 > kept; seq 9 > old; echo x > gone; git add .; git -c user.name=t -c user.email=t@t commit -qm 1
              git mv old new; git rm -q gone; seq 2 31 > kept; printf 'a b' > 'run me'; chmod +x 'run me'; git add .
              git diff --cached > ../change; git write-tree > ../tree; git reset -q --hard");
    let result = world.call("ApplyPatch", json!({"input": world.read("../change")}));
    assert_eq!(result.lines().count(), 4, "{result}");
    world.sh("git add .; git write-tree | cmp - ../tree");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Landlock"]
fn file_tools_and_commands_share_the_temporary_folder() {
    let world = world();
    let result = world.script(
        "await tools.Create({file_path: '$TMPDIR/scratch/first', content: 'one '})
         const folder = (await tools.Execute({command: 'mktemp -d'})).stdout.trim()
         await tools.Create({file_path: `${folder}/second`, content: 'two'})
         text(await tools.Execute({command: `cat $TMPDIR/scratch/first ${folder}/second`}))",
    );
    assert_has!(result, "one two\n[exit 0]");
    assert_eq!(world.sh("ls"), "");
}
